"""Plans the forecast on a private copy of the plan, and collects what runs short."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal, NamedTuple

import polars as pl

from canship.core.dates import format_day
from canship.core.errors import FailedPreconditionError
from canship.core.promising.calendar import NEVER, SiteCalendar
from canship.core.promising.ctp.order_planner import plan_order
from canship.core.promising.promise import ZERO, OrderLine, PlannedOrder, Promise, Requirement
from canship.server.predictions.forecast import WEEK_DAYS, DemandForecast
from canship.server.promises.planning_cache import PlanningCache

ShortageKind = Literal["sku", "component", "work_center"]


@dataclass
class Shortage:
    kind: ShortageKind
    name: str  # An SKU or a work center.
    site: str
    short_day: int = NEVER
    act_by_day: int = NEVER  # Stays NEVER if there is no replenishment.
    quantity: float = 0
    revenue_by_sku: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    late_revenue: float = 0

    @property
    def revenue(self) -> float:
        return sum(self.revenue_by_sku.values())

    @property
    def sort_key(self) -> tuple[int, float, str, str, str]:
        return min(self.act_by_day, self.short_day), -self.revenue, self.kind, self.name, self.site

    def format_message(self, today: int) -> str:
        subject = f"{'Work center' if self.kind == 'work_center' else 'SKU'} {self.name!r}"
        location = f" at site {self.site!r}" if self.site else ""
        action = "Add capacity" if self.kind == "work_center" else "Replenish it"
        if self.act_by_day == NEVER:
            advice = "No new supply can be planned."
        elif self.act_by_day < today:
            advice = f"New supply had to start by {format_day(self.act_by_day)}: expedite it."
        else:
            advice = f"{action} by {format_day(self.act_by_day)}."
        return f"{subject}{location} runs short on {format_day(self.short_day)}. {advice}"


class _NetDemand(NamedTuple):
    sku: str
    site: str
    quantity: float  # Over the whole horizon.
    price: float
    open_quantities: dict[int, float]  # Of the orders already taken, by week.


def predict_shortages(
    cache: PlanningCache, forecast: DemandForecast, is_high_demand: bool
) -> list[Shortage]:
    """Plan `forecast` week by week in `cache`, which is private and is modified.

    Each week's demand is due in its middle. Within a week, the highest revenue is planned first.
    """
    data, days, today = cache.state.data, forecast.basis.days, cache.master_data.today
    if not data.snapshot_times:
        raise FailedPreconditionError("Shortages need a supply snapshot. Import `stock` first.")
    data.restrictions, data.allocations = {}, {}  # The forecast is of customers who may order.
    demands = sorted(
        _list_demands(cache, forecast, "p90" if is_high_demand else "p50"),
        key=lambda demand: (-demand.quantity * demand.price, demand.sku, demand.site),
    )
    collector, planned = _ShortageCollector(cache), [ZERO] * len(demands)
    for week, offset in enumerate(range(0, days, WEEK_DAYS)):
        end = min(offset + WEEK_DAYS, days)
        for index, demand in enumerate(demands):
            step = cache.master_data.get_item(demand.sku).shipping_multiple or Decimal(1)
            # Open orders consume the forecast: those of later weeks only what these cannot cover.
            net_totals = (
                demand.quantity * min(WEEK_DAYS * (later + 1), days) / days
                - sum(each for key, each in demand.open_quantities.items() if key <= later)
                for later in (week, *(key for key in demand.open_quantities if key > week))
            )
            total = step * round(min(net_totals) / float(step))
            if (quantity := total - planned[index]) > 0:
                planned[index], due_day = total, today + (offset + end - 1) // 2
                line = OrderLine(demand.sku, quantity, "", due_day, demand.site)
                collector.plan_line(line, demand.price)
    return sorted(collector.shortages.values(), key=lambda shortage: shortage.sort_key)


def _list_demands(
    cache: PlanningCache, forecast: DemandForecast, column: str
) -> Iterator[_NetDemand]:
    """Yield the forecast by SKU and site. A superseded SKU's counts for its successor."""
    master_data, sites, days = cache.master_data, cache.state.sites, forecast.basis.days
    known_sites = [name for name in sites.names if sites.has_snapshot(name)]
    sku, site, quantity = pl.col("sku"), pl.col("site"), pl.col(column) * pl.col("share")
    rows = (
        forecast.totals.join(forecast.sites, on="sku")
        .filter(quantity > 0)
        .group_by(
            sku.replace(master_data.successors),
            site=pl.when(site.is_in(known_sites)).then(site).otherwise(pl.lit("")),
        )
        .agg(quantity=quantity.sum(), price=(quantity * pl.col("price")).sum() / quantity.sum())
    )
    open_quantities: dict[tuple[str, str], dict[int, float]] = {
        key: defaultdict(float) for key in rows.select("sku", "site").iter_rows()
    }
    for reservation in cache.state.reservations.values():
        if reservation.promise.supply_order_id:  # A work order's components are no sale.
            continue
        for line in reservation.promise.get_demand():
            key = (line.sku, line.site if (line.sku, line.site) in open_quantities else "")
            if key in open_quantities and (offset := line.ship_day - master_data.today) < days:
                open_quantities[key][max(offset, 0) // WEEK_DAYS] += float(line.quantity)
    for name, site_name, total, price in rows.iter_rows():
        if (item := master_data.get_item(name)).sellable and item.has_limited_supply:
            yield _NetDemand(name, site_name, total, price, open_quantities[name, site_name])


class _ShortageCollector:
    """Follows each forecast line's peggings down to every resource that does not cover it."""

    def __init__(self, cache: PlanningCache) -> None:
        self.shortages: dict[tuple[bool, str, str], Shortage] = {}
        self._cache = cache
        self._sites = cache.state.sites
        self._sku = ""  # Of the current forecast line.
        self._orders: Sequence[PlannedOrder] = ()

    def plan_line(self, line: OrderLine, price: float) -> None:
        """Reserve `line` as a firm order, so that later lines can use the rest of its lots."""
        cache, planner = self._cache, self._cache.create_planner("")
        plan = plan_order(planner, [line], "partial")
        if plan.has_reservations:
            contents = (plan.lines, plan.planned_orders)
            cache.state.put_promise(Promise.hold(cache.now, 0, *contents, confirmed_at=cache.now))
        (result,), self._orders, self._sku = plan.lines, plan.planned_orders, line.sku
        due_day = planner.get_routes(result.site, line.requested_day)[0].ready_day
        for shipment in result.shipments:
            revenue = float(shipment.requirement.quantity) * price
            self._visit_requirement("sku", shipment.requirement, due_day, revenue, True)
        if unmet := float(result.unmet or 0):
            revenue, cause = unmet * price, result.constraint
            self._add_shortage("sku", line.sku, result.site, due_day, NEVER, unmet, revenue, True)
            if cause and cause.work_center:
                name = cause.work_center
                self._add_shortage(
                    "work_center", name, result.site, due_day, due_day, 0, revenue, True
                )
            elif cause and cause.sku not in ("", line.sku):
                self._add_shortage(
                    "component", cause.sku, result.site, due_day, NEVER, 0, revenue, True
                )

    def _visit_requirement(
        self,
        kind: ShortageKind,
        requirement: Requirement,
        due_day: int,
        revenue: float,
        is_parent_late: bool,
    ) -> bool:
        """Return whether part of `requirement` cannot be ready by `due_day`, and delays a sale."""
        site, sku, has_late_part = self._sites[requirement.site], requirement.sku, False
        for pegging in requirement.peggings:
            part_revenue = revenue * float(pegging.quantity / requirement.quantity)
            # A later pegging replaces borrowed stock, and is only needed then.
            need_day = pegging.day if pegging.day > requirement.day else due_day
            if pegging.kind == "planned":
                order = self._orders[pegging.order_index]
                delay = max(order.ready_day - need_day, 0)
                act_by = site.get_previous_working_day(order.start_day - delay)
                is_delayed = is_parent_late and delay > 0
                causes = [
                    self._visit_requirement("component", each, act_by, part_revenue, is_delayed)
                    for each in order.requirements
                ]
                causes.append(is_delayed and self._visit_routing(site, order, delay, part_revenue))
                is_late = is_delayed and (kind == "sku" or any(causes) or act_by < site.first_day)
                if not order.is_new_supply:  # A kit is short only of its components.
                    has_late_part = has_late_part or is_late
                    continue
            elif pegging.kind == "surplus" and (False, sku, site.name) in self.shortages:
                act_by, is_late = (
                    NEVER,
                    is_parent_late and pegging.day > need_day,
                )  # An earlier lot.
            elif pegging.kind != "stock" and is_parent_late and pegging.day > need_day:
                policy = self._cache.master_data.get_replenishment_policy(site, sku)
                act_by = policy.compute_start_day(site, need_day) if policy.order_kind else NEVER
                is_late = kind == "sku" or not site.first_day <= act_by < NEVER
            else:
                continue
            quantity, has_late_part = float(pegging.quantity), has_late_part or is_late
            self._add_shortage(
                kind, sku, site.name, need_day, act_by, quantity, part_revenue, is_late
            )
        return has_late_part

    def _visit_routing(
        self, site: SiteCalendar, order: PlannedOrder, delay: int, revenue: float
    ) -> bool:
        """Record the work center with the most full days before late `order` leaves it, if any."""
        policy = self._cache.master_data.get_replenishment_policy(site, order.sku)
        day = max(order.start_day if order.waits_for else 0, site.first_work_day)
        if order.ready_day <= site.add_working_days(day, policy.lead_time_days):
            return False
        waits = []
        last_days = {(each.step, each.work_center): each.day for each in order.operations}
        for (_, name), last_day in last_days.items():
            load = self._cache.state.get_work_center_load(site, name)
            working_days = filter(site.is_working_day, range(day, last_day))
            waits.append((sum(not load.get_free_minutes(d) for d in working_days), name, last_day))
            day = site.add_working_days(last_day, 1)
        wait_days, name, last_day = max(waits, default=(0, "", 0))
        if wait_days:
            need_day = max(last_day - delay, site.today)
            late = (o for o in order.operations if o.work_center == name and o.day > need_day)
            minutes = float(sum(operation.minutes for operation in late))
            self._add_shortage(
                "work_center", name, site.name, need_day, need_day, minutes, revenue, True
            )
        return wait_days > 0

    def _add_shortage(
        self,
        kind: ShortageKind,
        name: str,
        site: str,
        day: int,
        act_by_day: int,
        quantity: float,
        revenue: float,
        is_late: bool,
    ) -> None:
        key = (kind == "work_center", name, site)
        shortage = self.shortages.setdefault(key, Shortage(kind, name, site))
        if kind == "sku":
            shortage.kind = kind
        shortage.short_day = min(shortage.short_day, max(day, self._sites[site].today))
        shortage.act_by_day = min(shortage.act_by_day, act_by_day)
        shortage.quantity += quantity
        shortage.revenue_by_sku[self._sku] += revenue
        shortage.late_revenue += revenue * is_late
