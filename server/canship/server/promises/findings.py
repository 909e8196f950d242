"""Data-quality checks that need the plan: demand and supply that do not fit together."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

import polars as pl

from canship.core.dates import format_day, to_ordinal_days
from canship.core.importer.findings import Finding, create_finding
from canship.core.promising.calendar import SiteCalendar
from canship.core.promising.planning_state import PlanningState
from canship.core.promising.projection import project_flows
from canship.core.promising.promise import Promise
from canship.core.quantity import format_quantity
from canship.core.tables import DEMAND
from canship.server.promises.ledger import Ledger
from canship.server.promises.planning_cache import PlanningCache

_MAX_COPY_DISTANCE_DAYS = 7  # Between a promise's ship day and the due day of its copy.

_LineKey = tuple[SiteCalendar, str, Decimal, int]  # Site, SKU, quantity and day.


def find_plan_problems(ledger: Ledger) -> list[Finding]:
    """Return all findings. The cache is locked throughout, so `ledger` should serve no calls."""
    with ledger.store.begin_read() as transaction:
        demand = transaction.read_rows(DEMAND)
    with ledger.begin_read() as cache:
        state = cache.state
        promises = (reservation.promise for reservation in state.reservations.values())
        own_promises = sorted((p for p in promises if p.origin == "canship"), key=lambda p: p.rank)
        findings = [
            create_finding(
                "SKU",
                "with a negative projected balance",
                _find_negative_balances(state),
                "Demand is due before its supply. Add supply, or move the demand in the ERP.",
            ),
            create_finding(
                "receipt",
                "overdue while orders wait for the SKU",
                _find_blocking_receipts(cache),
                "They are not counted as supply. Give them their new dates in the ERP.",
            ),
            create_finding(
                "promise",
                "confirmed, but missing from the ERP's demand a working day later",
                (_format_promise(p) for p in own_promises if _is_unreported(cache, p)),
                "They keep their reservations. Export their reference or promise_id in demand, or "
                "release them.",
            ),
            create_finding(
                "promise",
                "with a possible untagged copy in demand",
                _find_untagged_copies(state, own_promises, demand),
                "A copy is counted twice. Confirm the promise with the row's reference, or export "
                "its promise_id in demand.",
            ),
        ]
    return [finding for finding in findings if finding.examples]


def _find_negative_balances(state: PlanningState) -> Iterator[str]:
    """Yield each position's first day below zero. Using safety stock is no deficit."""
    positions = {
        (state.sites[site], sku)
        for reservation in state.reservations.values()
        for site, sku in reservation.promise.list_positions()
    }
    for site, sku in positions:
        position = state.get_position(site, sku)
        _, projection = project_flows(state, position)
        for day, balance in zip(projection.days, projection.balances, strict=True):
            if (quantity := balance + position.safety_stock) < 0:
                deficit = f"{format_quantity(quantity)} on {format_day(day)}"
                yield f"{sku}{site.message_suffix} ({deficit})"
                break


def _find_blocking_receipts(cache: PlanningCache) -> Iterator[str]:
    state = cache.state
    for (kind, sku), entries in state.index.waiting.items():
        sites = {state.sites[entry.site] for entry in entries if not entry.day}  # Of late orders.
        for row in state.data.receipts.get(sku, ()) if kind == "sku" else ():
            site = state.sites[row.site]
            if site in sites and row.due_on < site.today - cache.settings.late_receipt_days:
                name = row.supply_order_id or row.reference or row.quantity
                yield f"{name} of {sku}{site.message_suffix} (due {format_day(row.due_on)})"


def _is_unreported(cache: PlanningCache, promise: Promise) -> bool:
    """Whether a snapshot lacks a line although a whole working day has passed since Confirm."""
    for line in promise.get_demand():
        site = cache.state.sites[line.site]
        if promise.confirmed_at and line.erp_day is None:
            last_entry_day = site.add_working_days(site.get_local_day(promise.confirmed_at), 1)
            supply_age = cache.get_supply_age([site.name])
            if supply_age and site.get_local_day(supply_age.as_of) > last_entry_day:
                return True
    return False


def _find_untagged_copies(
    state: PlanningState, promises: Iterable[Promise], demand: pl.DataFrame
) -> Iterator[str]:
    """Yield the promises with an unacknowledged line that a row resembles, each row once."""
    rows_by_key: dict[_LineKey, list[dict[str, Any]]] = defaultdict(list)
    sales = demand.filter(pl.col("supply_order_id").is_null() | pl.col("customer_id").is_not_null())
    for row in sales.with_columns(to_ordinal_days(pl.col("due_on"))).iter_rows(named=True):
        tags = filter(None, (row["reference"], row["promise_id"]))
        row["orders"] = [order for tag in tags for order in state.find_promises_by_tag(tag)]
        if all(order.origin != "canship" for order in row["orders"]):
            quantity = state.data.convert_to_base_units(row["sku"], row["quantity"], row["unit"])
            rows_by_key[state.sites[row["site"]], row["sku"], quantity, row["due_on"]].append(row)
    for promise in promises:
        for key in _list_copy_keys(state, promise):
            copies = (row for row in rows_by_key.get(key, ()) if _is_possible_copy(row, promise))
            if copy := next(copies, None):
                rows_by_key[key].remove(copy)
                site, sku, quantity, day = key
                order = f" in {copy['reference']}" if copy["reference"] else ""
                line = f"{format_quantity(quantity)} {sku}{site.message_suffix}"
                yield f"{_format_promise(promise)} ({line} due {format_day(day)}{order})"
                break


def _list_copy_keys(state: PlanningState, promise: Promise) -> Iterator[_LineKey]:
    """Yield keys, nearest day first. The ERP may have one row for a line's several shipments."""
    lines = [line for line in promise.get_demand() if line.erp_day is None]
    totals: dict[int, Decimal] = defaultdict(Decimal)
    for line in lines:
        totals[line.line_index] += line.quantity
    for offset in sorted(range(-_MAX_COPY_DISTANCE_DAYS, _MAX_COPY_DISTANCE_DAYS + 1), key=abs):
        for line in lines:
            for quantity in (line.quantity, totals[line.line_index]):
                yield state.sites[line.site], line.sku, quantity, line.ship_day + offset


def _is_possible_copy(row: dict[str, Any], promise: Promise) -> bool:
    """It cannot if it is another customer's, or if the ERP reported its order before the hold."""
    customer_ids = set(filter(None, (row["customer_id"], promise.customer_id)))
    is_newer = all(order.sequence > promise.hold_sequence for order in row["orders"])
    return len(customer_ids) <= 1 and is_newer


def _format_promise(promise: Promise) -> str:
    return (
        f"{promise.promise_id} / {promise.reference}" if promise.reference else promise.promise_id
    )
