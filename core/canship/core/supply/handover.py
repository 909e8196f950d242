"""Reconciles promises with the ERP's demand inside every supply write, with or without a gateway.

It stores what is still open. The next reader of the plan supplies that: see `replanning`.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from functools import cache
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from canship.core.promising.calendar import SiteRegistry
from canship.core.promising.kit_rows import fold_kit_components
from canship.core.promising.planning_data import PlanningData
from canship.core.promising.promise import OPEN_STATES, Promise
from canship.core.promising.reconciliation import ErpLine, Observation, reconcile_demand
from canship.core.promising.reservation import Reservation
from canship.core.store import Transaction
from canship.core.store import promises as repository
from canship.core.store.demand import DemandRow, read_all_demand, read_demand_by
from canship.core.store.plan_status import REPLAN_TOPICS
from canship.core.store.planning_data import read_item_data, read_planning_table
from canship.core.store.snapshots import ErpTags
from canship.core.supply.snapshot_validation import MAX_CLOCK_SKEW
from canship.core.tables import RECEIPTS

SEQUENCES_PER_REVISION = 256  # A write's sequence numbers follow its change-log revision.


@dataclass
class DemandScope:
    """The part of the ERP's demand to reconcile."""

    tags: set[str] = field(default_factory=set)  # References and promise ids.
    supply_order_ids: set[str] = field(default_factory=set)
    skus: set[str] = field(default_factory=set)  # Their rows with no order number.

    def __bool__(self) -> bool:
        return bool(self.tags or self.supply_order_ids or self.skus)

    def __sub__(self, other: Self) -> "DemandScope":
        supply_order_ids = self.supply_order_ids - other.supply_order_ids
        return DemandScope(self.tags - other.tags, supply_order_ids, self.skus - other.skus)

    def add_promise(self, promise: Promise) -> None:
        self.tags.update(filter(None, (promise.reference, promise.promise_id)))

    def add_row(self, row: Any) -> None:
        """Add the order to which `row`, with the columns of `demand`, belongs."""
        tags = set(filter(None, (row.reference, row.promise_id)))
        if row.supply_order_id:
            self.supply_order_ids.add(row.supply_order_id)
        elif not tags:
            self.skus.add(row.sku)
        if row.customer_id or not row.supply_order_id:
            self.tags |= tags


def reconcile_promises(
    transaction: Transaction,
    now: datetime,
    scope: DemandScope | None = None,
    as_of: datetime | None = None,
    *,
    only_unacknowledged: bool = False,
) -> list[Promise]:
    """Reconcile `scope`, or all demand, and return the promises that this wrote.

    `as_of` is the instant that the demand describes, by default that of the oldest snapshot.
    """
    if scope is None:
        promises, rows = repository.read_live_promises(transaction), read_all_demand(transaction)
    else:
        promises, rows = _read_scope(transaction, scope)
    promises = [promise for promise in promises if not promise.is_past_expiry(now)]
    if not (promises or rows):
        return []
    data = read_item_data(transaction, {row.sku for row in rows})
    changed = _assign_site_names(transaction, data, promises) if scope is None else {}
    non_stock_skus = {
        sku for sku, (item,) in data.items.items() if item.stocked is False and not item.procurement
    }
    non_stock_skus -= read_planning_table(transaction, "bom", non_stock_skus).keys()  # Kits.
    observation = Observation(
        now,
        transaction.read_changes(None).revision.number * SEQUENCES_PER_REVISION,
        SiteRegistry(data, min(now, as_of or min(data.snapshot_times.values(), default=now))),
        non_stock_skus,
        only_unacknowledged,
        as_of and as_of + MAX_CLOCK_SKEW,
    )
    orders = {promise.promise_id: promise for promise in promises}
    lines = _parse_rows(data, rows)
    del rows  # They take more memory than `lines`.
    _clear_component_customers(transaction, lines)
    lines = fold_kit_components(promises, lines, observation.sites)
    for promise in reconcile_demand((orders | changed).values(), lines, observation):
        changed[promise.promise_id] = promise
    _save_promises(transaction, changed.values(), orders)
    return list(changed.values())


def close_promises(transaction: Transaction, now: datetime, tags: Collection[ErpTags]) -> None:
    """Close the promises that `tags` name. Rows that the ERP still has for them stay demand."""
    promises = {
        promise.promise_id: promise
        for index, column in enumerate(("reference", "promise_id"))
        for promise in repository.read_promises_by(
            transaction, column, {t[index] or "" for t in tags}
        )
        if promise.state in OPEN_STATES and promise.origin == "canship"
    }
    _save_promises(transaction, [promise.close(now) for promise in promises.values()], promises)
    scope = DemandScope()
    for promise in promises.values():
        scope.add_promise(promise)
    reconcile_promises(transaction, now, scope)


def _save_promises(
    transaction: Transaction, promises: Collection[Promise], originals: dict[str, Promise]
) -> None:
    """Write `promises`, and log the supply that the ended ones free, which they no longer show."""
    if repository.save_promises(transaction, promises):
        ended = (originals[each.promise_id] for each in promises if each.state not in OPEN_STATES)
        resources = {resource for each in ended for resource in Reservation(each).resources}
        for kind, topic in REPLAN_TOPICS.items():
            if (names := {name for each, name in resources if each == kind}) or kind == "sku":
                transaction.record_change(topic, names)


def _read_scope(
    transaction: Transaction, scope: DemandScope
) -> tuple[list[Promise], list[DemandRow]]:
    """Return the live promises and the rows of `scope`, and of every order that they share."""
    promises: dict[str, Promise] = {}
    rows: dict[int, DemandRow] = {}
    done = DemandScope()
    while pending := scope - done:
        done = scope - DemandScope()
        keys = pending.supply_order_ids | pending.skus
        columns = {"reference": pending.tags, "promise_id": pending.tags}
        for column, values in (columns | {"demand_key": keys}).items():
            for promise in repository.read_promises_by(transaction, column, values):
                if promise.state in OPEN_STATES and _is_in_scope(promise, column, pending):
                    promises[promise.promise_id] = promise
                    if promise.origin == "canship":
                        scope.add_promise(promise)
        columns |= {"supply_order_id": pending.supply_order_ids, "sku": pending.skus}
        for column, values in columns.items():
            for row in read_demand_by(transaction, column, values):
                rows[row.row_id] = row
                scope.add_row(row)
    return list(promises.values()), [rows[row_id] for row_id in sorted(rows)]


def _is_in_scope(promise: Promise, column: str, scope: DemandScope) -> bool:
    """A `demand_key` matches by chance if an order number equals a SKU."""
    if column != "demand_key":
        return True
    if promise.supply_order_id:
        return promise.supply_order_id in scope.supply_order_ids
    return promise.get_demand()[0].sku in scope.skus


def _parse_rows(data: PlanningData, rows: Iterable[DemandRow]) -> list[ErpLine]:
    """Equal texts and days of the result share one object."""
    share_text = cache(lambda text: text or "")
    parse_day = cache(lambda text: date.fromisoformat(text).toordinal())
    return [
        ErpLine(
            share_text(row.site),
            share_text(row.sku),
            data.convert_to_base_units(row.sku, row.quantity, row.unit),
            parse_day(row.due_on),
            share_text(row.reference),
            share_text(row.promise_id),
            share_text(row.supply_order_id),
            share_text(row.customer_id),
            row.priority or 0,
        )
        for row in rows
    ]


def _clear_component_customers(transaction: Transaction, lines: list[ErpLine]) -> None:
    """A row is a component, whatever its customer, if its supply order delivers only other SKUs."""
    linked = [line for line in lines if line.customer_id and line.supply_order_id]
    if not linked:
        return
    key_filter = ("supply_order_id", {line.supply_order_id for line in linked})
    outputs = set(transaction.read_rows(RECEIPTS, key_filter, ["supply_order_id", "sku"]).rows())
    open_ids = {supply_order_id for supply_order_id, _ in outputs}
    for line in linked:
        if line.supply_order_id in open_ids and (line.supply_order_id, line.sku) not in outputs:
            line.customer_id = ""


def _assign_site_names(
    transaction: Transaction, data: PlanningData, promises: Iterable[Promise]
) -> dict[str, Promise]:
    """Once snapshots name sites, move each promise at the unnamed one to where its stock is."""
    sites = sorted(filter(None, data.snapshot_times))
    if not sites or None in data.snapshot_times:
        return {}
    unnamed = [
        p for p in promises if p.origin == "canship" and any(not d.site for d in p.get_demand())
    ]
    skus = {line.requested.sku for promise in unnamed for line in promise.lines}
    stock, named = read_planning_table(transaction, "stock", skus), {}
    for promise in unnamed:
        on_hand = dict.fromkeys(sites, Decimal(0))
        for row in (row for line in promise.lines for row in stock.get(line.requested.sku, ())):
            on_hand[row.site] += Decimal(row.on_hand)
        moved = _assign_site(promise, max(on_hand, key=on_hand.__getitem__))
        named[promise.promise_id] = replace(moved, needs_planning=True)
    return named


def _assign_site(value: Any, site: str) -> Any:
    """Return a copy of `value` in which each empty `site` is set, except a requested one."""
    if isinstance(value, tuple):
        return tuple(_assign_site(each, site) for each in value)
    if not isinstance(value, Struct):
        return value
    fields = {name: getattr(value, name) for name in value.__struct_fields__ if name != "requested"}
    fields = {name: _assign_site(each, site) for name, each in fields.items()}
    return replace(value, **fields | ({"site": site} if fields.get("site") == "" else {}))
