import re

import pytest
from playwright.sync_api import expect

from canship.core.settings import Settings
from tests.console.helpers import (
    TABLES,
    add_line,
    get_button,
    get_region,
    start_gateway,
    start_gateway_with_tables,
)
from tests.support.browser import get_response_sizes
from tests.support.homes import NOW, import_tables


@pytest.fixture
def gateway(tmp_path):
    with start_gateway_with_tables(Settings(home=tmp_path, now=NOW)) as console_gateway:
        yield console_gateway


def test_availability_chart_shows_values_of_selected_day(gateway, page_factory):
    gateway.api.Hold(customer_id="C1", lines=[{"sku": "GLAND", "quantity": "2"}])
    page = page_factory(gateway, "availability")
    page.get_by_role("combobox").fill("gla")
    page.get_by_role("option").click()
    readout = page.locator(".legend")
    expect(readout).to_have_text("Mon 2 MarAvailable1Balance1Receipts0Held2")
    for _ in range(7):
        page.get_by_role("img", name="Availability by day").press("ArrowRight")
    expect(readout).to_have_text("Mon 9 MarAvailable5Balance5Receipts4Held0")
    expect(page.locator(".movement")).to_have_count(2)
    expect(page.locator(".day-orders")).to_have_text("In: PO-1 (4)")
    expect(page.locator(".deficit")).to_have_count(0)

    line = {"sku": "GLAND", "quantity": "9", "due_on": "2026-02-27"}
    gateway.post_movement(
        demand=[line | {"reference": "SO-7"}], receipts=[line | {"reference": "PO-0"}]
    )
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("from Mon 2 Mar, at worst by 8 pc")
    expect(page.locator(".deficit")).to_be_visible()
    for reference in ("SO-7", "PO-0"):
        expect(page.get_by_role("row", name=reference)).to_contain_text("Fri 27 Feb Overdue")


def test_production_order_appears_in_pegging_tree_heat_map_and_planned_orders(
    gateway, page_factory
):
    page = page_factory(gateway, f"promise?id={gateway.confirm_order('PUMP', '4', 'SO-1')}")
    production_node = get_region(page, "Why these dates").locator("details", has_text="Make").last
    expect(production_node.locator(".node")).to_contain_text(
        ["Make", "Motor", "Buy", "Ring", "240 min"]
    )
    page.get_by_role("link", name="Work centers").click()
    expect(page.get_by_role("button", name=re.compile("BENCH.*promised 240"))).to_have_text("50")
    page.get_by_role("link", name="Planning").click()
    page.get_by_role("link", name="Orders to place").click()
    expect(page.locator("tbody tr")).to_contain_text(["MOTORBuy", "PUMPMake"])


def test_heat_map_carries_overload_opens_orders_and_pages(gateway, page_factory):
    load = {"work_center": "BENCH", "day": "2026-03-03", "supply_order_id": "WO-1"}
    gateway.post_movement(load=[load | {"minutes": "1200"}])
    page = page_factory(gateway, "work-centers?weeks=2")
    cells = page.locator(".load")
    expect(cells).to_have_text(["", "250", "100", "50", *[""] * 10])
    expect(cells.nth(2)).to_have_class(re.compile("full-load"))
    cells.nth(2).click()
    expect(page.get_by_role("dialog").get_by_role("row").last).to_have_text(
        "WO-1Tue 3 Mar1,200 min"
    )
    page.keyboard.press("Escape")
    expect(get_button(page, "Earlier")).to_be_disabled()
    get_button(page, "Later").click()
    expect(cells.first).to_have_accessible_name(re.compile("Mon 16 Mar"))
    page.goto(f"{gateway.http}/#/work-centers?skip=9999")
    expect(cells).to_have_count(1)
    expect(get_button(page, "Later")).to_be_disabled()


def test_heat_map_aligns_dates_across_time_zones(tmp_path, page_factory):
    tables = {
        "sites": "site,timezone\nA,Pacific/Honolulu\nB,UTC",  # Site A's local date is Sunday.
        "work_centers": "work_center,minutes_per_day,site\nBENCH,480,A\nLATHE,480,B",
        "stock": "sku,on_hand,site\nSEAL,1,A\nSEAL,1,B",
        "receipts": "sku,quantity,due_on",
    }
    with start_gateway_with_tables(Settings(home=tmp_path, now=NOW), **tables) as gateway:
        cells = page_factory(gateway, "work-centers").locator("td:nth-child(3) .load")
        expect(cells).to_have_count(2)
        assert all("Mon 2 Mar" in cell.get_attribute("aria-label") for cell in cells.all())


def test_empty_store_shows_setup_guide(tmp_path, page_factory):
    settings = Settings(home=tmp_path, now=NOW)
    with start_gateway(settings) as gateway:
        page = page_factory(gateway, "promises")
        expect(page.get_by_text("No promises yet")).to_be_visible()
        for name in ("Order desk", "Sales", "Availability", "Work centers", "Models"):
            page.get_by_role("link", name=name).click()
            expect(page.get_by_role("heading", level=1)).to_have_text(name)
            expect(page.get_by_text("canship import orders.csv")).to_be_visible()

        import_tables(settings, orders=TABLES["orders"])
        page.reload()
        expect(page.get_by_text("No model has been trained yet")).to_be_visible()
        page.goto(f"{gateway.http}/#/desk?customer=C1")
        add_line(page, "SEAL", "2")
        expect(page.get_by_text("Dates and holds need supply data")).to_be_visible()
        expect(get_button(page, "Hold order")).to_be_disabled()


def test_directory_responses_are_paginated(tmp_path, page_factory):
    row_numbers = range(3000)
    tables = {
        "customers": TABLES["customers"] + "".join(f"\nX{n},Buyer {n}" for n in row_numbers),
        "items": TABLES["items"].rstrip()
        + "".join(f"\n        X{n},Part {n},pc,," for n in row_numbers),
    }
    with start_gateway_with_tables(Settings(home=tmp_path, now=NOW), **tables) as gateway:
        page = page_factory(gateway)
        get_button(page, "Show more").click()
        expect(page.locator("tbody tr")).to_have_count(20)
        page.get_by_role("combobox").fill("buyer")
        expect(page.get_by_role("option")).to_have_count(8)
        page.keyboard.press("Enter")
        add_line(page, "Part 2999", "1")
        expect(get_region(page, "Order")).to_contain_text("1 pc short.")
    assert 500 < max(get_response_sizes(page)) < 10_000


def test_erp_demand_is_shown_without_controls(gateway, page_factory):
    line = {"sku": "MOTOR", "quantity": "1", "due_on": "2026-03-03"}
    demand = [line | {"customer_id": "C1", "reference": "SO-9"}, line]
    gateway.post_movement(demand=demand)
    page = page_factory(gateway, "promises?view=to-place")
    expect(page.get_by_role("table").get_by_text("ERP demand")).to_have_count(2)
    page.get_by_role("link", name="SO-9").click()
    expect(page.get_by_text("At risk: shortage.")).to_be_visible()
    expect(get_region(page, "Status")).to_contain_text("The ERP")
    expect(get_button(page, "Release")).to_have_count(0)


def test_refused_hold_can_be_confirmed_anyway(gateway, page_factory):
    promise_id = gateway.api.Hold(lines=[{"sku": "SEAL", "quantity": "10"}]).promise_id
    page = page_factory(gateway, f"promise?id={promise_id}")
    expect(get_button(page, "Confirm order")).to_be_visible()
    expect(get_button(page, "Confirm anyway")).to_be_hidden()
    page.route("**/Get", lambda route: route.abort())  # The page must not learn of the risk.
    gateway.post_movement(stock=[{"sku": "SEAL", "quantity": "-3"}])
    get_button(page, "Confirm order").click()
    expect(page.get_by_role("alert")).to_contain_text("is at risk")
    page.unroute("**/Get")
    get_button(page, "Confirm anyway").click()
    expect(page.get_by_text("Order confirmed")).to_be_visible()
    assert list(gateway.api.Get(promise_id=promise_id).risks)
