"""The planner's pages. The tests share a gateway, and each has its SKUs."""

from datetime import date

import polars as pl
import pytest
from playwright.sync_api import expect

from canship.core.settings import Settings
from tests.console.helpers import (
    add_line,
    get_button,
    get_region,
    start_gateway_with_tables,
)
from tests.support.homes import NOW

TABLES = {
    "items": """
        sku,name,unit,procurement,lead_time_days
        SEAL,Seal,pc,,
        RING,Ring,pc,,
        GLAND,Gland,pc,,
        BOLT,Bolt,pc,,
        BELT,Belt,pc,buy,10
        0012,=1+1 & <b>,pc,buy,3
        MOTOR,Motor,pc,buy,14
        PUMP,Pump,pc,make,1
    """,
    "stock": "sku,on_hand\nSEAL,10\nRING,500\nBELT,9\nBOLT,900\nMOTOR,5",
}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    settings = Settings(home=tmp_path_factory.mktemp("home"), now=NOW)
    with start_gateway_with_tables(settings, **TABLES) as console_gateway:
        yield console_gateway


def test_orders_at_risk_are_repromised_with_all_that_is_booked(gateway, open_route):
    first_id, *_ = [gateway.confirm_order("BELT", "3", f"BELT-{n}") for n in (1, 2, 3)]
    gateway.post_movement(stock=[{"sku": "BELT", "quantity": "-9"}])
    page = open_route("promises?view=at-risk&sku=BELT")
    expect(page.locator(".tile")).to_have_text("Shortage3up to 10 days late")
    expect(page.locator("tbody tr")).to_contain_text(["10 days lateShortage"] * 3)

    get_button(page, "New dates: BELT-1").click()
    dialog = page.get_by_role("dialog")
    expect(dialog.locator(".shipment")).to_contain_text(["2 Mar", "12 Mar"])
    expect(dialog.get_by_role("row", name="Buy")).to_have_text(
        "BeltBELTBuy3 pcMon 2 Marready Thu 12 Mar"
    )
    get_button(page, "Apply new dates").click()
    expect(page.get_by_text("2 orders at risk")).to_be_visible()
    [booked] = gateway.api.ListPlannedOrders(promise_id=first_id).orders
    assert (booked.order.quantity, booked.order.ready_date) == ("3", "2026-03-12")

    page.get_by_label("Select BELT-2").check()
    expect(get_button(page, "Propose new dates for 1 selected")).to_be_visible()
    page.locator(".tile").click()
    get_button(page, "Propose new dates for all").click()
    expect(dialog.locator(".proposal")).to_have_count(2)
    gateway.post_movement(stock=[{"sku": "BELT", "quantity": "1"}])
    get_button(page, "Apply new dates").click()
    expect(dialog).to_contain_text("Nothing was applied")
    expect(dialog).to_contain_text("2 pcships Thu 12 Mar")
    get_button(page, "Apply new dates").click()
    expect(page.get_by_text("0 orders at risk")).to_be_visible()


def test_preemption_and_priority_show_who_loses(gateway, open_route):
    loser_id = gateway.confirm_order("SEAL", "10", "SEAL-1", "C2")
    page = open_route("desk?customer=C1")
    add_line(page, "Seal", "4")
    get_button(page, "Take from other orders").click()
    expect(page.get_by_role("row", name="SEAL-1")).to_contain_text("South WorksOn timeNo date")
    get_button(page, "Hold, and delay 1 order").click()
    expect(page.get_by_role("timer")).to_be_visible()
    assert [risk.quantity for risk in gateway.api.Get(promise_id=loser_id).risks] == ["4"]

    page.goto(f"{gateway.http}/#/promise?id={loser_id}")
    get_button(page, "Set priority").click()
    page.get_by_role("spinbutton").fill("5")
    expect(page.get_by_role("dialog")).to_contain_text("1 order delayed · 1 improved")
    get_button(page, "Set priority to 5").click()
    expect(get_region(page, "Status")).to_contain_text("Priority5")
    assert not gateway.api.Get(promise_id=loser_id).risks


def test_simulation_combines_changes_and_stores_nothing(gateway, open_route):
    orders = {"GLAND": "4", "PUMP": "1", "RING": "400"}
    ids = [gateway.confirm_order(sku, quantity, f"{sku}-1") for sku, quantity in orders.items()]
    page = open_route("planning?view=what-if")
    result = get_region(page, "Effect on open orders")
    page.get_by_label("Purchase or work order").fill("PO-1")
    page.keyboard.press("Enter")
    expect(result.get_by_role("row", name="GLAND-1")).to_contain_text("On time7 days late")
    page.get_by_role("combobox", name="Item").fill("RING")
    page.get_by_label("Quantity lost").fill("200")
    page.keyboard.press("Enter")
    expect(result.get_by_role("row", name="RING-1")).to_contain_text("No date")
    page.get_by_label("From").fill("2026-03-02")
    page.get_by_label("Through").fill("2026-03-20")
    get_button(get_region(page, "A work center is down"), "Simulate").click()
    expect(result.get_by_role("row", name="PUMP-1 North Mill")).to_contain_text("Overload · BENCH")
    expect(result).to_contain_text("3 orders delayed")
    assert not any(gateway.api.Get(promise_id=promise_id).risks for promise_id in ids)


def test_orders_to_place_are_summed_and_downloaded_as_text(gateway, open_route):
    for quantity in ("2", "5"):
        gateway.confirm_order("0012", quantity, f"00{quantity}")
    page = open_route("planning?view=to-place")
    page.get_by_role("combobox", name="Item").fill("0012")
    page.keyboard.press("Enter")
    expect(page.get_by_text("2 orders")).to_be_visible()
    with page.expect_download() as download:
        get_button(page, "Download").click()
    sheet = pl.read_excel(download.value.path().read_bytes())
    assert sheet.select("SKU", "Name", "Quantity", "Ready", "For").rows() == [
        ("0012", "=1+1 & <b>", 2, date(2026, 3, 5), "002"),
        ("0012", "=1+1 & <b>", 5, date(2026, 3, 5), "005"),
    ]
    page.get_by_label("Sum by item").check()
    expect(page.locator("tbody td.number")).to_have_text(["7 pc", "7 pc", "2"])


def test_delivery_performance_lists_shares_and_missed_orders(gateway, open_route):
    for reference, due_on in (("KEPT", "2026-03-02"), ("MISSED", "2026-02-26")):
        line = {"sku": "BOLT", "due_on": due_on, "customer_id": "C2", "reference": reference}
        closure = {"reference": reference, "outcome": "shipped", "shipped_on": "2026-03-02"}
        gateway.post_movement(demand=[line | {"quantity": "1"}])
        gateway.post_movement(demand=[line | {"quantity": "-1"}], closed_promises=[closure])
    page = open_route("planning?view=delivery")
    expect(page.locator(".tile").first).to_have_text("First date kept50%of 2 shipped orders")
    missed = get_region(page, "Missed their first date").locator("tbody tr")
    expect(missed).to_contain_text("MISSEDSouth WorksThu 26 FebMon 2 Mar4")
    page.get_by_label("Grouping").select_option("By customer")
    expect(get_region(page, "By customer")).to_contain_text("South Works250%")


def test_list_keeps_filter_pages_and_scroll_position_on_back(gateway, open_route):
    line = {"sku": "BOLT", "quantity": "1", "due_on": "2026-03-20", "customer_id": "C1"}
    gateway.post_movement(demand=[line | {"reference": f"LIST-{n}"} for n in range(40)])
    page = open_route("promises")
    page.get_by_label("Order number or customer").fill("list-")
    expect(page.get_by_text("40 orders")).to_be_visible()
    get_button(page, "Show more").click()
    link = page.locator("tbody a").nth(35)
    link.scroll_into_view_if_needed()
    scroll_position = page.evaluate("scrollY")
    link.click()
    expect(get_region(page, "Status")).to_be_visible()
    page.go_back()
    expect(page.locator("tbody tr")).to_have_count(40)
    expect(page.get_by_label("Order number or customer")).to_have_value("list-")
    expect(link).to_be_in_viewport()
    assert page.evaluate("scrollY") == scroll_position > 0
