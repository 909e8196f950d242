import json
import subprocess

import pytest

from canship.core.errors import (
    ConflictError,
    FailedPreconditionError,
    InvalidInputError,
    NotFoundError,
    UnavailableError,
)
from canship.core.settings import Settings
from canship.core.store import Store, promises
from canship.server.promises.order_parsing import MAX_LINES
from canship.v1 import promise_pb2 as api
from tests.support.plant import format_test_day, get_schedule
from tests.support.processes import build_command_line
from tests.support.supply_feeds import apply_snapshot, make_instant
from tests.support.tables import put_tables

TEN_IN_STOCK = "sku,on_hand; A,10"


def test_concurrent_processes_hold_last_unit_once(tmp_path, store_url, monkeypatch):
    with Store(Settings(store_url=store_url)) as store:
        apply_snapshot(store, make_instant(8), stock="sku,on_hand\nA,1")
    monkeypatch.setenv("CANSHIP_STORE_URL", store_url)
    command = build_command_line(
        tmp_path, "--now", make_instant(9), "promise", "A=1", "--hold", "--json"
    )
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    replies = [json.loads(process.communicate()[0]) for process in processes]
    assert sorted(reply["lines"][0]["unmet_quantity"] for reply in replies) == ["0", "1"]
    assert sum(bool(reply["promise_id"]) for reply in replies) == 1


def test_hold_retry_is_idempotent_and_hold_expires(create_plant):
    plant = create_plant(stock=TEN_IN_STOCK)
    first = plant.hold_order("A=7", request_id="R")
    plant.restart()
    assert (plant.hold_order("A=7", request_id="R"), plant.get_atp("A")) == (first, [3])
    with pytest.raises(ConflictError):
        plant.hold_order("A=6", request_id="R")
    plant.advance_clock(minutes=15)
    assert get_schedule(plant.hold_order("A=8").lines[0]) == {1: 8}
    with pytest.raises(FailedPreconditionError, match="expired"):
        plant.call_rpc("Confirm", promise_id=first.promise_id)


def test_slower_clock_cannot_confirm_expired_hold(create_plant):
    plant = create_plant(stock=TEN_IN_STOCK)
    first = plant.hold_order("A=7").promise_id
    plant.advance_clock(minutes=16)
    plant.hold_order("A=8")
    plant.advance_clock(minutes=-10)
    plant.restart()
    with pytest.raises(FailedPreconditionError, match="expired"):
        plant.call_rpc("Confirm", promise_id=first)


def test_confirmed_promise_persists_until_release(create_plant):
    plant = create_plant(stock=TEN_IN_STOCK)
    promise_id = plant.hold_order("A=7", hold_seconds=60).promise_id
    plant.amend_promise(promise_id, "A=6")
    plant.call_rpc("Confirm", promise_id=promise_id, reference="SO1")
    plant.advance_clock(days=400)
    assert plant.get_atp("A") == [4]
    for _ in range(2):
        state = plant.call_rpc("Release", promise_id=promise_id).status.state
        assert (state, plant.get_atp("A")) == (api.PROMISE_STATE_RELEASED, [10])
    history = plant.call_rpc("Get", promise_id=promise_id).history
    assert [change.kind for change in history] == ["held", "amended", "confirmed", "released"]
    assert f"7 on {format_test_day(1)}" in history[1].note


def test_hold_worse_than_accepted_reserves_nothing(create_plant):
    plant = create_plant(stock=TEN_IN_STOCK, receipts="sku,quantity,due_on; A,10,@5")
    accepted = plant.check_order("A=6").lines
    assert plant.hold_order("A=6", accepted=accepted).promise_id
    worse = plant.hold_order("A=6", accepted=accepted)
    assert (worse.promise_id, worse.worse_than_accepted) == ("", True)
    assert (get_schedule(worse.lines[0]), plant.get_atp("A")) == ({1: 4, 5: 2}, [4])


def test_amend_rejects_regression(create_plant):
    plant = create_plant(stock=TEN_IN_STOCK, receipts="sku,quantity,due_on; A,10,@5")
    promise_id = plant.hold_order("A=8").promise_id
    with pytest.raises(FailedPreconditionError, match="1 of A would be unmet"):
        plant.amend_promise(promise_id, "A=21")
    with pytest.raises(FailedPreconditionError, match="would come later"):
        plant.amend_promise(promise_id, "A=12", delivery=api.DELIVERY_POLICY_LINE)
    assert plant.get_atp("A") == [2]
    assert get_schedule(plant.amend_promise(promise_id, "A=12").lines[0]) == {1: 10, 5: 2}
    assert get_schedule(
        plant.amend_promise(promise_id, "A=12", requested_date=format_test_day(9)).lines[0]
    ) == {9: 12}


def test_amend_past_due_promise_requires_new_date(create_plant):
    plant = create_plant(stock=TEN_IN_STOCK)
    promise_id = plant.confirm_promise("A=8")
    plant.advance_clock(days=1)
    with pytest.raises(FailedPreconditionError, match="request the later date"):
        plant.amend_promise(promise_id, "A=6")
    assert get_schedule(
        plant.amend_promise(promise_id, "A=6", requested_date=format_test_day(2)).lines[0]
    ) == {2: 6}


def test_hold_rejects_unknown_or_stale_supply(create_plant):
    plant = create_plant(items="sku; A")
    reply = plant.check_order("A=1")
    assert reply.lines[0].supply_unknown
    assert not (reply.supply.known or reply.lines[0].schedule or reply.lines[0].unmet_quantity)
    with pytest.raises(FailedPreconditionError, match="unknown"):
        plant.hold_order("A=1")
    plant.put_supply(stock=TEN_IN_STOCK)
    plant.advance_clock(hours=96)
    assert plant.hold_order("A=1").supply.age_seconds == 96 * 3600
    plant.advance_clock(seconds=1)
    assert plant.check_order("A=1").supply.stale
    with pytest.raises(FailedPreconditionError, match="96 hours old"):
        plant.hold_order("A=1")


def test_write_sees_uncached_restriction(create_plant):
    plant = create_plant(stock=TEN_IN_STOCK)
    held = plant.hold_order("A=1", customer_id="C1").promise_id
    put_tables(plant.store, restrictions="sku,kind,customer_id\nA,blocked_for,C1")
    assert not plant.hold_order("A=1", customer_id="C1").promise_id
    with pytest.raises(FailedPreconditionError, match="blocked"):
        plant.call_rpc("Confirm", promise_id=held)


def test_failed_commit_rolls_back_cache(create_plant, monkeypatch):
    def raise_unavailable(*_):
        raise UnavailableError("The disk is full.")

    plant = create_plant(stock=TEN_IN_STOCK)
    held = plant.hold_order("A=2").promise_id
    with monkeypatch.context() as patch:
        patch.setattr(promises, "save_promises", raise_unavailable)
        with pytest.raises(UnavailableError):
            plant.hold_order("A=7", request_id="R")
        assert plant.get_atp("A") == [8]
        with pytest.raises(UnavailableError):
            plant.call_rpc("Release", promise_id=held)
        assert plant.get_atp("A") == [8]
    assert plant.hold_order("A=7", request_id="R").promise_id
    assert plant.get_atp("A") == [1]


def test_historical_sku_remains_valid(create_plant):
    plant = create_plant(stock="sku,on_hand; A,1; B,1")
    line = {"sku": "SOLD", "quantity": "1"}
    order = {
        "order_id": "1",
        "customer_id": "C1",
        "ordered_at": format_test_day(0),
        "lines": [line],
    }
    plant.call_rpc("RecordOrders", orders=[order])
    plant.advance_clock(days=1)
    plant.put_supply(stock=TEN_IN_STOCK)
    for _ in ("running", "restarted"):
        assert [line.unmet_quantity for line in plant.check_order("SOLD=1", "B=1").lines] == [
            "1",
            "1",
        ]
        plant.restart()


def test_invalid_input_raises_and_changes_nothing(create_plant):
    plant = create_plant(
        units="sku,unit,base_quantity; A,ton,1000000; A,bit,0.000001", stock=TEN_IN_STOCK
    )
    cases = [
        (NotFoundError, "Line 2: There is no SKU 'Z'", ["A=1", "Z=1"], {}),
        (NotFoundError, "no site 'X'", ["A=1"], {"site": "X"}),
        (InvalidInputError, "no unit 'box'", ["A=1:box"], {}),
        (InvalidInputError, "base units", ["A=999999999999:ton"], {}),
        (InvalidInputError, "base units", ["A=0.00001:bit"], {}),
        *((InvalidInputError, "above zero", [f"A={text}"], {}) for text in ("0", "-1")),
        *((InvalidInputError, "not a quantity", [f"A={text}"], {}) for text in ("", "NaN", "1e9")),
        (InvalidInputError, "no lines", [], {}),
        (InvalidInputError, "limit", ["A=1"] * (MAX_LINES + 1), {}),
        (InvalidInputError, "not a date", ["A=1"], {"requested_date": "2027-02-30"}),
        (InvalidInputError, "horizon_days", ["A=1"], {"requested_date": format_test_day(367)}),
        (InvalidInputError, "delivery: invalid value 9", ["A=1"], {"delivery": 9}),
        (InvalidInputError, "hold_seconds", ["A=1"], {"hold_seconds": 2**32 - 1}),
        (InvalidInputError, "customer_id", ["A=1"], {"customer_id": "C" * 201}),
        (InvalidInputError, "accepted", ["A=1"], {"accepted": [{"sku": "B"}]}),
    ]
    for error, message, lines, options in cases:
        with pytest.raises(error, match=message):
            plant.hold_order(*lines, **options)
    with pytest.raises(NotFoundError, match="no promise"):
        plant.call_rpc("Release", promise_id="P0")
    assert (plant.get_atp("A"), plant.list_all_pages("List", "promises")) == ([10], [])
