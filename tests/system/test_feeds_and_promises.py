"""Snapshots that arrive late, or site by site, never free goods that have left."""

import pytest

from tests.support.in_process_gateway import InProcessGateway
from tests.support.supply_feeds import make_instant


@pytest.fixture
def gateway():
    with InProcessGateway(make_instant(9)) as gateway:
        gateway.put_master_data({"items": "sku,procurement,lead_time_days\nX,buy,5"})
        yield gateway


def confirm_order(gateway, quantity, **order):
    reply = gateway.call_rpc("Hold", lines=[{"sku": "X", "quantity": str(quantity)}], **order)
    gateway.call_rpc("Confirm", promise_id=reply.promise_id, reference="SO1")


def get_available(gateway, site=""):
    return gateway.call_rpc("GetAvailability", sku="X", site=site).sites[0].days[0].available


def build_stock(on_hand, site=""):
    return {"stock": [{"sku": "X", "on_hand": on_hand, "site": site}]}


CLOSED = {"closed_promises": [{"reference": "SO1"}]}


@pytest.mark.parametrize("last_snapshot", [(make_instant(7), CLOSED), (make_instant(8), {})])
def test_closure_waits_for_snapshot_of_promise_site(gateway, last_snapshot):
    for site in "AB":
        gateway.put_snapshot(build_stock(100, site), make_instant(1), sites=[site])
    confirm_order(gateway, 30, site="B")
    gateway.put_snapshot(build_stock(100, "A") | CLOSED, make_instant(8), sites=["A"])
    assert get_available(gateway, "B") == "70"
    gateway.put_snapshot(build_stock(100, "B"), make_instant(2), sites=["B"])
    assert get_available(gateway, "B") == "70"
    as_of, closed = last_snapshot
    gateway.put_snapshot(build_stock(70, "B") | closed, as_of, sites=["B"])
    assert (get_available(gateway, "B"), gateway.list_live_promises()) == ("70", [])


def test_backdated_snapshot_acknowledges_shipped_quantity(gateway):
    gateway.put_snapshot(build_stock(100), make_instant(1))
    confirm_order(gateway, 30)
    shipped = [{"sku": "X", "quantity": "-20"}]
    taken = [shipped[0] | {"reference": "SO1"}]
    gateway.call_rpc(
        "PostMovement", occurred_at=make_instant(5).isoformat(), stock=shipped, demand=taken
    )
    line = {"sku": "X", "quantity": 30, "due_on": "2027-03-01", "reference": "SO1"}
    gateway.put_snapshot(build_stock(100) | {"demand": [line]}, make_instant(4))
    assert get_available(gateway) == "70"


def test_backdated_snapshot_stock_does_not_cover_planned_order(gateway):
    gateway.put_snapshot(build_stock(10), make_instant(1))
    gateway.call_rpc(
        "PostMovement",
        occurred_at=make_instant(5).isoformat(),
        stock=[{"sku": "X", "quantity": "-10"}],
    )
    confirm_order(gateway, 10)
    gateway.put_snapshot(build_stock(10), make_instant(4))
    (needed,) = gateway.list_all_pages("ListPlannedOrders", "orders")
    assert (needed.needed_quantity, gateway.list_promises_at_risk()) == ("10", {})


@pytest.mark.parametrize("days_later", [0, 1])
def test_receipt_too_late_for_one_promise_serves_later_promise(gateway, days_later):
    gateway.put_snapshot(build_stock(0), make_instant(1))
    confirm_order(gateway, 13)
    late = build_stock(0) | {
        "demand": [{"sku": "X", "quantity": 13, "due_on": "2027-03-08", "reference": "SO1"}],
        "receipts": [{"sku": "X", "quantity": 13, "due_on": "2027-03-10"}],
    }
    gateway.now = make_instant(9 + 24 * days_later)
    gateway.put_snapshot(late, gateway.now)
    second = gateway.call_rpc(
        "Hold", lines=[{"sku": "X", "quantity": "8"}], requested_date="2027-03-19"
    )
    gateway.call_rpc("Confirm", promise_id=second.promise_id)
    gateway.put_snapshot(late, gateway.now)
    (needed,) = gateway.list_all_pages("ListPlannedOrders", "orders")
    assert (needed.reference, needed.needed_quantity) == ("SO1", "13")
    assert second.promise_id not in gateway.list_promises_at_risk()
    assert gateway.call_rpc("GetAvailability", sku="X").sites[0].days[-1].available == "5"
