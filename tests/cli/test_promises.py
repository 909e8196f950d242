import json

import pytest

from tests.support.commands import invoke_canship
from tests.support.supply_feeds import apply_snapshot, make_instant
from tests.support.tables import put_tables


@pytest.fixture
def cli(store, tmp_path):
    put_tables(
        store,
        items="sku,procurement,lead_time_days\nPUMP,make,\nSEAL,buy,2",
        bom="parent_sku,component_sku,quantity\nPUMP,SEAL,2",
        work_centers="work_center,minutes_per_day\nBench,60",
        routings="sku,step,work_center,run_minutes\nPUMP,10,Bench,20",
    )
    apply_snapshot(store, make_instant(8), stock="sku,on_hand\nPUMP,1\nSEAL,3")

    def run_command(*arguments, hour=9):
        return invoke_canship(tmp_path, "--now", make_instant(hour).isoformat(), *arguments).stdout

    return run_command


def test_promise_prints_pegging_tree(cli):
    assert cli("promise", "PUMP=5").splitlines() == [
        "5 PUMP",
        "  1 ship 2027-03-01",
        "    1 from stock",
        "  1 ship 2027-03-02",
        "    1 from production #1, 2027-03-02",
        "      step 10, Bench: 20 minutes, 2027-03-02",
        "      2 SEAL from stock",
        "  3 ship 2027-03-03",
        "    3 from production #3, 2027-03-03",
        "      step 10, Bench: 60 minutes, 2027-03-03",
        "      6 SEAL (comes last):",
        "        1 from stock",
        "        5 from purchase #2, 2027-03-01 to 2027-03-03",
    ]


def test_line_without_quantity_is_rejected(tmp_path):
    assert "SKU=QUANTITY" in invoke_canship(tmp_path, "promise", "PUMP", status=1).stderr


def test_recommend_without_supply_suggests_import(store, tmp_path):
    put_tables(
        store, orders="order_id,customer_id,sku,quantity,ordered_at\n1,C1,A,1,2026-01-05T00:00:00"
    )
    result = invoke_canship(tmp_path, "recommend", "C1")
    assert "unknown" in result.stdout and "Import a snapshot of stock" in result.stderr


def test_commands_cover_promise_lifecycle(cli):
    held = json.loads(cli("promise", "PUMP=6", "--delivery", "line", "--hold", "--json"))
    promise_id = held["promise_id"]
    assert [shipment["quantity"] for shipment in held["lines"][0]["schedule"]] == ["6"]
    assert "5 ship 2027-03-04" in cli("amend", promise_id, "PUMP=5")
    assert "is confirmed, as order SO1" in cli("confirm", promise_id, "--reference", "SO1")
    assert promise_id in cli("promises", "--not-taken-over")
    assert [row.split()[2] for row in cli("planned-orders").splitlines()] == [
        "Action",
        "buy",
        "make",
    ]
    assert "2027-03-04" in cli("availability", "PUMP")

    assert cli("promises", "--at-risk") == ""
    assert "was not placed by 2027-03-01" in cli("promises", "--at-risk", hour=57)
    assert "PUMP: 5 on 2027-03-04 -> 5 on 2027-03-05" in cli("repromise", "--apply", hour=57)
    assert "repromised" in cli("promises", promise_id, hour=57)
    assert "is released" in cli("release", promise_id, hour=57)


def test_hold_at_risk_requires_accept_risk_and_becomes_backorder(cli, store, tmp_path):
    apply_snapshot(store, make_instant(8.1), stock="sku,on_hand\nRING,5")
    promise_id = json.loads(cli("promise", "RING=5", "--hold", "--json"))["promise_id"]
    apply_snapshot(store, make_instant(8.2), stock="sku,on_hand\nRING,2")
    now = make_instant(9).isoformat()
    refusal = invoke_canship(tmp_path, "--now", now, "confirm", promise_id, status=1)
    assert "confirm it with --accept-risk" in refusal.stderr
    assert "is confirmed" in cli("confirm", promise_id, "--accept-risk")
    assert "RING (-3 on 2027-03-01)" in cli("check")
    assert "-> 2 on 2027-03-01, 3 unmet (3 on backorder)" in cli("repromise", "--apply")
    assert "3 unmet (3 on backorder)" in cli("promises", promise_id)


def test_erp_orders_are_distinguished_from_promises(cli, store):
    put_tables(store, items="sku,procurement,lead_time_days,min_lot\nRING,buy,3,50\nSEAL,buy,2,")
    demand = "sku,quantity,due_on,reference,customer_id\n"
    demand += "RING,5,2027-03-02,SO1,C1\nSEAL,9,2027-03-09,WO1,"
    apply_snapshot(store, make_instant(8.1), stock="sku,on_hand\nSEAL,3", demand=demand)
    listing = cli("promises", "--at-risk")
    assert "confirmed, entered in the ERP, customer C1, order SO1" in listing
    assert "promised for 2027-03-02, is projected for 2027-03-04" in listing
    order_id = listing.partition(":")[0]
    assert "It was entered in the ERP." in cli("promises", order_id)
    orders = sorted(row.split()[3:] for row in cli("planned-orders").splitlines()[1:])
    assert orders == [["50", "RING", order_id, "ERP", "SO1"], ["6", "SEAL", "ERP", "WO1"]]
    assert "7 from the surplus of a lot planned for another order" in cli("promise", "RING=7")
