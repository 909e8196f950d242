"""Padded ids that earlier releases stored."""

import json
from datetime import datetime
from decimal import Decimal

import msgspec

from canship.core.promising.promise import (
    Operation,
    OrderLine,
    Pegging,
    PlannedOrder,
    Promise,
    PromiseLine,
    Requirement,
    Shipment,
)
from canship.core.store import promises
from tests.support.releases import LATER, open_released_store
from tests.support.supply_feeds import apply_snapshot, make_instant, read_stored_rows

NOW = datetime.fromisoformat(LATER)


def build_promise(padding):
    sku, site, quantity = f"V{padding}", f"{padding}PLANT", Decimal(30)
    day = NOW.toordinal()
    requirement = Requirement(site, sku, day, quantity, (Pegging("stock", quantity),))
    order_line = OrderLine(
        sku, quantity, f"10{padding}", None, site, ((f"C{padding}", Decimal(2)),)
    )
    operations = (Operation(1, f"MILL{padding}", day, quantity),)
    return Promise(
        "P1",
        "confirmed",
        1,
        make_instant(8),
        (PromiseLine(order_line, site, (Shipment(requirement, day),)),),
        (
            PlannedOrder(
                "production", site, sku, quantity, day, day, (requirement,), operations, sku
            ),
        ),
        customer_id=f"{padding}C1",
        reference=f"SO-PADDED{padding}",
        confirmed_at=make_instant(8),
    )


def build_released_row(padding):
    """The ERP has acknowledged one unit."""
    body = msgspec.to_builtins(build_promise(padding))
    body["shown"] = {f"V{padding}": {f"{padding}PLANT": "1"}}
    columns = {name: body[name] for name in ("promise_id", "state", "customer_id", "reference")}
    return columns | {"body": json.dumps(body).encode()}


def test_migrated_promise_matches_erp_demand(tmp_path, store_url):
    padding = " \xa0"
    with open_released_store(
        tmp_path,
        store_url,
        promises=[build_released_row(padding)],
        confirmed_needs=[{"promise_id": "P1", "sku": f"V{padding}", "is_planned": False}],
    ) as store:
        with store.begin_read() as transaction:
            (promise,) = promises.read_promises_by(transaction, "reference", ["SO-PADDED"])
        handover = {"demand": None, "is_handed_over": False, "needs_planning": False}
        assert msgspec.structs.replace(promise, **handover) == build_promise("")
        assert promise.compute_acknowledged_quantity("V", "PLANT") == 1
        apply_snapshot(
            store,
            NOW,
            sites=["PLANT"],
            force=True,
            keep=["receipts", "load"],
            stock="sku,on_hand\nV,100",
            demand=f"sku,quantity,due_on,reference\nV,30,{NOW.date()},SO-PADDED",
        )
        with store.begin_read() as transaction:
            (promise,) = promises.read_promises_by(transaction, "promise_id", ["P1"])
    assert promise.compute_acknowledged_quantity("V", "PLANT") == 30


def test_migration_normalizes_ids_unless_keys_collide(tmp_path, store_url):
    skus = ["X1\xa0", "X2", "X2\xa0"]
    with open_released_store(
        tmp_path,
        store_url,
        items=[{"sku": sku, "name": str(index)} for index, sku in enumerate(skus)],
        stock=[{"sku": sku, "site": "PLANT", "on_hand": "1"} for sku in skus],
        bom=[{"parent_sku": "X1\xa0", "component_sku": sku, "quantity": "1"} for sku in "AB"],
    ) as store:

        def read_added_rows(*arguments):
            return [
                row for row in read_stored_rows(store, *arguments) if row[0][:2] in ("X1", "X2")
            ]

        assert read_added_rows("items", "sku", "name") == [
            ("X1", "0"),
            ("X2", "1"),
            ("X2\xa0", "2"),
        ]
        assert read_added_rows("stock", "sku") == [("X1",), ("X2",), ("X2",)]
        assert read_added_rows("bom", "parent_sku", "component_sku") == [("X1", "A"), ("X1", "B")]
