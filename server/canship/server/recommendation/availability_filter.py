"""Filters candidates to lines that are jointly promisable with the order in progress."""

from collections.abc import Sequence
from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache

from canship.core.errors import FailedPreconditionError
from canship.core.promising.calendar import NEVER, SiteCalendar
from canship.core.promising.ctp.line_planner import DeliveryConstraints
from canship.core.promising.ctp.master_data import ItemAttributes
from canship.core.promising.promise import OrderLine, PromiseLine
from canship.server.promises.order_parsing import (
    OrderLineInput,
    parse_order_lines,
    parse_requested_day,
    parse_site,
    validate_region,
)
from canship.server.promises.planning_cache import PlanningCache, SupplyAge

WINDOW_DAYS = 30
MAX_FAILED_PLANS = 300  # Per query. Beyond it, only ATP supply is offered.
_IDLE_WINDOW_DAYS = 14  # The period over which a work center's idle ratio is measured.
_HALF_OVERSTOCK_PACKS = 10  # With no other demand, this much stock has overstock 0.5.


class AvailabilityFilter:
    """Valid only inside `Ledger.begin_read()`, with no await in between."""

    def __init__(
        self,
        cache: PlanningCache,
        customer_id: str,
        order_lines: Sequence[OrderLineInput] = (),
        site: str = "",
        requested_date: str = "",
        region: str = "",
        split_sites: bool = False,
    ) -> None:
        if region:
            validate_region(cache, region)
        self._cache = cache
        self._data = cache.state.data
        self._master_data = cache.master_data
        self._planner = planner = cache.create_planner(customer_id, region, split_sites)
        self._site = parse_site(cache, site)
        self._requested_day = parse_requested_day(cache, requested_date)
        self._routes = planner.get_routes(self._site, self._requested_day)
        ship_by = self._requested_day or cache.master_data.today + WINDOW_DAYS
        self._constraints = DeliveryConstraints(ship_by=ship_by)
        self._failed_plan_count = 0
        self._idle_ratios: dict[tuple[SiteCalendar, str], float] = {}
        self.is_customer_unknown = not planner.customer.is_known
        self.successors = cache.master_data.successors
        self.planned_orders = planner.tentative_plan.planned_orders
        if order_lines:
            known_lines = [line for line in order_lines if cache.has_sku(line.sku)]
            for line in parse_order_lines(cache, known_lines, site, requested_date):
                planner.plan_line(line)

    def is_allowed(self, sku: str) -> bool:
        """Return whether `sku` may be recommended to this customer, regardless of supply."""
        item = self._master_data.get_item(sku)
        is_eligible = item.is_unrestricted or not self._planner.find_restriction(sku)
        return item.has_limited_supply and sku not in self.successors and is_eligible

    def reserve_offer(self, sku: str, quantity: Decimal) -> PromiseLine | None:
        """Tentatively reserve the part of `quantity`, in whole packs, that ships in the window."""
        item, data = self._master_data.get_item(sku), self._data
        if sku in self.successors or not (item.is_unrestricted_stock_item or self.is_allowed(sku)):
            return None
        if item.pack_size:
            quantity = round_quantity_to_packs(quantity, item.pack_size)
        elif quantity % 1 and data.is_indivisible(sku):
            quantity = round_quantity_to_packs(quantity, Decimal(1))
        requested = OrderLine(sku, quantity, "", self._requested_day, self._site)
        if not data.snapshot_times:
            return PromiseLine(requested, self._site, (), None)
        if sku in data.stock:
            line = self._planner.plan_line_from_stock(
                self._routes, requested, item, self._constraints
            )
            if line:
                return line
        elif sku not in data.receipts and not item.is_procured:
            return None
        return self._plan_offer(requested, item)

    def get_pack_size(self, sku: str) -> Decimal | None:
        return self._master_data.get_item(sku).pack_size

    def compute_surplus(self, sku: str) -> float:
        """Return the mean of overstock and work center idle ratio, in [0, 1], at the best site."""
        if not self._data.snapshot_times:
            return 0.0
        return max((self._compute_site_surplus(r.site, sku) for r in self._routes), default=0.0)

    def get_supply_age(self) -> SupplyAge | None:
        sites = [self._site] if self._site else self._cache.state.sites.names
        return self._cache.get_supply_age(sites)

    def _plan_offer(self, requested: OrderLine, item: ItemAttributes) -> PromiseLine | None:
        ship_by, tentative_plan = self._constraints.ship_by, self._planner.tentative_plan
        for route in () if self._requested_day else self._routes:
            policy = self._master_data.get_replenishment_policy(route.site, requested.sku)
            ship_by = max(ship_by, policy.standard_ship_day)
        if not self._is_plan_possible(requested.sku, item, ship_by):
            return None
        savepoint = tentative_plan.create_savepoint()
        planner, constraints = self._planner, DeliveryConstraints(ship_by=ship_by)
        try:
            line = (
                planner.plan_line(requested, constraints)
                if planner.split_sites
                else planner.plan_line_at_best_site(self._routes, requested, item, constraints)
            )
        except FailedPreconditionError:  # The solver's work limit was exceeded.
            line = None
        if not (line and line.shipments):
            tentative_plan.roll_back(savepoint)
            self._failed_plan_count += 1
            return None
        if not line.unmet:
            return line
        requested.quantity -= line.unmet
        return PromiseLine(requested, line.site, line.shipments)

    def _is_plan_possible(self, sku: str, item: ItemAttributes, ship_by: int) -> bool:
        """A cheap precheck, since a query that few SKUs satisfy tries every SKU."""
        data, can_plan = self._data, self._failed_plan_count < MAX_FAILED_PLANS
        for route in self._routes:
            if route.ship_day > ship_by:
                continue
            site = route.site
            ready_by, earliest_day = site.get_ready_day(ship_by), NEVER
            if can_plan:
                policy = self._master_data.get_replenishment_policy(site, sku)
                earliest_day = policy.earliest_ready_day
            if earliest_day <= ready_by:
                return True
            if sku in data.receipts or any(row.on_hand != "0" for row in data.stock.get(sku, ())):
                position = self._cache.state.get_position(site, sku)
                balance = position.projected_balance
                if position.has_expiring_stock:  # The ATP may be higher before `ready_by`.
                    return True
                # Late new supply may still cover later demand, and so free existing stock.
                can_swap = earliest_day <= balance.days[-1] and balance.get_balance(ready_by) > 0
                if can_swap or item.round_down_to_packs(balance.get_atp(ready_by)):
                    return True
        return False

    def _compute_site_surplus(self, site: SiteCalendar, sku: str) -> float:
        position = self._cache.state.get_position(site, sku)
        half_overstock = _HALF_OVERSTOCK_PACKS * (self._master_data.get_item(sku).pack_size or 1)
        free = position.get_free_stock(site.first_day)
        overstock = float(free / (max(free, position.on_hand) + half_overstock))
        ratios = (
            max(self._get_idle_ratio(site, step.work_center) for step in alternatives)
            for alternatives in self._master_data.recipes.get_recipe(site, sku).steps
        )
        idle = min(ratios, default=0.0)
        return (overstock + idle) / 2

    def _get_idle_ratio(self, site: SiteCalendar, work_center: str) -> float:
        if (site, work_center) not in self._idle_ratios:
            load = self._cache.state.get_work_center_load(site, work_center)
            days = range(site.first_work_day, site.first_work_day + _IDLE_WINDOW_DAYS)
            capacity = sum(map(load.get_capacity, days))
            free = sum(map(load.get_free_minutes, days))
            self._idle_ratios[site, work_center] = float(free / capacity) if capacity else 0.0
        return self._idle_ratios[site, work_center]


@lru_cache(maxsize=4096)
def round_quantity_to_packs(quantity: Decimal, pack_size: Decimal) -> Decimal:
    return max(pack_size, (quantity / pack_size).to_integral_value(ROUND_HALF_UP) * pack_size)
