"""Plans a new order with the least supply of lower priorities that gives it its best dates."""

from bisect import bisect_left
from collections.abc import Callable
from decimal import Decimal

from canship.core.promising.ctp.order_planner import OrderPlan
from canship.core.promising.planning_state import PlanningState
from canship.core.promising.promise import ZERO, Rank
from canship.core.promising.ranked_usage import ResourceBalance
from canship.core.promising.reservation import Resource

_Score = tuple[Decimal, Decimal]  # Unmet units, and the sum of units times days. Lower is better.


def plan_preemption(
    state: PlanningState, priority: int, plan_order: Callable[[], OrderPlan]
) -> OrderPlan | None:
    """Return a plan that is better than that from free supply, if lower priorities allow one.

    `plan_order` plans the order against `state`, which must be a new copy of the plan. The result
    oversubscribes `state`: replanning then evicts the lowest ranks.
    """
    return _Preemption(state, priority, plan_order).find_plan()


class _Preemption:
    """Searches, for each balance, the number of its lowest ranks whose usage the order ignores."""

    def __init__(
        self, state: PlanningState, priority: int, plan_order: Callable[[], OrderPlan]
    ) -> None:
        self._state = state
        self._priority = priority
        self._plan_order = plan_order
        self._resources: dict[ResourceBalance, Resource] = {}
        self._lower_ranks: dict[ResourceBalance, list[Rank]] = {}  # The lowest first.
        self._views: dict[tuple[ResourceBalance, int], ResourceBalance] = {}

    def find_plan(self) -> OrderPlan | None:
        best = free = self._plan_order()
        counts: dict[ResourceBalance, int] = {}
        # More supply can lead the solver to components and work centers that it had not read.
        while new_counts := self._count_lower_ranks():
            counts |= new_counts
            best = self._plan_with_counts(counts)
        score = _compute_score(best)
        if score >= _compute_score(free):
            return None
        for balance in list(counts):
            counts[balance] = self._find_minimum_count(counts, balance, score)
        return self._plan_with_counts(counts)

    def _count_lower_ranks(self) -> dict[ResourceBalance, int]:
        """Return the number of lower-priority users of each newly read balance that has some."""
        counts = {}
        for resource, balance in self._state.list_balances():
            if balance not in self._resources:
                self._resources[balance] = resource
                ranks = [
                    user.rank
                    for user in self._state.index.users.get(resource, {}).values()
                    if user.promise.priority < self._priority and user.promise.origin != "backlog"
                    if balance.get_usage(user)
                ]
                if ranks:
                    self._lower_ranks[balance] = sorted(ranks, reverse=True)
                    counts[balance] = len(ranks)
        return counts

    def _find_minimum_count(
        self, counts: dict[ResourceBalance, int], balance: ResourceBalance, score: _Score
    ) -> int:
        """Return a count for `balance` that still reaches `score`, as the current one does."""

        def is_sufficient(count: int) -> bool:
            return _compute_score(self._plan_with_counts(counts | {balance: count})) <= score

        if is_sufficient(0):
            return 0
        return bisect_left(range(counts[balance]), True, 1, key=is_sufficient)

    def _plan_with_counts(self, counts: dict[ResourceBalance, int]) -> OrderPlan:
        views = [self._get_view(balance, count) for balance, count in counts.items() if count]
        with self._state.substitute_balances(views):
            return self._plan_order()

    def _get_view(self, balance: ResourceBalance, count: int) -> ResourceBalance:
        if (balance, count) not in self._views:
            ranked_usage = self._state.get_ranked_usage(balance.site, self._resources[balance])
            *prefix, index = self._lower_ranks[balance][count - 1]
            just_above: Rank = (*prefix, index - 1)  # type: ignore[assignment]
            usage, _ = ranked_usage.sum_lower_ranks(just_above)
            self._views[balance, count] = balance.exclude_usage(usage)
        return self._views[balance, count]


def _compute_score(plan: OrderPlan) -> _Score:
    """A shipment before its requested day is no better than one on that day."""
    unit_days = (
        shipment.requirement.quantity * max(shipment.last_day, line.requested.requested_day or 0)
        for line in plan.lines
        for shipment in line.shipments
    )
    return sum((line.unmet or ZERO for line in plan.lines), ZERO), sum(unit_days, ZERO)
