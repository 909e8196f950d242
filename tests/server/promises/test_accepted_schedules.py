"""Writes that book exactly the schedules that the caller has seen, or nothing."""

import pytest

from canship.core.errors import FailedPreconditionError, InvalidInputError
from tests.support.plant import format_test_day, get_schedule


def test_hold_with_match_accepted_refuses_better_schedule(create_plant):
    plant = create_plant(stock="sku,on_hand; A,2")
    accepted = plant.check_order("A=10").lines
    plant.put_supply(stock="sku,on_hand; A,30")
    refused = plant.hold_order("A=10", accepted=accepted, match_accepted=True)
    assert (refused.promise_id, refused.worse_than_accepted) == ("", True)
    assert plant.hold_order("A=10", accepted=refused.lines, match_accepted=True).promise_id
    assert get_schedule(plant.hold_order("A=10", accepted=accepted).lines[0]) == {1: 10}


def test_confirm_refuses_lines_amended_since_they_were_read(create_plant):
    plant = create_plant(stock="sku,on_hand; A,10")
    held = plant.hold_order("A=2")
    amended = plant.amend_promise(held.promise_id, "A=5")
    with pytest.raises(FailedPreconditionError, match="differ from those in accepted"):
        plant.call_rpc("Confirm", promise_id=held.promise_id, accepted=held.lines)
    confirmed = plant.call_rpc("Confirm", promise_id=held.promise_id, accepted=amended.lines)
    assert confirmed.status.confirmed_at


def test_check_previews_amendment_with_own_supply(create_plant):
    plant = create_plant(stock="sku,on_hand; A,10")
    promise_id = plant.confirm_promise("A=8")
    preview = plant.check_order("A=9", amended_promise_id=promise_id)
    assert (get_schedule(preview.lines[0]), plant.get_atp("A")) == ({1: 9}, [2])
    with pytest.raises(FailedPreconditionError, match="differ from those in accepted"):
        plant.amend_promise(promise_id, "A=10", accepted=preview.lines)
    plant.amend_promise(promise_id, "A=9", accepted=preview.lines)
    assert plant.get_atp("A") == [1]
    with pytest.raises(InvalidInputError, match="cannot preempt"):
        plant.check_order("A=9", amended_promise_id=promise_id, preempt=True)
    plant.call_rpc("Release", promise_id=promise_id)
    with pytest.raises(FailedPreconditionError, match="released"):
        plant.check_order("A=9", amended_promise_id=promise_id)


def test_get_returns_requested_lines(create_plant):
    plant = create_plant(stock="sku,on_hand; A,10")
    promise_id = plant.confirm_promise("A=8", requested_date=format_test_day(4), site="MAIN")
    [line] = plant.call_rpc("Get", promise_id=promise_id).order_lines
    expected = ("A", "8", format_test_day(4), "MAIN")
    assert (line.sku, line.quantity, line.requested_date, line.site) == expected


def test_late_line_lists_substitutes_that_are_in_time(create_plant):
    plant = create_plant(
        substitutes="sku,substitute_sku,kind; A,ALT,alternative; A,LATE,alternative",
        stock="sku,on_hand; A,1; ALT,3",
        receipts="sku,quantity,due_on; A,9,@8; ALT,9,@6; LATE,9,@6",
    )
    line = plant.check_line("A=5", requested_date=format_test_day(3))
    assert [(each.sku, get_schedule(each)) for each in line.substitutes] == [("ALT", {3: 3})]
    assert not plant.check_line("A=5", requested_date=format_test_day(8)).substitutes
    assert not plant.check_line("A=5").substitutes
