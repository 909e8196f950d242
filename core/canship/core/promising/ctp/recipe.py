"""What new supply of an item takes at a site: its policy, its BOM versions and its routing."""

from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from itertools import groupby, pairwise
from math import ceil
from operator import attrgetter

from msgspec import Struct

from canship.core.promising.calendar import NEVER, SiteCalendar
from canship.core.promising.ctp.replenishment import (
    ReplenishmentPolicy,
    select_site_rows,
)
from canship.core.promising.planning_data import PlanningData
from canship.core.quantity import MAX_DECIMAL_PLACES, multiply_quantity

MAX_LEVELS = 30  # Of orders under one line, or of phantoms. Protobuf rejects deeper nesting.

CustomComponents = tuple[tuple[str, Decimal], ...]  # SKU and quantity per unit of the parent.
_BomEntry = tuple[str, Fraction, int, int]  # The same, with its first and last valid day.
_Key = tuple[SiteCalendar, str]


class Component(Struct, gc=False):
    site: SiteCalendar
    sku: str
    usage: Fraction  # Per unit of the parent, including scrap.
    whole_usage: Decimal | None  # The same, if it is an integer.
    is_indivisible: bool

    def compute_quantity(self, lot_size: Decimal) -> Decimal:
        """Return the quantity that a lot of the parent takes, rounded up once."""
        if self.whole_usage:
            quantity = lot_size * self.whole_usage
            return Decimal(ceil(quantity)) if self.is_indivisible else quantity
        exact = Fraction(lot_size) * self.usage
        if self.is_indivisible or exact.denominator == 1:
            return Decimal(ceil(exact))
        return Decimal(ceil(exact * 10**MAX_DECIMAL_PLACES)).scaleb(-MAX_DECIMAL_PLACES).normalize()


class BomVersion(Struct, gc=False):
    """The components of orders that start from `first_day` through `last_day`, sorted by SKU.

    Phantoms are replaced by their components. A transfer has one: its SKU at the source site.
    """

    first_day: int
    last_day: int
    components: list[Component]


class RoutingStep(Struct, gc=False):
    step: int
    work_center: str
    setup_minutes: Decimal
    run_minutes: Decimal  # Per unit.
    queue_days: int | None

    def compute_minutes(self, lot_size: Decimal) -> Decimal:
        return self.setup_minutes + multiply_quantity(lot_size, self.run_minutes)

    def get_queue_days(self, previous_work_center: str | None) -> int:
        """Return the working days to wait after the previous step, or after the order's start."""
        if self.queue_days is not None:
            return self.queue_days
        return int(previous_work_center not in (None, self.work_center))


class Recipe(Struct, gc=False):
    policy: ReplenishmentPolicy
    error: str  # Why there is no new supply; empty if there is.
    bom_versions: list[BomVersion] = []  # Unexpired, by day. Empty for a purchase.
    steps: list[list[RoutingStep]] = []  # The alternatives of each step, in order of preference.
    height: int = 0  # The longest path to an item with no components. Parents are higher.
    flexibility: int = 0  # The number of alternatives. An item with fewer gets its minutes first.


class RecipeBook:
    """Builds recipes on first use."""

    def __init__(self, data: PlanningData, get_policy: Callable[..., ReplenishmentPolicy]) -> None:
        self._data = data
        self._get_policy = get_policy
        self._recipes: dict[_Key, Recipe] = {}
        self._bom_versions: dict[_Key, list[BomVersion]] = {}

    def get_recipe(self, site: SiteCalendar, sku: str, custom: CustomComponents = ()) -> Recipe:
        """Return the recipe of `sku`, or of a customized line that has the components `custom`."""
        if custom:
            entries = [(name, Fraction(usage), 0, NEVER - 1) for name, usage in custom]
            versions = self._build_bom_versions(site, entries, 0)
            recipe = self._build_recipe(site, sku, self._get_policy(site, sku, True), versions)
            recipe.height = 0 if recipe.error else NEVER
            return recipe
        return self._recipes.get((site, sku)) or self._add_recipes(site, sku)

    def _add_recipes(self, site: SiteCalendar, sku: str) -> Recipe:
        """Add the recipes of `sku` and all below it, depth first. A cycle adds no height."""
        stack = [self._add_recipe(site, sku)]
        while stack:
            recipe, inputs = stack[-1]
            if key := next((key for key in inputs if key not in self._recipes), None):
                stack.append(self._add_recipe(*key))
            elif stack.pop()[0].bom_versions:
                heights = (self._recipes[key].height for key in _iterate_inputs(recipe))
                recipe.height = 1 + max(heights, default=0)
        return recipe

    def _add_recipe(self, site: SiteCalendar, sku: str) -> tuple[Recipe, Iterator[_Key]]:
        policy = self._get_policy(site, sku)
        if source := policy.from_site:
            goods = Component(source, sku, Fraction(1), Decimal(1), is_indivisible=False)
            recipe = Recipe(policy, "", [BomVersion(0, NEVER, [goods])])
        elif policy.order_kind in (None, "purchase"):
            recipe = Recipe(policy, policy.error)
        else:
            recipe = self._build_recipe(site, sku, policy, self._get_bom_versions(site, sku, 0))
        self._recipes[site, sku] = recipe
        return recipe, _iterate_inputs(recipe)

    def _build_recipe(
        self, site: SiteCalendar, sku: str, policy: ReplenishmentPolicy, versions: list[BomVersion]
    ) -> Recipe:
        if not versions:
            return Recipe(policy, "it has no valid BOM")
        if policy.order_kind != "production":
            return Recipe(policy, "", versions)
        data = self._data
        rows = sorted(select_site_rows(data.routings.get(sku, ()), site), key=attrgetter("step"))
        if sku in data.routings and not rows:
            overrides = select_site_rows(data.item_sites.get(sku, ()), site)
            if all(row.procurement != "make" for row in overrides):
                return Recipe(policy, "procurement is 'make' but only other sites have a routing")
        steps = []
        for step, group in groupby(rows, attrgetter("step")):
            alternatives = []
            for row in group:
                if data.get_minutes_per_day(site.name, row.work_center) is not None:
                    minutes = Decimal(row.setup_minutes or 0), Decimal(row.run_minutes)
                    alternatives.append(
                        RoutingStep(step, row.work_center, *minutes, row.queue_days)
                    )
            if not alternatives:
                error = f"its routing references unknown work center {row.work_center!r}"
                return Recipe(policy, error)
            steps.append(alternatives)
        return Recipe(policy, "", versions, steps, flexibility=sum(map(len, steps)) - len(steps))

    def _get_bom_versions(self, site: SiteCalendar, sku: str, depth: int) -> list[BomVersion]:
        if (site, sku) not in self._bom_versions and depth <= MAX_LEVELS:
            self._bom_versions[site, sku] = []  # A cycle of phantoms is no valid BOM.
            entries = []
            for row in select_site_rows(self._data.bom.get(sku, ()), site):
                factor = self._data.get_unit_factor(row.component_sku, row.unit) if row.unit else 1
                usage = _compute_usage(row.quantity, factor, row.scrap_rate, row.base_quantity)
                days = (row.valid_from or 0, row.valid_to or NEVER - 1)
                entries.append((row.component_sku, usage, *days))
            self._bom_versions[site, sku] = self._build_bom_versions(site, entries, depth)
        return self._bom_versions.get((site, sku), [])

    def _build_bom_versions(
        self, site: SiteCalendar, entries: list[_BomEntry], depth: int
    ) -> list[BomVersion]:
        """Split `entries` at every day on which a row's validity starts or ends, at any level."""
        phantoms = {
            sku: self._get_bom_versions(site, sku, depth + 1)
            for sku, *_ in entries
            if self._data.is_kit(sku)
        }
        periods = [entry[2:] for entry in entries]
        periods += [(each.first_day, each.last_day) for bom in phantoms.values() for each in bom]
        boundaries = {day for first_day, last_day in periods for day in (first_day, last_day + 1)}
        versions = []
        for start, end in pairwise(sorted(boundaries)):
            valid = [(sku, usage) for sku, usage, first, last in entries if first <= start <= last]
            if valid and end > site.today:
                totals = _sum_usages(valid, phantoms, start)
                if totals is not None:
                    versions.append(BomVersion(start, end - 1, self._list_components(site, totals)))
        return versions

    def _list_components(self, site: SiteCalendar, totals: dict[str, Fraction]) -> list[Component]:
        return [
            Component(
                site,
                sku,
                usage,
                Decimal(usage.numerator) if usage.denominator == 1 else None,
                self._data.is_indivisible(sku),
            )
            for sku, usage in sorted(totals.items())
            if usage.numerator > 0 and self._get_policy(site, sku).is_tracked
        ]


def find_bom_version(versions: Iterable[BomVersion], day: int) -> BomVersion | None:
    return next((each for each in versions if each.first_day <= day <= each.last_day), None)


@lru_cache(maxsize=4096)
def _compute_usage(
    quantity: str, unit_factor: Decimal | int, scrap_rate: str | None, base_quantity: str | None
) -> Fraction:
    gross = Fraction(quantity) * Fraction(unit_factor) * (1 + Fraction(scrap_rate or 0))
    return gross / Fraction(base_quantity or 1)


def _sum_usages(
    usages: list[tuple[str, Fraction]], phantoms: dict[str, list[BomVersion]], day: int
) -> dict[str, Fraction] | None:
    """Sum `usages` by SKU, through `phantoms`. Return None if one has no BOM on `day`."""
    totals: dict[str, Fraction] = {}
    for sku, usage in usages:
        if sku not in phantoms:
            totals[sku] = totals[sku] + usage if sku in totals else usage
        elif version := find_bom_version(phantoms[sku], day):
            for each in version.components:
                totals[each.sku] = totals.get(each.sku, 0) + usage * each.usage
        elif usage > 0:
            return None
    return totals


def _iterate_inputs(recipe: Recipe) -> Iterator[_Key]:
    return ((each.site, each.sku) for bom in recipe.bom_versions for each in bom.components)
