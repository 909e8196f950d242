import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from canship.core.settings import Settings
from canship.v1 import promise_pb2 as api
from tests.console.helpers import (
    TABLES,
    add_line,
    get_button,
    get_region,
    hold_order,
    poll_now,
    start_gateway,
    start_gateway_with_tables,
)
from tests.support.homes import NOW, import_tables
from tests.support.processes import wait_until

DESK_ROUTE = "desk?customer=C1"


@pytest.fixture
def gateway(tmp_path):
    with start_gateway_with_tables(Settings(home=tmp_path, now=NOW)) as console_gateway:
        yield console_gateway


def test_short_line_shows_shipments_and_substitutes_in_any_time_zone(gateway, page_factory):
    page = page_factory(gateway, DESK_ROUTE, timezone_id="Pacific/Honolulu")
    add_line(page, "Gland", "12")
    order = get_region(page, "Order")
    expect(order.locator(".line-promise > .shipment")).to_have_text(
        [re.compile(r"3 pc\s*ships Mon 2 Mar"), re.compile(r"4 pc\s*ships Mon 9 Mar")]
    )
    expect(order).to_contain_text("5 pc short.")
    expect(order).to_contain_text("GLAND: it is neither bought, made nor transferred.")
    get_button(page, "Take 5 pc instead: Ring").click()
    expect(page.get_by_label("Quantity of Ring")).to_have_value("5")
    page.get_by_label("Requested by").fill("2026-03-04")
    expect(order.get_by_text("5 days late")).to_have_count(1)
    get_button(page, "Raise line 2 by 4: Ring").click()
    expect(page.get_by_label("Quantity of Gland")).to_have_value("3")
    expect(page.get_by_label("Quantity of Ring")).to_have_value("9")


def test_invalid_quantity_disables_hold(gateway, page_factory):
    page = page_factory(gateway, DESK_ROUTE)
    add_line(page, "Seal", "2")
    add_line(page, "Ring", "1,200")
    expect(page.get_by_text("Type a quantity above 0")).to_be_visible()
    expect(page.locator(".order-footer")).to_contain_text("Correct line 2 (RING) first.")
    expect(page.locator(".shipment")).to_contain_text("2 pc")
    expect(get_button(page, "Hold order")).to_be_disabled()
    get_button(page, "Remove Ring").click()
    expect(get_button(page, "Hold order")).to_be_enabled()


def test_concurrent_holds_do_not_oversell(gateway, page_factory):
    first, second = page_factory(gateway, DESK_ROUTE), page_factory(gateway, "desk?customer=C2")
    for page in (first, second):
        add_line(page, "Seal", "8")
        expect(page.locator(".shipment")).to_contain_text("8 pc")
    hold_order(first)

    get_button(second, "Hold order").click()
    expect(second.get_by_text("Supply has changed, so nothing was held")).to_be_visible()
    expect(get_region(second, "Order")).to_contain_text("6 pc short.")
    expect(second.get_by_text("The answer has changed for line 1 (SEAL).")).to_be_visible()
    expect(second.locator(".changed")).to_contain_text("Before: 8 pc ships Mon 2 Mar")
    assert [each.status.customer_id for each in gateway.list_promises()] == ["C1"]

    hold_order(second)
    assert [each.lines[0].unmet_quantity for each in gateway.list_promises()] == ["6", "0"]
    get_button(first, "Release").click()
    expect(first.get_by_label("Quantity of Seal")).to_have_value("8")
    assert gateway.list_promises()[1].status.state == api.PROMISE_STATE_RELEASED


def test_hold_expires_by_gateway_clock(tmp_path, page_factory):
    clock_offset = [datetime.fromisoformat(NOW) - datetime.now(UTC)]

    class OffsetClockSettings(Settings):
        def clock(self):
            return datetime.now(UTC) + clock_offset[0]

    def advance_clock(seconds):
        clock_offset[0] += timedelta(seconds=seconds)
        poll_now(page)

    import_tables(Settings(home=tmp_path, now=NOW), **TABLES)
    with start_gateway(OffsetClockSettings(home=tmp_path)) as gateway:
        page = page_factory(
            gateway, DESK_ROUTE, prepare_page=lambda page: page.clock.set_fixed_time("2040-01-01")
        )
        add_line(page, "Seal", "10")
        hold_order(page)
        timer = page.get_by_role("timer")
        expect(timer).to_have_text(re.compile(r"^1[34]:\d\d$"))
        advance_clock(600)
        expect(timer).to_have_text(re.compile(r"^[34]:\d\d$"))
        advance_clock(300)
        expect(page.get_by_text("The hold has expired")).to_be_visible()
        expect(get_button(page, "Confirm order")).to_have_count(0)
        hold_order(page)
        states = [each.status.state for each in gateway.list_promises()]
        assert states == [api.PROMISE_STATE_HELD, api.PROMISE_STATE_EXPIRED]


def test_hold_survives_reload_and_countdown_stops_with_pinned_clock(gateway, page_factory):
    page = page_factory(gateway, DESK_ROUTE, prepare_page=lambda page: page.clock.install())
    add_line(page, "Seal", "3")
    hold_order(page)
    page.reload()
    expect(page.get_by_role("timer")).to_have_text("15:00")
    page.clock.run_for(2000)
    assert page.get_by_role("timer").text_content() == "15:00"


def test_hold_retries_create_one_promise(gateway, page_factory):
    request_ids = []

    def drop_response(route):
        route.fetch()
        request_ids.append(route.request.post_data_json["request_id"])
        route.abort()

    page = page_factory(gateway, DESK_ROUTE)
    page.route("**/Hold", drop_response)
    add_line(page, "Seal", "3")
    get_button(page, "Hold order").click()
    expect(page.get_by_role("alert")).to_contain_text("The gateway did not answer")
    page.unroute("**/Hold")
    page.reload()
    expect(page.get_by_role("timer")).to_be_visible()
    assert len(request_ids) == 3 and len(set(request_ids)) == 1
    assert len(gateway.list_promises()) == 1


def test_stale_check_response_is_discarded(gateway, page_factory):
    delayed = []

    def delay_first_request(route):
        if route.request.post_data_json["lines"][0]["quantity"] == "2":
            delayed.append(route)
        else:
            route.continue_()

    page = page_factory(gateway, DESK_ROUTE)
    page.route("**/Check", delay_first_request)
    add_line(page, "Seal", "2")
    wait_until(lambda: page.evaluate("true") and delayed)
    expect(get_button(page, "Hold order")).to_be_disabled()
    page.get_by_label("Quantity of Seal").fill("7")
    expect(page.locator(".shipment")).to_contain_text("7 pc")
    delayed[0].fulfill(response=delayed[0].fetch())
    with page.expect_request("**/Hold") as held:
        hold_order(page)
    assert held.value.post_data_json["accepted"][0]["schedule"][0]["quantity"] == "7"


def test_stale_promise_response_preserves_new_hold(gateway, page_factory):
    delayed = []
    page = page_factory(gateway, DESK_ROUTE)
    page.route("**/Release", lambda route: delayed.append((route, route.fetch())))
    add_line(page, "Seal", "3")
    hold_order(page)
    get_button(page, "Release").click()
    wait_until(lambda: page.evaluate("true") and delayed)
    poll_now(page)
    expect(page.get_by_text("The order is released")).to_be_visible()
    hold_order(page)
    route, reply = delayed[0]
    old_id = reply.json()["promise_id"]
    with page.expect_response(
        lambda response: old_id in (response.request.post_data or "") and "Get" in response.url
    ):
        route.fulfill(response=reply)
    page.wait_for_timeout(500)  # Lets the page process the stale response.
    assert get_button(page, "Confirm order").is_visible()


def test_failed_panel_shows_error_and_retries(gateway, page_factory):
    page = page_factory(
        gateway,
        DESK_ROUTE,
        prepare_page=lambda page: page.route("**/Recommend", lambda r: r.abort()),
    )
    expect(get_region(page, "Suggested").get_by_role("alert")).to_contain_text("did not answer")
    expect(get_region(page, "Usually buys")).to_contain_text("Seal")
    page.unroute("**/Recommend")
    get_button(page, "Try again").click()
    expect(get_region(page, "Suggested")).to_contain_text("No model is live yet")
