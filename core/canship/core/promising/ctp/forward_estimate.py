"""Estimates when demand can be met, by scheduling its BOM explosion forward from today.

It reserves nothing and may be wrong either way. It tells the solver which day to try first, and
the backward pass which items are critical and where a lot can be split.
"""

from collections.abc import Iterable
from decimal import Decimal
from heapq import heappop, heappush

from msgspec import Struct

from canship.core.promising.calendar import NEVER
from canship.core.promising.ctp.item_supply import ItemSupply
from canship.core.promising.ctp.master_data import MasterData
from canship.core.promising.ctp.recipe import Component, Recipe
from canship.core.promising.ctp.routing_scheduler import RoutingScheduler
from canship.core.promising.ctp.tentative_plan import TentativePlan
from canship.core.promising.promise import ZERO
from canship.core.quantity import QUANTITY_LIMIT

MAX_LOTS = 1000  # For one shortfall.

# The bits of `ItemEstimate.improvements`: the ways in which a plan might be earlier.
NETTING = 1  # Dated netting gives scarce supply to the right parent, or makes a lot smaller.
SPLITTING = 2  # A part of a lot can start before the rest.


class Demand(Struct, gc=False):
    supply: ItemSupply
    day: int
    quantity: Decimal
    buffer_days: int = 0  # The working days by which production for it ends early.


class ItemEstimate(Struct, gc=False, eq=False):
    supply: ItemSupply
    recipe: Recipe
    first_day: int  # The earliest day on which it may be required.
    quantity: Decimal = ZERO  # The total over all parents.
    parent_count: int = 0
    shortfall: Decimal | None = None  # None until it is netted.
    lot_sizes: list[Decimal] = []
    inputs: list[tuple["ItemEstimate", Component, Decimal]] = []  # With the required quantity.
    order_day: int = NEVER  # When new supply is ready.
    ready_day: int = NEVER  # When `quantity` is available, from new or existing supply.
    material_day: int = 0  # When the last purchase or receipt below it arrives.
    release_day: int = 0  # When its last step may begin. No lower than for any of `inputs`.
    early_quantity: Decimal = ZERO  # The lot that need not wait for the latest input.
    waits_for: str = ""  # The SKU of the latest input, if it delays the start.
    improvements: int = 0
    has_deadline: bool = False  # A component or the BOM expires, so a later start may fail.


class ForwardEstimate:
    """Attributes: `items` has the estimate of every item that the explosion reaches."""

    def __init__(
        self,
        plan: TentativePlan,
        master_data: MasterData,
        demands: Iterable[Demand],
        leaves_gaps: bool,
    ) -> None:
        self.items: dict[ItemSupply, ItemEstimate] = {}
        self.has_deadlines = False
        self._plan = plan
        self._master_data = master_data
        self._scheduler = RoutingScheduler(plan, leaves_gaps)
        self._queue: list[tuple[int, int, str, str, int, ItemEstimate]] = []
        self._leaves: list[ItemEstimate] = []
        for demand in demands:
            self._add_requirement(demand.supply, demand.quantity, demand.day)
        parents = []
        while self._queue:
            parents.append(item := heappop(self._queue)[-1])
            if self._net_item(item):
                self._explode_item(item)
        for item in self._leaves:
            self._estimate_leaf(item)
        for item in reversed(parents):
            if item.shortfall or item.ready_day == NEVER:
                self._estimate_parent(item)

    def _add_requirement(self, supply: ItemSupply, quantity: Decimal, day: int) -> ItemEstimate:
        if not (item := self.items.get(supply)):
            recipe = supply.recipe or self._master_data.get_recipe(supply)
            item = self.items[supply] = ItemEstimate(supply, recipe, day)
            if recipe.height:
                key = (
                    -recipe.height,
                    -recipe.flexibility,
                    supply.sku,
                    supply.site.name,
                    len(self.items),
                )
                heappush(self._queue, (*key, item))
            else:
                self._leaves.append(item)
        item.quantity += quantity
        item.parent_count += 1
        return item

    def _net_item(self, item: ItemEstimate) -> bool:
        """Set `shortfall` against what is there before any order can be, and return if nonzero."""
        supply, item.shortfall = item.supply, ZERO
        if supply.get_free_stock() >= item.quantity:
            item.ready_day = item.first_day
        else:
            day = max(item.first_day, item.recipe.policy.earliest_ready_day)
            item.shortfall = max(ZERO, item.quantity - supply.get_atp(day))
        return bool(item.shortfall)

    def _explode_item(self, item: ItemEstimate) -> None:
        assert item.shortfall
        policy, get_supply = item.recipe.policy, self._plan.get_supply
        if item.shortfall >= (MAX_LOTS * policy.max_lot if policy.max_lot else QUANTITY_LIMIT):
            return
        lot_sizes = policy.compute_lot_sizes(item.shortfall)
        total = sum(lot_sizes, ZERO)
        for component in item.recipe.bom_versions[0].components:
            supply = get_supply(component.site, component.sku)
            if (known := self.items.get(supply)) and known.shortfall is not None:
                item.inputs = []
                return  # A cycle.
            quantity = component.compute_quantity(total)
            child = self._add_requirement(supply, quantity, supply.site.first_day)
            item.inputs.append((child, component, quantity))
            if supply.position.expiring:
                item.has_deadline = self.has_deadlines = True
        if len(item.recipe.bom_versions) > 1:
            item.has_deadline = self.has_deadlines = True
        item.lot_sizes = lot_sizes

    def _estimate_leaf(self, item: ItemEstimate) -> None:
        supply = item.supply
        if supply.get_free_stock() >= item.quantity:
            item.ready_day = item.first_day
            return
        item.order_day = NEVER if item.recipe.error else item.recipe.policy.earliest_ready_day
        item.ready_day = supply.find_earliest_day(item.quantity, item.first_day, item.order_day)
        if item.ready_day > item.first_day:
            supply.is_short, item.material_day = True, item.ready_day
            if item.parent_count > 1 and supply.get_atp(item.ready_day - 1):
                item.improvements = NETTING

    def _estimate_parent(self, item: ItemEstimate) -> None:
        supply = item.supply
        item.order_day = self._estimate_orders(item) if item.lot_sizes else NEVER
        item.ready_day = supply.find_earliest_day(item.quantity, item.first_day, item.order_day)
        if item.ready_day == item.first_day:
            item.material_day = 0
        elif item.ready_day < item.order_day:
            item.material_day = item.ready_day
        if item.ready_day == item.first_day or not item.shortfall:
            return
        supply.is_short = True
        is_shared = item.parent_count > 1
        has_receipts = item.quantity - supply.get_atp(item.ready_day - 1) < item.shortfall
        if is_shared or has_receipts or len(item.recipe.bom_versions) > 1:
            item.improvements |= NETTING
        if is_shared:
            item.improvements |= SPLITTING

    def _estimate_orders(self, item: ItemEstimate) -> int:
        """Return the day on which all lots of `item` are ready, or `NEVER`."""
        site, recipe = item.supply.site, item.recipe
        policy, bom = recipe.policy, recipe.bom_versions[0]
        start_site = policy.from_site or site
        start_day = max(start_site.first_day, site.today, bom.first_day)
        input_day = 0
        for child, _, _ in item.inputs:
            if child.ready_day > input_day:
                input_day = child.ready_day
            if child.material_day > item.material_day:
                item.material_day = child.material_day
            if child.release_day > item.release_day:
                item.release_day = child.release_day
        if input_day > start_day:
            start_day = input_day
            self._record_wait(item, input_day)
        last_day = self._master_data.get_last_ready_day(site)
        if start_day > min(last_day, bom.last_day):
            return NEVER
        start_day = start_site.get_next_working_day(start_day)
        ready_day = max(policy.compute_ready_day(site, start_day), policy.no_supply_before)
        item.release_day = max(item.release_day, start_day)
        for lot_size in item.lot_sizes if recipe.steps else ():
            release_day, end_day = self._scheduler.schedule_forward(
                site, recipe.steps, lot_size, start_day, last_day
            )
            item.release_day = max(item.release_day, release_day)
            if (ready_day := max(ready_day, end_day)) == NEVER:
                break
        return ready_day

    def _record_wait(self, item: ItemEstimate, input_day: int) -> None:
        """Record what follows from the inputs that are ready last, on `input_day`."""
        early_quantity, improvements, is_improvable = sum(item.lot_sizes, ZERO), 0, True
        for child, component, quantity in item.inputs:
            if child.ready_day == input_day:
                item.waits_for = item.waits_for or component.sku
                improvements |= child.improvements
                is_improvable = is_improvable and bool(child.improvements)
                if early_quantity:
                    available = child.supply.get_atp(input_day - 1) + child.early_quantity
                    share, usage = available * quantity / child.quantity, component.usage
                    early_quantity = min(
                        early_quantity, share * usage.denominator / usage.numerator
                    )
        policy = item.recipe.policy
        early_quantity -= early_quantity % policy.lot_multiple
        if early_quantity >= policy.min_lot:
            item.early_quantity = early_quantity
            if item.recipe.steps:
                item.improvements = SPLITTING
        if is_improvable:
            item.improvements |= improvements
