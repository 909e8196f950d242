"""Plans an order under its delivery policy, and finalizes its planned orders."""

from collections.abc import Iterable, Iterator, Sequence
from operator import le
from typing import NamedTuple

from msgspec import structs

from canship.core.promising.atp.projected_balance import DailyQuantities, add_daily_quantity
from canship.core.promising.calendar import NEVER
from canship.core.promising.ctp.forward_estimate import Demand
from canship.core.promising.ctp.item_supply import ItemSupply
from canship.core.promising.ctp.line_planner import (
    PARTIAL_DELIVERY,
    DeliveryConstraints,
    LinePlanner,
)
from canship.core.promising.ctp.master_data import MasterData
from canship.core.promising.ctp.site_splitting import compute_schedule_cost
from canship.core.promising.ctp.tentative_plan import TentativePlan
from canship.core.promising.promise import (
    ZERO,
    Constraint,
    DeliveryPolicy,
    OrderLine,
    Pegging,
    PlannedOrder,
    PromiseLine,
    Requirement,
)

_COMPLETE_DELIVERY = DeliveryConstraints(ship_complete=True)


class SubstituteLine(NamedTuple):
    supersedes: bool
    line: PromiseLine


class OrderPlan(NamedTuple):
    lines: tuple[PromiseLine, ...]
    planned_orders: tuple[PlannedOrder, ...]
    substitutes: dict[int, list[SubstituteLine]]  # By index in `lines`.

    @property
    def has_reservations(self) -> bool:
        return any(each.requirement.peggings for line in self.lines for each in line.shipments)


def plan_order(
    planner: LinePlanner, order_lines: Sequence[OrderLine], policy: DeliveryPolicy
) -> OrderPlan:
    """Plan `order_lines`, and substitutes for unmet or late parts. `planner` is then spent."""
    delivery = PARTIAL_DELIVERY if policy == "partial" else _COMPLETE_DELIVERY
    if policy == "order" and planner.state.data.snapshot_times:
        lines = _plan_common_ship_day(planner, order_lines)
    else:
        lines = _plan_lines(planner, order_lines, delivery)
    drafts = planner.tentative_plan.planned_orders if len(lines) > 1 else ()
    if drafts and (policy == "order" or len({(o.site, o.sku) for o in drafts}) < len(drafts)):
        lines = _plan_lines_together(planner, lines)
    substitutes = {
        index: list(_plan_substitutes(planner, line, delivery))
        for index, line in enumerate(lines)
        if (line.unmet or line.requested.requested_day)
        and line.requested.sku in planner.state.data.substitutes
    }
    requirements = (shipment.requirement for line in lines for shipment in line.shipments)
    orders = finalize_planned_orders(planner.tentative_plan, planner.master_data, requirements)
    return OrderPlan(tuple(lines), orders, substitutes)


def _plan_lines(
    planner: LinePlanner,
    order_lines: Sequence[OrderLine],
    delivery: DeliveryConstraints,
    ships_together: bool = False,
) -> list[PromiseLine]:
    """Plan the lines in order, or the late ones first if that helps them and harms no other."""
    plan, savepoint = planner.tentative_plan, planner.tentative_plan.create_savepoint()
    lines = [planner.plan_line(line, delivery) for line in order_lines]
    if len(lines) == 1 or not plan.planned_orders:
        return lines
    days = [compute_schedule_cost(line)[1] for line in lines]
    limits = [line.requested_day or NEVER for line in order_lines]
    if ships_together:
        limits = [max(days) - 1] * len(lines)
    indexes = sorted(range(len(lines)), key=lambda index: days[index] <= limits[index])
    if indexes == sorted(indexes):
        return lines
    redo_log = plan.roll_back(savepoint)
    by_index = {index: planner.plan_line(order_lines[index], delivery) for index in indexes}
    reordered = [by_index[index] for index in range(len(lines))]
    old, new = ([compute_schedule_cost(line) for line in each] for each in (lines, reordered))
    if ships_together:
        is_better = max(new)[:2] < max(old)[:2]
    else:
        is_better = new != old and all(map(le, new, old))
    if is_better:
        return reordered
    plan.redo_changes(savepoint, redo_log)
    return lines


def _plan_lines_together(planner: LinePlanner, lines: list[PromiseLine]) -> list[PromiseLine]:
    """Plan the supply of all shipments again in one pass, so that lines share their orders.

    Their dates stay. If that pass fails, the plan that was made line by line is kept.
    """
    plan, master_data = planner.tentative_plan, planner.master_data
    redo_log, entries = plan.roll_back(0), []
    for line in lines:
        requested, supplies = line.requested, dict[str, ItemSupply]()
        for shipment in (each for each in line.shipments if each.requirement.peggings):
            old = shipment.requirement
            if old.site not in supplies:
                site = master_data.sites[old.site]
                supplies[old.site] = plan.create_line_supply(site, old.sku, requested.components)
            is_on_time = shipment.last_day <= (requested.requested_day or 0)
            buffer_days = master_data.schedule_buffer_days if is_on_time else 0
            demand = Demand(supplies[old.site], old.day, old.quantity, buffer_days)
            entries.append((demand, shipment))
    if not planner.solver.plan_demands([demand for demand, _ in entries]):
        plan.redo_changes(0, redo_log)
        return lines
    for demand, shipment in sorted(entries, key=lambda entry: entry[0].day):
        shipment.requirement = plan.reserve_supply(demand.supply, demand.quantity, demand.day)
        plan.add_shipment(shipment)
    return [PromiseLine(*structs.astuple(line)) for line in lines]  # None is a `StockLine` now.


def _plan_common_ship_day(
    planner: LinePlanner, order_lines: Sequence[OrderLine]
) -> list[PromiseLine]:
    """Select each line's site, then plan again until all lines have the same ship day.

    If any line is unmet, every line is, and nothing stays reserved.
    """
    savepoint = planner.tentative_plan.create_savepoint()
    due_day = min((line.requested_day for line in order_lines if line.requested_day), default=None)
    dated = [structs.replace(line, requested_day=due_day) for line in order_lines]
    lines = _plan_lines(planner, dated, _COMPLETE_DELIVERY, ships_together=True)
    pinned = [structs.replace(line.requested, requested_day=None) for line in lines]
    for line, requested in zip(lines, pinned, strict=True):
        if len(line.shipments) == 1:  # Otherwise it is split among sites.
            requested.site = line.site
    ship_from = 0
    while not any(line.unmet for line in lines):
        ship_days = {line.shipments[0].ship_day for line in lines}
        if len(ship_days) <= 1:
            break
        if ship_from:
            ship_from = max(ship_days)
        else:  # The longest transit time determines the last ship day that meets `due_day`.
            sites = {each.requirement.site for line in lines for each in line.shipments}
            ship_from = min(planner.get_routes(site, due_day)[0].ship_day for site in sites)
        planner.tentative_plan.roll_back(savepoint)
        delivery = DeliveryConstraints(ship_complete=True, ship_from=ship_from)
        lines = _plan_lines(planner, pinned, delivery, ships_together=True)
        if any(line.unmet for line in lines):  # Stock has expired by then. Another site may do.
            planner.tentative_plan.roll_back(savepoint)
            for line, requested, original in zip(lines, pinned, order_lines, strict=True):
                requested.site = original.site if line.unmet else requested.site
            lines = _plan_lines(planner, pinned, delivery, ships_together=True)

    if sku := next((line.requested.sku for line in lines if line.unmet), None):
        planner.tentative_plan.roll_back(savepoint)
        message = f"The order must ship complete, but SKU {sku!r} has an unmet quantity."
        cause = Constraint("other_line", message, sku)
        for index, line in enumerate(lines):
            if not line.unmet:
                requested = line.requested
                lines[index] = PromiseLine(requested, line.site, (), requested.quantity, cause)
    pairs = zip(lines, order_lines, strict=True)
    return [structs.replace(line, requested=requested) for line, requested in pairs]


def _plan_substitutes(
    planner: LinePlanner, line: PromiseLine, delivery: DeliveryConstraints
) -> Iterator[SubstituteLine]:
    """Yield each substitute that can supply some of `line.unmet`. None stays reserved.

    If nothing is unmet, yield those that can replace some of the late quantity in time.
    """
    due_day = line.requested.requested_day or 0
    late_parts = (each.requirement.quantity for each in line.shipments if each.last_day > due_day)
    quantity = line.unmet or sum(late_parts, ZERO)
    if not quantity or (line.constraint and line.constraint.kind == "other_line"):
        return
    for sku, supersedes in planner.master_data.find_substitutes(line.requested.sku).items():
        savepoint = planner.tentative_plan.create_savepoint()
        requested = structs.replace(line.requested, sku=sku, quantity=quantity, components=())
        substitute = planner.plan_line(requested, delivery)
        planner.tentative_plan.roll_back(savepoint)
        if not line.unmet:
            on_time = tuple(each for each in substitute.shipments if each.last_day <= due_day)
            substitute = PromiseLine(requested, substitute.site, on_time)
        if substitute.shipments:
            yield SubstituteLine(supersedes, substitute)


def finalize_planned_orders(
    plan: TentativePlan, master_data: MasterData, line_requirements: Iterable[Requirement]
) -> tuple[PlannedOrder, ...]:
    """Make each planned order due when it is first required, and defer purchases to that day."""
    if not (orders := plan.planned_orders):
        return ()
    requirements = [*line_requirements, *(each for order in orders for each in order.requirements)]
    due_days: dict[int, int] = {}  # By order index.
    flows: dict[ItemSupply, DailyQuantities] = {}  # Of the items whose stock is borrowed.
    for requirement in requirements:
        for pegging in requirement.peggings:
            if (index := pegging.order_index) >= 0:
                if pegging.day > requirement.day:
                    supply = plan.get_supply(master_data.sites[requirement.site], requirement.sku)
                    if supply not in flows:
                        flows[supply] = supply.usages[-1].flows.copy()
                    _defer_stock_replacement(supply, flows[supply], pegging)
                due_days[index] = min(pegging.day, due_days.get(index, pegging.day))

    for index, day in due_days.items():
        order = orders[index]
        site = master_data.sites[order.site]
        if order.kind == "purchase":
            policy = master_data.get_replenishment_policy(site, order.sku)
            order.start_day, order.ready_day = policy.compute_start_day(site, day), day
    return tuple(orders)


def _defer_stock_replacement(supply: ItemSupply, flows: DailyQuantities, pegging: Pegging) -> None:
    """Move `pegging`, which replaces borrowed stock, to when the balance first depends on it.

    `flows` are the order's net flows of `supply`, and are updated.
    """
    if supply.position.has_expiring_stock:
        return
    balance = supply.project_usage(flows)
    days = (pegging.day, *(day for day in balance.days if day > pegging.day))
    day = next((day for day in days if balance.get_balance(day) < pegging.quantity), pegging.day)
    add_daily_quantity(flows, pegging.day, -pegging.quantity)
    add_daily_quantity(flows, day, pegging.quantity)
    pegging.day = day
