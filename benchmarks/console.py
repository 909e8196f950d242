"""Times the console in Chromium, with 100,000 SKUs and customers, and 50,000 open orders.

    python -m benchmarks.console [--home DIR] [--scale 500] [--lines 200000] [--orders 50000]

Each duration runs from an input event to the frame that renders its result, on the page's clock,
and includes debounce delays. No model is trained, so suggestions are ranked by popularity. An
existing store in --home is reused, and receives holds and events.
"""

import argparse
import random
import statistics
import tempfile
from collections import defaultdict
from datetime import timedelta
from pathlib import Path

import polars as pl
import psutil

from canship.cli.sample_data import generate_sample_tables, write_sample_tables
from canship.core.importer.pipeline import import_paths
from canship.core.settings import Settings
from canship.core.store import Store
from canship.core.tables import CUSTOMERS, ITEMS, STOCK
from tests.support.browser import get_response_sizes, launch_chromium
from tests.support.gateway import start_gateway_process
from tests.support.homes import NOW

LONG_ORDER_LINE_COUNT = 200
SHORT_ORDER_INTERVAL = 100  # One in this many open orders exceeds its SKU's stock.
TARGET_MS = 200

# Resolves to the milliseconds from the last input event to the end of the first frame in which a
# new element matches the selector, with this text.
RENDER_TIMER_SCRIPT = """([selector, text]) => {
    let inputAt;
    const listeners = new AbortController();
    for (const kind of ["input", "keydown", "click"]) {
        const options = { capture: true, signal: listeners.signal };
        addEventListener(kind, (event) => (inputAt = event.timeStamp), options);
    }
    const findMatches = () =>
        [...document.querySelectorAll(selector)].filter((each) => each.textContent.includes(text));
    const oldMatches = new Set(findMatches());
    window.renderTime = new Promise((resolve, reject) => {
        const timeout = setTimeout(reject, 120_000, new Error(`${selector} did not appear`));
        const pollDom = () => {
            if (!inputAt || findMatches().every((element) => oldMatches.has(element)))
                return requestAnimationFrame(pollDom);
            clearTimeout(timeout);
            listeners.abort();
            setTimeout(() => resolve(performance.now() - inputAt));
        };
        pollDom();
    });
}"""


def select_stocked_items(items, stock):
    """Return the SKU, site and stock of the items that any customer can order singly."""
    items = items.filter(pl.col("sellable").fill_null(True), pl.col("pack_size").is_null())
    stock = stock.cast({"on_hand": float}).filter(pl.col("on_hand") > 20)
    return stock.join(items, on="sku", how="semi").unique("sku", maintain_order=True)


def build_open_orders(tables, today, order_count):
    customers, generator = tables["customers"]["customer_id"].to_list(), random.Random(0)
    stock = select_stocked_items(tables["items"], tables["stock"])
    rows = stock.select("sku", "site", "on_hand").rows()
    orders = []
    for number in range(order_count):
        sku, site, on_hand = rows[number % len(rows)]
        is_short = number % SHORT_ORDER_INTERVAL == 0
        orders.append(
            {
                "sku": sku,
                "site": site,
                "quantity": int(on_hand) + 100 if is_short else 1,
                "due_on": today + timedelta(2 if is_short else generator.randint(3, 60)),
                "reference": f"OPEN-{number}",
                "customer_id": generator.choice(customers),
            }
        )
    return pl.DataFrame(orders)


def create_home(settings, options):
    today = settings.clock().date()
    tables = generate_sample_tables(today, scale=options.scale)
    tables["orders"] = tables["orders"].sort("ordered_at").tail(options.lines)
    tables["demand"] = build_open_orders(tables, today, options.orders)
    for name in ("events", "reviews", "stock_history", "load_history"):
        del tables[name]
    write_sample_tables(tables, settings.home / "tables")
    with Store(settings) as store:
        import_paths(store, settings, [settings.home / "tables"])


class GestureTimer:
    def __init__(self, page, gateway_pid):
        self.page = page
        self.samples = defaultdict(list)  # The duration, and the gateway's and the page's CPU time.
        self._gateway = psutil.Process(gateway_pid)
        self._devtools = page.context.new_cdp_session(page)
        self._devtools.send("Performance.enable")

    def read_cpu_seconds(self):
        metrics = self._devtools.send("Performance.getMetrics")["metrics"]
        page_seconds = next(each["value"] for each in metrics if each["name"] == "ThreadTime")
        return sum(self._gateway.cpu_times()[:2]), page_seconds

    def time_gesture(self, name, action, selector, text=""):
        self.page.evaluate(RENDER_TIMER_SCRIPT, [selector, text])
        start = self.read_cpu_seconds()
        action()
        duration = self.page.evaluate("() => window.renderTime")
        cpu_times = [1e3 * (b - a) for a, b in zip(start, self.read_cpu_seconds(), strict=True)]
        self.samples[name].append((duration, *cpu_times))
        self.page.wait_for_timeout(400)  # Lets debounced requests finish, as a user would.

    def time_click(self, name, target, selector, text=""):
        self.time_gesture(name, self.page.locator(target).first.click, selector, text)

    def time_input(self, name, label, value, selector, text=""):
        field = self.page.locator(f'input[aria-label^="{label}"]').first
        self.time_gesture(name, lambda: field.fill(value), selector, text)

    def time_enter(self, name, selector, text=""):
        self.time_gesture(name, lambda: self.page.keyboard.press("Enter"), selector, text)


def time_short_order(timer, customer, sku):
    timer.time_click("Open the customer list", "nav a[href='#/desk']", "tbody a")
    timer.time_input("Search customers", "Search customers", customer, "[role=option]", customer)
    timer.time_enter("Open the desk", ".item-lists .add")
    timer.time_input("Search items", "Add an item", sku, "[role=option]", sku)
    timer.page.keyboard.press("Enter")
    timer.time_enter("Add a line, to its date", ".order .shipment")
    timer.time_click("Hold", ".order-footer .primary", "[role=timer]")
    timer.time_click("Confirm", "button:text-is('Confirm order')", ".order .notice.success")
    timer.time_click("Open the customer's orders", "text=Holds and orders", "tbody a")
    timer.time_click("Start a change, to its dates", "a:text-is('Change')", ".order .shipment")


def time_long_order(timer, customer, skus):
    page = timer.page
    page.evaluate("(id) => (location.hash = `#/desk?customer=${id}`)", customer)
    page.locator(".order .empty").wait_for()
    page.locator("button:text-is('Paste lines')").click()
    page.locator("textarea").fill("\n".join(f"{sku}\t1" for sku in skus[1:]))
    count = len(skus)
    timer.time_click(f"{count} lines: paste", "dialog .primary", ".order-summary")
    page.locator(".main-search").fill(skus[0])
    page.keyboard.press("Enter")
    timer.time_enter(f"{count} lines: add one", ".order-summary", f"{count} lines")
    timer.time_input(f"{count} lines: change a quantity", "Quantity of", "2", ".order-summary")
    timer.time_click(f"{count} lines: hold", ".order-footer .primary", "[role=timer]")
    timer.time_click(f"{count} lines: release", "button:text-is('Release')", ".order-grid input")


def time_planning(timer, order_number):
    timer.time_click("Open Sales", "nav a[href='#/sales']", ".offers")
    timer.time_click("Open Promises", "nav a[href='#/promises']", "tbody a")
    reference = f"OPEN-{order_number}"
    timer.time_input("Search promises", "Order number", reference, "tbody a", reference)
    timer.time_click("Open a promise", "tbody a", ".tree")
    timer.time_click("Open an item's availability", ".tree a", ".chart svg")
    timer.time_click("Open orders at risk", "nav a[href='#/planning']", "tbody a")
    timer.time_click("Show more of them", ".pagination button", "tbody a")
    timer.time_click("Filter them by cause", ".tile", "tbody a")
    timer.time_click("Propose dates for one", "tbody .add", ".proposal")
    timer.page.keyboard.press("Escape")
    timer.time_click("Open orders to place", "a:text-is('Orders to place')", "tbody a")
    timer.time_click("Sum them by item", "text=Sum by item", "tbody a")
    timer.time_click("Open delivery performance", "a:text-is('Delivery performance')", ".empty")
    timer.time_click("Open the heat map", "nav a[href='#/work-centers']", ".load")
    timer.time_click("Open a day's orders", ".load", "dialog .panel > .stack")
    timer.page.keyboard.press("Escape")


def measure_console(settings, options):
    with Store(settings) as store, store.begin_read() as transaction:
        customers = transaction.read_rows(CUSTOMERS)["customer_id"].to_list()
        items = transaction.read_rows(ITEMS)
        skus = select_stocked_items(items, transaction.read_rows(STOCK))["sku"].to_list()
    generator = random.Random()  # A reused home has the promises of earlier runs.
    with (
        start_gateway_process(settings.home, env={"CANSHIP_NOW": NOW}) as (gateway, _),
        launch_chromium() as browser,
    ):
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(f"{gateway.http}/#/models")
        page.evaluate("performance.setResourceTimingBufferSize(100_000)")
        timer = GestureTimer(page, gateway.pid)
        for _ in range(options.rounds + 1):
            time_short_order(timer, generator.choice(customers), generator.choice(skus))
            long_order = generator.sample(skus, LONG_ORDER_LINE_COUNT)
            time_long_order(timer, generator.choice(customers), long_order)
            time_planning(timer, generator.randrange(options.orders))
        sizes = get_response_sizes(page)
    print(f"{len(items):,} SKUs, {len(customers):,} customers and {options.orders:,} open orders")
    print(f"Milliseconds, for the first round and the next {options.rounds}")
    print(f"{'':<32}{'first':>8}{'median':>8}{'slowest':>8}{'gateway CPU':>13}{'page CPU':>10}")
    for name, (first, *later) in timer.samples.items():
        median, gateway_cpu, page_cpu = map(statistics.median, zip(*later, strict=True))
        print(
            f"{name:<32}{first[0]:>8.0f}{median:>8.0f}{max(later)[0]:>8.0f}"
            f"{gateway_cpu:>13.0f}{page_cpu:>10.0f}{'  MISSED' * (median > TARGET_MS)}"
        )
    print(f"The largest of {len(sizes):,} replies had {max(sizes):,} bytes.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", type=Path, help="Directory in which to cache the sample home.")
    parser.add_argument("--scale", type=int, default=500)
    parser.add_argument("--lines", type=int, default=200_000)
    parser.add_argument("--orders", type=int, default=50_000)
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        settings = Settings(home=options.home or Path(temporary_directory), now=NOW)
        if not (settings.home / "canship.db").exists():
            create_home(settings, options)
        measure_console(settings, options)


if __name__ == "__main__":
    main()
