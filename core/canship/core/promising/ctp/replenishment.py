"""The replenishment policy of an item at a site: how new supply is ordered, and in which lots."""

from decimal import Decimal
from fractions import Fraction
from operator import attrgetter
from typing import TypeVar

from msgspec import Struct

from canship.core.promising.calendar import NEVER, SiteCalendar, SiteRegistry
from canship.core.promising.planning_data import (
    BomRow,
    ItemRow,
    ItemSiteRow,
    PlanningData,
    PlanningRow,
    RoutingRow,
)
from canship.core.promising.promise import OrderKind
from canship.core.quantity import QUANTUM

DEFAULT_ITEM_ROWS = (ItemRow(),)
_get_policy_values = attrgetter(*PlanningRow.__struct_fields__)
_RowWithSite = TypeVar("_RowWithSite", BomRow, ItemSiteRow, RoutingRow)
_ORDER_KINDS: dict[str | None, OrderKind] = {
    "buy": "purchase",
    "make": "production",
    "transfer": "transfer",
    "subcontract": "subcontract",
}


class ReplenishmentPolicy(Struct, gc=False):
    order_kind: OrderKind | None  # None if there is no new supply, for the reason in `error`.
    error: str
    from_site: SiteCalendar | None  # Set for a transfer only.
    lead_time_days: int
    min_lot: Decimal  # It and `max_lot` are multiples of `lot_multiple`.
    max_lot: Decimal | None
    lot_multiple: Decimal
    no_supply_before: int
    earliest_ready_day: int  # A lower bound for new supply, and exact for a purchase.
    standard_ship_day: int  # The ship day after the lead time; 0 if there is no lead time.
    is_tracked: bool  # Whether it is netted as a component, unlike packaging or labor.

    def compute_ready_day(self, site: SiteCalendar, start_day: int) -> int:
        """Return when an order that starts on `start_day` is ready, given only its lead time."""
        if self.order_kind == "production":
            return site.add_working_days(start_day, self.lead_time_days)
        ship_day = self.from_site.get_ship_day(start_day) if self.from_site else start_day
        return ship_day + self.lead_time_days

    def compute_start_day(self, site: SiteCalendar, due_day: int) -> int:
        """Return the last start day for which `compute_ready_day` is no later than `due_day`."""
        if self.order_kind == "production":
            last_day = site.get_previous_working_day(due_day)
            return site.add_working_days(last_day, -self.lead_time_days)
        if self.from_site:
            return self.from_site.get_ready_day(due_day - self.lead_time_days)
        if self.order_kind == "kit":
            return due_day
        return site.get_previous_working_day(due_day - self.lead_time_days)

    def compute_lot_size(self, shortfall: Decimal) -> Decimal:
        """Return the smallest lot size that covers `shortfall`, regardless of `max_lot`."""
        if self.order_kind == "kit":
            return shortfall
        if shortfall <= self.min_lot:
            return self.min_lot
        return _round_up_to_multiple(shortfall, self.lot_multiple)

    def compute_lot_sizes(self, shortfall: Decimal) -> list[Decimal]:
        """Return the fewest valid lots that cover `shortfall`, the full ones first."""
        if not self.max_lot or shortfall <= self.max_lot:
            return [self.compute_lot_size(shortfall)]
        count, remainder = divmod(shortfall, self.max_lot)
        full_lots = [self.max_lot] * int(count)
        return [*full_lots, self.compute_lot_size(remainder)] if remainder else full_lots


def build_replenishment_policy(
    data: PlanningData,
    sites: SiteRegistry,
    site: SiteCalendar,
    sku: str,
    is_customized: bool = False,
) -> ReplenishmentPolicy:
    """Merge the `items` row of `sku` with its `item_sites` overrides for `site`.

    If `is_customized`, procurement is "make" regardless of both rows. A kit ignores both.
    """
    (item,) = data.items.get(sku, DEFAULT_ITEM_ROWS)
    values = _get_policy_values(item)
    for override in select_site_rows(data.item_sites.get(sku, ()), site):
        pairs = zip(_get_policy_values(override), values, strict=True)
        values = tuple(default if value is None else value for value, default in pairs)
    row = PlanningRow(*values)
    kind, error = _select_order_kind(sites, row)
    if is_customized:
        kind, error = "production", ""
    elif data.is_kit(sku):
        kind, error, row = "kit", "", PlanningRow()

    multiple = Decimal(row.lot_multiple or (QUANTUM if item.is_divisible else 1))
    if item.is_divisible is False:
        multiple = Decimal(Fraction(multiple).numerator)  # Its least whole multiple.
    min_lot = _round_up_to_multiple(max(Decimal(row.min_lot or 0), multiple), multiple)
    max_lot = max(min_lot, Decimal(row.max_lot) // multiple * multiple) if row.max_lot else None
    from_site = sites[row.from_site] if kind == "transfer" else None
    days, no_supply_before = row.lead_time_days or 0, row.no_supply_before or 0
    start_day = from_site.get_ship_day(from_site.first_day) if from_site else site.first_day
    is_made = kind == "production"
    ready_day = site.add_working_days(site.first_day, days) if is_made else site.first_day + days
    return ReplenishmentPolicy(
        kind,
        error,
        from_site,
        days,
        min_lot,
        max_lot,
        multiple,
        no_supply_before,
        earliest_ready_day=max(start_day + days, no_supply_before) if kind else NEVER,
        standard_ship_day=site.get_ship_day(ready_day) if kind and days else 0,
        is_tracked=bool(kind or row.procurement) or item.stocked is not False,
    )


def select_site_rows(rows: tuple[_RowWithSite, ...], site: SiteCalendar) -> list[_RowWithSite]:
    """Return the rows for `site`, or else those with no site.

    An unnamed site uses the lowest site name in `rows`.
    """
    name = site.name or min((row.site for row in rows if row.site), default="")
    return [row for row in rows if row.site == name] or [row for row in rows if row.site is None]


def _select_order_kind(sites: SiteRegistry, row: PlanningRow) -> tuple[OrderKind | None, str]:
    """Return the kind of order that `row` allows, or None and the reason."""
    kind = _ORDER_KINDS.get(row.procurement)
    if kind in ("purchase", "subcontract") and row.lead_time_days is None:
        return None, f"procurement is {row.procurement!r} but lead_time_days is not set"
    source = row.from_site or ""
    if kind == "transfer" and not (source in sites.names and sites.has_snapshot(source)):
        return None, "procurement is 'transfer' but from_site is unknown or has no supply snapshot"
    return kind, "" if kind else "procurement is not set"


def _round_up_to_multiple(quantity: Decimal, multiple: Decimal) -> Decimal:
    remainder = quantity % multiple
    return quantity - remainder + multiple if remainder else quantity
