"""Assigns the ERP's open demand to promises, and to orders of its own. Nothing counts twice.

The ERP reports totals, with no line ids. So under each order number, the demand lines known so far
are matched to the new rows, by due day. Only an increase of the total acknowledges a promise.
"""

import hashlib
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from itertools import product
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from canship.core.dates import format_day
from canship.core.promising.calendar import SiteRegistry
from canship.core.promising.promise import ZERO, DemandLine, OrderLine, Promise, PromiseLine
from canship.core.promising.rescheduling import rebuild_line
from canship.core.quantity import format_quantity

UNKNOWN_DAY = 0  # The `erp_day` of a line that was acknowledged before that day was stored.


class ErpLine(Struct, gc=False):
    """A row of `demand` in base units, with "" for an empty cell. Matching lowers `quantity`."""

    site: str
    sku: str
    quantity: Decimal
    due_day: int
    reference: str = ""
    promise_id: str = ""
    supply_order_id: str = ""
    customer_id: str = ""
    priority: int = 0
    sequence: int = 0  # When the ERP first reported it, if that was in an earlier reconciliation.


@dataclass(frozen=True)
class Observation:
    """The circumstances in which the ERP's demand is read."""

    now: datetime
    sequence: int  # Above that of every hold so far, and below that of every later one.
    sites: SiteRegistry  # At the instant that the demand describes, which may be before `now`.
    non_stock_skus: Container[str] = ()  # These need no supply, and so no order of their own.
    only_unacknowledged: bool = False  # Change only promises that the ERP reports the first time.
    latest_hold_time: datetime | None = None  # A later hold is after the demand was exported.


class _ErpOrderKey(NamedTuple):
    reference: str
    supply_order_id: str
    customer_id: str
    untagged: str  # For rows with no order number: their site, SKU and due day.

    @classmethod
    def from_order(cls, order: Promise) -> "_ErpOrderKey":
        line, is_tagged = order.get_demand()[0], order.reference or order.supply_order_id
        untagged = "" if is_tagged else repr((line.site, line.sku, line.erp_day))
        return cls(order.reference, order.supply_order_id, order.customer_id, untagged)

    @property
    def promise_id(self) -> str:
        return f"E{hashlib.sha256(repr(tuple(self)).encode()).hexdigest()[:18].upper()}"


class _Slot(Struct, gc=False):
    """A known demand line, with the quantity of it that no row has matched yet."""

    order: Promise
    line: DemandLine
    quantity: Decimal


class _Group(Struct):
    """The rows and the known demand lines of one SKU, site and order number."""

    rows: list[ErpLine] = []
    slots: list[_Slot] = []


_Match = tuple[_Slot, ErpLine, Decimal]


def reconcile_demand(
    orders: Iterable[Promise], rows: Iterable[ErpLine], observation: Observation
) -> list[Promise]:
    """Return the orders that change, the new and the closed ones of the ERP included.

    `orders` are live. If an order number or promise id occurs in either argument, the arguments
    must include every live order and every row with it.
    """
    return _Reconciler(orders, observation).reconcile_rows(rows)


class _Reconciler:
    def __init__(self, orders: Iterable[Promise], observation: Observation) -> None:
        self._observation = observation
        self._orders = {order.promise_id: order for order in orders}
        self._demand: dict[str, list[DemandLine]] = {id_: [] for id_ in self._orders}
        self._notes: dict[str, dict[str, list[str]]] = {}  # By promise id and kind of change.
        self._handed_over: dict[str, list[Promise]] = {}  # By order number.
        self._erp_rows: dict[str, tuple[_ErpOrderKey, int]] = {}  # Key and priority, by id.
        # The promise that rows have just acknowledged, by their reference, customer and SKU.
        self._acknowledged_ids: dict[tuple[str, str, str], str] = {}
        # An order keeps its id, and so its rank, when erasure replaces its customer's id.
        self._erp_ids = {
            _ErpOrderKey.from_order(order): order.promise_id
            for order in self._orders.values()
            if order.origin == "erp"
        }

    def reconcile_rows(self, rows: Iterable[ErpLine]) -> list[Promise]:
        groups: dict[tuple[str, str, str], _Group] = {}
        sites = self._observation.sites
        for order in sorted(self._orders.values(), key=lambda order: order.sequence):
            tag = order.reference or (order.promise_id if order.origin == "canship" else "")
            if order.is_handed_over:
                self._handed_over.setdefault(tag, []).append(order)
            for line in order.get_demand() if tag else ():
                group = groups.setdefault((tag, sites[line.site].name, line.sku), _Group())
                group.slots.append(_Slot(order, line, line.quantity))
        for row in rows:
            row.site = sites[row.site].name
            if tag := self._get_tag(row):
                groups.setdefault((tag, row.site, row.sku), _Group()).rows.append(row)
            else:
                self._add_erp_line(row, row.quantity)
        unassigned = [row for group in groups.values() for row in self._reconcile_group(group)]
        for row in unassigned:
            if not (row.customer_id or row.sequence):
                self._restore_lines(row)
            self._add_erp_line(row, row.quantity)
        return self._collect_changes()

    def _get_tag(self, row: ErpLine) -> str:
        """Return the order number under which `row` can acknowledge a promise, if it can."""
        if row.supply_order_id and not row.customer_id:
            return ""
        if promise := self._orders.get(row.promise_id):
            return promise.reference or promise.promise_id
        return row.reference or row.promise_id

    def _reconcile_group(self, group: _Group) -> list[ErpLine]:
        """Return the rows that no promise has."""
        promised = [slot for slot in group.slots if slot.order.origin == "canship"]
        if any(slot.line.erp_day == UNKNOWN_DAY for slot in promised):
            promised = self._assign_erp_days(promised, group.rows)
        waiting = [slot for slot in promised if slot.line.erp_day is None]
        erp_slots = [slot for slot in group.slots if slot.order.origin != "canship"]
        # On a decrease, promises keep their lines before the ERP's orders, and newer before older.
        known = [slot for slot in reversed(promised) if slot.line.erp_day is not None] + erp_slots
        increase = sum(row.quantity for row in group.rows) - sum(s.quantity for s in known)
        retained = _match_same_day(known, group.rows)
        acknowledged = self._match_nearest_day(
            waiting, group.rows, Decimal(increase), self._can_acknowledge
        )
        retained += self._match_nearest_day(known, group.rows)

        unassigned = list(group.rows)  # What no promise has, with the sequence of its first report.
        for slot, row, quantity in retained:
            if slot.order.origin == "canship":
                self._retain_line(slot, row, quantity)
            else:
                sequence = slot.line.sequence
                unassigned.append(replace(row, quantity=quantity, sequence=sequence))
        # A promise that gets its reference late takes what the ERP has added since its hold.
        acknowledged += self._match_nearest_day(
            waiting,
            unassigned,
            is_allowed=lambda slot, row: row.sequence > slot.order.hold_sequence,
        )
        self._acknowledge_lines(promised, acknowledged)
        for slot in (slot for slot in waiting if slot.quantity):
            for row in unassigned:  # A later export must not take it for the promise either.
                if not (row.sequence or self._can_acknowledge(slot, row)):
                    row.sequence = slot.order.hold_sequence
        return [row for row in unassigned if row.quantity]

    def _can_acknowledge(self, slot: _Slot, row: ErpLine) -> bool:
        """An export from before the hold has the promise only if its `as_of` is too early.

        That is assumed of a row with the promise's id or its very day.
        """
        latest = self._observation.latest_hold_time
        is_copy = bool(row.promise_id) or row.due_day == slot.line.ship_day
        return is_copy or latest is None or slot.order.created_at <= latest

    def _restore_lines(self, row: ErpLine) -> None:
        """Give `row` back to a promise whose line the ERP had dropped, or had at another site.

        With no customer, it would otherwise be monitored as no order at all.
        """
        today = self._observation.sites[row.site].today
        for order in self._handed_over.get(self._get_tag(row), ()):
            demand = self._demand[order.promise_id]
            for index, line in enumerate(order.lines):
                shipments = [
                    each
                    for each in line.shipments
                    if each.ship_day > today or each.ship_day == row.due_day
                ]
                missing = sum((each.requirement.quantity for each in shipments), ZERO)
                missing -= sum(each.quantity for each in demand if each.line_index == index)
                if line.requested.sku == row.sku and (quantity := min(missing, row.quantity)) > 0:
                    nearest = min(shipments, key=lambda each: abs(each.ship_day - row.due_day))
                    days = (nearest.ship_day, nearest.arrive_day)
                    restored = DemandLine(row.site, row.sku, quantity, *days, index, days[0])
                    self._retain_line(_Slot(order, restored, quantity), row, quantity)
                    row.quantity -= quantity

    def _assign_erp_days(self, slots: list[_Slot], rows: list[ErpLine]) -> list[_Slot]:
        """Find which lines a migrated acknowledgement is for, since only its total was stored.

        The part of that total that `rows` no longer have is shipped, the earliest lines first.
        """
        total = sum((slot.quantity for slot in slots if slot.line.erp_day is not None), ZERO)
        matches = self._match_nearest_day(
            sorted(slots, key=lambda slot: (slot.line.erp_day is None, -slot.order.sequence)),
            [replace(row) for row in rows],
            total,
            lambda slot, row: slot.line.erp_day is not None or slot.line.ship_day == row.due_day,
        )
        assigned = []
        for slot, row, quantity in matches:
            assigned.append(_Slot(slot.order, replace(slot.line, erp_day=row.due_day), quantity))
            total -= quantity
            if not slot.order.is_handed_over:
                self._add_note(slot.order, "shown", f"{format_quantity(quantity)} {row.sku}")
        for slot in sorted(slots, key=lambda slot: (slot.line.erp_day is None, slot.line.ship_day)):
            shipped = min(total, slot.quantity)
            total -= shipped
            line = replace(slot.line, erp_day=None)
            assigned.append(_Slot(slot.order, line, slot.quantity - shipped))
        return sorted(assigned, key=lambda slot: slot.order.sequence)

    def _match_nearest_day(
        self,
        slots: Sequence[_Slot],
        rows: Sequence[ErpLine],
        limit: Decimal | None = None,
        is_allowed: Callable[[_Slot, ErpLine], bool] = lambda slot, row: True,
    ) -> list[_Match]:
        """Match up to `limit` units, the pairs with the nearest days first."""
        if limit is not None and limit <= ZERO:
            return []
        open_rows = [row for row in rows if row.quantity]
        pairs = [
            (slot, row)
            for slot in slots
            if slot.quantity
            for row in open_rows
            if is_allowed(slot, row) and _is_same_customer(slot.order, row)
            if row.promise_id in (slot.order.promise_id, "")
            or row.promise_id not in self._orders
            or slot.order.origin != "canship"
        ]
        pairs.sort(key=lambda p: abs((p[0].line.erp_day or p[0].line.ship_day) - p[1].due_day))
        return _consume_pairs(pairs, limit)

    def _retain_line(self, slot: _Slot, row: ErpLine, quantity: Decimal) -> None:
        line = replace(slot.line, quantity=quantity, erp_day=row.due_day)
        site = self._observation.sites[line.site]
        is_moved = slot.line.erp_day != row.due_day
        if is_moved and site.today <= line.ship_day and row.due_day != line.ship_day:
            note = f"{format_quantity(quantity)} {line.sku} from {format_day(line.ship_day)}"
            self._add_note(slot.order, "rescheduled", f"{note} to {format_day(row.due_day)}")
            if line.arrive_day:
                transit_days = site.count_working_days(line.ship_day, line.arrive_day)
                line.arrive_day = site.add_working_days(row.due_day, transit_days)
            line.ship_day, line.is_backorder = row.due_day, False
        self._demand[slot.order.promise_id].append(line)

    def _acknowledge_lines(self, promised: list[_Slot], matches: list[_Match]) -> None:
        first_reported_ids = set()
        for slot, row, quantity in matches:
            order, line = slot.order, slot.line
            self._demand[order.promise_id].append(
                replace(line, quantity=quantity, erp_day=row.due_day)
            )
            self._add_note(order, "shown", f"{format_quantity(quantity)} {line.sku}")
            self._acknowledged_ids[row.reference, row.customer_id, row.sku] = order.promise_id
            if not order.compute_acknowledged_quantity(line.sku, line.site):
                first_reported_ids.add(order.promise_id)
        for order, line, quantity in ((s.order, s.line, s.quantity) for s in promised):
            # What is due, and missing from the ERP's first report of the line, has shipped.
            is_due = line.ship_day <= self._observation.sites[line.site].today
            has_shipped = is_due and order.promise_id in first_reported_ids
            if quantity and line.erp_day is None and not has_shipped:
                self._demand[order.promise_id].append(replace(line, quantity=quantity))

    def _add_erp_line(self, row: ErpLine, quantity: Decimal) -> None:
        if not quantity or row.sku in self._observation.non_stock_skus:
            return
        reference = self._get_tag(row)
        supply_order_id = "" if reference else row.supply_order_id
        untagged = "" if reference or supply_order_id else repr((row.site, row.sku, row.due_day))
        key = _ErpOrderKey(reference, supply_order_id, row.customer_id, untagged)
        promise_id = self._erp_ids.get(key) or key.promise_id
        priority = max(row.priority, self._erp_rows.get(promise_id, (key, row.priority))[1])
        self._erp_rows[promise_id] = key, priority
        sequence = (row.sequence or self._observation.sequence) if reference else 0
        line = DemandLine(row.site, row.sku, quantity, row.due_day, erp_day=row.due_day)
        self._demand.setdefault(promise_id, []).append(replace(line, sequence=sequence))

    def _add_note(self, order: Promise, kind: str, note: str) -> None:
        self._notes.setdefault(order.promise_id, {}).setdefault(kind, []).append(note)

    def _collect_changes(self) -> list[Promise]:
        observation, changed, new_orders = self._observation, list[Promise](), list[Promise]()
        for promise_id, lines in self._demand.items():
            order = self._orders.get(promise_id)
            if order and order.origin == "canship":
                if not (observation.only_unacknowledged and order.is_handed_over):
                    changed.append(self._update_promise(order, lines))
            elif observation.only_unacknowledged:
                continue
            elif order and not lines:
                changed.append(self._end_erp_order(order))
            else:
                (changed if order else new_orders).append(self._update_erp_order(promise_id, lines))
        new_orders.sort(key=lambda o: (min(line.ship_day for line in o.get_demand()), o.promise_id))
        for index, order in enumerate(new_orders):
            order.sequence_index = index
        return [p for p in changed if p is not self._orders[p.promise_id]] + new_orders

    def _end_erp_order(self, order: Promise) -> Promise:
        keys = ((order.reference, order.customer_id, line.sku) for line in order.get_demand())
        promise_ids = [self._acknowledged_ids.get(key, "") for key in keys]
        if order.origin == "erp" and order.reference and all(promise_ids):
            return order.release_to_promise(self._observation.now, promise_ids[0])
        return order.close(self._observation.now)

    def _update_promise(self, promise: Promise, lines: list[DemandLine]) -> Promise:
        if not (promise.is_handed_over or promise.promise_id in self._notes):
            return promise
        demand, notes = _merge_lines(lines), self._notes.get(promise.promise_id, {})
        if demand == promise.demand:
            return promise
        now, promise_lines = self._observation.now, promise.lines
        if "rescheduled" in notes:
            promise_lines = tuple(
                rebuild_line(line, index, demand, self._observation.sites)
                for index, line in enumerate(promise.lines)
            )
        promise = promise.apply_erp_demand(demand, promise_lines)
        for kind, verb in (("shown", "reports"), ("rescheduled", "moved")):
            if kind in notes:
                promise = promise.record_change(
                    now, kind, f"The ERP {verb} {', '.join(notes[kind])}."
                )
        return promise

    def _update_erp_order(self, promise_id: str, lines: list[DemandLine]) -> Promise:
        (key, priority), observation = self._erp_rows[promise_id], self._observation
        order = self._orders.get(promise_id) or Promise.from_erp_order(
            promise_id,
            observation.now,
            observation.sequence,
            reference=key.reference,
            supply_order_id=key.supply_order_id,
            customer_id=key.customer_id,
        )
        demand = _merge_lines(lines)
        if priority == order.priority and _list_rows(demand) == _list_rows(order.demand or ()):
            return order  # It keeps the dates that Repromise gave it.
        promise_lines: list[PromiseLine] = []
        if order.origin == "erp":
            by_item: dict[tuple[str, str], list[DemandLine]] = {}
            for line in demand:
                by_item.setdefault((line.site, line.sku), []).append(line)
            for index, ((site, sku), item_lines) in enumerate(by_item.items()):
                for line in item_lines:
                    line.line_index = index
                requested = OrderLine(sku, sum((line.quantity for line in item_lines), ZERO))
                empty = PromiseLine(requested, site, ())
                promise_lines.append(rebuild_line(empty, index, item_lines, observation.sites, ()))
        updated = replace(order.apply_erp_demand(demand, tuple(promise_lines)), priority=priority)
        if order.lines and (moves := _describe_moves(order.get_demand(), demand)):
            note = f"The ERP moved {', '.join(moves)}."
            return updated.record_change(observation.now, "rescheduled", note)
        return updated


def _describe_moves(old: Iterable[DemandLine], new: Iterable[DemandLine]) -> list[str]:
    """Describe the units that have left one ship day for another. The nearest days pair first."""
    changes: dict[str, dict[int, Decimal]] = {}
    for sign, lines in ((-1, old), (1, new)):
        for line in lines:
            by_day = changes.setdefault(line.sku, {})
            by_day[line.ship_day] = by_day.get(line.ship_day, ZERO) + sign * line.quantity
    moves = []
    for sku, by_day in changes.items():
        old_days = [day for day in sorted(by_day) if by_day[day] < 0]
        new_days = [day for day in sorted(by_day) if by_day[day] > 0]
        for old_day, new_day in sorted(product(old_days, new_days), key=lambda p: abs(p[0] - p[1])):
            if quantity := min(-by_day[old_day], by_day[new_day]):
                by_day[old_day] += quantity
                by_day[new_day] -= quantity
                days = f"from {format_day(old_day)} to {format_day(new_day)}"
                moves.append(f"{format_quantity(quantity)} {sku} {days}")
    return moves


def _is_same_customer(order: Promise, row: ErpLine) -> bool:
    """False only if both name a customer, these differ, and `row` does not name the promise."""
    is_different = order.customer_id and row.customer_id not in ("", order.customer_id)
    return not is_different or row.promise_id == order.promise_id


def _match_same_day(slots: Sequence[_Slot], rows: Sequence[ErpLine]) -> list[_Match]:
    """Match the lines whose day has not changed. Most are, and this takes linear time."""
    rows_by_day: dict[int | None, list[ErpLine]] = {}
    for row in rows:
        rows_by_day.setdefault(row.due_day, []).append(row)
    pairs = [
        (slot, row)
        for slot in slots
        for row in rows_by_day.get(slot.line.erp_day, ())
        if _is_same_customer(slot.order, row)
    ]
    # A row that names a promise goes to it first.
    pairs.sort(key=lambda pair: pair[1].promise_id != pair[0].order.promise_id)
    return _consume_pairs(pairs, None)


def _consume_pairs(pairs: Iterable[tuple[_Slot, ErpLine]], limit: Decimal | None) -> list[_Match]:
    matches = []
    for slot, row in pairs:
        quantity = min(slot.quantity, row.quantity, row.quantity if limit is None else limit)
        if quantity:
            slot.quantity -= quantity
            row.quantity -= quantity
            limit = None if limit is None else limit - quantity
            matches.append((slot, row, quantity))
    return matches


def _merge_lines(lines: Iterable[DemandLine]) -> tuple[DemandLine, ...]:
    """Add up the lines that differ only in quantity, in a canonical order."""
    merged: dict[tuple[int | str, ...], DemandLine] = {}
    for line in lines:
        days = (line.ship_day, -1 if line.erp_day is None else line.erp_day, line.arrive_day or 0)
        key = (line.line_index, line.site, line.sku, *days, line.sequence, line.is_backorder)
        same = merged.get(key)
        merged[key] = replace(line, quantity=same.quantity + line.quantity) if same else line
    return tuple(merged[key] for key in sorted(merged))


def _list_rows(lines: Iterable[DemandLine]) -> dict[tuple[str, str, int | None, int], Decimal]:
    totals: dict[tuple[str, str, int | None, int], Decimal] = {}
    for line in lines:
        key = (line.site, line.sku, line.erp_day, line.sequence)
        totals[key] = totals.get(key, ZERO) + line.quantity
    return totals
