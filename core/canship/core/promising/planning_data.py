"""The stored tables in memory, keyed by their first column. Decimals are parsed on use."""

from dataclasses import dataclass, field
from datetime import datetime
from decimal import ROUND_CEILING, Decimal
from typing import TypeAlias, TypeVar

from msgspec import Struct

from canship.core.quantity import multiply_quantity
from canship.core.units import get_unit_factor, is_count_unit


class BaseRow(Struct, frozen=True, gc=False):
    """Field names are the table's SQL column names."""


class PlanningRow(BaseRow, frozen=True):
    procurement: str | None = None
    from_site: str | None = None
    lead_time_days: int | None = None
    min_lot: str | None = None
    lot_multiple: str | None = None
    no_supply_before: int | None = None
    max_lot: str | None = None
    safety_stock: str | None = None


class ItemRow(PlanningRow, frozen=True):
    sellable: bool | None = None
    stocked: bool | None = None
    unit: str | None = None
    pack_size: str | None = None
    divisible: bool | None = None

    @property
    def is_divisible(self) -> bool | None:
        """`divisible`, or else its default for `unit`. None if neither is set."""
        if self.divisible is None and self.unit:
            return not is_count_unit(self.unit)
        return self.divisible


class ItemSiteRow(PlanningRow, frozen=True):
    site: str = ""


class CustomerRow(BaseRow, frozen=True):
    segment: str | None = None
    region: str | None = None


class UnitRow(BaseRow, frozen=True):
    unit: str
    base_quantity: str


class SubstituteRow(BaseRow, frozen=True):
    substitute_sku: str
    kind: str
    valid_from: int | None


class BomRow(BaseRow, frozen=True):
    component_sku: str
    quantity: str
    site: str | None
    unit: str | None
    scrap_rate: str | None
    valid_from: int | None
    valid_to: int | None
    base_quantity: str | None  # The parents that `quantity` makes. None means 1.


class RoutingRow(BaseRow, frozen=True):
    step: int
    work_center: str
    run_minutes: str
    site: str | None
    setup_minutes: str | None
    queue_days: int | None


class WorkCenterRow(BaseRow, frozen=True):
    minutes_per_day: str
    site: str | None


class CapacityRow(BaseRow, frozen=True):
    from_day: int
    to_day: int
    minutes_per_day: str
    site: str | None


class SiteRow(BaseRow, frozen=True):
    timezone: str | None = None
    cutoff: str | None = None
    handling_days: int | None = None
    workdays: str | None = None


class HolidayRow(BaseRow, frozen=True):
    site: str | None


class LaneRow(BaseRow, frozen=True):
    region: str
    transit_days: int


class AllocationRow(BaseRow, frozen=True):
    from_day: int
    to_day: int | None
    quantity: str
    customer_id: str | None
    segment: str | None


class RestrictionRow(BaseRow, frozen=True):
    kind: str
    customer_id: str | None
    segment: str | None
    region: str | None


class StockRow(BaseRow, frozen=True):
    on_hand: str
    site: str | None
    unit: str | None
    safety_stock: str | None
    expires_on: int | None


class ReceiptRow(BaseRow, frozen=True):
    quantity: str
    due_on: int
    site: str | None
    unit: str | None
    reference: str | None
    promise_id: str | None
    supply_order_id: str | None


class LoadRow(BaseRow, frozen=True):
    day: int
    minutes: str
    site: str | None
    reference: str | None
    supply_order_id: str | None


class ShipmentRow(BaseRow, frozen=True):
    """A shipment of an ended promise, which still consumes allocations."""

    customer_id: str
    ship_day: int
    quantity: str


_Row = TypeVar("_Row", bound=BaseRow)
RowsByKey: TypeAlias = dict[str, tuple[_Row, ...]]


@dataclass
class PlanningData:
    items: RowsByKey[ItemRow] = field(default_factory=dict)
    item_sites: RowsByKey[ItemSiteRow] = field(default_factory=dict)
    customers: RowsByKey[CustomerRow] = field(default_factory=dict)
    units: RowsByKey[UnitRow] = field(default_factory=dict)
    substitutes: RowsByKey[SubstituteRow] = field(default_factory=dict)
    bom: RowsByKey[BomRow] = field(default_factory=dict)
    routings: RowsByKey[RoutingRow] = field(default_factory=dict)
    work_centers: RowsByKey[WorkCenterRow] = field(default_factory=dict)
    capacity: RowsByKey[CapacityRow] = field(default_factory=dict)
    sites: RowsByKey[SiteRow] = field(default_factory=dict)
    holidays: dict[int, tuple[HolidayRow, ...]] = field(default_factory=dict)
    lanes: RowsByKey[LaneRow] = field(default_factory=dict)
    allocations: RowsByKey[AllocationRow] = field(default_factory=dict)
    restrictions: RowsByKey[RestrictionRow] = field(default_factory=dict)
    stock: RowsByKey[StockRow] = field(default_factory=dict)
    receipts: RowsByKey[ReceiptRow] = field(default_factory=dict)
    load: RowsByKey[LoadRow] = field(default_factory=dict)
    ended_shipments: RowsByKey[ShipmentRow] = field(default_factory=dict)
    snapshot_times: dict[str | None, datetime] = field(default_factory=dict)

    def get_unit_factor(self, sku: str, unit: str | None) -> Decimal:
        """Return the base units per `unit`. Raise `InvalidInputError` if `sku` has no such unit."""
        base_unit = self.items[sku][0].unit if sku in self.items else None
        factors = {row.unit: row.base_quantity for row in self.units.get(sku, ())}
        return get_unit_factor(sku, unit, base_unit, factors)

    def convert_to_base_units(
        self, sku: str, quantity: str, unit: str | None, rounding: str = ROUND_CEILING
    ) -> Decimal:
        if unit is None:
            return Decimal(quantity)
        return multiply_quantity(Decimal(quantity), self.get_unit_factor(sku, unit), rounding)

    def is_indivisible(self, sku: str) -> bool:
        return sku in self.items and self.items[sku][0].is_divisible is False

    def list_kit_skus(self, sku: str) -> list[str]:
        """Return `sku` and, if it is a kit, its components at any site or date, through kits."""
        skus = [sku]
        for parent in filter(self.is_kit, skus):
            skus += sorted({row.component_sku for row in self.bom[parent]}.difference(skus))
        return skus

    def is_kit(self, sku: str) -> bool:
        """Whether `sku` is a non-stock item with a BOM, whose demand is for its components."""
        return sku in self.bom and sku in self.items and self.items[sku][0].stocked is False

    def list_component_skus(self, sku: str) -> set[str]:
        """Return the components of `sku` at any site and day, with those of its phantoms."""
        skus, parents = set[str](), [sku]
        for parent in parents:
            new_skus = {row.component_sku for row in self.bom.get(parent, ())} - skus
            parents += filter(self.is_kit, new_skus)
            skus |= new_skus
        return skus

    def get_minutes_per_day(self, site: str, work_center: str) -> Decimal | None:
        """Return the daily capacity of `work_center`, or None if it does not exist at `site`."""
        by_site = {row.site: row.minutes_per_day for row in self.work_centers.get(work_center, ())}
        text = by_site.get(site, by_site.get(None))
        return None if text is None else Decimal(text)
