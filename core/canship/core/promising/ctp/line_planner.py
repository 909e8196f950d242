"""Plans order lines in sequence, each against the supply that the earlier lines left."""

from decimal import Decimal
from typing import Literal

from msgspec import Struct, structs

from canship.core.dates import format_day
from canship.core.promising.calendar import NEVER
from canship.core.promising.ctp.eligibility import (
    CustomerAttributes,
    compute_allocation_windows,
    find_restriction,
)
from canship.core.promising.ctp.master_data import ItemAttributes, MasterData
from canship.core.promising.ctp.shipment_splitting import ShipmentSplitter
from canship.core.promising.ctp.shipping_routes import ShippingRoute
from canship.core.promising.ctp.site_splitting import (
    assign_site_shares,
    compute_schedule_cost,
    join_site_parts,
)
from canship.core.promising.ctp.solver import CtpSolver
from canship.core.promising.ctp.tentative_plan import RedoLog, TentativePlan
from canship.core.promising.planning_state import PlanningState
from canship.core.promising.promise import (
    ZERO,
    Constraint,
    OrderLine,
    PromiseLine,
    Requirement,
    Shipment,
    StockLine,
)
from canship.core.quantity import QUANTITY_LIMIT, format_quantity


class DeliveryConstraints(Struct, frozen=True, gc=False):
    ship_complete: bool = False  # One shipment of the full quantity, or none.
    ship_from: int = 0  # Set to wait for other shipments. Production is then scheduled forward.
    ship_by: int = NEVER


PARTIAL_DELIVERY = DeliveryConstraints()
_MAX_NAMED_SITES = 5
_LineCost = tuple[Decimal, int, int, Decimal, str]


class LinePlanner:
    """Plans the lines of one order for one customer, in `tentative_plan`."""

    __slots__ = ("customer", "master_data", "solver", "split_sites", "state", "tentative_plan")

    def __init__(
        self,
        state: PlanningState,
        master_data: MasterData,
        customer: CustomerAttributes,
        split_sites: bool = False,
        is_new_order: bool = True,
    ) -> None:
        self.state = state
        self.master_data = master_data
        self.customer = customer
        self.split_sites = split_sites
        self.tentative_plan = TentativePlan(state)
        self.solver = CtpSolver(self.tentative_plan, master_data, leaves_gaps=is_new_order)

    def find_restriction(self, sku: str) -> Constraint | None:
        return find_restriction(self.master_data, self.customer, sku)

    def get_routes(
        self, site: str, requested_day: int | None, ship_from: int = 0
    ) -> list[ShippingRoute]:
        return self.master_data.get_routes(self.customer.region, site, requested_day, ship_from)

    def plan_line(
        self, line: OrderLine, delivery: DeliveryConstraints = PARTIAL_DELIVERY
    ) -> PromiseLine:
        """Check the customer's eligibility, and reserve `line` at its best site."""
        item = self.master_data.get_item(line.sku)
        if not item.is_unrestricted and (restriction := self.find_restriction(line.sku)):
            return PromiseLine(line, line.site, (), line.quantity, restriction)
        if not self.state.data.snapshot_times:
            return PromiseLine(line, line.site, (), None)
        routes = self.get_routes(line.site, line.requested_day, delivery.ship_from)
        if not routes:
            message = f"Site {line.site!r} has no supply snapshot. Import one, or omit the site."
            constraint = Constraint("supply", message, line.sku)
            return PromiseLine(line, line.site, (), line.quantity, constraint)
        if self.split_sites and len(routes) > 1:
            return self._plan_line_at_several_sites(routes, line, item, delivery)
        if result := self.plan_line_from_stock(routes, line, item, delivery):
            return result
        result = self.plan_line_at_best_site(routes, line, item, delivery)
        return self._name_other_sites(result) if result.unmet else result

    def plan_line_from_stock(
        self,
        routes: list[ShippingRoute],
        line: OrderLine,
        item: ItemAttributes,
        delivery: DeliveryConstraints,
    ) -> PromiseLine | None:
        """Run the fast path: whole packs of an unrestricted item, entirely from free stock.

        Use the first of `routes` that has enough. Return None if there is none, or if an earlier
        route might deliver as early by other means.
        """
        quantity = line.quantity
        if (
            not item.is_unrestricted_stock_item
            or line.components
            or (item.pack_size and quantity % item.pack_size)
        ):
            return None
        for route in routes:
            supply = self.tentative_plan.get_supply(route.site, line.sku)
            if supply.position.free_stock >= quantity:
                break
        else:
            return None
        if route.ship_day > route.horizon_day or route.ship_day > delivery.ship_by:
            return None
        for earlier_route in routes:
            if earlier_route is route:
                break
            if self._compute_arrival_bound(earlier_route, line, item) <= route.last_day:
                return None
        if requirement := self.tentative_plan.reserve_stock(supply, quantity, route.ready_day):
            shipment = Shipment(requirement, route.ship_day, route.arrive_day)
            return StockLine(line, route.site_name, (shipment,))
        return None

    def plan_line_at_best_site(
        self,
        routes: list[ShippingRoute],
        line: OrderLine,
        item: ItemAttributes,
        delivery: DeliveryConstraints,
    ) -> PromiseLine:
        """Reserve `line` on the route that minimizes `_compute_line_cost`, by branch and bound.

        Routes are planned in order of their arrival bound, until no remaining one can win.
        """
        if len(routes) == 1:
            return self._plan_line_on_route(routes[0], line, item, delivery)
        plan, candidates = self.tentative_plan, []
        for route in routes:
            bound = self._compute_arrival_bound(route, line, item)
            candidates.append((bound, route.site_name, route))
        candidates.sort()
        savepoint = plan.create_savepoint()
        best_cost: _LineCost | None = None
        best_changes: RedoLog | None = None  # None while the plan contains the best result.
        for bound, site_name, route in candidates:
            if best_cost:
                if best_cost < (ZERO, bound, 1, ZERO, site_name):
                    break
                redo_log = plan.roll_back(savepoint)
                best_changes = redo_log if best_changes is None else best_changes
            result = self.plan_line_from_stock([route], line, item, delivery)
            result = result or self._plan_line_on_route(route, line, item, delivery)
            cost = _compute_line_cost(result)
            if best_cost is None or cost < best_cost:
                best_cost, best, best_changes = cost, result, None
        if best_changes is not None:
            plan.redo_changes(savepoint, best_changes if best.shipments else [])
        return best

    def _plan_line_at_several_sites(
        self,
        routes: list[ShippingRoute],
        line: OrderLine,
        item: ItemAttributes,
        delivery: DeliveryConstraints,
    ) -> PromiseLine:
        """Reserve `line` at its best site, or at several if that gives a better schedule."""
        plan, savepoint = self.tentative_plan, self.tentative_plan.create_savepoint()
        single = self.plan_line_at_best_site(routes, line, item, delivery)
        if not single.unmet and single.shipments[-1].last_day == routes[0].last_day:
            return single
        redo_log, offers = plan.roll_back(savepoint), []
        in_parts = structs.replace(delivery, ship_complete=False)
        for route in routes:
            offers.append(self._plan_line_on_route(route, line, item, in_parts))
            plan.roll_back(savepoint)
        shares = assign_site_shares(line.quantity, offers)
        split = self._plan_site_shares(line, item, delivery, shares)
        # The longest transit time determines the last ship day that meets the requested day.
        ship_from = min((r.ship_day for r in routes if r.site_name in shares), default=0)
        while delivery.ship_complete and not split.unmet and _has_several_ship_days(split):
            plan.roll_back(savepoint)
            delivery = structs.replace(delivery, ship_from=ship_from)
            undated = structs.replace(line, requested_day=None)
            split = self._plan_site_shares(undated, item, delivery, shares)
            split.requested = line
            ship_from = max((shipment.ship_day for shipment in split.shipments), default=0)
        is_valid = not (delivery.ship_complete and split.unmet)
        if is_valid and compute_schedule_cost(split) < compute_schedule_cost(single):
            return split
        plan.redo_changes(savepoint, redo_log)
        return single

    def _plan_site_shares(
        self,
        line: OrderLine,
        item: ItemAttributes,
        delivery: DeliveryConstraints,
        shares: dict[str, Decimal],
    ) -> PromiseLine:
        """Reserve each site's share, and what is left at the best site. Sites may share sources."""
        routes = self.get_routes("", line.requested_day, delivery.ship_from)
        routes_by_site = {route.site_name: route for route in routes}
        parts, remaining = [], line.quantity
        for site, share in shares.items():
            part = structs.replace(line, quantity=share)
            parts.append(self._plan_line_on_route(routes_by_site[site], part, item, delivery))
            remaining -= share - (parts[-1].unmet or ZERO)
        if remaining:
            part = structs.replace(line, quantity=remaining)
            parts.append(self.plan_line_at_best_site(routes, part, item, delivery))
        return join_site_parts(line, parts)

    def _name_other_sites(self, line: PromiseLine) -> PromiseLine:
        """Add what the other sites have, without new supply, to the constraint of a short line."""
        requested, constraint, totals = line.requested, line.constraint, []
        if not constraint or constraint.kind in ("allocation", "pack_size") or requested.components:
            return line
        for route in self.get_routes("", requested.requested_day):
            if route.site_name != line.site:
                supply = self.tentative_plan.get_supply(route.site, requested.sku)
                parts = supply.list_earliest_parts(
                    QUANTITY_LIMIT, route.ready_day, route.horizon_day
                )
                if parts:
                    totals.append((-sum((part for _, part in parts), ZERO), route.site_name))
        if not totals:
            return line
        largest = sorted(totals)[:_MAX_NAMED_SITES]
        sites = ", ".join(f"{format_quantity(-total)} at {site!r}" for total, site in largest)
        message = f"{constraint.message} Other sites have {sites}."
        return structs.replace(line, constraint=structs.replace(constraint, message=message))

    def _compute_arrival_bound(
        self, route: ShippingRoute, line: OrderLine, item: ItemAttributes
    ) -> int:
        """Return a lower bound on the day by which all of `line` arrives on `route`."""
        if not item.has_limited_supply or line.components:
            return route.last_day
        site = route.site
        supply = self.tentative_plan.get_supply(site, line.sku)
        if supply.get_free_stock() >= line.quantity:
            return route.last_day
        ready_day = self.solver.compute_ready_day_bound(supply, line.quantity, route.ready_day)
        if ready_day > self.master_data.get_last_ready_day(site):
            return NEVER
        return site.add_working_days(site.get_ship_day(ready_day), route.transit_days or 0)

    def _plan_line_on_route(
        self,
        route: ShippingRoute,
        line: OrderLine,
        item: ItemAttributes,
        delivery: DeliveryConstraints,
    ) -> PromiseLine:
        """Plan supply for `line` at the route's site, and reserve each resulting shipment."""
        site, sku, quantity, plan = route.site, line.sku, line.quantity, self.tentative_plan
        ship_by = min(delivery.ship_by, route.horizon_day)
        if route.ship_day > ship_by:
            message = f"No ship date{site.message_suffix} on or before {format_day(ship_by)}."
            return PromiseLine(line, site.name, (), quantity, Constraint("horizon", message, sku))
        if not (item.has_limited_supply or line.components):
            requirement = Requirement(site.name, sku, route.ready_day, quantity, ())
            shipment = Shipment(requirement, route.ship_day, route.arrive_day)
            return PromiseLine(line, site.name, (shipment,))

        supply = plan.create_line_supply(site, sku, line.components)
        savepoint, pending = plan.create_savepoint(), plan.shipments.get(sku, ())
        windows = compute_allocation_windows(self.state, self.customer, sku, pending)
        days = (route.ready_day, site.get_ready_day(ship_by))
        splitter = ShipmentSplitter(self.solver, supply, item, windows, *days)
        requirements, constraint = [], None
        if delivery.ship_complete:
            requirements = splitter.reserve_single_shipment(quantity, bool(delivery.ship_from))
        if not requirements:  # With `ship_complete`, this only finds the binding constraint.
            requirements, constraint = splitter.reserve_shipments(quantity)
            if delivery.ship_complete:
                plan.roll_back(savepoint)
                total = sum((requirement.quantity for requirement in requirements), ZERO)
                constraint = _explain_incomplete_line(sku, total, constraint, bool(windows))
                requirements = []
        shipments, unmet, transit = [], quantity, route.transit_days
        for requirement in requirements:
            ship_day = site.get_ship_day(requirement.day)
            arrive_day = None if transit is None else site.add_working_days(ship_day, transit)
            shipments.append(Shipment(requirement, ship_day, arrive_day))
            unmet -= requirement.quantity
            if windows:
                plan.add_shipment(shipments[-1])
        return PromiseLine(line, site.name, tuple(shipments), unmet, constraint)


def _has_several_ship_days(line: PromiseLine) -> bool:
    return len({shipment.ship_day for shipment in line.shipments}) > 1


def _compute_line_cost(line: PromiseLine) -> _LineCost:
    """Return the unmet quantity, last arrival day, shipment count, and so on. Lower is better."""
    last_day = line.shipments[-1].last_day if line.shipments else NEVER
    available = line.constraint.available if line.constraint else ZERO
    return line.unmet or ZERO, last_day, len(line.shipments), -available, line.site


def _explain_incomplete_line(
    sku: str, available: Decimal, cause: Constraint | None, is_allocated: bool
) -> Constraint:
    if cause is None:
        kind: Literal["allocation", "supply"] = "allocation" if is_allocated else "supply"
        message = f"The {kind} of SKU {sku!r} covers the line only in parts, on different days."
        return Constraint(kind, message, sku)
    if not available:
        return cause
    message = f"The line must ship complete, but only {format_quantity(available)} is available."
    return structs.replace(cause, message=f"{message} {cause.message}", available=available)
