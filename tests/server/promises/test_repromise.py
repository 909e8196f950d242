import pytest

from canship.core.errors import FailedPreconditionError
from canship.v1 import promise_pb2 as api
from tests.support.plant import format_test_day, get_schedule

ORDER_HEADER = "sku,quantity,due_on,reference"


def test_shortage_affects_lowest_rank_first(create_plant):
    plant = create_plant(stock="sku,on_hand; A,40")
    late = plant.hold_order("A=10").promise_id
    early = plant.confirm_promise("A=10")
    plant.call_rpc("Confirm", promise_id=late)
    urgent = plant.confirm_promise("A=10", priority=1)
    held = plant.hold_order("A=10").promise_id
    expected_order = [held, late, early, urgent]
    for count, on_hand in enumerate((40, 39, 20, 19, 0)):
        plant.put_supply(stock=f"sku,on_hand; A,{on_hand}")
        assert list(plant.list_risks()) == expected_order[:count]
    assert get_schedule(plant.call_rpc("Get", promise_id=urgent).lines[0]) == {1: 10}


def test_unplaced_order_is_risk_until_receipt_exists(create_plant):
    plant = create_plant(items="sku,procurement,lead_time_days; A,buy,5", stock="sku,on_hand; A,0")
    promise_id = plant.confirm_promise("A=10")
    assert not plant.list_risks()
    plant.advance_clock(days=1)
    assert plant.list_risks() == {promise_id: ["NOT_PLACED"]}
    plant.put_supply(receipts=f"{ORDER_HEADER}; A,10,@6,PO1")
    assert not plant.list_risks()
    plant.put_supply(receipts=f"{ORDER_HEADER}; A,10,@8,PO1")
    (risk,) = plant.call_rpc("Get", promise_id=promise_id).risks
    assert (risk.kind, risk.date, risk.quantity) == (
        api.RISK_KIND_SHORTAGE,
        format_test_day(6),
        "10",
    )
    assert (risk.supply_order, risk.projected_date) == ("PO1", format_test_day(7))


def test_component_shortage_and_overload_are_risks(create_plant):
    plant = create_plant(
        items="sku,procurement; A,make",
        bom="parent_sku,component_sku,quantity; A,C,1",
        work_centers="work_center,minutes_per_day; MILL,100",
        routings="sku,step,work_center,run_minutes; A,1,MILL,4",
        stock="sku,on_hand; C,20",
    )
    plant.confirm_promise("A=10")
    second = plant.confirm_promise("A=10")
    plant.put_supply(stock="sku,on_hand; C,19", load="work_center,day,minutes; MILL,@1,30")
    assert plant.list_risks() == {second: ["SHORTAGE"]}
    plant.put_supply(stock="sku,on_hand; C,20", load="work_center,day,minutes; MILL,@1,30")
    assert plant.list_risks() == {second: ["OVERLOAD"]}


def test_repromise_proposes_by_priority_and_requires_apply(create_plant):
    plant = create_plant(stock="sku,on_hand; A,20")
    normal, urgent = plant.confirm_promise("A=10"), plant.confirm_promise("A=10", priority=5)
    plant.put_supply(stock="sku,on_hand; A,4", receipts=f"{ORDER_HEADER}; A,6,@3,PO1; A,8,@7,PO2")
    proposal = plant.call_rpc("Repromise")
    expected = [(urgent, {1: 4, 3: 6}), (normal, {7: 8})]
    assert [(p.promise_id, get_schedule(p.lines[0])) for p in proposal.proposals] == expected
    assert (proposal.applied, len(plant.list_risks())) == (False, 2)
    with pytest.raises(FailedPreconditionError, match="changed"):
        plant.call_rpc("Repromise", apply=True, proposal_id="another")

    assert plant.call_rpc("Repromise", apply=True, proposal_id=proposal.proposal_id).applied
    plant.restart()
    changed = plant.call_rpc("Get", promise_id=normal)
    assert (get_schedule(changed.lines[0]), changed.lines[0].unmet_quantity) == ({7: 8}, "2")
    assert (changed.history[-1].kind, changed.lines[0].backorder_quantity) == ("repromised", "2")
    assert [(risk.quantity, risk.projected_date) for risk in changed.risks] == [("2", "")]
    assert list(plant.list_risks()) == [normal]


def test_repeated_repromise_keeps_schedule(create_plant):
    plant = create_plant(stock="sku,on_hand; A,30")
    plant.confirm_promise("A=30", reference="SO1")
    plant.put_supply(stock="sku,on_hand; A,30", demand=f"{ORDER_HEADER}; A,30,@1,SO1")
    plant.put_supply(demand=f"{ORDER_HEADER}; A,10,@1,SO1", receipts=f"{ORDER_HEADER}; A,8,@5,PO1")
    for _ in range(2):  # It stays at risk until the ERP's line is reduced too.
        (line,) = plant.call_rpc("Repromise", apply=True).proposals[0].lines
        assert (get_schedule(line), line.unmet_quantity) == ({1: 20, 5: 8}, "2")


def test_repromise_keeps_shipped_quantity(create_plant):
    plant = create_plant(stock="sku,on_hand; A,30")
    promise_id = plant.confirm_promise("A=30", reference="SO1")
    plant.put_supply(stock="sku,on_hand; A,30", demand=f"{ORDER_HEADER}; A,30,@1,SO1")
    plant.put_supply(demand=f"{ORDER_HEADER}; A,10,@1,SO1", receipts=f"{ORDER_HEADER}; A,15,@5,PO1")
    assert plant.list_risks() == {promise_id: ["SHORTAGE"]}
    (proposal,) = plant.call_rpc("Repromise", apply=True).proposals
    assert (get_schedule(proposal.lines[0]), proposal.status.handed_over) == ({1: 20, 5: 10}, True)
    assert (plant.list_risks(), plant.get_atp("A", 5)[-1]) == ({}, 5)
