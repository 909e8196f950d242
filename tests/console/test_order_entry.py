"""What is held equals what is on the screen. The tests share a gateway, and each has its SKUs."""

import re

import pytest
from playwright.sync_api import expect

from canship.core.settings import Settings
from tests.console.helpers import (
    add_line,
    format_stored_shipments,
    get_button,
    get_item_input,
    get_region,
    hold_displayed_order,
    poll_now,
    read_displayed_shipments,
    start_gateway,
)
from tests.support.homes import NOW, import_tables

TABLES = {
    "customers": "customer_id,name\nC1,North Mill\nC2,South Works\nC3,East Yard",
    "items": """
        sku,name,unit,price
        SEL-1,Seal,pc,2.5
        GLD-1,Gland,pc,4
        GLD-2,Packing,pc,
        BRG-1,Bearing,pc,10
        BRG-2,Bush,pc,1
        KIT-1,Service kit for PMP-1,pc,
        PMP-1,Pump,pc,
        VLV-1,Valve,pc,
        VLV-2,Tap,pc,
        OIL-1,Oil,l,0.1
    """,
    "orders": """
        order_id,customer_id,sku,quantity,ordered_at,unit_price
        1,C1,BRG-1,4,2026-02-02,9
        2,STRAY,BRG-1,1,2026-02-02,
    """,
    "units": "sku,unit,base_quantity\nBRG-2,box,12",
    "substitutes": "sku,substitute_sku,kind\nGLD-1,SEL-1,supersedes\nGLD-2,SEL-1,alternative",
    "stock": """
        sku,on_hand,site
        SEL-1,900,WEST
        GLD-1,12,WEST
        GLD-2,2,WEST
        BRG-1,900,WEST
        BRG-2,900,WEST
        BRG-2,900,EAST
        PMP-1,9,WEST
        VLV-1,6,WEST
        VLV-2,5,WEST
        OIL-1,9,WEST
    """,
}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    settings = Settings(home=tmp_path_factory.mktemp("home"), now=NOW)
    import_tables(settings, **TABLES)
    with start_gateway(settings) as console_gateway:
        yield console_gateway


@pytest.fixture
def page(gateway, open_route):
    page = open_route("desk?customer=C1")
    expect(get_item_input(page)).to_be_focused()
    return page


def list_quantities(promise):
    return [(line.sku, line.quantity) for line in promise.lines]


def paste_text(page, text):
    get_item_input(page).evaluate(
        """(input, text) => {
            const clipboardData = new DataTransfer();
            clipboardData.setData("text/plain", text);
            input.dispatchEvent(new ClipboardEvent("paste", { clipboardData, cancelable: true }));
        }""",
        text,
    )


def test_substitute_raises_its_existing_line(gateway, page):
    add_line(page, "Seal", "2")
    add_line(page, "Gland", "40")
    expect(page.locator(".order-summary")).to_contain_text("2 lines1 shortTotal 53.00")
    get_button(page, "Raise line 1 by 28: Seal").click()
    expect(page.locator(".order-summary")).to_have_text("2 linesTotal 123.00")
    promise = hold_displayed_order(page, gateway)
    assert list_quantities(promise) == [("SEL-1", "30"), ("GLD-1", "12")]


def test_substituted_quantity_is_not_also_held_when_stock_is_freed(gateway, page):
    add_line(page, "Packing", "10")
    get_button(page, "Take 8 pc instead: Seal").click()
    expect(page.get_by_label("Quantity of Seal")).to_have_value("8")
    gateway.post_movement(stock=[{"sku": "GLD-2", "quantity": "50", "site": "WEST"}])
    assert list_quantities(hold_displayed_order(page, gateway)) == [("GLD-2", "2"), ("SEL-1", "8")]


def test_better_answer_is_shown_before_it_is_held(gateway, page):
    add_line(page, "Tap", "9")
    expect(page.get_by_text("4 pc short.")).to_be_visible()
    gateway.post_movement(stock=[{"sku": "VLV-2", "quantity": "50", "site": "WEST"}])
    get_button(page, "Hold order").click()
    expect(page.get_by_text("The answer has changed for line 1 (VLV-2).")).to_be_visible()
    assert not gateway.api.List(sku="VLV-2").promises
    assert hold_displayed_order(page, gateway).lines[0].unmet_quantity == "0"


def test_repeated_sku_is_summed_exactly_and_priced_for_customer(gateway, page):
    page.keyboard.type("BRG-1\n10\nOIL-1\n0.1\nOIL-1\n0.2\nBRG-1\n4\n")
    expect(page.get_by_text("BRG-1 was on line 1: raised from 10 to 14.")).to_be_visible()
    expect(page.locator("td.value").first).to_have_text("126.009.00 / pc")
    promise = hold_displayed_order(page, gateway)
    assert list_quantities(promise) == [("BRG-1", "14"), ("OIL-1", "0.3")]


def test_lines_typed_ahead_of_gateway_are_all_kept(gateway, page):
    delayed = []
    page.route("**/ListItems", lambda route: delayed.append(route))
    # A scanner sends the last three SKUs with no quantities.
    page.keyboard.type("pmp-1\n2\nbearing\n3\nBRG\n4\nSEL-1\nBRG-2\nOIL-1\n\n")
    expect(get_button(page, "Hold order")).to_be_disabled()
    page.unroute("**/ListItems")  # This also continues the delayed requests.
    expect(page.get_by_role("alert")).to_contain_text("BRG × 4: Which item is it?")
    expect(get_button(page, "Hold order")).to_be_disabled()
    get_button(page, "Bush (BRG-2)").click()
    expect(page.get_by_label("Quantity of Bush")).to_have_value("5")
    expected = [("PMP-1", "2"), ("BRG-1", "3"), ("SEL-1", "1"), ("BRG-2", "5"), ("OIL-1", "1")]
    assert list_quantities(hold_displayed_order(page, gateway)) == expected
    assert delayed


def test_sku_in_lower_case_precedes_name_that_mentions_it(page):
    page.keyboard.type("pmp-1")
    matches = page.get_by_role("listbox").get_by_role("option")
    expect(matches).to_contain_text(["Pump", "Service kit"])
    page.keyboard.type("\n1\n")
    expect(page.locator(".order-grid .sku")).to_have_text(["PMP-1"])


def test_whole_line_names_available_quantity(page):
    add_line(page, "Valve", "20")
    page.get_by_label("Delivery").select_option("Each line whole")
    expect(page.locator(".shortage")).to_have_text(
        "20 pc short. The line must ship whole, and 6 pc could be had."
    )


def test_pasted_lines_take_units_and_sites_and_list_unknown_skus(gateway, page):
    paste_text(
        page, "Item\tName\tQty\tUnit\r\nbrg-2\tx\t2\tBOX\r\nNOPE\t\t1\t\r\nSEL-1\t\t1.5\tpc\r\n"
    )
    expect(page.get_by_role("alert")).to_contain_text("NOPE × 1: There is no such item.")
    expect(page.locator(".order-grid tbody tr").last).to_contain_text("whole base units")
    expect(page.get_by_label("Unit of Bush")).to_have_value("box")
    page.get_by_label("Site for Bush").select_option("WEST")
    page.get_by_label("Quantity of Bush").press("ArrowDown")
    page.keyboard.type("3")
    expect(page.locator(".order-summary")).to_have_text("2 linesTotal 31.50")
    expect(get_button(page, "Hold order")).to_be_disabled()
    get_button(page, "Discard NOPE").click()
    promise = hold_displayed_order(page, gateway)
    assert list_quantities(promise) == [("BRG-2", "24"), ("SEL-1", "3")]
    assert promise.lines[0].site == "WEST"


def test_changes_from_elsewhere_are_shown_and_never_confirmed_unseen(gateway, page):
    def amend_order(quantity):
        gateway.api.Amend(promise_id=promise_id, lines=[{"sku": "SEL-1", "quantity": quantity}])

    add_line(page, "Seal", "2")
    promise_id = hold_displayed_order(page, gateway).promise_id
    page.route("**/Get", lambda route: route.abort())
    amend_order("5")
    get_button(page, "Confirm order").click()
    expect(page.get_by_role("alert")).to_contain_text("have changed since they were shown")
    page.unroute("**/Get")
    expect(page.locator(".shipment")).to_contain_text("5 pc")
    get_button(page, "Confirm order").click()
    expect(page.get_by_text("Order confirmed")).to_be_visible()
    amend_order("7")
    poll_now(page)
    expect(page.locator(".shipment")).to_contain_text("7 pc")
    gateway.api.Release(promise_id=promise_id)
    poll_now(page)
    expect(page.get_by_text("The order is released")).to_be_visible()
    expect(page.get_by_text("Order confirmed")).to_have_count(0)
    expect(page.get_by_label("Quantity of Seal")).to_have_value("7")
    get_button(page, "Clear order").click()
    get_button(page.get_by_role("dialog"), "Clear order").click()
    expect(page.get_by_text("No lines yet")).to_be_visible()


def test_customer_page_changes_renumbers_and_repeats_orders(gateway, open_route):
    page = open_route("customer?id=C2")
    expect(page.get_by_text("No holds or orders yet")).to_be_visible()
    promise_id = gateway.confirm_order("PMP-1", "6", "SO-TYPO", "C2", requested_date="2026-03-11")
    poll_now(page)
    get_button(page, "Correct ERP number").click()
    page.keyboard.type("SO-20\n")
    expect(page.get_by_role("link", name="SO-20")).to_be_visible()

    page.get_by_role("link", name="Change").click()
    expect(page.get_by_label("Requested by")).to_have_value("2026-03-11")
    page.get_by_label("Quantity of Pump").fill("7")  # It needs the promise's own 6.
    add_line(page, "Seal", "1")
    expect(get_button(page, "Save changes")).to_be_enabled()
    displayed = read_displayed_shipments(page)
    get_button(page, "Save changes").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(re.compile("SO-20"))
    amended = gateway.api.Get(promise_id=promise_id)
    assert format_stored_shipments(amended) == displayed
    assert list_quantities(amended) == [("PMP-1", "7"), ("SEL-1", "1")]

    gateway.api.Release(promise_id=promise_id)
    get_region(page, "Status").get_by_role("link", name="South Works").click()
    page.get_by_role("link", name="Hold again").click()
    assert format_stored_shipments(hold_displayed_order(page, gateway)) == displayed


def test_customer_missing_from_master_data_is_flagged(gateway, open_route):
    page = open_route("desk?customer=STRAY")
    add_line(page, "Seal", "1")
    expect(page.get_by_text("This customer is not in the customer master")).to_be_visible()
