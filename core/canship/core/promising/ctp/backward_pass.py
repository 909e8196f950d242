"""One finite-capacity MRP run for given demand: nets each item once, parents before components."""

from decimal import Decimal
from heapq import heappop, heappush
from operator import attrgetter
from typing import Literal, NamedTuple

from msgspec import Struct

from canship.core.dates import format_day
from canship.core.errors import FailedPreconditionError
from canship.core.promising.ctp.forward_estimate import MAX_LOTS, Demand, ItemEstimate
from canship.core.promising.ctp.item_supply import DatedQuantities, ItemSupply
from canship.core.promising.ctp.master_data import MasterData
from canship.core.promising.ctp.recipe import MAX_LEVELS, BomVersion, Recipe
from canship.core.promising.ctp.routing_scheduler import RoutingScheduler
from canship.core.promising.ctp.tentative_plan import TentativePlan
from canship.core.promising.promise import ZERO, Operation, PlannedOrder, Requirement
from canship.core.quantity import MAX_WHOLE_DIGITS, QUANTITY_LIMIT

LOT_PERIOD_DAYS = 31  # One lot covers the shortfalls that are due within so many days.
CYCLE_ERROR = "its BOM or from_site forms a cycle"

_get_day = attrgetter("day")


class PassMode(NamedTuple):
    splits_lots: bool = False  # Each day's shortfall is a lot, and so is each `early_quantity`.
    leaves_gaps: bool = False  # As in `RoutingScheduler`.
    starts_early: bool = False  # An item with `has_deadline` is due on its estimated `order_day`.


class ItemPlan(Struct, gc=False, eq=False):
    supply: ItemSupply
    recipe: Recipe
    level: int  # The most orders between it and the demand.
    parent: "ItemPlan | None" = None  # The item that requires it first.
    first_day: int = 0  # When `parent` requires it.
    demands: list[tuple[int, Decimal]] = []  # Including the days and quantities of `requirements`.
    requirements: list[Requirement] = []  # Of parent orders. `commit_orders` pegs them.
    shortfalls: DatedQuantities = ()
    orders: list[PlannedOrder] = []  # The latest first.
    buffers: dict[int, int] | None = (
        None  # By day, if no production lies between it and the demand.
    )
    longest_step: tuple[int, str] = (0, "")  # The days that it extends over, and its work center.
    is_netted: bool = False

    def add_buffer(self, day: int, buffer_days: int) -> None:
        self.buffers = self.buffers or {}
        self.buffers[day] = min(buffer_days, self.buffers.get(day, buffer_days))


class Failure(NamedTuple):
    item: ItemPlan
    kind: Literal["unavailable", "late", "capacity"]
    error: str = ""  # Why `item` is unavailable.


class BackwardPass:
    """Plans every order as late as its parents allow, on trial.

    Attributes:
        failure: Why the demand cannot be met on its days, or None.
        items: Those that the explosion has reached.
    """

    def __init__(
        self,
        plan: TentativePlan,
        master_data: MasterData,
        demands: list[Demand],
        estimates: dict[ItemSupply, ItemEstimate],
        mode: PassMode,
    ) -> None:
        """The item that `estimates` releases last gets the latest machine time."""
        self._plan = plan
        self._master_data = master_data
        self._demands = demands
        self._estimates = estimates
        self._mode = mode
        self.failure = self._plan_items(estimates)
        if estimates and self.failure and self.failure.error == CYCLE_ERROR:
            # An item that the estimate did not explode may have come after its own component.
            self.failure = self._plan_items({})

    def commit_orders(self) -> None:
        """Add the orders to the tentative plan. The caller then reserves the demand itself."""
        plan = self._plan
        for item in reversed(self._netted):
            supply, orders, requirements = item.supply, item.orders, item.requirements
            is_lot_for_lot = (
                len(orders) == len(requirements) == len(item.demands) == 1
                and item.shortfalls == [(requirements[0].day, orders[0].quantity)] == item.demands
            )
            for order in reversed(orders):
                for operation in order.operations:
                    plan.reserve_operation(supply.site, operation)
                if order.requirements and (estimate := self._estimates.get(supply)):
                    order.waits_for = _find_awaited_sku(order, estimate.waits_for)
                if is_lot_for_lot:
                    plan.add_pegged_order(order, requirements[0])
                else:
                    plan.add_planned_order(supply, order)
            if len(requirements) > 1:
                requirements.sort(key=_get_day)
            for each in () if is_lot_for_lot else requirements:
                each.peggings = plan.peg_supply(supply, each.quantity, each.day)

    def _plan_items(self, priorities: dict[ItemSupply, ItemEstimate]) -> Failure | None:
        self.items: dict[ItemSupply, ItemPlan] = {}
        self._priorities = priorities
        self._scheduler = RoutingScheduler(self._plan, self._mode.leaves_gaps)
        self._queue: list[tuple[int, int, int, str, str, int, ItemPlan]] = []
        self._leaves: list[ItemPlan] = []
        self._netted: list[ItemPlan] = []
        for demand in self._demands:
            item = self.items.get(demand.supply) or self._add_item(demand.supply)
            item.add_buffer(demand.day, demand.buffer_days)
            item.demands.append((demand.day, demand.quantity))
        while self._queue:
            if failure := self._plan_item(heappop(self._queue)[-1]):
                return failure
        for item in self._leaves:
            if failure := self._plan_item(item):
                return failure
        return None

    def _add_item(self, supply: ItemSupply) -> ItemPlan:
        recipe = supply.recipe or self._master_data.get_recipe(supply)
        item = self.items[supply] = ItemPlan(supply, recipe, 0)
        if recipe.height:
            estimate = self._priorities.get(supply)
            key = (-estimate.release_day if estimate else 0, -recipe.height, recipe.flexibility)
            heappush(self._queue, (*key, supply.sku, supply.site.name, len(self.items), item))
        else:
            self._leaves.append(item)
        return item

    def _plan_item(self, item: ItemPlan) -> Failure | None:
        supply, demands, item.is_netted = item.supply, item.demands, True
        self._netted.append(item)
        total = demands[0][1] if len(demands) == 1 else sum(quantity for _, quantity in demands)
        if supply.get_free_stock() >= total:
            return None
        if total >= QUANTITY_LIMIT:
            return Failure(item, "unavailable", f"the quantity exceeds {MAX_WHOLE_DIGITS} digits")
        demands.sort()
        item.shortfalls = shortfalls = supply.compute_shortfalls(demands)
        if not shortfalls:
            return None
        supply.is_short, policy = True, item.recipe.policy
        if item.recipe.error:
            return Failure(item, "unavailable", item.recipe.error)
        if policy.max_lot and sum(each for _, each in shortfalls) > MAX_LOTS * policy.max_lot:
            return Failure(item, "unavailable", f"it takes more than {MAX_LOTS:,} lots of max_lot")
        if item.level == MAX_LEVELS:
            raise FailedPreconditionError(
                f"SKU {self._demands[0].supply.sku!r} requires more than {MAX_LEVELS} levels of "
                "production and transfer orders. Remove the unplanned levels from its BOM."
            )
        last_day = self._master_data.get_last_ready_day(supply.site)
        estimate = self._estimates.get(supply) if self._mode.starts_early else None
        if estimate and estimate.has_deadline and policy.order_kind not in ("kit", "transfer"):
            last_day = min(last_day, estimate.order_day)
        for day, lot_size in reversed(self._size_lots(item, shortfalls)):
            if failure := self._plan_order(item, lot_size, day if day < last_day else last_day):
                return failure
        return None

    def _size_lots(self, item: ItemPlan, shortfalls: DatedQuantities) -> DatedQuantities:
        """Return the due day and size of each lot."""
        policy, period_days = item.recipe.policy, LOT_PERIOD_DAYS
        if len(shortfalls) == 1 and not (policy.max_lot or self._mode.splits_lots):
            return [(shortfalls[0][0], policy.compute_lot_size(shortfalls[0][1]))]
        if policy.order_kind == "kit":
            period_days = 0
        elif self._mode.splits_lots and item.recipe.height:
            estimate, period_days = self._estimates.get(item.supply), 0
            if item.recipe.steps and estimate and estimate.early_quantity:
                shortfalls = _split_shortfalls(shortfalls, estimate.early_quantity)
        lots: list[tuple[int, Decimal]] = []
        index, missing = 0, ZERO  # `missing` is negative while a lot's surplus lasts.
        while index < len(shortfalls):
            day, quantity = shortfalls[index]
            index, missing = index + 1, missing + quantity
            if missing > ZERO:
                while index < len(shortfalls) and shortfalls[index][0] < day + period_days:
                    index, missing = index + 1, missing + shortfalls[index][1]
                for lot_size in policy.compute_lot_sizes(missing):
                    lots.append((day, lot_size))
                    missing -= lot_size
        return lots

    def _plan_order(self, item: ItemPlan, lot_size: Decimal, due_day: int) -> Failure | None:
        """Add an order of `item` that is ready by `due_day`, and require its components."""
        supply, recipe = item.supply, item.recipe
        site, policy = supply.site, recipe.policy
        kind = policy.order_kind
        assert kind
        if kind == "purchase":  # It stays early until the order is final, for the other lines.
            if due_day < policy.earliest_ready_day:
                return Failure(item, "late")
            days = (site.first_day, policy.earliest_ready_day)
            item.orders.append(PlannedOrder(kind, site.name, supply.sku, lot_size, *days))
            return None
        buffer_days = item.buffers.get(due_day, 0) if item.buffers else 0
        if buffer_days and kind in ("production", "subcontract"):
            due_day, buffer_days = site.add_working_days(due_day, -buffer_days), 0
        start_day = policy.compute_start_day(site, due_day)
        first_day = site.today if kind == "kit" else (policy.from_site or site).first_day
        if start_day < max(first_day, site.today) or due_day < policy.no_supply_before:
            return Failure(item, "late")
        if policy.from_site:  # Transferred goods lose their expiry, so none may expire on the way.
            expiring = self._plan.get_supply(policy.from_site, supply.sku).position.expiring
            if any(start_day <= day < due_day for day in expiring):
                return Failure(item, "late")
        operations: list[Operation] = []
        if recipe.steps:
            schedule = self._scheduler.schedule_backward(site, recipe.steps, lot_size, due_day)
            item.longest_step = max(item.longest_step, *self._scheduler.spans)
            if not schedule:
                return Failure(item, "capacity")
            operations, start_day = schedule[0], min(start_day, schedule[1])
        bom = next((b for b in reversed(recipe.bom_versions) if b.first_day <= start_day), None)
        if bom and bom.last_day < start_day:
            if kind == "kit":
                return Failure(item, "unavailable", f"its BOM ends on {format_day(bom.last_day)}")
            start_day = site.get_previous_working_day(bom.last_day)
        if not bom or start_day < max(first_day, bom.first_day):
            return Failure(item, "late")
        ready_day = max(policy.compute_ready_day(site, start_day), policy.no_supply_before)
        if operations and operations[-1].day > ready_day:
            ready_day = operations[-1].day
        requirements = self._require_components(item, bom, lot_size, start_day, buffer_days)
        if requirements is None:
            return Failure(item, "unavailable", CYCLE_ERROR)
        order = PlannedOrder(kind, site.name, supply.sku, lot_size, start_day, ready_day)
        order.requirements, order.operations = tuple(requirements), tuple(operations)
        order.customized = bool(supply.components)
        item.orders.append(order)
        return None

    def _require_components(
        self, parent: ItemPlan, bom: BomVersion, lot_size: Decimal, day: int, buffer_days: int
    ) -> list[Requirement] | None:
        """Return None if a component has been netted already, which means a cycle."""
        items, get_supply, requirements = self.items, self._plan.get_supply, []
        for component in bom.components:
            supply = get_supply(component.site, component.sku)
            item = items.get(supply) or self._add_item(supply)
            if item.is_netted:
                return None
            quantity = component.compute_quantity(lot_size)
            required_day = day if day > supply.site.today else supply.site.today
            requirement = Requirement(supply.site.name, supply.sku, required_day, quantity, ())
            requirements.append(requirement)
            item.requirements.append(requirement)
            item.demands.append((required_day, quantity))
            if not item.parent or day < item.first_day:
                item.parent, item.first_day = parent, day
            if buffer_days:
                item.add_buffer(required_day, buffer_days)
            if item.level <= parent.level:
                item.level = parent.level + 1
        return requirements


def _split_shortfalls(shortfalls: DatedQuantities, first_quantity: Decimal) -> DatedQuantities:
    """Split the shortfall within which the cumulative quantity reaches `first_quantity`."""
    for index, (day, quantity) in enumerate(shortfalls):
        if ZERO < first_quantity < quantity:
            parts = (day, first_quantity), (day, quantity - first_quantity)
            return (*shortfalls[:index], *parts, *shortfalls[index + 1 :])
        first_quantity -= quantity
    return shortfalls


def _find_awaited_sku(order: PlannedOrder, sku: str) -> str:
    """Return `sku` if production `order` has it as a component that stock does not cover."""
    for requirement in order.requirements if sku and order.kind != "transfer" else ():
        if requirement.sku == sku and requirement.peggings[-1].kind != "stock":
            return sku
    return ""
