import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from grpc import StatusCode
from playwright.sync_api import expect

from canship.core.artifacts.bundle import VersionComparison
from canship.core.artifacts.repository import ModelRepository
from canship.core.settings import Settings
from canship.core.store import Store
from canship.core.tables import EVENTS
from canship.v1 import promise_pb2 as api
from tests.console.helpers import get_button, get_item_input, get_region, hold_order, start_gateway
from tests.support.gateway import get_status_code
from tests.support.homes import publish_copy
from tests.support.processes import wait_until


@pytest.fixture(scope="module")
def settings(new_trained_plant):
    return new_trained_plant()


@pytest.fixture(scope="module")
def gateway(settings):
    with start_gateway(settings) as console_gateway:
        yield console_gateway


def read_current_day_events(settings, customer_id):
    with Store(settings) as store, store.begin_read() as transaction:
        events = transaction.read_rows(EVENTS, ("customer_id", [customer_id]))
    today = events.filter(events["occurred_at"].dt.date() == settings.clock().date())
    return set(today.select("kind", "sku").rows())


def test_keyboard_input_creates_confirmed_order(gateway, settings, open_route):
    [customer] = gateway.api.ListCustomers(customer_ids=["C1008"]).customers
    top_line = gateway.api.Recommend(customer_id="C1008", k=6).items[0]
    page = open_route("desk")
    keyboard = page.keyboard
    expect(page.get_by_role("combobox")).to_be_focused()
    keyboard.type("c1008\n")
    expect(page.get_by_role("heading", level=1)).to_have_text(customer.name)
    suggested = get_region(page, "Suggested")
    expect(suggested.locator("tbody tr").first).to_contain_text(top_line.reason.sentence)
    expect(suggested).to_contain_text("Ranked by this customer's order history.")
    get_button(suggested, f"Add: {top_line.name}").press("Enter")
    expect(suggested.get_by_role("heading")).to_have_text("Goes with this order")
    expect(get_button(suggested, top_line.name)).to_have_count(0)

    keyboard.press("/")
    keyboard.type("PMP-101")
    expect(page.get_by_role("listbox").get_by_role("option").first).to_contain_text("PMP-101")
    keyboard.type("\n2\n")
    expect(page.get_by_label("Quantity of Centrifugal pump")).to_have_value("2")
    expect(get_item_input(page)).to_be_focused()
    expect(get_button(page, "Hold order")).to_be_enabled()
    with page.expect_request("**/Hold") as held:
        keyboard.press("Control+Enter")
    expect(page.get_by_role("timer")).to_be_visible()
    keyboard.press("Tab")
    keyboard.type("SO-4711\n")
    expect(page.get_by_text("Order confirmed as SO-4711")).to_be_visible()

    [promise] = gateway.api.List(reference="SO-4711").promises
    assert promise.status.state == api.PROMISE_STATE_CONFIRMED
    lines = [(line.sku, line.quantity) for line in promise.lines]
    assert lines == [(top_line.sku, top_line.quantity), ("PMP-101", "2")]
    assert held.value.post_data_json["recommendation_id"].startswith("1.")
    assert gateway.api.ListVersions().versions[-1].lines_taken >= 1
    expected = {("cart", top_line.sku), ("search", "PMP-101"), ("cart", "PMP-101")}
    assert read_current_day_events(settings, "C1008") == expected
    get_button(page, "Start a new order").press("Enter")
    expect(page.get_by_text("No lines yet")).to_be_visible()


def test_item_dialog_records_events_and_updates_recommendations(gateway, settings, open_route):
    page = open_route("desk?customer=C1003")
    suggested = get_region(page, "Suggested")
    page.get_by_label("Never bought").check()
    last = gateway.api.Recommend(customer_id="C1003", k=6, only_new=True).items[-1]
    expect(suggested.locator("tbody tr").last).to_contain_text(last.name)
    get_button(suggested, last.name).click()
    expect(page.get_by_role("dialog")).to_contain_text("Similar items")
    page.keyboard.press("Escape")
    expect(suggested.locator("tr", has_text=last.name).first).to_contain_text("Looked at")
    top_purchase = gateway.api.ListPurchases(customer_id="C1003").purchases[0]
    get_button(get_region(page, "Usually buys"), top_purchase.name).click()
    expected = {("click", last.sku), ("view", top_purchase.sku)}
    wait_until(lambda: read_current_day_events(settings, "C1003") == expected)


def test_item_map_clusters_items_ordered_together(gateway, tmp_path):
    items = gateway.api.GetItemMap().items
    assert len(items) > 100 and all(0 <= each.x <= 1 and 0 <= each.y <= 1 for each in items)

    def find_nearest_item(item):
        others = (other for other in items if other.sku != item.sku)
        return min(others, key=lambda other: (other.x - item.x) ** 2 + (other.y - item.y) ** 2)

    # The last three characters of a SKU identify one of ten product families.
    assert sum(item.sku[-3:] == find_nearest_item(item).sku[-3:] for item in items) > len(items) / 2
    assert get_status_code(gateway.api.GetItemMap, version=99) == StatusCode.NOT_FOUND
    with start_gateway(Settings(home=tmp_path)) as untrained:
        assert get_status_code(untrained.api.GetItemMap) == StatusCode.FAILED_PRECONDITION


def test_models_page_lists_activates_and_rolls_back_versions(gateway, settings, open_route):
    repository = ModelRepository(settings.model_repository)
    comparison = VersionComparison(
        other_version=1, first_day="2026-02-02", scores={"next": 0.5}, other_scores={"next": 0.25}
    )
    publish_copy(repository, comparison=comparison)
    page = open_route("models")
    row = get_region(page, "Versions").get_by_role("row", name=re.compile("Version 1"))
    for scores in repository.open_bundle(1).manifest.scores.values():
        expect(row).to_contain_text(f"{scores['next']:.3f}")
    scores = get_region(page, "Compared on the same orders").locator(".score")
    expect(scores).to_have_text(["Version 20.500", "Version 10.250"])
    page.get_by_label("Find on the map").fill("PMP-101")
    expect(page.locator(".point:not(.dimmed)")).to_have_count(1)

    for action, version in (("Activate", 2), ("Roll back to version 1", 1)):
        get_button(page, action).click()
        get_button(page.get_by_role("dialog"), action).click()
        expect(page.get_by_text(f"Version {version} makes the suggestions")).to_be_visible()
        assert repository.get_live_version() == version
    expect(page.get_by_role("button", name="Roll back")).to_have_count(0)


def test_opportunity_is_one_step_from_order(gateway, open_route):
    opportunity = gateway.api.ListOpportunities().opportunities[0]
    page = open_route("sales")
    get_button(page, f"Start order: {opportunity.name}").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(opportunity.name)
    hold_order(page)
    held = [(line.sku, line.quantity) for line in gateway.list_promises()[0].lines]
    assert held == [(line.sku, line.quantity) for line in opportunity.lines] != []


def test_shortages_are_listed_and_searched(gateway, open_route):
    shortages = gateway.api.ListShortages(page_size=1000).shortages
    page = open_route("planning?view=shortages")
    expect(page.get_by_text(f"{len(shortages)} shortages")).to_be_visible()
    sku = next(each.sku for each in reversed(shortages) if each.sku)
    page.get_by_label("Item, work center or site").fill(sku.lower())
    matches = [each for each in shortages if sku in (each.sku, *each.affected_skus)]
    expect(page.locator("tbody tr")).to_contain_text([sku] * len(matches))
    expect(page.locator("tbody tr")).to_have_count(len(matches))


def test_pages_are_accessible_and_fit_phone_in_both_themes(gateway, page_factory):
    promise_id = gateway.confirm_order("PMP-102", "60", "SO-1", "C1001")
    gateway.confirm_order("GLD-102", "5", "SO-2", "C1001")
    gateway.post_movement(stock=[{"sku": "GLD-102", "quantity": "-12", "site": "PLANT"}])
    selectors_by_route = {
        "desk": "tbody a",
        f"desk?customer=C1001&change={promise_id}": ".order .shipment",
        "customer?id=C1001": "tbody a",
        "sales": ".offers",
        "promises": "tbody a",
        f"promise?id={promise_id}": ".tree",
        "planning": ".selection",
        "planning?view=to-place": "tbody a",
        "planning?view=shortages": "tbody a",
        "planning?view=what-if": ".empty",
        "planning?view=delivery": ".empty",
        "availability?sku=SEL-101": ".level",
        "work-centers?weeks=2": ".load",
        "models": ".score",
    }
    page = page_factory(gateway, viewport={"width": 390, "height": 844}, reduced_motion="reduce")
    axe, violations = Axe(), []
    page.evaluate(axe.axe_script)

    def find_violations(**options):
        script = "(options) => axe.run(document, options).then((result) => result.violations)"
        return [
            (page.url, violation["id"], violation["nodes"][0]["html"])
            for violation in page.evaluate(script, {"resultTypes": ["violations"], **options})
            if violation["impact"] in ("serious", "critical")
        ]

    for route_path, selector in selectors_by_route.items():
        page.evaluate("document.querySelector('main').replaceChildren()")
        page.goto(f"{gateway.http}/#/{route_path}")
        expect(page.locator(selector).first).to_be_attached()
        expect(page.locator(".skeleton")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, route_path
        violations += find_violations()
        page.emulate_media(color_scheme="dark")
        violations += find_violations(runOnly=["color-contrast"])
        page.emulate_media(color_scheme="light")
    assert not violations


def test_theme_persists(gateway, page_factory):
    page = page_factory(gateway)

    def get_background_color():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    light_background = get_background_color()
    get_button(page, "Switch between light and dark").click()
    page.reload()
    assert get_background_color() != light_background
