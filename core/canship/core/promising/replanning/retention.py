"""What an order can keep of its previous plan."""

from collections import deque
from itertools import groupby
from operator import attrgetter

from msgspec.structs import replace

from canship.core.dates import format_day
from canship.core.promising.calendar import SiteCalendar
from canship.core.promising.ctp.master_data import MasterData
from canship.core.promising.ctp.recipe import Recipe, find_bom_version
from canship.core.promising.ctp.replenishment import ReplenishmentPolicy
from canship.core.promising.planning_state import PlanningState
from canship.core.promising.promise import (
    ZERO,
    Cause,
    LinePlan,
    Pegging,
    PlannedOrder,
    Promise,
    Requirement,
    SupplyPlan,
)
from canship.core.promising.rescheduling import take_peggings


def align_plan(state: PlanningState, promise: Promise) -> Promise:
    """Distribute the previous plan's supply over the changed demand. It reserves nothing new."""
    demand, previous = promise.get_demand(), promise.get_line_plans()
    # By site and SKU: each requirement's day, its unassigned peggings, and its line's cause.
    supply: dict[tuple[SiteCalendar, str], list[tuple[int, deque[Pegging], Cause | None]]] = {}
    for plan in previous:
        for each in plan.requirements:
            entry = (each.day, deque(each.peggings), plan.cause)
            supply.setdefault((state.sites[each.site], each.sku), []).append(entry)
    plans: dict[int, LinePlan] = {}
    for index, line in sorted(enumerate(demand), key=lambda pair: pair[1].planning_order):
        site, required_day = (
            state.sites[line.site],
            state.firm_supply.get_required_day(promise, line),
        )
        entries = supply.get((site, line.sku), [])
        # The latest supply that is in time, and then the earliest that is late.
        entries.sort(key=lambda entry: (entry[0] > required_day, abs(entry[0] - required_day)))
        requirements, missing, line_cause = [], line.quantity, None
        for day, peggings, cause in entries:
            if missing and (taken := take_peggings(peggings, missing)):
                quantity = sum((pegging.quantity for pegging in taken), ZERO)
                day = max(day, required_day)
                requirements.append(Requirement(site.name, line.sku, day, quantity, taken))
                missing, line_cause = missing - quantity, line_cause or cause
        if missing:
            causes = (plan.cause for plan in previous if plan.cause)
            line_cause = line_cause or next(causes, None)
        plans[index] = LinePlan(tuple(sorted(requirements, key=lambda each: each.day)), line_cause)
    lines = tuple(plans[index] for index in range(len(demand)))
    return replace(promise, plan=SupplyPlan(lines, promise.current_orders), needs_planning=False)


def is_on_schedule(state: PlanningState, promise: Promise) -> bool:
    """Whether the plan supplies each line in full, on the day on which it is required."""
    for line, plan in zip(promise.get_demand(), promise.get_line_plans(), strict=True):
        site, day = state.sites[line.site], state.firm_supply.get_required_day(promise, line)
        if plan.quantity != line.quantity or not state.sites.has_snapshot(site.name):
            return False
        if any(max(each.day, site.today) != max(day, site.today) for each in plan.requirements):
            return False
    return True


def find_order_fault(master_data: MasterData, order: PlannedOrder) -> Cause | None:
    """Return why `order` can no longer be placed as planned, whatever the supply."""
    if order.kind == "receipt":
        return None
    site = master_data.sites[order.site]
    subject = f"The {order.kind} of SKU {order.sku!r}{site.message_suffix}"
    start_site = master_data.sites[order.requirements[0].site] if order.requirements else site
    if order.start_day < start_site.today and order.is_new_supply:
        message = f"{subject} was not placed by {format_day(order.start_day)}."
        return Cause("not_placed", message, order.sku)
    custom = tuple((each.sku, each.quantity) for each in order.requirements if order.customized)
    recipe = master_data.recipes.get_recipe(site, order.sku, custom)
    change = _find_policy_change(master_data, site, recipe.policy, order) or recipe.error
    change = change or _find_routing_change(site, recipe, order)
    if not (change or order.customized or order.kind in ("purchase", "transfer")):
        change = _find_bom_change(site, recipe, order)
    return Cause("master_data", f"{subject} is invalid: {change}.", order.sku) if change else None


def _find_policy_change(
    master_data: MasterData, site: SiteCalendar, policy: ReplenishmentPolicy, order: PlannedOrder
) -> str:
    source = master_data.sites[order.requirements[0].site] if order.kind == "transfer" else None
    if policy.order_kind != order.kind or policy.from_site is not source:
        return "its procurement, from_site or lead_time_days has changed"
    dated = master_data.data.capacity  # Such a work center may run on a closed day.
    for day in (order.start_day, *(o.day for o in order.operations if o.work_center not in dated)):
        if order.is_new_supply and not (source or site).is_working_day(day):
            return f"{format_day(day)} is not a working day"
    if policy.compute_ready_day(site, order.start_day) > order.ready_day:
        return f"lead_time_days is {policy.lead_time_days}, or the calendar has changed"
    if policy.no_supply_before > order.ready_day:
        return f"no_supply_before is {format_day(policy.no_supply_before)}"
    quantity = order.quantity
    if policy.compute_lot_size(quantity) != quantity or quantity > (policy.max_lot or quantity):
        return "min_lot, max_lot or lot_multiple has changed"
    return ""


def _find_routing_change(site: SiteCalendar, recipe: Recipe, order: PlannedOrder) -> str:
    by_step = {step: list(group) for step, group in groupby(order.operations, attrgetter("step"))}
    day, work_center = order.start_day, None
    for alternatives in recipe.steps:
        operations = by_step.pop(alternatives[0].step, [])
        minutes = sum(each.minutes for each in operations)
        for step in alternatives:
            is_used = all(each.work_center == step.work_center for each in operations)
            if is_used and step.compute_minutes(order.quantity) == minutes:
                break
        else:
            return "its routing has changed"
        if operations:
            if operations[0].day < site.add_working_days(day, step.get_queue_days(work_center)):
                return "queue_days or the calendar has changed"
            day = operations[-1].day
        work_center = step.work_center
    return "its routing has changed" if by_step else ""


def _find_bom_change(site: SiteCalendar, recipe: Recipe, order: PlannedOrder) -> str:
    bom = find_bom_version(recipe.bom_versions, max(order.start_day, site.today))
    components = {c.sku: c.compute_quantity(order.quantity) for c in bom.components} if bom else {}
    reserved = {requirement.sku: requirement.quantity for requirement in order.requirements}
    changed_skus = sorted({sku for sku, _ in components.items() ^ reserved.items()})
    return f"its BOM has changed in {', '.join(changed_skus)}" if changed_skus else ""
