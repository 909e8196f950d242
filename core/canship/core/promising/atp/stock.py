"""The usable stock of one SKU at one site, from its stock rows and the item master."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

from msgspec import Struct

from canship.core.promising.atp.projected_balance import DailyQuantities, add_daily_quantity
from canship.core.promising.calendar import SiteCalendar, SiteRegistry
from canship.core.promising.planning_data import PlanningData
from canship.core.promising.promise import ZERO


class SiteStock(Struct, gc=False):
    """In base units, and in whole ones if the item is not divisible."""

    on_hand: Decimal = ZERO  # Without `expired`.
    safety_stock: Decimal = ZERO
    expired: Decimal = ZERO
    expiring: DailyQuantities = {}  # The part of `on_hand` that expires, by `expires_on`.


def compute_site_stock(
    data: PlanningData, sites: SiteRegistry, site: SiteCalendar, sku: str
) -> SiteStock:
    stock, has_safety_stock = SiteStock(), False
    if data.is_kit(sku):
        return stock
    for row in data.stock.get(sku, ()):
        if sites[row.site] is site:
            quantity = data.convert_to_base_units(sku, row.on_hand, row.unit, ROUND_FLOOR)
            stock.on_hand += quantity
            if row.expires_on:
                add_daily_quantity(stock.expiring, row.expires_on, quantity)
            if row.safety_stock:
                has_safety_stock = True
                stock.safety_stock += data.convert_to_base_units(sku, row.safety_stock, row.unit)
    if not has_safety_stock:
        stock.safety_stock = _get_master_safety_stock(data, site, sku)
    if stock.expiring:
        # A negative batch is a deficit, which does not end with its expiry.
        batches = [(day, quantity) for day, quantity in stock.expiring.items() if quantity > ZERO]
        stock.expired = sum((quantity for day, quantity in batches if day < site.today), ZERO)
        stock.on_hand -= stock.expired
        stock.expiring = {day: quantity for day, quantity in batches if day >= site.today}
    if (stock.expiring or stock.on_hand % 1 or stock.safety_stock % 1) and data.is_indivisible(sku):
        _round_to_whole_units(stock)
    return stock


def _get_master_safety_stock(data: PlanningData, site: SiteCalendar, sku: str) -> Decimal:
    """An unnamed site uses the lowest site name in `item_sites`, as for the other columns."""
    if rows := data.item_sites.get(sku):
        name = site.name or min(row.site for row in rows)
        for row in rows:
            if row.site == name and row.safety_stock:
                return Decimal(row.safety_stock)
    items = data.items.get(sku)
    return Decimal(items[0].safety_stock) if items and items[0].safety_stock else ZERO


def _round_to_whole_units(stock: SiteStock) -> None:
    """Round down the stock that is left after each expiry."""
    remaining = stock.on_hand
    stock.on_hand = previous = remaining.to_integral_value(ROUND_FLOOR)
    stock.safety_stock = stock.safety_stock.to_integral_value(ROUND_CEILING)
    for day in sorted(stock.expiring):
        remaining -= stock.expiring[day]
        whole = remaining.to_integral_value(ROUND_FLOOR)
        stock.expiring[day], previous = previous - whole, whole
