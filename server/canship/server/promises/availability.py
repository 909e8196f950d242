"""Handlers of GetAvailability and ListWorkCenterLoad: supply and capacity by day."""

from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple, Protocol

from canship.core.errors import InvalidInputError, NotFoundError
from canship.core.promising.atp.work_center_load import WorkCenterLoad
from canship.core.promising.calendar import SiteCalendar
from canship.core.promising.ctp.recipe import find_bom_version
from canship.core.promising.projection import project_flows
from canship.core.promising.promise import ZERO
from canship.server.pagination import (
    PagedRequest,
    get_page_size,
    select_rows_after_token,
    split_page,
)
from canship.server.promises.ledger import Ledger
from canship.server.promises.order_entries import (
    OrderEntry,
    list_demand_orders,
    list_load_orders,
    list_receipt_orders,
)
from canship.server.promises.order_parsing import MAX_ID_LENGTH, parse_site, validate_sku
from canship.server.promises.planning_cache import PlanningCache, SupplyAge

_DEFAULT_DAY_COUNT = 60
_MAX_PAGE_DAYS = 50_000  # Keeps a reply below the 4 MB that gRPC clients accept.

DailyTable = dict[int, dict[str, Decimal]]  # By day, then by the API's field name.


class AvailabilityQuery(Protocol):
    sku: str
    site: str
    days: int
    include_orders: bool


class WorkCenterLoadQuery(PagedRequest, Protocol):
    work_center: str
    site: str
    days: int
    skip_days: int
    include_orders: bool


class SiteAvailability(NamedTuple):
    site: str
    on_hand: Decimal
    safety_stock: Decimal
    expired: Decimal
    days: DailyTable
    receipt_orders: Sequence[OrderEntry] = ()
    demand_orders: Sequence[OrderEntry] = ()


class WorkCenterLoadPage(NamedTuple):
    loads: dict[tuple[str, str], DailyTable]  # By site and work center.
    next_page_token: str
    supply_age: SupplyAge | None
    max_day_count: int
    orders: dict[tuple[str, str], list[OrderEntry]]


def get_availability(
    ledger: Ledger, query: AvailabilityQuery
) -> tuple[list[SiteAvailability], SupplyAge | None]:
    with ledger.begin_read() as cache:
        validate_sku(cache, query.sku)
        sites, day_count = _select_sites(cache, query.site), _parse_day_count(cache, query.days)
        if not (supply_age := cache.get_supply_age(site.name for site in sites)):
            return [], None
        tables = [_tabulate_position(cache, site, query.sku, day_count) for site in sites]
        for index, site in enumerate(sites if query.include_orders else ()):
            arguments = cache.state, site, query.sku, site.today + day_count
            tables[index] = tables[index]._replace(
                receipt_orders=list_receipt_orders(*arguments),
                demand_orders=list_demand_orders(*arguments),
            )
        return tables, supply_age


def list_work_center_load(ledger: Ledger, query: WorkCenterLoadQuery) -> WorkCenterLoadPage:
    with ledger.begin_read() as cache:
        data = cache.state.data
        sites, day_count = _select_sites(cache, query.site), _parse_day_count(cache, query.days)
        if query.work_center and query.work_center not in data.work_centers:
            raise NotFoundError(f"There is no work center {query.work_center[:MAX_ID_LENGTH]!r}.")
        if query.skip_days >= day_count:
            raise InvalidInputError(f"skip_days must be below days, which is {day_count}.")
        if query.include_orders and not query.work_center:
            raise InvalidInputError("include_orders requires work_center.")
        max_day_count = cache.settings.horizon_days + 1
        supply_age = cache.get_supply_age(site.name for site in sites)
        keys = [
            (site.name, name)
            for site in sites
            for name in ([query.work_center] if query.work_center else data.work_centers)
            if data.get_minutes_per_day(site.name, name) is not None
        ]
    rows = select_rows_after_token(zip(keys, keys, strict=True), query, tuple[str, str])
    page_size = min(get_page_size(query), _MAX_PAGE_DAYS // (day_count - query.skip_days))
    page, token = split_page(rows, page_size)
    loads, orders = {}, {}
    for site_name, name in page:
        with ledger.begin_read() as cache:
            site = cache.state.sites[site_name]
            days = range(site.today + query.skip_days, site.today + day_count)
            load = cache.state.get_work_center_load(site, name)
            loads[site_name, name] = _tabulate_load(load, days)
            if query.include_orders:
                orders[site_name, name] = list_load_orders(cache.state, site, name, days)
    return WorkCenterLoadPage(loads, token, supply_age, max_day_count, orders)


def _tabulate_load(load: WorkCenterLoad, days: range) -> DailyTable:
    return {
        day: {
            "capacity_minutes": load.get_capacity(day),
            "erp_minutes": load.erp_minutes.get(day, ZERO),
            "promised_minutes": load.promised_minutes.get(day, ZERO),
            "free_minutes": load.get_free_minutes(day) if day >= load.site.first_work_day else ZERO,
            "carried_minutes": max(ZERO, -load.get_net_minutes(day - 1))
            if day > load.site.today
            else ZERO,
        }
        for day in days
    }


def _tabulate_position(
    cache: PlanningCache, site: SiteCalendar, sku: str, day_count: int
) -> SiteAvailability:
    position = cache.state.get_position(site, sku)
    columns, balance = project_flows(cache.state, position)
    days = {
        day: {
            "balance": balance.get_balance(day),
            "available": _get_atp(cache, site, sku, day),
        }
        | {name: flows.get(day, ZERO) for name, flows in columns.items()}
        for day in range(site.today, site.today + day_count)
    }
    return SiteAvailability(
        site.name, position.on_hand, position.safety_stock, position.expired, days
    )


def _get_atp(cache: PlanningCache, site: SiteCalendar, sku: str, day: int) -> Decimal:
    """Return the ATP of `sku`. For a kit, it is as many as the ATP of its components allows."""
    if not cache.state.data.is_kit(sku):
        return cache.state.get_position(site, sku).projected_balance.get_atp(day)
    recipe = cache.master_data.recipes.get_recipe(site, sku)
    bom, multiple = find_bom_version(recipe.bom_versions, day), recipe.policy.lot_multiple
    counts = (
        Fraction(_get_atp(cache, site, each.sku, day)) // (each.usage * Fraction(multiple))
        for each in (bom.components if bom else ())
    )
    return min(counts, default=0) * multiple


def _select_sites(cache: PlanningCache, name: str) -> list[SiteCalendar]:
    return [cache.state.sites[name]] if parse_site(cache, name) else cache.state.sites.calendars


def _parse_day_count(cache: PlanningCache, days: int) -> int:
    limit = cache.settings.horizon_days + 1
    if days > limit:
        raise InvalidInputError(f"days is at most {limit}: today and the setting horizon_days.")
    return days or min(limit, _DEFAULT_DAY_COUNT)
