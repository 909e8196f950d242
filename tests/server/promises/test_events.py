"""Every writer stores the events of its changes, once, in its own transaction."""

from datetime import timedelta

import pytest

from canship.core.errors import FailedPreconditionError, InvalidInputError, UnavailableError
from canship.core.store import promise_events
from canship.core.store.promise_events import INITIAL_CURSOR, Cursor, ExpiredCursorError
from canship.server.promises import Ledger
from tests.support.commands import invoke_canship
from tests.support.plant import format_test_day

STOCK = "sku,on_hand; A,10"


def read_page(plant, cursor=None):
    with plant.store.begin_read() as transaction:
        return promise_events.read_event_page(transaction, cursor)


def list_events(plant):
    return [(event.kind, event.promise.promise_id) for _, event in read_page(plant)]


def list_kinds(plant):
    return [kind for kind, _ in list_events(plant)]


def format_receipt(day):
    return f"sku,quantity,due_on,reference; A,10,@{day},PO-1"


def test_hold_and_check_store_no_event(create_plant):
    plant = create_plant(stock=STOCK)
    plant.hold_order("A=1")
    plant.check_order("A=1")
    plant.ledger.store_pending_events()
    assert list_events(plant) == []


def test_commands_store_one_event_each_even_if_retried(create_plant):
    plant = create_plant(stock=STOCK)
    promise_id = plant.hold_order("A=1").promise_id
    plant.amend_promise(promise_id, "A=2")
    for request_id in ("first", "first", "second"):
        plant.call_rpc("Confirm", promise_id=promise_id, reference="SO-1", request_id=request_id)
    for _ in range(2):
        plant.call_rpc("Release", promise_id=promise_id)
    assert list_kinds(plant) == ["amended", "confirmed", "released"]
    assert [event.promise.state for _, event in read_page(plant)] == [
        "held",
        "confirmed",
        "released",
    ]


def test_changes_in_one_transaction_are_separate_events(create_plant):
    plant = create_plant(stock=STOCK)
    promise_id = plant.hold_order("A=1").promise_id
    requests = [plant.build_request("Confirm", promise_id=promise_id, reference=r) for r in "XY"]
    plant.send_concurrently("Confirm", requests)
    notes = [event.note for _, event in read_page(plant)]
    assert notes == ["Its order in the ERP is X.", "Its order in the ERP is Y."]


def test_late_receipt_reports_risk_until_repromised(create_plant):
    plant = create_plant(receipts=format_receipt(5))
    plant.confirm_promise("A=10")
    for day in (8, 8, 9, 5, 12):
        plant.put_supply(receipts=format_receipt(day))
        plant.restart()
        plant.ledger.store_pending_events()
    plant.call_rpc("Repromise")  # Only a proposal.
    assert list_kinds(plant) == ["confirmed", "at_risk", "at_risk", "recovered", "at_risk"]
    days = [risk.projected_day - risk.promised_day for _, e in read_page(plant) for risk in e.risks]
    assert days == [3, 4, 7]
    plant.call_rpc("Repromise", apply=True)
    assert list_kinds(plant)[5:] == ["repromised", "recovered"]


def test_release_recovers_another_promise_and_ends_its_own_risk_silently(create_plant):
    plant = create_plant(stock=STOCK)
    first, second, third = (plant.confirm_promise("A=3") for _ in range(3))
    plant.put_supply(stock="sku,on_hand; A,3")
    plant.call_rpc("Release", promise_id=third)
    plant.call_rpc("Release", promise_id=first)
    assert sorted(list_events(plant)[3:5]) == sorted([("at_risk", second), ("at_risk", third)])
    assert list_events(plant)[5:] == [
        ("released", third),
        ("released", first),
        ("recovered", second),
    ]
    with plant.store.begin_read() as transaction:
        assert promise_events.read_reported_risks(transaction, None) == {}


def test_recovery_is_reported_by_process_that_never_saw_risk(create_plant):
    plant = create_plant(stock=STOCK)
    first, second = plant.confirm_promise("A=5"), plant.confirm_promise("A=5")
    other = Ledger(plant.store, plant.settings, plant.settings.clock)
    other.store_pending_events()
    plant.put_supply(stock="sku,on_hand; A,5")
    with other.begin_write() as unit:
        unit.replace_promises(unit.find_promise(first).release(plant.now))
    assert list_events(plant)[2:] == [
        ("at_risk", second),
        ("released", first),
        ("recovered", second),
    ]


def test_expiry_is_stored_once_without_other_write(create_plant):
    plant = create_plant(stock=STOCK)
    promise_id = plant.hold_order("A=1", hold_seconds=60).promise_id
    other = Ledger(plant.store, plant.settings, plant.settings.clock)
    expires_at = plant.now + timedelta(seconds=60)
    plant.advance_clock(seconds=90)
    for ledger in (plant.ledger, other, plant.ledger):
        ledger.store_pending_events()
    ((_, event),) = read_page(plant)
    assert (event.kind, event.occurred_at) == ("expired", expires_at)
    assert (event.promise.promise_id, event.promise.state) == (promise_id, "expired")


def test_restriction_and_clock_change_risks_without_replanning(create_plant):
    plant = create_plant(stock=STOCK)
    plant.confirm_promise("A=1", customer_id="C1")
    for customer_id, kind in (("C1", "blocked_for"), ("C1", "only_for")):
        plant.put_master(restrictions=f"sku,kind,customer_id; A,{kind},{customer_id}")
        plant.ledger.store_pending_events()
    assert list_kinds(plant) == ["confirmed", "at_risk", "recovered"]
    plant.advance_clock(days=1)
    plant.ledger.store_pending_events()
    assert [risk.cause.kind for risk in read_page(plant)[-1][1].risks] == ["overdue"]


def test_erp_changes_store_events_without_gateway(create_plant, tmp_path):
    plant = create_plant(stock=STOCK)
    promise_id = plant.confirm_promise("A=1", reference="SO-1", requested_date=format_test_day(3))
    header = "sku,quantity,due_on,reference,customer_id"
    plant.put_supply(stock=STOCK, demand=f"{header}; A,1,@3,SO-1,; A,1,@3,SO-2,C2; A,1,@3,WO-1,")
    plant.put_supply(stock=STOCK, demand=f"{header}; A,1,@4,SO-1,; A,1,@3,SO-2,C2")
    assert list_events(plant) == [("confirmed", promise_id), ("rescheduled", promise_id)]
    (tmp_path / "stock.csv").write_text("sku,on_hand\nA,9")
    (tmp_path / "demand.csv").write_text(header)
    (tmp_path / "closed_promises.csv").write_text("reference\nSO-1")
    plant.advance_clock(seconds=1)
    command = (plant.settings.home, "--now", plant.now.isoformat(), "import", tmp_path)
    invoke_canship(*command, "--dry-run")
    assert len(list_events(plant)) == 2
    invoke_canship(*command)
    closed = [(event.kind, event.promise.reference) for _, event in read_page(plant)[2:]]
    assert sorted(closed) == [("closed", "SO-1"), ("closed", "SO-2")]


def test_preview_stores_no_event(create_plant):
    plant = create_plant(stock=STOCK)
    plant.confirm_promise("A=1")
    plant.hold_order("A=1")
    plant.advance_clock(days=2)
    preview = Ledger(plant.store, plant.settings, plant.settings.clock, is_preview=True)
    preview.store_pending_events()
    assert preview.count_promises_at_risk() == 1
    assert list_kinds(plant) == ["confirmed"]


def test_failed_transaction_stores_its_events_on_retry(create_plant, monkeypatch):
    def raise_unavailable(*_):
        raise UnavailableError("injected failure")

    plant = create_plant(stock=STOCK)
    plant.confirm_promise("A=1", customer_id="C1")
    plant.put_master(restrictions="sku,kind,customer_id; A,blocked_for,C1")
    with monkeypatch.context() as patch, pytest.raises(UnavailableError):
        patch.setattr(promise_events, "save_reported_risks", raise_unavailable)
        plant.ledger.store_pending_events()
    assert list_kinds(plant) == ["confirmed"]
    plant.ledger.store_pending_events()
    assert list_kinds(plant) == ["confirmed", "at_risk"]


def test_pruning_expires_old_cursors_but_not_the_latest(create_plant):
    def prune_events(cutoff):
        with plant.store.begin_write() as transaction:
            if number := promise_events.find_oldest_retained_number(transaction, cutoff):
                promise_events.delete_events_below(transaction, number)

    plant = create_plant(stock=STOCK)
    for _ in range(4):
        plant.confirm_promise("A=1")
        plant.advance_clock(hours=1)
    cursors = [cursor for cursor, _ in read_page(plant)]
    assert len(read_page(plant, INITIAL_CURSOR)) == 4
    prune_events(plant.now - timedelta(hours=2.5))
    assert [cursor for cursor, _ in read_page(plant, cursors[1])] == cursors[2:]
    for cursor in (INITIAL_CURSOR, cursors[0]):
        with pytest.raises(ExpiredCursorError, match="event_retention_days"):
            read_page(plant, cursor)
    prune_events(plant.now)
    assert [cursor for cursor, _ in read_page(plant)] == cursors[3:]
    assert read_page(plant, cursors[3]) == []


def test_cursor_of_forked_log_is_refused(create_plant):
    plant = create_plant(stock=STOCK)
    plant.confirm_promise("A=1")
    ((cursor, _),) = read_page(plant)
    assert Cursor.parse(str(cursor)) == cursor
    for forked in (cursor._replace(nonce=cursor.nonce ^ 1), cursor._replace(number=2)):
        with pytest.raises(FailedPreconditionError, match="restore or failover"):
            read_page(plant, forked)
    with pytest.raises(InvalidInputError):
        Cursor.parse("1")


def format_sales(*lines):
    rows = (f"A,{quantity},@{day},SO-1,C1" for quantity, day in lines)
    return "; ".join(["sku,quantity,due_on,reference,customer_id", *rows])


def test_erp_order_is_rescheduled_only_if_units_move(create_plant):
    plant = create_plant(stock=STOCK, demand=format_sales((2, 2), (3, 5)))
    plant.put_supply(stock=STOCK, demand=format_sales((1, 2), (3, 5)))
    plant.put_supply(stock=STOCK, demand=format_sales((1, 2), (4, 5)))
    assert list_kinds(plant) == []
    plant.put_supply(stock=STOCK, demand=format_sales((4, 7)))
    ((_, event),) = read_page(plant)
    assert (event.kind, event.note) == (
        "rescheduled",
        f"The ERP moved 4 A from {format_test_day(5)} to {format_test_day(7)}.",
    )


def test_erp_order_that_promise_takes_over_is_not_closed(create_plant):
    plant = create_plant(stock=STOCK)
    promise_id = plant.hold_order("A=2", customer_id="C1").promise_id
    plant.put_supply(stock=STOCK, demand=format_sales((2, 1)))
    plant.call_rpc("Confirm", promise_id=promise_id, reference="SO-1")
    assert list_kinds(plant) == ["confirmed", "released"]
    assert promise_id in read_page(plant)[-1][1].note
    assert plant.get_atp("A") == [8]
    plant.put_supply(stock=STOCK, closed_promises="reference,shipped_on; SO-1,@1")
    closed = plant.call_rpc("List", state="PROMISE_STATE_CLOSED").promises
    assert [promise.promise_id for promise in closed] == [promise_id]
