"""The promise repository."""

from collections.abc import Collection, Iterator
from decimal import Decimal
from itertools import islice

import msgspec
import sqlalchemy as sa

from canship.core.promising.planning_data import RowsByKey, ShipmentRow
from canship.core.promising.promise import OPEN_STATES, ZERO, Promise
from canship.core.quantity import format_quantity
from canship.core.store import Revision, Transaction
from canship.core.store.promise_events import record_history_events
from canship.core.store.promise_schema import ended_shipments, promises
from canship.core.store.transaction import split_into_chunks

_ENCODER = msgspec.json.Encoder()
_DECODER = msgspec.json.Decoder(Promise)
SELECT_BODIES = sa.select(promises.c.state, promises.c.body)
_SELECT_LIVE = SELECT_BODIES.where(promises.c.state.in_(OPEN_STATES))
_SELECT_OWNERS = sa.select(promises.c.promise_id, promises.c.customer_id, promises.c.state).where(
    promises.c.reference == sa.bindparam("reference"),
    promises.c.customer_id != sa.bindparam("other_than"),
)
# Both databases accept this statement, which SQLAlchemy offers only by dialect.
_UPSERT = sa.text(
    "INSERT INTO promises (promise_id, state, customer_id, reference, body, origin, demand_key) "
    "VALUES (:promise_id, :state, :customer_id, :reference, :body, :origin, :demand_key) "
    "ON CONFLICT (promise_id) DO UPDATE SET "
    "state = excluded.state, reference = excluded.reference, body = excluded.body"
)
IS_LISTED = promises.c.origin.is_distinct_from("backlog")
_SAVE_BATCH_SIZE = 500  # Bounds the encoded JSON that is in memory at once.


def read_live_promises(transaction: Transaction) -> list[Promise]:
    return _read_promises(transaction, _SELECT_LIVE)


def read_promises_by(
    transaction: Transaction, column: str, values: Collection[str]
) -> list[Promise]:
    """Return the promises, in any state, whose `column` has one of `values`."""
    conditions = (promises.c[column].in_(chunk) for chunk in split_into_chunks(values))
    return _read_promises(transaction, *map(SELECT_BODIES.where, conditions))


def find_promise(transaction: Transaction, promise_id: str) -> Promise | None:
    select = SELECT_BODIES.where(promises.c.promise_id == promise_id, IS_LISTED)
    return next(iter(_read_promises(transaction, select)), None)


def read_reference_owners(
    transaction: Transaction, reference: str, other_than: str
) -> list[tuple[str, str, str]]:
    """Return (promise id, customer id, state) for `reference`, except for customer `other_than`."""
    parameters = {"reference": reference, "other_than": other_than}
    return list(transaction.connection.execute(_SELECT_OWNERS, parameters))


def read_ended_shipments(transaction: Transaction, skus: Collection[str]) -> RowsByKey[ShipmentRow]:
    totals: dict[str, dict[tuple[str, int], Decimal]] = {}
    for chunk in split_into_chunks(skus):
        select = ended_shipments.select().where(ended_shipments.c.sku.in_(chunk))
        for _, sku, customer_id, day, quantity in transaction.connection.execute(select):
            total = totals.setdefault(sku, {})
            total[customer_id, day] = total.get((customer_id, day), ZERO) + Decimal(quantity)
    return {
        sku: tuple(ShipmentRow(*key, format_quantity(quantity)) for key, quantity in total.items())
        for sku, total in totals.items()
    }


def get_ended_shipments(promise: Promise) -> Iterator[tuple[str, ShipmentRow]]:
    """Yield the (SKU, shipment) pairs of an ended promise that still count against allocations.

    These are all shipments if it is closed, and otherwise the acknowledged quantities.
    """
    if promise.state in OPEN_STATES or not promise.customer_id or promise.origin != "canship":
        return
    skus = {line.requested.sku for line in promise.lines}
    unmatched = {sku: promise.compute_acknowledged_quantity(sku) for sku in skus}
    for line in promise.lines:
        sku = line.requested.sku
        for shipment in line.shipments:
            quantity = shipment.requirement.quantity
            if promise.state != "closed":
                quantity = min(quantity, unmatched.get(sku, ZERO))
                unmatched[sku] = unmatched.get(sku, ZERO) - quantity
            if quantity:
                text = format_quantity(quantity)
                yield sku, ShipmentRow(promise.customer_id, shipment.ship_day, text)


def save_promises(
    transaction: Transaction, written: Collection[Promise], expired_ids: Collection[str] = ()
) -> Revision | None:
    """Write promises that are new or were live. Return the new revision, or None if no change."""
    if not (written or expired_ids):
        return None
    record_history_events(transaction, written, expired_ids)
    execute = transaction.connection.execute
    closed_ids = {p.promise_id for p in written if p.origin == "backlog" and p.state == "closed"}
    rows = (_build_row(each) for each in written if each.promise_id not in closed_ids)
    while batch := list(islice(rows, _SAVE_BATCH_SIZE)):
        execute(_UPSERT, batch)
    for chunk in split_into_chunks(closed_ids):
        execute(promises.delete().where(promises.c.promise_id.in_(chunk)))
    for chunk in split_into_chunks(expired_ids):
        execute(promises.update().where(promises.c.promise_id.in_(chunk)), {"state": "expired"})
    if ended := [pair for promise in written for pair in get_ended_shipments(promise)]:
        shipment_rows = [{"sku": sku, **msgspec.structs.asdict(row)} for sku, row in ended]
        execute(ended_shipments.insert(), shipment_rows)
        transaction.record_change(ended_shipments.name, {sku for sku, _ in ended})
    return transaction.record_change(
        promises.name, [*(p.promise_id for p in written), *expired_ids]
    )


def _build_row(promise: Promise) -> dict[str, object]:
    is_from_erp = promise.origin != "canship"
    has_key = is_from_erp and not promise.reference
    return {
        "promise_id": promise.promise_id,
        "state": promise.state,
        "customer_id": promise.customer_id or None,
        "reference": promise.reference or None,
        "body": _ENCODER.encode(promise),
        "origin": promise.origin if is_from_erp else None,
        "demand_key": (promise.supply_order_id or promise.get_demand()[0].sku) if has_key else None,
    }


def _read_promises(transaction: Transaction, *selects: sa.Select[str, bytes]) -> list[Promise]:
    shared: dict[str, object] = {}
    rows = (row for select in selects for row in transaction.connection.execute(select))
    return [_share_values(decode_promise(state, body), shared) for state, body in rows]


def decode_promise(state: str, body: bytes) -> Promise:
    promise = _DECODER.decode(body)
    return promise.expire() if state == "expired" else promise


def _share_values(promise: Promise, shared: dict[str, object]) -> Promise:
    """Make equal names, days and quantities share one object, to save memory.

    `promise` is newly decoded. `shared` is keyed by `repr`, since 1 equals Decimal("1.0").
    """

    def share_fields(record: object, *names: str) -> None:
        for name in names:
            value = getattr(record, name)
            setattr(record, name, shared.setdefault(repr(value), value))

    line_plans = promise.plan.lines if promise.plan else ()
    requirements = [each for line_plan in line_plans for each in line_plan.requirements]
    for demand_line in promise.demand or ():
        share_fields(demand_line, "site", "sku", "quantity", "ship_day", "erp_day", "sequence")
    for line in promise.lines:
        share_fields(line, "site")
        share_fields(line.requested, "sku", "quantity")
        requirements += (shipment.requirement for shipment in line.shipments)
    for requirement in requirements:
        share_fields(requirement, "site", "sku", "quantity", "day")
        for pegging in requirement.peggings:
            share_fields(pegging, "quantity")
    return promise
