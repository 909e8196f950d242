"""Plans the open demand of one order, with the solver that answers Check."""

from collections.abc import Collection, Iterable
from decimal import Decimal

from msgspec.structs import replace

from canship.core.errors import FailedPreconditionError
from canship.core.promising.calendar import NEVER, SiteCalendar
from canship.core.promising.ctp.item_supply import ItemSupply, PlannedLot
from canship.core.promising.ctp.master_data import MasterData
from canship.core.promising.ctp.order_planner import finalize_planned_orders
from canship.core.promising.ctp.recipe import find_bom_version
from canship.core.promising.ctp.solver import CtpSolver
from canship.core.promising.ctp.tentative_plan import SupplyView, TentativePlan
from canship.core.promising.planning_state import PlanningState
from canship.core.promising.promise import (
    ZERO,
    Bottleneck,
    DemandLine,
    LinePlan,
    Pegging,
    Promise,
    Requirement,
    SupplyPlan,
)
from canship.core.promising.replanning.tagged_supply import (
    create_pin,
    is_received,
    list_tagged_supply,
)
from canship.core.promising.reservation import Reservation

# Unmet units, unit-days late, spare components (negated), and planned units.
Score = tuple[Decimal, Decimal, Decimal, Decimal]


def compute_score(state: PlanningState, reservation: Reservation) -> Score:
    """Return the cost of a plan. Lower is better, and the first two are zero if it is on time."""
    promise, unmet, lateness = reservation.promise, ZERO, ZERO
    for line, plan in zip(promise.get_demand(), promise.get_line_plans(), strict=True):
        day = max(state.sites[line.site].today, state.firm_supply.get_required_day(promise, line))
        unmet += line.quantity - plan.quantity
        lateness += sum(each.quantity * max(0, each.day - day) for each in plan.requirements)
    orders, used = promise.current_orders, reservation.planned_quantities
    spare = (
        sum((each.quantity for each in promise.plan.spare_components), ZERO)
        if promise.plan
        else ZERO
    )
    return unmet, lateness, -spare, sum((used[i] for i in used if orders[i].is_new_supply), ZERO)


class OrderAttempt:
    """One way to supply an order: the result of planning it against `view`.

    Attributes:
        promise: The order with its new plan, which has no causes yet.
        errors: By demand line index, why some of the line is unmet.
        stale_indexes: The kept orders that turned out to be unused or too large.
    """

    def __init__(
        self,
        state: PlanningState,
        view: SupplyView,
        master_data: MasterData,
        previous: Promise,
        kept_indexes: Iterable[int],
        positions: Collection[tuple[SiteCalendar, str]],
        last_start: int = NEVER,
    ) -> None:
        """Plan `previous`, keeping its planned orders with `kept_indexes` where they are feasible.

        `positions` are the sites and SKUs at which to look for receipts tagged for the order.
        Kept orders that start after day `last_start` are used before shared supply.
        """
        self._state = state
        self._master_data = master_data
        self._previous = previous
        self._plan = TentativePlan(view)
        self._bottlenecks: set[tuple[Bottleneck, int]] = set()
        self.errors: dict[int, str] = {}
        demand = previous.get_demand()
        self._customized = {
            line.line_index: self._create_customized_supply(line)
            for line in demand
            if previous.get_components(line)
        }
        for site, sku in positions:
            self._add_tagged_receipts(site, sku)
        kept = {index: self._keep_order(index, last_start) for index in sorted(kept_indexes)}
        indexes = sorted(range(len(demand)), key=lambda index: demand[index].planning_order)
        supplied = {index: self._plan_line(index, demand[index]) for index in indexes}
        self._spare_components: list[Requirement] = []
        for index in indexes:
            if missing := demand[index].quantity - sum(each.quantity for each in supplied[index]):
                self._reserve_spare_components(demand[index], missing)
        self.promise = self._build_promise([supplied[index] for index in range(len(demand))])
        reservation = Reservation(self.promise)
        self.score = compute_score(state, reservation)
        self.stale_indexes = {
            index
            for index, new_index in kept.items()
            if new_index is not None and self._is_oversized(reservation, new_index)
        }

    @property
    def is_on_time(self) -> bool:
        return not (self.score[0] or self.score[1])

    def is_earlier_than(self, other: "OrderAttempt") -> bool:
        """Whether it has less unmet or late, whatever its planned orders."""
        return self.score[:2] < other.score[:2]

    def _create_customized_supply(self, line: DemandLine) -> ItemSupply:
        site, components = self._state.sites[line.site], self._previous.get_components(line)
        return self._plan.create_line_supply(site, line.sku, components)

    def _add_tagged_receipts(self, site: SiteCalendar, sku: str) -> None:
        """Move each tagged receipt from the shared supply to a lot that only this order has."""
        position = self._state.get_position(site, sku)
        if not (inflows := list_tagged_supply(self._state, position, self._previous)):
            return
        shared = self._plan.get_supply(site, sku)
        missing = {id(supply): ZERO for supply in self._customized.values()}
        targets = [s for s in self._customized.values() if (s.site, s.sku) == (site, sku)]
        for line in self._previous.get_demand():
            if line.line_index in self._customized:
                missing[id(self._customized[line.line_index])] += line.quantity
        for inflow in inflows:
            if targets and not inflow.quantity:  # The line keeps its claim to the goods.
                self._plan.planned_orders.append(create_pin(position, inflow, is_customized=True))
            remaining = inflow.quantity
            for supply in (*targets, shared):
                if quantity := min(remaining, missing.get(id(supply), remaining)):
                    if is_customized := supply is not shared:
                        missing[id(supply)] -= quantity
                    remaining -= quantity
                    pin = create_pin(position, replace(inflow, quantity=quantity), is_customized)
                    peggings, lots = pin.requirements[0].peggings, shared.usages[-1].lots
                    self._plan.add_peggings(shared, peggings, inflow.day, lots)
                    self._plan.add_planned_order(supply, pin)
        shared.pinned_flows = shared.usages[-1].flows

    def _keep_order(self, index: int, last_start: int) -> int | None:
        """Reserve a previous planned order on its own days. Return its new index, if it fits."""
        order, plan = self._previous.current_orders[index], self._plan
        supply: ItemSupply | None = plan.get_supply(self._state.sites[order.site], order.sku)
        if order.customized:
            supply = self._find_customized_supply(index)
        savepoint = plan.create_savepoint()
        try:
            solver = CtpSolver(plan, self._master_data)
            if supply and solver.keep_order(supply, order, order.start_day > last_start):
                return len(plan.planned_orders) - 1
        except FailedPreconditionError:
            plan.roll_back(savepoint)
        return None

    def _find_customized_supply(self, order_index: int) -> ItemSupply | None:
        previous = self._previous
        for line, plan in zip(previous.get_demand(), previous.get_line_plans(), strict=True):
            if any(p.order_index == order_index for r in plan.requirements for p in r.peggings):
                return self._customized.get(line.line_index)
        return None

    def _plan_line(self, index: int, line: DemandLine) -> list[Requirement]:
        state, master_data, promise = self._state, self._master_data, self._previous
        site, required_day = (
            state.sites[line.site],
            state.firm_supply.get_required_day(promise, line),
        )
        supply = self._customized.get(line.line_index)
        if not supply and not master_data.get_item(line.sku).has_limited_supply:
            is_tracked = master_data.get_replenishment_policy(site, line.sku).is_tracked
            if not (is_tracked and state.firm_supply.is_component(promise, line)):
                return [Requirement(site.name, line.sku, required_day, line.quantity, ())]
        supply, day = supply or self._plan.get_supply(site, line.sku), max(site.today, required_day)
        # It waits for a receipt that is tagged for it, rather than duplicating that order.
        tagged_days = (lot.ready_day for lot in self._list_tagged_lots(supply))
        last_day = max([day, *tagged_days])
        parts = supply.list_earliest_parts(line.quantity, day, last_day)
        if not state.sites.has_snapshot(site.name):
            self.errors[index] = f"Site {site.name!r} has no supply snapshot."
            parts = []
        elif sum(quantity for _, quantity in parts) < line.quantity:
            self._plan_new_supply(index, supply, line.quantity, day)
            last_day = max(last_day, master_data.get_last_ready_day(site))
            parts = supply.list_earliest_parts(line.quantity, day, last_day)
        requirements = [self._plan.reserve_supply(supply, part, due) for due, part in parts]
        supplied = sum(quantity for _, quantity in parts)
        late_days = [each.day - 1 for each in requirements if each.day > day]
        for probe_day in late_days + [NEVER] * (supplied < line.quantity):
            self._bottlenecks.add((("sku", line.sku, site.name), probe_day))
        return requirements

    def _reserve_spare_components(self, line: DemandLine, missing: Decimal) -> None:
        """The `missing` quantity of a kit is still demand for the components that exist."""
        site, plan = self._state.sites[line.site], self._plan
        if line.line_index in self._customized or not self._state.data.is_kit(line.sku):
            return
        day = max(site.today, self._state.firm_supply.get_required_day(self._previous, line))
        bom = find_bom_version(
            self._master_data.recipes.get_recipe(site, line.sku).bom_versions, day
        )
        for component in bom.components if bom else ():
            supply, quantity = (
                plan.get_supply(site, component.sku),
                component.compute_quantity(missing),
            )
            for part_day, part in supply.list_earliest_parts(quantity, day, NEVER):
                self._spare_components.append(plan.reserve_supply(supply, part, part_day))
                quantity -= part
            if quantity:
                self._bottlenecks.add((("sku", component.sku, site.name), NEVER))

    def _list_tagged_lots(self, supply: ItemSupply) -> list[PlannedLot]:
        orders = self._plan.planned_orders
        return [lot for lot in supply.usages[-1].lots if orders[lot.order_index].kind == "receipt"]

    def _plan_new_supply(self, index: int, supply: ItemSupply, quantity: Decimal, day: int) -> None:
        solver, savepoint = CtpSolver(self._plan, self._master_data), self._plan.create_savepoint()
        try:
            constraint = solver.plan_maximum_supply(supply, quantity, day)
        except FailedPreconditionError as error:  # One hard order must not fail the whole plan.
            self._plan.roll_back(savepoint)
            self.errors[index] = str(error)
        else:
            self.errors[index] = constraint.message if constraint else ""

    def _build_promise(self, supplied: list[list[Requirement]]) -> Promise:
        previous, plan = self._previous, self._plan
        requirements = [each for line in (*supplied, self._spare_components) for each in line]
        orders = finalize_planned_orders(plan, self._master_data, requirements)
        for supply in plan.supplies.values():
            for lot in self._list_tagged_lots(supply):  # Others may use the rest.
                (source,) = orders[lot.order_index].requirements
                source.quantity -= lot.remaining
        pairs = zip(previous.get_demand(), previous.get_line_plans(), strict=True)
        for (line, old), new in zip(pairs, supplied, strict=True):
            self._backdate_stock(line, old, new)
        lines = tuple(LinePlan(tuple(line)) for line in supplied)
        spare_components = tuple(self._spare_components)
        return replace(
            previous, plan=SupplyPlan(lines, orders, self._list_bottlenecks(), spare_components)
        )

    def _backdate_stock(self, line: DemandLine, old: LinePlan, new: list[Requirement]) -> None:
        """Stock for a line whose handling has begun is not late merely for being pegged today."""
        today = self._state.sites[line.site].today
        if new and new[0].day == today and all(map(self._is_on_hand, new[0].peggings)):
            required_day = self._state.firm_supply.get_required_day(self._previous, line)
            old_day = min((each.day for each in old.requirements), default=required_day)
            new[0].day = min(today, max(required_day, old_day))

    def _is_on_hand(self, pegging: Pegging) -> bool:
        if pegging.order_index < 0:
            return pegging.kind == "stock"
        order = self._plan.planned_orders[pegging.order_index]
        if order.kind == "kit":
            return all(self._is_on_hand(p) for each in order.requirements for p in each.peggings)
        return order.kind == "receipt" and is_received(order)

    def _list_bottlenecks(self) -> tuple[tuple[Bottleneck, int], ...]:
        """Return the late lines' own bottlenecks, and those of the orders tried for them."""
        if not (bottlenecks := set(self._bottlenecks)):
            return ()
        last_day = max(day for _, day in bottlenecks)
        plan, sites = self._plan, self._state.sites
        for site, work_center in plan.free_minutes:
            bottlenecks.add((("work_center", work_center, site.name), last_day))
        for supply in (each for each in plan.supplies.values() if each.is_short):
            bottlenecks.add((("sku", supply.sku, supply.site.name), last_day))
        for each in (each for order in plan.planned_orders for each in order.requirements):
            if (
                each.day > sites[each.site].today
                and plan.get_supply(sites[each.site], each.sku).is_short
            ):
                bottlenecks.add((("sku", each.sku, each.site), each.day - 1))
        return tuple(sorted(bottlenecks))

    def _is_oversized(self, reservation: Reservation, index: int) -> bool:
        order, used = self._plan.planned_orders[index], reservation.planned_quantities.get(index)
        site = self._state.sites[order.site]
        policy = self._master_data.get_replenishment_policy(site, order.sku)
        return not used or policy.compute_lot_size(used) < order.quantity
