"""Master data as of today, parsed lazily and cached."""

from decimal import Decimal
from functools import cache, cached_property, lru_cache, partial

from canship.core.promising.calendar import SiteRegistry
from canship.core.promising.ctp.item_supply import ItemSupply
from canship.core.promising.ctp.recipe import Recipe, RecipeBook
from canship.core.promising.ctp.replenishment import DEFAULT_ITEM_ROWS, build_replenishment_policy
from canship.core.promising.ctp.shipping_routes import find_routes, get_last_ready_day
from canship.core.promising.planning_data import PlanningData
from canship.core.promising.supersession import resolve_final_successors

_ROUTE_CACHE_SIZE = 1024  # The key includes the caller's requested day, so it needs a bound.
ONE = Decimal(1)


class ItemAttributes:
    __slots__ = (
        "has_limited_supply",
        "is_procured",
        "is_unrestricted",
        "is_unrestricted_stock_item",
        "pack_size",
        "sellable",
        "shipping_multiple",
    )

    def __init__(self, data: PlanningData, sku: str) -> None:
        (row,) = data.items.get(sku, DEFAULT_ITEM_ROWS)
        self.sellable = row.sellable is not False
        is_stocked, is_kit = row.stocked is not False, data.is_kit(sku)
        self.has_limited_supply = is_stocked or is_kit  # Unlike freight or a service.
        self.pack_size = Decimal(row.pack_size) if row.pack_size else None
        self.shipping_multiple = self.pack_size or (ONE if row.is_divisible is False else None)
        self.is_procured = is_kit or row.procurement is not None or sku in data.item_sites
        has_rules = sku in data.allocations or any(
            each in data.restrictions for each in data.list_kit_skus(sku)
        )
        self.is_unrestricted = self.sellable and not has_rules
        self.is_unrestricted_stock_item = self.is_unrestricted and is_stocked

    def round_down_to_packs(self, quantity: Decimal) -> Decimal:
        return quantity - quantity % self.shipping_multiple if self.shipping_multiple else quantity


class MasterData:
    """Create a new instance when the master data or `sites.get_clock_state()` changes."""

    def __init__(
        self, data: PlanningData, sites: SiteRegistry, horizon_days: int, schedule_buffer_days: int
    ) -> None:
        self.data = data
        self.schedule_buffer_days = schedule_buffer_days
        self.sites = sites
        self.today = sites.calendars[0].today
        # Not bound methods: a reference cycle keeps a replaced instance until a full collection.
        self.get_item = cache(partial(ItemAttributes, data))
        self.get_replenishment_policy = cache(partial(build_replenishment_policy, data, sites))
        self.recipes = RecipeBook(data, self.get_replenishment_policy)
        self.get_last_ready_day = cache(partial(get_last_ready_day, horizon_days))
        self.get_routes = lru_cache(_ROUTE_CACHE_SIZE)(
            partial(find_routes, data, sites, horizon_days)
        )

    def get_recipe(self, supply: ItemSupply) -> Recipe:
        if not supply.recipe:
            supply.recipe = self.recipes.get_recipe(supply.site, supply.sku, supply.components)
        return supply.recipe

    def has_sku(self, sku: str) -> bool:
        data = self.data
        return (
            sku in data.items
            or sku in data.stock
            or any(sku in table for table in (data.receipts, data.item_sites))
            or any(sku in table for table in (data.bom, data.routings, data.substitutes))
            or any(sku in table for table in (data.units, data.restrictions, data.allocations))
            or sku in self._referenced_skus
        )

    def find_substitutes(self, sku: str) -> dict[str, bool]:
        """Map each valid substitute to whether it supersedes `sku`. Successors come first."""
        rows = [r for r in self.data.substitutes.get(sku, ()) if (r.valid_from or 0) <= self.today]
        substitutes = {row.substitute_sku: True for row in rows if row.kind == "supersedes"}
        if substitutes:
            substitutes[self.successors.get(sku, sku)] = True
        for row in rows:
            substitutes.setdefault(row.substitute_sku, False)
        return substitutes

    @cached_property
    def successors(self) -> dict[str, str]:
        """The final successor of each SKU that is superseded today."""
        pairs = ((sku, row) for sku, rows in self.data.substitutes.items() for row in rows)
        return resolve_final_successors(pairs, self.today)

    @cached_property
    def _referenced_skus(self) -> set[str]:
        return {row.component_sku for rows in self.data.bom.values() for row in rows} | {
            row.substitute_sku for rows in self.data.substitutes.values() for row in rows
        }
