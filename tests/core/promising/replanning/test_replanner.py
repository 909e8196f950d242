"""The plan follows changes of supply, demand, master data and time."""

import pytest

from canship.core.errors import FailedPreconditionError
from canship.core.promising import ranked_usage
from canship.core.promising.ctp import trials
from canship.core.promising.replanning import replanner
from canship.v1 import promise_pb2 as api
from tests.support.plant import format_test_day, get_schedule

ORDERS = "sku,quantity,due_on,reference"
SALES = f"{ORDERS},customer_id,priority"
SUPPLY_ORDERS = "sku,quantity,due_on,supply_order_id"
PUMP = {
    "items": "sku,procurement; PUMP,make; MOTOR,",
    "bom": "parent_sku,component_sku,quantity; PUMP,MOTOR,1",
}
MILL = {
    "work_centers": "work_center,minutes_per_day; MILL,100",
    "routings": "sku,step,work_center,run_minutes; PUMP,1,MILL,10",
}


def get_risk(plant, promise_id):
    (risk,) = plant.call_rpc("Get", promise_id=promise_id).risks
    return risk


def test_erp_backlog_reserves_components_and_minutes(create_plant):
    plant = create_plant(
        **PUMP, **MILL, stock="sku,on_hand; MOTOR,14", demand=f"{ORDERS}; PUMP,10,@9,"
    )
    assert (plant.get_atp("MOTOR"), plant.get_free_minutes("MILL", 9)[5:]) == (
        [4],
        [100, 0, 100, 100],
    )
    (needed,) = plant.list_all_pages("ListPlannedOrders", "orders")
    assert (needed.origin, needed.promise_id) == (api.PROMISE_ORIGIN_ERP, "")
    assert plant.list_all_pages("List", "promises") == []


def test_erp_orders_share_one_lot(create_plant):
    demand = "; ".join(f"PUMP,5,@{day},SO{day}" for day in range(3, 9))
    plant = create_plant(
        **PUMP | {"items": "sku,procurement,min_lot; PUMP,make,40; MOTOR,,"},
        stock="sku,on_hand; MOTOR,100",
        demand=f"{ORDERS}; {demand}",
    )
    assert (plant.get_atp("MOTOR"), plant.get_atp("PUMP")) == ([60], [10])
    (source,) = plant.check_line("PUMP=10").schedule[0].sources
    assert source.kind == api.SOURCE_KIND_LOT_SURPLUS


def test_higher_rank_displaces_components_of_lower_rank(create_plant):
    plant = create_plant(**PUMP, stock="sku,on_hand; PUMP,10; MOTOR,10")
    plant.confirm_promise("PUMP=10", reference="VIP", priority=9)
    motor_order = plant.confirm_promise("MOTOR=10")
    plant.put_supply(stock="sku,on_hand; MOTOR,10")
    assert list(plant.list_risks()) == [motor_order]
    risk = get_risk(plant, motor_order)
    assert (risk.blocking_order, risk.quantity, risk.projected_date) == ("VIP", "10", "")


def test_order_with_slack_displaces_nothing(create_plant):
    plant = create_plant(**PUMP, **MILL, stock="sku,on_hand; MOTOR,99")
    plant.confirm_promise("PUMP=10")
    plant.put_supply(stock="sku,on_hand; MOTOR,99", demand=f"{ORDERS}; PUMP,10,@30,FAR")
    free_minutes = plant.get_free_minutes("MILL", 30)
    assert plant.list_risks() == {}
    assert [day for day, free in enumerate(free_minutes, 1) if not free] == [1, 28]


def test_erp_sales_order_is_monitored_by_priority(create_plant):
    plant = create_plant(stock="sku,on_hand; A,10")
    promise_id = plant.confirm_promise("A=10", priority=3)
    for priority in (2, 4):
        plant.put_supply(stock="sku,on_hand; A,10", demand=f"{SALES}; A,10,@2,SO9,C1,{priority}")
        (loser,) = plant.list_promises_at_risk().values()
        assert (loser.promise_id == promise_id) == (priority == 4)
    (order,) = plant.list_all_pages("List", "promises", reference="SO9")
    assert (order.status.origin, get_schedule(order.lines[0])) == (api.PROMISE_ORIGIN_ERP, {2: 10})
    with pytest.raises(FailedPreconditionError, match="in the ERP"):
        plant.call_rpc("Release", promise_id=order.promise_id)


@pytest.mark.parametrize("link", ["supply_order_id", "reference"])
@pytest.mark.parametrize(
    ("motors", "quantity", "projected_day"),
    [("MOTOR,10,@12,PO1", "6", 14), ("MOTOR,4,@5,PO1", "2", None), ("X,1,@1,PO1", "6", None)],
    ids=["late", "short", "cancelled"],
)
def test_component_limits_work_order(create_plant, link, motors, quantity, projected_day):
    header = f"sku,quantity,due_on,{link}"
    demand = f"{header}; MOTOR,10,@8,MO1"
    plant = create_plant(
        **PUMP, receipts=f"{header}; PUMP,10,@10,MO1; MOTOR,10,@5,PO1", demand=demand
    )
    promise_id = plant.confirm_promise("PUMP=6")
    plant.put_supply(receipts=f"{header}; PUMP,10,@10,MO1; {motors}", demand=demand)
    for _ in range(2):
        risk = get_risk(plant, promise_id)
        assert (risk.quantity, risk.supply_order) == (quantity, "MO1")
        assert risk.projected_date == (format_test_day(projected_day) if projected_day else "")
        assert "'PO1'" in risk.message
        plant.restart()
    plant.put_supply(receipts=f"{header}; PUMP,10,@10,MO1; MOTOR,10,@8,PO1", demand=demand)
    assert plant.list_risks() == {}


def test_overloaded_work_center_delays_work_order(create_plant):
    receipts, load = f"{SUPPLY_ORDERS}; PUMP,10,@3,MO1", "work_center,day,minutes,supply_order_id"
    plant = create_plant(**PUMP, **MILL, receipts=receipts, load=f"{load}; MILL,@3,100,MO1")
    promise_id = plant.confirm_promise("PUMP=10")
    plant.put_supply(receipts=receipts, load=f"{load}; MILL,@3,100,MO1; MILL,@2,300,MO0")
    risk = get_risk(plant, promise_id)
    assert (risk.projected_date, "'MILL'" in risk.message) == (format_test_day(5), True)


def test_work_orders_that_supply_each_other_deliver_nothing(create_plant):
    plant = create_plant(
        receipts=f"{SUPPLY_ORDERS}; A,1,@5,MO1; B,1,@5,MO2",
        demand=f"{SUPPLY_ORDERS}; B,1,@2,MO1; A,1,@2,MO2",
    )
    assert plant.check_line("A=1").unmet_quantity == "1"


def test_tagged_receipt_serves_only_its_promise(create_plant):
    plant = create_plant(receipts=f"{ORDERS}; A,20,@5,PO1")
    urgent = plant.confirm_promise("A=10", priority=9)
    plant.confirm_promise("A=10", reference="SO2")
    plant.put_supply(receipts=f"{ORDERS}; A,10,@5,SO2")
    assert list(plant.list_risks()) == [urgent]
    plant.put_supply(receipts=f"{ORDERS}; A,25,@5,SO2")
    assert (plant.list_risks(), plant.get_atp("A", 5)[-1]) == ({}, 5)


@pytest.mark.parametrize(("tag", "expected_atp"), [("WO1", 0), ("SO1", 5)])
def test_only_tagged_receipt_covers_customized_line(create_plant, tag, expected_atp):
    plant = create_plant(**PUMP, stock="sku,on_hand; SPECIAL,5")
    line = {"sku": "PUMP", "quantity": "5", "components": [{"sku": "SPECIAL", "quantity": "1"}]}
    plant.confirm_promise(line, reference="SO1")
    plant.put_supply(stock="sku,on_hand; SPECIAL,5", receipts=f"{ORDERS}; PUMP,5,@1,{tag}")
    assert (plant.get_atp("SPECIAL"), plant.list_risks()) == ([expected_atp], {})


@pytest.mark.parametrize(
    ("change", "expected_kind", "expected_word"),
    [
        ({"items": "sku,lead_time_days; MOTOR,90"}, "MASTER_DATA", "lead_time_days"),
        ({"items": "sku,procurement; PUMP,"}, "MASTER_DATA", "procurement"),
        ({"items": "sku,no_supply_before; MOTOR,@60"}, "MASTER_DATA", "no_supply_before"),
        ({"items": "sku,min_lot; PUMP,500"}, "MASTER_DATA", "min_lot"),
        ({"items": "sku,sellable; PUMP,false"}, "RESTRICTION", "sellable"),
        ({"bom": "parent_sku,component_sku,quantity; PUMP,NEW,1"}, "MASTER_DATA", "NEW"),
        (
            {"routings": "sku,step,work_center,run_minutes; PUMP,1,MILL,99"},
            "MASTER_DATA",
            "routing",
        ),
        ({"work_centers": "work_center,minutes_per_day; MILL,20"}, "OVERLOAD", "MILL"),
        ({"holidays": "day; @4"}, "MASTER_DATA", "working day"),
        ({"sites": "site,handling_days; MAIN,3"}, "MASTER_DATA", "handling_days"),
        ({"lanes": "site,region,transit_days; MAIN,DE,9"}, "MASTER_DATA", "transit_days"),
        ({"restrictions": "sku,kind,region; PUMP,blocked_for,DE"}, "RESTRICTION", "blocked"),
        (
            {"allocations": "sku,from_day,to_day,quantity,customer_id; PUMP,@1,@99,4,C1"},
            "RESTRICTION",
            "allocation",
        ),
    ],
)
def test_master_data_change_puts_promise_at_risk(
    create_plant, change, expected_kind, expected_word
):
    plant = create_plant(
        **PUMP | MILL | {"items": "sku,procurement,lead_time_days; PUMP,make,; MOTOR,buy,3"},
        customers="customer_id,region; C1,DE",
        lanes="site,region,transit_days; MAIN,DE,1",
        stock="sku,on_hand; MOTOR,0",
    )
    promise_id = plant.confirm_promise("PUMP=10", customer_id="C1")
    plant.put_master(**change)
    assert plant.list_risks() == {promise_id: [expected_kind]}
    assert expected_word in get_risk(plant, promise_id).message


def test_missed_start_day_is_no_risk_while_there_is_slack(create_plant):
    plant = create_plant(**PUMP, **MILL, stock="sku,on_hand; MOTOR,10")
    promise_id = plant.confirm_promise("PUMP=10", requested_date=format_test_day(3))
    plant.advance_clock(days=2)
    assert (plant.list_risks(), plant.get_free_minutes("MILL", 2)) == ({}, [0, 100])
    plant.advance_clock(days=1)
    assert plant.list_risks() == {promise_id: ["NOT_PLACED"]}


def test_partial_shipment_keeps_planned_order_after_its_minutes_have_passed(create_plant):
    plant = create_plant(**PUMP, **MILL, stock="sku,on_hand; MOTOR,15")
    plant.confirm_promise("PUMP=10", "MOTOR=5", reference="SO1")
    plant.advance_clock(hours=5, minutes=50)
    plant.put_supply(stock="sku,on_hand; MOTOR,13", demand=f"{ORDERS}; MOTOR,3,@1,SO1")
    assert (plant.list_risks(), plant.list_planned_orders()) == ({}, [("PUMP", 10)])


@pytest.mark.parametrize("action", ["release", "expiry"])
def test_backorder_takes_freed_supply_before_new_order(create_plant, action):
    plant = create_plant(stock="sku,on_hand; A,20")
    backorder = plant.confirm_promise("A=10")
    hold_id = plant.hold_order("A=10", priority=9).promise_id
    plant.put_supply(stock="sku,on_hand; A,10")
    assert list(plant.list_risks()) == [backorder]
    if action == "release":
        plant.call_rpc("Release", promise_id=hold_id)
    else:
        plant.advance_clock(hours=1)
    assert (plant.hold_order("A=1").promise_id, plant.list_risks()) == ("", {})


def test_confirm_of_hold_at_risk_requires_acceptance(create_plant):
    plant = create_plant(stock="sku,on_hand; A,10")
    promise_id = plant.hold_order("A=10").promise_id
    plant.put_supply(stock="sku,on_hand; A,9")
    with pytest.raises(FailedPreconditionError, match="accept_risk"):
        plant.call_rpc("Confirm", promise_id=promise_id)
    plant.call_rpc("Confirm", promise_id=promise_id, accept_risk=True)
    assert plant.list_risks() == {promise_id: ["SHORTAGE"]}


def test_order_above_step_limit_fails_neither_plan_nor_repromise(create_plant, monkeypatch):
    plant = create_plant(**PUMP, stock="sku,on_hand; PUMP,5; MOTOR,5; A,5")
    hard, easy = plant.confirm_promise("PUMP=5"), plant.confirm_promise("A=5")
    monkeypatch.setattr(trials, "MAX_STEPS", 1)
    plant.put_supply(stock="sku,on_hand; MOTOR,5", receipts=f"{ORDERS}; A,5,@4,PO1")
    proposals = plant.call_rpc("Repromise", apply=True).proposals
    schedules = {each.promise_id: get_schedule(each.lines[0]) for each in proposals}
    assert (schedules, list(plant.list_risks())) == ({hard: {}, easy: {4: 5}}, [hard])


@pytest.mark.parametrize(
    ("delivery", "expected"),
    [("PARTIAL", {1: 4, 4: 8}), ("LINE", {4: 12})],
)
def test_repromise_keeps_delivery_policy_and_packs(create_plant, delivery, expected):
    plant = create_plant(items="sku,pack_size; A,4", stock="sku,on_hand; A,12")
    plant.confirm_promise("A=12", delivery=f"DELIVERY_POLICY_{delivery}")
    plant.put_supply(stock="sku,on_hand; A,5", receipts=f"{ORDERS}; A,7,@4,PO1")
    (proposal,) = plant.call_rpc("Repromise", apply=True).proposals
    assert (get_schedule(proposal.lines[0]), plant.list_risks()) == (expected, {})


def test_shortage_replans_only_orders_that_lose(create_plant, monkeypatch):
    demand = f"{SALES}; " + "; ".join(f"A,1,@2,SO{index},C1,0" for index in range(200))
    plant = create_plant(stock="sku,on_hand; A,200", demand=demand)
    attempts, create_attempt = [], replanner.OrderAttempt
    monkeypatch.setattr(
        replanner, "OrderAttempt", lambda *given: attempts.append(1) or create_attempt(*given)
    )
    plant.put_supply(stock="sku,on_hand; A,197", demand=demand)
    assert (len(plant.list_risks()), len(attempts)) == (3, 3)


@pytest.mark.parametrize("block_size", [1, 2, ranked_usage.BLOCK_SIZE])
@pytest.mark.parametrize("shortage", ["component", "capacity"])
def test_lowest_ranks_are_late_at_any_block_size(create_plant, monkeypatch, block_size, shortage):
    monkeypatch.setattr(ranked_usage, "BLOCK_SIZE", block_size)
    plant = create_plant(**PUMP, **MILL, stock="sku,on_hand; MOTOR,10")
    priorities = [3, 8, 0, 5, 9, 1, 7, 2, 6, 4]
    orders = {n: plant.confirm_promise("PUMP=1", priority=n) for n in priorities}
    for late_count in (3, 0, 7):
        if shortage == "component":
            plant.put_supply(stock=f"sku,on_hand; MOTOR,{10 - late_count}")
        else:
            load = f"work_center,day,minutes; MILL,@1,{10 * late_count}"
            plant.put_supply(stock="sku,on_hand; MOTOR,10", load=load)
        assert plant.list_risks().keys() == {orders[n] for n in range(late_count)}


def test_work_order_stays_late_after_its_late_component_arrives(create_plant):
    demand, output = f"{SUPPLY_ORDERS}; MOTOR,10,@2,MO1", f"{SUPPLY_ORDERS}; PUMP,10,@10,MO1"
    plant = create_plant(**PUMP, receipts=f"{output}; MOTOR,10,@2,PO1", demand=demand)
    promise_id = plant.confirm_promise("PUMP=10")
    late = {"receipts": f"{output}; MOTOR,10,@8,PO1"}
    arrived = {"receipts": output, "stock": "sku,on_hand; MOTOR,10"}
    for days, supply in ((0, late), (7, late), (0, arrived), (1, arrived)):
        plant.advance_clock(days=days)
        plant.put_supply(**supply, demand=demand)
        assert get_risk(plant, promise_id).projected_date == format_test_day(16)


def test_receipt_posted_after_its_components_moves_the_load(create_plant):
    plant = create_plant(
        **PUMP,
        **MILL,
        receipts=f"{SUPPLY_ORDERS}; MOTOR,10,@4,PO1",
        demand=f"{SUPPLY_ORDERS}; MOTOR,10,@2,MO1",
        load="work_center,day,minutes,supply_order_id; MILL,@2,100,MO1",
    )
    assert plant.get_free_minutes("MILL", 4) == [100, 0, 100, 100]
    plant.advance_clock(seconds=1)
    row = {"sku": "PUMP", "quantity": "10", "due_on": format_test_day(3), "supply_order_id": "MO1"}
    plant.call_rpc("PostMovement", occurred_at=plant.now.isoformat(), receipts=[row])
    assert plant.get_free_minutes("MILL", 4) == [100, 100, 100, 0]


def test_item_that_is_stocked_again_is_reserved_again(create_plant):
    plant = create_plant(items="sku,stocked; A,true", stock="sku,on_hand; A,5")
    promise_id = plant.confirm_promise("A=5", requested_date=format_test_day(5))
    plant.put_master(items="sku,stocked; A,false")
    plant.put_supply(stock="sku,on_hand; A,4")
    plant.put_master(items="sku,stocked; A,true")
    assert (plant.get_atp("A"), list(plant.list_risks())) == ([0], [promise_id])


def test_repromise_dates_a_backorder_that_has_supply_again(create_plant):
    plant = create_plant(stock="sku,on_hand; A,10")
    promise_id = plant.confirm_promise("A=10", requested_date=format_test_day(5))
    for on_hand, expected in ((0, {}), (10, {5: 10})):
        plant.put_supply(stock=f"sku,on_hand; A,{on_hand}")
        plant.call_rpc("Repromise", apply=True)
        assert get_schedule(plant.call_rpc("Get", promise_id=promise_id).lines[0]) == expected
