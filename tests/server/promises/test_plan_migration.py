"""Promises that releases up to 0.3.0 stored with handover marks keep their reservations."""

import json
from datetime import date

import pytest
import sqlalchemy as sa

from canship.core.store.promise_schema import plan_status, promises
from tests.support.plant import get_planned_orders, get_schedule
from tests.support.releases import open_released_store

DAY_ZERO = date(2027, 2, 28).toordinal()
ROWS = "sku,quantity,due_on,reference; "
BUY = "sku,procurement,lead_time_days; A,buy,4"

FIRST_RELEASE = b"""{"promise_id":"P1","state":"confirmed","sequence":1,
"created_at":"2027-03-01T07:00:00Z","confirmed_at":"2027-03-01T07:01:00Z","reference":"SO1",
"customer_id":"C1","policy":"line","priority":2,"shown":{"A":{"MAIN":"1"}},
"history":[{"changed_at":"2027-03-01T07:01:00Z","kind":"confirmed"}],
"lines":[{"asked":{"sku":"A","quantity":"5"},"site":"MAIN","shipments":[{"ship_day":740043,
  "need":{"site":"MAIN","sku":"A","day":740043,"quantity":"5","sources":[
    {"kind":"stock","quantity":"3"},{"kind":"planned","quantity":"2","day":740043,"order":0}]}}]}],
"orders":[{"kind":"production","site":"MAIN","sku":"A","quantity":"2","start_day":740042,
  "ready_day":740043,"operations":[{"step":1,"work_center":"MILL","day":740042,"minutes":"30"}],
  "needs":[{"site":"MAIN","sku":"C","day":740042,"quantity":"4",
    "sources":[{"kind":"stock","quantity":"4"}]}]}]}"""


def build_body(schedule, shown=None, site="MAIN", sku="A", **fields):
    """One line from stock. `schedule` is {day: quantity}, and `shown` is {site: quantity}."""
    shipments = [
        {
            "ship_day": DAY_ZERO + day,
            "need": {"site": site, "sku": sku, "day": DAY_ZERO + day, "quantity": str(quantity)}
            | {"sources": [{"kind": "stock", "quantity": str(quantity)}]},
        }
        for day, quantity in schedule.items()
    ]
    asked = {"sku": sku, "quantity": str(sum(schedule.values()))}
    return {
        "promise_id": "P1",
        "state": "confirmed",
        "sequence": 1,
        "created_at": "2027-03-01T07:00:00Z",
        "confirmed_at": "2027-03-01T07:01:00Z",
        "reference": "SO1",
        "lines": [{"asked": asked, "site": site, "shipments": shipments}],
        **({"shown": {sku: {name: str(q) for name, q in shown.items()}}} if shown else {}),
    } | fields


def build_planned_body(ship_day, ready_day, order, **fields):
    """8 of A from one planned order. `order` has its further fields."""
    body, ready = build_body({ship_day: 8}, **fields), DAY_ZERO + ready_day
    source = {"kind": "planned", "quantity": "8", "day": ready, "order": 0}
    body["lines"][0]["shipments"][0]["need"]["sources"] = [source]
    purchase = {"kind": "purchase", "site": "MAIN", "sku": "A", "quantity": "8"}
    return body | {"orders": [purchase | {"start_day": ready - 4, "ready_day": ready} | order]}


def migrate_bodies(tmp_path, store_url, bodies):
    """Return the migrated rows of `promises` and `ended_shipments`."""
    columns = ("promise_id", "state", "customer_id", "reference")
    rows = [
        {name: b.get(name) for name in columns} | {"body": json.dumps(b).encode()} for b in bodies
    ]
    with (
        open_released_store(tmp_path, store_url, promises=rows) as store,
        store.begin_read() as transaction,
    ):
        execute = transaction.connection.execute
        ids = [body["promise_id"] for body in bodies]
        migrated = execute(promises.select().where(promises.c.promise_id.in_(ids))).mappings()
        migrated = [{name: row[name] for name in (*columns, "body")} for row in migrated]
        shipments = "SELECT customer_id, ship_day, quantity FROM ended_shipments WHERE sku = 'A'"
        return migrated, execute(sa.text(shipments)).all()


@pytest.fixture
def upgrade_plant(create_plant, tmp_path):
    """Return a plant that has `tables` and the migrated `bodies`, and was never planned."""

    def upgrade(*bodies, **tables):
        rows, _ = migrate_bodies(tmp_path, f"sqlite:///{tmp_path}/canship.db", bodies)
        plant = create_plant(**tables)
        with plant.store.begin_write() as transaction:
            transaction.connection.execute(promises.delete())
            transaction.connection.execute(plan_status.delete())
            transaction.connection.execute(promises.insert(), rows)
        plant.restart()
        return plant

    return upgrade


def test_first_release_record_keeps_meaning(upgrade_plant):
    plant = upgrade_plant(
        json.loads(FIRST_RELEASE),
        items="sku,procurement; A,make",
        bom="parent_sku,component_sku,quantity; A,C,2",
        routings="sku,step,work_center,run_minutes; A,1,MILL,15",
        work_centers="work_center,minutes_per_day; MILL,100",
        stock="sku,on_hand; A,3; C,9",
        demand=ROWS + "A,1,@3,SO1",
    )
    reply = plant.call_rpc("Get", promise_id="P1")
    assert (get_schedule(reply.lines[0]), get_planned_orders(reply)) == ({3: 5}, [("A", 2)])
    assert (reply.status.priority, reply.status.handed_over) == (2, True)
    assert (plant.get_atp("C"), plant.get_free_minutes("MILL", 2)) == ([5], [100, 70])
    assert (plant.list_planned_orders(), plant.list_risks()) == ([("A", 2)], {})


SECOND = {"promise_id": "P2", "sequence": 2}
HELD = {"state": "held", "confirmed_at": None, "expires_at": "2027-03-01T08:15:00Z"}
# The bodies, the ERP's open rows, and the quantity that the released code reserved.
HANDOVER_CASES = {
    "partly shipped": ([build_body({1: 6, 5: 4}, {"MAIN": 10})], "A,4,@5,SO1", 4),
    "fully shipped": ([build_body({1: 6}, {"MAIN": 6})], "", 0),
    "partly shipped and reported": ([build_body({1: 6, 5: 4}, {"MAIN": 8})], "A,2,@5,SO1", 4),
    "only the later line reported": ([build_body({3: 6, 5: 4}, {"MAIN": 4})], "A,4,@5,SO1", 10),
    "extended in the ERP": ([build_body({2: 6}, {"MAIN": 6})], "A,9,@2,SO1", 9),
    "shared reference, one shipped": (
        [build_body({1: 6}, {"MAIN": 6}), build_body({5: 4}, {"MAIN": 4}, **SECOND)],
        "A,4,@5,SO1",
        4,
    ),
    "shared reference, only the newer reported": (
        [build_body({2: 6}, {"MAIN": 4}), build_body({5: 4}, **SECOND)],
        "A,4,@5,SO1",
        10,
    ),
    "site named after the hold": (
        [build_body({2: 6}, {"": 2, "MAIN": 6}, site="")],
        "A,4,@2,SO1",
        4,
    ),
}


@pytest.mark.parametrize(
    ("bodies", "rows", "reserved"), HANDOVER_CASES.values(), ids=HANDOVER_CASES
)
def test_acknowledged_promise_keeps_reservation(upgrade_plant, bodies, rows, reserved):
    plant = upgrade_plant(*bodies, stock="sku,on_hand; A,20", demand=ROWS + rows)
    assert (plant.get_atp("A", 9), plant.list_risks()) == ([20 - reserved] * 9, {})


def test_acknowledged_hold_keeps_reservation(upgrade_plant):
    body = build_body({2: 6}, {"MAIN": 6}, reference="", **HELD)
    demand = "sku,quantity,due_on,promise_id; A,6,@2,P1"
    plant = upgrade_plant(body, stock="sku,on_hand; A,20", demand=demand)
    assert plant.call_rpc("Confirm", promise_id="P1").status.handed_over
    assert (plant.get_atp("A"), plant.list_risks()) == ([14], {})


def test_later_erp_date_is_risk_and_keeps_promised_date(upgrade_plant):
    body = build_body({2: 6}, {"MAIN": 6})
    plant = upgrade_plant(body, stock="sku,on_hand; A,20", demand=ROWS + "A,6,@6,SO1")
    assert get_schedule(plant.call_rpc("Get", promise_id="P1").lines[0]) == {2: 6}
    assert (plant.get_atp("A"), plant.list_risks()) == ([14], {"P1": ["ERP_DATE"]})


@pytest.mark.parametrize(("covered", "expected"), [(8, []), (5, [("A", 3)])])
def test_covered_order_is_not_placed_again(upgrade_plant, covered, expected):
    marks = {"covered": str(covered), "older_deficit": "1", "receipts_beside_deficit": {"1": "1"}}
    body = build_planned_body(5, 5, marks)
    plant = upgrade_plant(body, items=BUY, receipts=f"{ROWS}A,{covered},@5,PO1")
    assert (plant.list_planned_orders(), plant.list_risks()) == (expected, {})
    assert plant.get_atp("A", 9) == [0] * 9


@pytest.mark.parametrize(("reference", "expected"), [("SO1", []), ("WO1", [("A", 8)])])
def test_customized_order_stays_covered_only_by_tagged_receipt(upgrade_plant, reference, expected):
    body = build_planned_body(5, 5, {"kind": "production", "customized": True, "covered": "8"})
    body["lines"][0]["asked"]["components"] = [["C", "1"]]
    plant = upgrade_plant(
        body,
        items="sku,procurement,lead_time_days; A,make,4",
        stock="sku,on_hand; C,8",
        receipts=f"{ROWS}A,8,@5,{reference}",
    )
    assert plant.list_planned_orders() == expected


def test_erp_demand_keeps_stock_that_promise_left_for_it(upgrade_plant):
    plant = upgrade_plant(
        build_planned_body(9, 9, {}), items=BUY, stock="sku,on_hand; A,5", demand=ROWS + "A,5,@7,X"
    )
    assert plant.list_planned_orders() == [("A", 8)]


REPLACING = build_planned_body(1, 8, {}, state="replacing", customer_id="C1")


def test_borrowed_stock_of_closed_promise_is_still_replaced(upgrade_plant):
    plant = upgrade_plant(REPLACING, items=BUY, stock="sku,on_hand; A,2", demand=ROWS + "A,10,@8,X")
    assert (plant.list_planned_orders(), plant.get_atp("A", 9)) == ([("A", 8)], [0] * 9)


def test_replacing_promise_is_closed_and_counts_against_allocations(tmp_path, store_url):
    (row,), shipments = migrate_bodies(tmp_path, store_url, [REPLACING])
    assert (row["state"], json.loads(row["body"])["state"]) == ("closed", "closed")
    assert shipments == [("C1", DAY_ZERO + 1, "8")]
