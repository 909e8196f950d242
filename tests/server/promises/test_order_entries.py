"""The orders behind availability and load, and the totals of lists."""

import pytest

from canship.core.errors import InvalidInputError
from canship.v1 import promise_pb2 as api
from tests.support.plant import parse_test_day


def list_entries(entries):
    return [(e.reference, parse_test_day(e.date), float(e.quantity), e.sku) for e in entries]


@pytest.fixture
def plant(create_plant):
    return create_plant(
        items="sku,procurement,lead_time_days; A,make,; B,buy,5",
        bom="parent_sku,component_sku,quantity; A,C,2",
        routings="sku,step,work_center,run_minutes; A,10,MILL,10",
        work_centers="work_center,minutes_per_day; MILL,100",
        stock="sku,on_hand; C,50",
        receipts="sku,quantity,due_on,supply_order_id; C,7,@-2,PO-1; C,9,@5,PO-2; C,1,@90,PO-3",
        demand="sku,quantity,due_on,reference; C,3,@0,SO-0",
        load="work_center,day,minutes,supply_order_id; MILL,@1,250,WO-1",
    )


def test_availability_lists_orders_with_their_due_dates(plant):
    plant.confirm_promise("A=2", reference="SO-1")
    [site] = plant.call_rpc("GetAvailability", sku="C", days=10, include_orders=True).sites
    assert list_entries(site.receipt_orders) == [("PO-1", -2, 7, ""), ("PO-2", 5, 9, "")]
    assert list_entries(site.demand_orders) == [("SO-0", 0, 3, ""), ("SO-1", 3, 4, "A")]
    assert not plant.call_rpc("GetAvailability", sku="C").sites[0].demand_orders


def test_load_has_carried_minutes_and_orders_of_selected_days(plant):
    plant.confirm_promise("A=2", reference="SO-1")
    options = {"work_center": "MILL", "include_orders": True}
    [load] = plant.call_rpc("ListWorkCenterLoad", days=4, **options).work_centers
    assert [day.carried_minutes for day in load.days] == ["0", "150", "50", "0"]
    assert list_entries(load.orders) == [("WO-1", 1, 250, ""), ("SO-1", 3, 20, "A")]
    [load] = plant.call_rpc("ListWorkCenterLoad", days=3, skip_days=2, **options).work_centers
    assert [parse_test_day(day.date) for day in load.days] == [3]
    assert list_entries(load.orders) == [("SO-1", 3, 20, "A")]
    for fields in ({"days": 3, "skip_days": 3}, {"include_orders": True}):
        with pytest.raises(InvalidInputError):
            plant.call_rpc("ListWorkCenterLoad", **fields)


def test_planned_orders_are_summed_by_sku(plant):
    for line in ("B=2", "A=1", "B=5"):
        plant.confirm_promise(line)
    rows = plant.list_all_pages("ListPlannedOrders", "orders", sum_by_sku=True, page_size=1)
    totals = [(row.order.sku, row.order.quantity, row.order_count) for row in rows]
    assert totals == [("B", "7", 2), ("A", "1", 1)]


def test_risk_totals_ignore_risk_kind_filter(create_plant):
    plant = create_plant(stock="sku,on_hand; A,2; B,1")
    *_, blocked_id = [plant.confirm_promise(f"{sku}=1") for sku in "AAB"]
    plant.put_supply(stock="sku,on_hand; B,1", receipts="sku,quantity,due_on; A,1,@3; A,1,@6")
    plant.put_master(items="sku,sellable; B,false")
    reply = plant.call_rpc(
        "List",
        filter=api.PROMISE_FILTER_AT_RISK,
        risk_kind=api.RISK_KIND_RESTRICTION,
        include_total=True,
    )
    assert [each.promise_id for each in reply.promises] == [blocked_id]
    assert [(t.kind, t.promise_count, t.max_days_late) for t in reply.risk_totals] == [
        (api.RISK_KIND_SHORTAGE, 2, 5),
        (api.RISK_KIND_RESTRICTION, 1, 0),
    ]


def test_promise_with_no_supply_left_still_counts_as_demand(create_plant):
    plant = create_plant(stock="sku,on_hand; A,3")
    plant.confirm_promise("A=2", reference="SO-1")
    plant.put_supply(stock="sku,on_hand; A,0")
    [site] = plant.call_rpc("GetAvailability", sku="A", days=1, include_orders=True).sites
    assert (site.days[0].confirmed, site.days[0].balance) == ("2", "-2")
    assert list_entries(site.demand_orders) == [("SO-1", 1, 2, "")]
