"""The orders behind an item's receipts and demand, and behind a work center's load."""

import heapq
from collections.abc import Iterator
from decimal import ROUND_FLOOR, Decimal
from typing import NamedTuple

from canship.core.promising.calendar import SiteCalendar
from canship.core.promising.planning_state import PlanningState
from canship.core.promising.promise import PlannedOrder, Promise
from canship.core.promising.reservation import Reservation

MAX_ENTRIES = 200


class OrderEntry(NamedTuple):
    day: int  # The due day, which may be in the past.
    quantity: Decimal  # Base units or minutes.
    reference: str
    promise_id: str = ""
    customer_id: str = ""
    sku: str = ""  # The output of the planned order that has this demand or load.


def list_receipt_orders(
    state: PlanningState, site: SiteCalendar, sku: str, end_day: int
) -> list[OrderEntry]:
    """Return the first receipts before `end_day`, as the ERP reports them."""
    data = state.data
    entries = (
        OrderEntry(
            row.due_on,
            data.convert_to_base_units(sku, row.quantity, row.unit, ROUND_FLOOR),
            row.supply_order_id or row.reference or "",
        )
        for row in data.receipts.get(sku, ())
        if state.sites[row.site] is site and row.due_on < end_day
    )
    return heapq.nsmallest(MAX_ENTRIES, entries)


def list_demand_orders(
    state: PlanningState, site: SiteCalendar, sku: str, end_day: int
) -> list[OrderEntry]:
    """Return the first order lines and component requirements before `end_day`."""
    entries = []
    for reservation in state.index.users.get(("sku", sku), {}).values():
        promise = reservation.promise
        for line in promise.get_demand():
            if line.sku == sku and state.sites[line.site] is site:
                day = state.firm_supply.get_required_day(promise, line)
                entries.append(_create_entry(promise, day, line.quantity))
        entries += [
            _create_entry(promise, each.day, each.quantity, order.sku)
            for order in _list_planned_orders(reservation)
            for each in order.requirements
            if each.sku == sku and state.sites[each.site] is site
        ]
    return heapq.nsmallest(MAX_ENTRIES, (entry for entry in entries if entry.day < end_day))


def list_load_orders(
    state: PlanningState, site: SiteCalendar, work_center: str, days: range
) -> list[OrderEntry]:
    """Return the largest loads that count on `days`. Overdue load counts today."""
    schedule = state.firm_supply.get_load_schedule(site, work_center)
    entries = [
        OrderEntry(start_day, minutes, key[0] or key[1])
        for start_day, key, minutes, _ in schedule.entries
        if start_day in days
    ]
    entries += [
        _create_entry(reservation.promise, step.day, step.minutes, order.sku)
        for reservation in state.index.users.get(("work_center", work_center), {}).values()
        for order in _list_planned_orders(reservation)
        for step in order.operations
        if step.work_center == work_center and max(site.today, step.day) in days
        if state.sites[order.site] is site
    ]
    return heapq.nlargest(MAX_ENTRIES, entries, key=lambda entry: entry.quantity)


def _list_planned_orders(reservation: Reservation) -> Iterator[PlannedOrder]:
    orders = (reservation.promise.current_orders[index] for index in reservation.planned_quantities)
    return (order for order in orders if order.kind != "receipt")


def _create_entry(promise: Promise, day: int, quantity: Decimal, sku: str = "") -> OrderEntry:
    promise_id = "" if promise.origin == "backlog" else promise.promise_id
    reference = promise.reference or promise.supply_order_id
    return OrderEntry(day, quantity, reference, promise_id, promise.customer_id, sku)
