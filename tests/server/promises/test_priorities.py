"""Preemption, and changes of priority."""

import pytest

from canship.core.errors import FailedPreconditionError, InvalidInputError
from tests.support.plant import format_test_day, get_schedule, parse_test_day

BOUGHT = "sku,procurement,lead_time_days; A,buy,10; B,buy,10"


def list_new_days(impact):
    """Return {promise id: {projected day: quantity}}, which is empty for an order on time."""
    return {
        order.promise_id: {
            parse_test_day(part.ship_date): float(part.quantity)
            for risk in order.risks
            for part in risk.projected_schedule
        }
        for order in impact.orders
    }


def test_preemption_delays_lowest_rank_and_holds_what_was_shown(create_plant):
    plant = create_plant(items=BOUGHT, stock="sku,on_hand; A,15")
    _, newer = plant.confirm_promise("A=5"), plant.confirm_promise("A=5", reference="SO2")
    plant.confirm_promise("A=5", priority=2)
    checked = plant.check_order("A=4", priority=2, preempt=True)
    preemption = checked.preemption
    assert [get_schedule(each.lines[0]) for each in (checked, preemption)] == [{11: 4}, {1: 4}]
    assert list_new_days(preemption.impact) == {newer: {11: 4}}
    (order,) = preemption.impact.orders
    assert (order.status.reference, order.delayed, order.days_late) == ("SO2", True, 10)
    assert plant.list_risks() == {}
    assert plant.check_order("A=4", priority=2, preempt=True) == checked

    held = plant.hold_order("A=4", priority=2, preemption_id=preemption.preemption_id)
    assert held.lines == preemption.lines
    assert list_new_days(held.impact) == {newer: {11: 4}}
    plant.restart()
    assert plant.list_promises_at_risk()[newer].days_late == 10
    plant.advance_clock(hours=1)
    assert plant.list_risks() == {}


@pytest.mark.parametrize("options", [{"priority": 1}, {"priority": 2, "requested_date": 11}])
def test_no_preemption_of_equal_priority_or_backlog_or_without_gain(create_plant, options):
    plant = create_plant(
        items=BOUGHT, stock="sku,on_hand; A,10", demand="sku,quantity,due_on; A,5,@1"
    )
    plant.confirm_promise("A=5", priority=1)
    if "requested_date" in options:
        options = options | {"requested_date": format_test_day(options["requested_date"])}
    assert not plant.check_order("A=4", preempt=True, **options).HasField("preemption")


def test_preemption_takes_nothing_for_a_line_that_new_supply_serves_in_time(create_plant):
    plant = create_plant(items=BOUGHT, stock="sku,on_hand; A,5; B,5")
    victim, _ = plant.confirm_promise("A=5"), plant.confirm_promise("B=5")
    later_line = {"sku": "B", "quantity": "5", "requested_date": format_test_day(20)}
    preemption = plant.check_order("A=5", later_line, priority=1, preempt=True).preemption
    assert list_new_days(preemption.impact) == {victim: {11: 5}}


def test_preemption_takes_components_and_machine_time(create_plant):
    plant = create_plant(
        items="sku,procurement,lead_time_days; P,make,0; Q,make,0; A,buy,10",
        bom="parent_sku,component_sku,quantity; P,A,1; Q,A,1",
        routings="sku,step,work_center,run_minutes; P,1,M,60; Q,1,M,60",
        work_centers="work_center,minutes_per_day; M,120",
        stock="sku,on_hand; A,4",
    )
    victim = plant.confirm_promise("P=4")
    promised = get_schedule(plant.call_rpc("Get", promise_id=victim).lines[0])
    preemption = plant.check_order("Q=4", priority=1, preempt=True).preemption
    assert get_schedule(preemption.lines[0]) == promised
    assert min(list_new_days(preemption.impact)[victim]) >= 11
    assert {risk.blocking_order for risk in preemption.impact.orders[0].risks} == {"(new)"}


@pytest.mark.parametrize("change", ["lead time", "victim", "quantity", "priority"])
def test_hold_fails_if_outcome_differs_from_preview(create_plant, change):
    plant = create_plant(items=BOUGHT, stock="sku,on_hand; A,5")
    victim = plant.confirm_promise("A=5")
    preemption_id = plant.check_order("A=4", priority=1, preempt=True).preemption.preemption_id
    if change == "lead time":
        plant.put_master(items="sku,lead_time_days; A,20")
    elif change == "victim":
        plant.call_rpc("Release", promise_id=victim)
        plant.confirm_promise("A=5")
    line, priority = "A=3" if change == "quantity" else "A=4", 1 + (change == "priority")
    with pytest.raises(FailedPreconditionError, match="Nothing was held"):
        plant.hold_order(line, priority=priority, preemption_id=preemption_id)
    assert plant.list_risks() == {}
    assert len(plant.list_live_promises()) == 1


def test_only_one_of_two_concurrent_preemptions_is_held(create_plant):
    plant = create_plant(items=BOUGHT, stock="sku,on_hand; A,5")
    plant.confirm_promise("A=5")
    preemption_id = plant.check_order("A=2", priority=1, preempt=True).preemption.preemption_id
    order = {"lines": [{"sku": "A", "quantity": "2"}], "priority": 1}
    requests = [plant.build_request("Hold", **order, preemption_id=preemption_id) for _ in range(2)]
    first, second = plant.send_concurrently("Hold", requests)
    assert first.promise_id and isinstance(second, FailedPreconditionError)


@pytest.mark.parametrize("is_raised", [True, False])
def test_priority_change_moves_supply_after_handover(create_plant, is_raised):
    plant = create_plant(items=BOUGHT, stock="sku,on_hand; A,10")
    first, second = (plant.confirm_promise("A=5", reference=name) for name in ("SO1", "SO2"))
    demand = "sku,quantity,due_on,reference; A,5,@1,SO1; A,5,@1,SO2"
    plant.put_supply(stock="sku,on_hand; A,5", demand=demand)
    promise_id, priority = (second, 1) if is_raised else (first, -1)
    preview = plant.amend_promise(promise_id, priority=priority, dry_run=True)
    assert list_new_days(preview.impact) == {first: {11: 5}, second: {}}
    assert list(plant.list_risks()) == [second]
    assert plant.amend_promise(promise_id, priority=priority) == preview
    assert list(plant.list_risks()) == [first]
    assert plant.call_rpc("Get", promise_id=promise_id).history[-1].note == "Its priority was 0."


def test_amend_changes_lines_and_priority_together_or_neither(create_plant):
    plant = create_plant(stock="sku,on_hand; A,5")
    promise_id = plant.hold_order("A=3", priority=2).promise_id
    with pytest.raises(FailedPreconditionError):
        plant.amend_promise(promise_id, "A=6", priority=1)
    assert plant.amend_promise(promise_id, "A=5").status.priority == 2
    reply = plant.amend_promise(promise_id, "A=4", priority=0)
    assert (reply.status.priority, plant.get_atp("A")) == (0, [1])
    for fields in ({"site": "MAIN"}, {"hold_seconds": 60}):
        with pytest.raises(InvalidInputError, match="only priority"):
            plant.amend_promise(promise_id, priority=1, **fields)
    with pytest.raises(InvalidInputError, match="previews only"):
        plant.amend_promise(promise_id, "A=1", priority=1, dry_run=True)


def test_priority_of_erp_order_cannot_change(create_plant):
    demand = "sku,quantity,due_on,reference,customer_id; A,5,@1,SO1,C1"
    plant = create_plant(stock="sku,on_hand; A,5", demand=demand)
    (order,) = plant.list_live_promises()
    for dry_run in (True, False):
        with pytest.raises(FailedPreconditionError, match="Change its priority there"):
            plant.amend_promise(order.promise_id, priority=1, dry_run=dry_run)


def test_copy_of_cache_has_all_state_and_shares_no_container(create_plant):
    plant = create_plant(items=BOUGHT, stock="sku,on_hand; A,5")
    plant.confirm_promise("A=9", reference="SO1")
    plant.put_supply(stock="sku,on_hand; A,1", demand="sku,quantity,due_on,reference; B,1,@1,W")
    plant.restart()
    copy, _ = plant.ledger.copy_cache()
    with plant.ledger.begin_read() as cache:
        pairs = [(cache.state, copy.state), (cache.state.index, copy.state.index)]
    lazy = {"_positions", "_loads", "_ranked_usages", "_shipped", "allocation_excess"}
    for original, copied in pairs:
        for name, value in vars(original).items():
            if isinstance(value, dict | set | list):
                assert getattr(copied, name) is not value
                assert name in lazy or getattr(copied, name) == value, name
