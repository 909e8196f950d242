"""Risk: the difference between a promise and the plan."""

from collections.abc import Iterator
from decimal import Decimal

from canship.core.dates import format_day
from canship.core.promising.atp.projected_balance import DailyQuantities, add_daily_quantity
from canship.core.promising.calendar import SiteCalendar
from canship.core.promising.ctp.eligibility import (
    compute_allocation_windows,
    find_restriction,
    get_customer,
)
from canship.core.promising.ctp.master_data import MasterData
from canship.core.promising.planning_state import PlanningState
from canship.core.promising.promise import ZERO, Cause, DemandLine, LinePlan, Promise, Risk
from canship.core.quantity import format_quantity


def assess_risks(state: PlanningState, master_data: MasterData) -> dict[str, list[Risk]]:
    """Return the risks of all promises by id. Do not modify the result.

    Only promises that have changed since the previous call are assessed again.
    """
    for promise_id in state.unassessed_ids:
        if risks := list(
            _find_line_risks(state, master_data, state.reservations[promise_id].promise)
        ):
            state.at_risk[promise_id] = risks
        else:
            state.at_risk.pop(promise_id, None)
    state.unassessed_ids = set()
    excess = [_get_allocation_risks(state, sku) for sku in state.data.allocations]
    if not any(excess):
        return state.at_risk
    merged = dict(state.at_risk)
    for promise_id, risks in (entry for by_id in excess for entry in by_id.items()):
        merged[promise_id] = merged.get(promise_id, []) + risks
    return merged


def find_risks(state: PlanningState, master_data: MasterData, promise_id: str) -> list[Risk]:
    """Return the risks of one promise, without assessing the others."""
    if not (reservation := state.reservations.get(promise_id)):
        return []
    risks = list(_find_line_risks(state, master_data, reservation.promise))
    for sku in reservation.flows:
        if sku in state.data.allocations:
            risks += _get_allocation_risks(state, sku).get(promise_id, ())
    return risks


def project_ship_day(site: SiteCalendar, line: DemandLine, ready_day: int) -> int:
    """Return the first day from `line.ship_day` on which goods ready on `ready_day` can ship."""
    ship_day = site.get_ship_day(ready_day)
    if ship_day <= line.ship_day and site.get_previous_working_day(line.ship_day) >= site.today:
        return line.ship_day
    return max(ship_day, site.first_day, line.ship_day)


def describe_calendar_change(site: SiteCalendar) -> Cause:
    message = f"The working days or handling_days{site.message_suffix} have changed."
    return Cause("master_data", message)


def _find_line_risks(
    state: PlanningState, master_data: MasterData, promise: Promise
) -> Iterator[Risk]:
    if promise.origin == "backlog" or promise.needs_planning:
        return
    for line, plan in zip(promise.get_demand(), promise.get_line_plans(), strict=True):
        site = state.sites[line.site]
        if risk := _find_supply_risk(site, line, plan):
            yield risk
        if line.erp_day and line.erp_day > line.ship_day:
            projection = {line.erp_day: line.quantity}
            yield _build_risk(site, line, Cause.from_erp_day(line.erp_day), ZERO, projection)
        if cause := _find_master_data_cause(master_data, promise, site, line):
            yield _build_risk(site, line, cause, line.quantity, {})


def _find_supply_risk(site: SiteCalendar, line: DemandLine, plan: LinePlan) -> Risk | None:
    unmet = line.quantity - plan.quantity
    is_in_stock, projection = not unmet, DailyQuantities()
    for requirement in plan.requirements:
        if (ship_day := project_ship_day(site, line, requirement.day)) > line.ship_day:
            add_daily_quantity(projection, ship_day, requirement.quantity)
            is_in_stock &= all(pegging.kind == "stock" for pegging in requirement.peggings)
    if not (unmet or projection):
        return None
    cause = plan.cause or describe_calendar_change(site)
    if not (plan.cause or site.is_working_day(line.ship_day)):
        cause = Cause("master_data", f"{format_day(line.ship_day)} is not a working day.")
    if line.ship_day < site.today and (is_in_stock or not plan.cause):
        cause = Cause("overdue", "It is past its ship date, and the ERP reports no shipment.")
    return _build_risk(site, line, cause, unmet, projection)


def _find_master_data_cause(
    master_data: MasterData, promise: Promise, site: SiteCalendar, line: DemandLine
) -> Cause | None:
    item = master_data.get_item(line.sku)
    if promise.origin != "canship" or (item.is_unrestricted and not line.arrive_day):
        return None
    customer = get_customer(master_data.data, promise.customer_id, promise.region)
    if not item.is_unrestricted and (found := find_restriction(master_data, customer, line.sku)):
        return Cause("restriction", found.message, line.sku)
    for lane in master_data.data.lanes.get(site.name, ()) if line.arrive_day else ():
        arrive_day = site.add_working_days(line.ship_day, lane.transit_days)
        if lane.region == customer.region and arrive_day > (line.arrive_day or 0):
            days = f"transit_days to region {lane.region!r} is {lane.transit_days}"
            return Cause("master_data", f"It arrives on {format_day(arrive_day)}: {days}.")
    return None


def _get_allocation_risks(state: PlanningState, sku: str) -> dict[str, list[Risk]]:
    """Return the risks of the lowest ranks that an allocation of `sku` no longer holds."""
    if sku in state.allocation_excess:
        return state.allocation_excess[sku]
    risks: dict[str, list[Risk]] = {}
    customer_ids = {customer_id for customer_id, _ in state.get_shipped_quantities(sku)}
    windows = {
        customer_id: compute_allocation_windows(
            state, get_customer(state.data, customer_id), sku, ()
        )
        for customer_id in customer_ids
    }
    excess = {w.row: -w.remaining for each in windows.values() for w in each if w.remaining < ZERO}
    users = state.index.users.get(("sku", sku), {}).values() if excess else ()
    for reservation in sorted(users, key=lambda user: user.rank, reverse=True):
        promise = reservation.promise
        for line in promise.get_demand() if promise.origin == "canship" else ():
            for window in windows.get(promise.customer_id, ()) if line.sku == sku else ():
                quantity = min(line.quantity, excess.get(window.row, ZERO))
                if quantity and window.first_day <= line.ship_day <= window.last_day:
                    excess[window.row] -= quantity
                    message = f"The allocation of {window.row.quantity} is exceeded."
                    cause = Cause("restriction", message, sku)
                    risk = _build_risk(state.sites[line.site], line, cause, quantity, {})
                    risks.setdefault(promise.promise_id, []).append(risk)
    state.allocation_excess[sku] = risks
    return risks


def _build_risk(
    site: SiteCalendar,
    line: DemandLine,
    cause: Cause,
    undated: Decimal,
    projection: DailyQuantities,
) -> Risk:
    quantity, projected_day = (
        sum(projection.values(), undated),
        None if undated else max(projection),
    )
    outcome = f"projected for {format_day(projected_day)}" if projected_day else "at risk"
    message = (
        f"{format_quantity(quantity)} of SKU {line.sku!r}{site.message_suffix}, promised for "
        f"{format_day(line.ship_day)}, is {outcome}. {cause.message} {cause.outlook}"
    )
    days = (line.ship_day, projected_day, tuple(sorted(projection.items())))
    return Risk(cause, message.strip(), site.name, line.sku, quantity, *days)
