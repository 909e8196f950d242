"""Reconciliation with the ERP counts each quantity exactly once."""

from datetime import date
from decimal import Decimal

import pytest

from canship.core.errors import FailedPreconditionError
from canship.core.supply.row_changes import SupplyChange
from canship.v1 import promise_pb2 as api
from tests.support.plant import format_test_day
from tests.support.supply_feeds import apply_movement, build_table_rows

ORDER_HEADER = "sku,quantity,due_on,reference"
MAKE_TABLES = {
    "items": "sku,procurement,lead_time_days; A,make,8",
    "bom": "parent_sku,component_sku,quantity; A,C,1",
    "work_centers": "work_center,minutes_per_day; MILL,480",
    "routings": "sku,step,work_center,run_minutes; A,1,MILL,2",
}
COMPONENT_STOCK = "sku,on_hand; C,100"
BUY_ITEMS = "sku,procurement,lead_time_days; A,buy,5"


@pytest.mark.parametrize("tag", ["reference", "promise_id"])
def test_promise_counts_once_in_each_lifecycle_stage(create_plant, tag):
    plant = create_plant(stock="sku,on_hand; A,100")
    first_as_of = plant.now
    promise_id = plant.confirm_promise("A=30", reference="SO1")
    name, demand = "SO1" if tag == "reference" else promise_id, f"sku,quantity,due_on,{tag}"
    for tables in (
        {"stock": "sku,on_hand; A,100"},
        {"stock": "sku,on_hand; A,100", "demand": f"{demand}; A,30,@1,{name}"},
        {"stock": "sku,on_hand; A,80", "demand": f"{demand}; A,10,@1,{name}"},
        {"stock": "sku,on_hand; A,70", "closed_promises": f"{tag}; {name}"},
    ):
        plant.put_supply(**tables)
        assert plant.get_atp("A") == [70]
        plant.restart()
        assert (plant.get_atp("A"), plant.list_risks()) == ([70], {})
    assert plant.call_rpc("Release", promise_id=promise_id).status.state == api.PROMISE_STATE_CLOSED
    with pytest.raises(FailedPreconditionError):
        plant.put_snapshot({"stock": [{"sku": "A", "on_hand": 100}]}, first_as_of)
    assert plant.get_atp("A") == [70]


def test_close_frees_amended_promise(create_plant):
    plant = create_plant(stock="sku,on_hand; A,100")
    plant.amend_promise(plant.confirm_promise("A=100", reference="SO1"), "A=75")
    plant.put_supply(stock="sku,on_hand; A,25", closed_promises="reference; SO1")
    assert plant.get_atp("A") == [25]


def test_unacknowledged_line_stays_reserved(create_plant):
    stock = "sku,on_hand; X,10; Y,10"
    plant = create_plant(stock=stock)
    promise_id = plant.confirm_promise("X=10", "Y=10", reference="SO1")
    plant.put_supply(stock=stock, demand=f"{ORDER_HEADER}; X,10,@1,SO1")
    assert plant.get_atp("X") == plant.get_atp("Y") == [0]
    (pending,) = plant.list_all_pages("List", "promises", filter=api.PROMISE_FILTER_NOT_TAKEN_OVER)
    assert pending.promise_id == promise_id
    with pytest.raises(FailedPreconditionError, match="in the ERP"):
        plant.amend_promise(promise_id, "X=1")
    plant.call_rpc("Release", promise_id=promise_id)
    assert (plant.get_atp("X"), plant.get_atp("Y")) == ([0], [10])


def test_untagged_work_order_covers_planned_order(create_plant):
    plant = create_plant(**MAKE_TABLES, stock=COMPONENT_STOCK)
    plant.confirm_promise("A=60", reference="SO1")
    sales_demand = f"{ORDER_HEADER}; A,60,@9,SO1"
    plant.put_supply(stock=COMPONENT_STOCK, demand=sales_demand)
    assert (plant.list_planned_orders(), plant.get_atp("C")) == ([("A", 60)], [40])
    plant.put_supply(
        stock=COMPONENT_STOCK,
        demand=f"{sales_demand}; C,60,@2,WO1",
        receipts=f"{ORDER_HEADER}; A,60,@9,WO1",
        load="work_center,day,minutes; MILL,@2,120",
    )
    assert (set(plant.get_atp("A", 20)), plant.get_atp("C")) == ({0}, [40])
    assert (plant.get_free_minutes("MILL", 2), plant.list_planned_orders()) == ([6 * 60, 360], [])


def test_snapshot_without_receipts_is_rejected(create_plant):
    plant = create_plant(stock="sku,on_hand; A,0", receipts=f"{ORDER_HEADER}; A,40,@1,PO1")
    plant.advance_clock(hours=1)
    with pytest.raises(FailedPreconditionError, match="receipts"):
        stock = build_table_rows("stock", "sku,on_hand\nA,40")
        plant.call_rpc("PutSnapshot", as_of=plant.now.isoformat(), tables=[stock])
    assert plant.get_atp("A") == [40]


def test_acknowledged_line_counts_on_earlier_day(create_plant):
    tables = {"stock": "sku,on_hand; A,10", "receipts": f"{ORDER_HEADER}; A,10,@5,PO1"}
    plant = create_plant(**tables)
    plant.confirm_promise("A=10", reference="SO1", requested_date=format_test_day(3))
    for due in (9, 2):
        plant.put_supply(**tables, demand=f"{ORDER_HEADER}; A,10,@{due},SO1")
        assert plant.get_atp("A", 5) == [0, 0, 0, 0, 10]
    days = plant.call_rpc("GetAvailability", sku="A", days=3).sites[0].days
    assert [(each.demand, each.confirmed) for each in days] == [("0", "0"), ("10", "0"), ("0", "0")]


def test_confirm_matches_existing_erp_demand(create_plant):
    stock = "sku,on_hand; A,100"
    plant = create_plant(stock=stock)
    held = [plant.hold_order(f"A={quantity}").promise_id for quantity in (30, 20)]
    plant.put_supply(
        stock=stock, demand=f"{ORDER_HEADER}; A,50,@1,SO1", closed_promises="reference; SO0"
    )
    with pytest.raises(FailedPreconditionError, match="already closed"):
        plant.call_rpc("Confirm", promise_id=held[0], reference="SO0")
    for promise_id, atp in zip(held, (30, 50), strict=True):
        assert plant.call_rpc("Confirm", promise_id=promise_id, reference="SO1").status.handed_over
        assert plant.get_atp("A") == [atp]
    plant.put_supply(stock="sku,on_hand; A,50")
    assert plant.get_atp("A") == [50]


@pytest.mark.parametrize(
    ("receipt", "expected_order"), [("A,25,@9,WO1", 35), ("A,60,@10,WO1", 60), ("B,1,@1,WO1", 60)]
)
def test_planned_order_covers_what_receipts_miss(create_plant, receipt, expected_order):
    plant = create_plant(**MAKE_TABLES, stock=COMPONENT_STOCK)
    plant.confirm_promise("A=60", reference="SO1")
    plant.put_supply(
        stock=COMPONENT_STOCK,
        demand=f"{ORDER_HEADER}; A,60,@9,SO1",
        receipts=f"{ORDER_HEADER}; {receipt}",
    )
    assert (set(plant.get_atp("A", 9)), plant.get_atp("C")) == ({0}, [100 - expected_order])
    assert plant.list_planned_orders() == [("A", expected_order)]


def test_receipt_covers_purchase_beside_erp_backlog(create_plant):
    tables = {"stock": "sku,on_hand; A,50", "demand": f"{ORDER_HEADER}; A,200,@270,FAR"}
    plant = create_plant(items=BUY_ITEMS, **tables)
    plant.confirm_promise("A=5")
    plant.put_supply(**tables)
    assert plant.list_planned_orders() == [("A", 150), ("A", 5)]
    plant.put_supply(**tables, receipts=f"{ORDER_HEADER}; A,5,@6,PO1")
    assert (sum(quantity for _, quantity in plant.list_planned_orders()), plant.list_risks()) == (
        150,
        {},
    )


@pytest.mark.parametrize(("on_hand", "expected_orders"), [(4, [("A", 6)]), (10, [])])
def test_close_keeps_replacement_order_unless_cancelled(create_plant, on_hand, expected_orders):
    plant = create_plant(items=BUY_ITEMS, stock="sku,on_hand; A,10")
    plant.confirm_promise("A=10", requested_date=format_test_day(12))
    borrower_id = plant.confirm_promise("A=6", reference="SO2")
    plant.put_supply(stock=f"sku,on_hand; A,{on_hand}", closed_promises="reference; SO2")
    assert (plant.list_planned_orders(), plant.list_risks(), set(plant.get_atp("A", 20))) == (
        expected_orders,
        {},
        {0},
    )
    assert plant.call_rpc("Get", promise_id=borrower_id).status.state == api.PROMISE_STATE_CLOSED
    plant.put_supply(stock="sku,on_hand; A,4", receipts=f"{ORDER_HEADER}; A,6,@12,PO1")
    assert (plant.list_planned_orders(), set(plant.get_atp("A", 20))) == ([], {0})


def test_erp_demand_replaces_stock_that_closed_promise_borrowed(create_plant):
    distant_demand = f"{ORDER_HEADER}; A,10,@20,FAR"
    plant = create_plant(**MAKE_TABLES, stock=f"{COMPONENT_STOCK}; A,10", demand=distant_demand)
    plant.confirm_promise("A=6", reference="SO1")
    plant.put_supply(
        stock=f"{COMPONENT_STOCK}; A,4", demand=distant_demand, closed_promises="reference; SO1"
    )
    assert plant.list_planned_orders() == [("A", 6)]
    days = plant.call_rpc("GetAvailability", sku="C", days=20).sites[0].days
    assert (sum(int(each.demand) for each in days), days[0].available) == (6, "94")


def test_unnamed_site_maps_to_site_with_most_stock(create_plant):
    plant = create_plant(sites="site", stock="sku,on_hand; A,10")
    plant.confirm_promise("A=7")
    plant.put_supply(stock="sku,site,on_hand; A,DEPOT,1; A,MAIN,10")
    assert (plant.get_atp("A", site="MAIN"), plant.get_atp("A", site="DEPOT")) == ([3], [1])


def test_late_erp_demand_takes_receipts_before_promise(create_plant):
    receipts, reduced_demand = f"{ORDER_HEADER}; A,5,@2,PO1", f"{ORDER_HEADER}; A,25,@3,OLD"
    plant = create_plant(items=BUY_ITEMS, receipts=receipts, demand=f"{ORDER_HEADER}; A,30,@3,OLD")
    plant.confirm_promise("A=5")
    plant.put_supply(receipts=receipts, demand=reduced_demand)
    assert (sum(quantity for _, quantity in plant.list_planned_orders()), plant.list_risks()) == (
        25,
        {},
    )


def test_closed_promise_counts_against_allocation(create_plant):
    distant_demand = f"{ORDER_HEADER}; A,200,@270,FAR"
    plant = create_plant(
        items=BUY_ITEMS,
        allocations="sku,customer_id,from_day,to_day,quantity; B,C1,@1,@400,10",
        stock="sku,on_hand; A,50; B,50",
        demand=distant_demand,
    )
    plant.confirm_promise("A=5", "B=8", customer_id="C1", reference="SO1")
    plant.put_supply(
        stock="sku,on_hand; A,45; B,42", demand=distant_demand, closed_promises="reference; SO1"
    )
    assert sum(quantity for _, quantity in plant.list_planned_orders()) == 155
    assert plant.check_line("B=10", customer_id="C1").unmet_quantity == "8"


@pytest.mark.parametrize(("due", "expected_orders"), [(6, []), (9, [("A", 10)])])
def test_acknowledged_hold_counts_purchase_once(create_plant, due, expected_orders):
    plant = create_plant(items=BUY_ITEMS, stock="sku,on_hand; A,0")
    promise_id = plant.hold_order("A=10").promise_id
    for change in (
        SupplyChange("demand", "A", Decimal(10), None, date(2027, 3, 6), None, promise_id),
        SupplyChange("receipts", "A", Decimal(10), None, date(2027, 3, due)),
    ):
        plant.advance_clock(seconds=1)
        apply_movement(plant.store, plant.now, change)
    plant.restart()
    orders = plant.list_all_pages("ListPlannedOrders", "orders", include_held=True)
    assert [(each.order.sku, int(each.needed_quantity)) for each in orders] == expected_orders
    assert set(plant.get_atp("A", 8)) == {0}
