"""The capable-to-promise solver: plans new supply for one item at one site.

`lot_splitting` chooses the quantities, and `DaySearch` dates each.
 A `ForwardEstimate` gives it the first day to try, and a
`BackwardPass` plans new supply for one day. Neither modifies the tentative plan until the best pass
is committed. So every order is as late as the promised day allows.
"""

from decimal import Decimal

from msgspec.structs import replace

from canship.core.promising.calendar import NEVER
from canship.core.promising.ctp.day_search import MIN_SPLIT_GAIN_DAYS, DaySearch
from canship.core.promising.ctp.forward_estimate import Demand
from canship.core.promising.ctp.item_supply import ItemSupply
from canship.core.promising.ctp.lot_splitting import find_largest_quantity, plan_lots
from canship.core.promising.ctp.master_data import MasterData
from canship.core.promising.ctp.tentative_plan import TentativePlan
from canship.core.promising.ctp.trials import TrialRunner
from canship.core.promising.promise import Constraint, PlannedOrder, Requirement


class CtpSolver:
    """Adds planned orders to `plan`. The caller then reserves what has become available.

    Throughout, `day` is the day on which the quantity is required, and `ready_by` is the last day
    that is acceptable.
    """

    __slots__ = ("_master_data", "_runner", "plan")

    def __init__(
        self, plan: TentativePlan, master_data: MasterData, leaves_gaps: bool = False
    ) -> None:
        """`leaves_gaps` is as in `RoutingScheduler`. It suits only an order with no date yet."""
        self.plan = plan
        self._master_data = master_data
        self._runner = TrialRunner(plan, master_data, leaves_gaps)

    def compute_ready_day_bound(self, supply: ItemSupply, quantity: Decimal, day: int) -> int:
        """Return a lower bound on the day when all of `quantity` is ready, without planning.

        The bound assumes unlimited new supply after the lead time. For a transfer, it also
        accounts for the day on which the source site can have the smallest lot.
        """
        get_policy = self._master_data.get_replenishment_policy
        policy = get_policy(supply.site, supply.sku)
        bound = policy.earliest_ready_day
        if source := policy.from_site:
            source_bound = get_policy(source, supply.sku).earliest_ready_day
            source_supply = self.plan.get_supply(source, supply.sku)
            ready = source_supply.find_earliest_day(policy.min_lot, source.first_day, source_bound)
            bound = max(
                bound, ready if ready == NEVER else policy.compute_ready_day(supply.site, ready)
            )
        return supply.find_earliest_day(quantity, day, bound)

    def plan_demands(self, demands: list[Demand]) -> bool:
        """Plan supply for all of `demands` together, on their days. Return whether it succeeded."""
        if trial := self._runner.find_pass(demands, self._runner.estimate_demands(demands)):
            trial.commit_orders()
        return trial is not None

    def cover_requirement(
        self, supply: ItemSupply, quantity: Decimal, day: int
    ) -> Requirement | None:
        """Reserve `quantity` on `day`, with new supply where necessary, or return None."""
        if requirement := self.plan.reserve_stock(supply, quantity, day):
            return requirement
        if supply.get_atp(day) >= quantity or self.plan_demands([Demand(supply, day, quantity)]):
            return self.plan.reserve_supply(supply, quantity, day)
        return None

    def keep_order(
        self, supply: ItemSupply, order: PlannedOrder, is_preferred: bool = False
    ) -> bool:
        """Reserve `order`, of an earlier plan, on its own days if it still fits.

        If `is_preferred`, it is used before shared supply.
        """
        plan, savepoint, requirements = self.plan, self.plan.create_savepoint(), []
        for each in order.requirements:
            component = plan.get_supply(self._master_data.sites[each.site], each.sku)
            day = max(each.day, component.site.today)
            if not (requirement := self.cover_requirement(component, each.quantity, day)):
                break
            requirements.append(requirement)
        else:
            if all(plan.reserve_operation(supply.site, each) for each in order.operations):
                plan.add_planned_order(
                    supply, replace(order, requirements=tuple(requirements)), is_preferred
                )
                return True
        plan.roll_back(savepoint)
        return False

    def plan_full_supply(
        self, supply: ItemSupply, quantity: Decimal, day: int, is_forward: bool = False
    ) -> None:
        """Make all of `quantity` available at once, on `day` or as soon after it as possible.

        If `is_forward`, production is as early as possible even if `day` is later.
        """
        if supply.get_atp(day) < quantity:
            search = DaySearch(self._runner, supply, quantity, day, NEVER, None)
            if is_forward or not search.plan_on_time():
                search.plan_earliest()

    def plan_maximum_supply(
        self, supply: ItemSupply, quantity: Decimal, day: int, ready_by: int = NEVER
    ) -> Constraint | None:
        """Make as much of `quantity` available as possible, each lot as early as possible.

        Return what binds if that is less than `quantity`.
        """
        if supply.get_atp(day) >= quantity:
            return None
        search, constraint = DaySearch(self._runner, supply, quantity, day, ready_by, day), None
        if search.plan_on_time():
            return None
        if not search.is_feasible():
            quantity, constraint = find_largest_quantity(search)
            search = search.create_step(quantity, day)
            if supply.get_atp(day) >= quantity or search.plan_on_time():
                return constraint
        savepoint, whole_day = self.plan.create_savepoint(), search.find_earliest_day()
        # Setup times and minimum lots can make the last of several lots much later than one.
        if whole_day == day or plan_lots(search) > whole_day + MIN_SPLIT_GAIN_DAYS:
            self.plan.roll_back(savepoint)
            search.plan_earliest()
        return constraint
