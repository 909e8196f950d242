"""Finds the earliest day on which a backward pass succeeds for one quantity of one item."""

from decimal import Decimal
from functools import cached_property

from canship.core.promising.calendar import NEVER
from canship.core.promising.ctp.backward_pass import BackwardPass, PassMode
from canship.core.promising.ctp.binding_constraint import explain_failure
from canship.core.promising.ctp.forward_estimate import (
    NETTING,
    SPLITTING,
    Demand,
    ForwardEstimate,
    ItemEstimate,
)
from canship.core.promising.ctp.item_supply import ItemSupply
from canship.core.promising.ctp.trials import TrialRunner
from canship.core.promising.promise import ZERO, Constraint

# A lot that only starts in part takes components early, which costs later orders more than a day.
MIN_SPLIT_GAIN_DAYS = 2


class DaySearch:
    """Valid until the tentative plan changes. Feasibility is assumed to be monotonic in the day."""

    def __init__(
        self,
        runner: TrialRunner,
        supply: ItemSupply,
        quantity: Decimal,
        day: int,
        ready_by: int,
        parts_from: int | None,
    ) -> None:
        """Search from `day`, when `quantity` is required, through `ready_by` or the horizon.

        If `parts_from` is a day, parts of `quantity` may ship from then on. If it is None, all
        must be there on one day. That differs only for stock that expires.
        """
        self.supply = supply
        self.quantity = quantity
        self.day = day
        self.ready_by = min(ready_by, max(day, runner.master_data.get_last_ready_day(supply.site)))
        self._runner = runner
        self._parts_from = parts_from if supply.position.has_expiring_stock else None
        self._infeasible_day = 0  # The last day on which a pass has failed.

    @cached_property
    def estimate(self) -> ForwardEstimate:
        quantity = self.quantity
        if self._parts_from is not None:
            quantity += self.supply.get_atp(self.day) - self.sum_existing_supply(self.day)
        return self._runner.estimate_demands([Demand(self.supply, self.day, quantity)])

    @property
    def root(self) -> ItemEstimate:
        """The estimate of the item itself."""
        return self.estimate.items[self.supply]

    def create_step(self, quantity: Decimal, day: int) -> "DaySearch":
        """Return the search for another cumulative `quantity` of the same line."""
        return DaySearch(self._runner, self.supply, quantity, day, self.ready_by, self._parts_from)

    def plan_on_time(self) -> bool:
        """Plan backward from `day`, less the buffer, unless that is the site's first day."""
        if self.day == self.supply.site.first_day:
            return False
        buffer_days = self._runner.master_data.schedule_buffer_days
        trial = self._runner.run_pass(self._list_demands(self.day, buffer_days), None, PassMode())
        if not trial.failure:
            trial.commit_orders()
        return not trial.failure

    def find_earliest_day(self) -> int:
        """Return the day that `plan_earliest` would."""
        return max(self._best_trial[0], self.day) if self._best_trial else self._existing_day

    def plan_earliest(self) -> int:
        """Plan new supply if it is sooner than the existing, and return the day, or `NEVER`."""
        if self._best_trial:
            self._best_trial[1].commit_orders()
        return self.find_earliest_day()

    @cached_property
    def _best_trial(self) -> tuple[int, BackwardPass] | None:
        """The earliest day below `_first_success` on which a pass succeeds, with that pass."""
        if not self._first_success:
            return None
        day, trial = self._first_success
        first_day, improvements = day, self.root.improvements
        if self._infeasible_day or day < self.root.ready_day:
            improvements |= NETTING
        low = max(self._infeasible_day, self.day - 1)
        step = 1 if improvements & NETTING else MIN_SPLIT_GAIN_DAYS
        while improvements and day - low > 1:  # Gallop down, then bisect.
            probe = max(day - step, low + 1 if day == first_day else (low + day) // 2)
            if earlier := self._try_day(probe, improvements):
                day, trial, step = probe, earlier, 2 * step
            elif day == first_day:
                break
            else:
                low = probe
        return day, trial

    def is_feasible(self) -> bool:
        return self._existing_day != NEVER or self._first_success is not None

    def explain_failure(self) -> Constraint:
        """Return why the search is not feasible."""
        trial = self._runner.run_pass(self._list_demands(self.ready_by), self.estimate, PassMode())
        assert trial.failure
        return explain_failure(trial.failure, self.ready_by)

    def sum_existing_supply(self, day: int) -> Decimal:
        """Return how much of `quantity` is there by `day` without a further order."""
        if self._parts_from is None:
            return min(self.quantity, self.supply.get_atp(day))
        parts = self.supply.list_earliest_parts(self.quantity, self._parts_from, day)
        return sum((quantity for _, quantity in parts), ZERO)

    @cached_property
    def _existing_day(self) -> int:
        """The first day on which all is there without a further order, or `NEVER`."""
        supply, quantity = self.supply, self.quantity
        if not supply.position.has_expiring_stock:
            day = supply.find_earliest_day(quantity, self.day)
            return day if day <= self.ready_by else NEVER
        days = supply.list_atp_days(self.day, self.ready_by)
        return next((day for day in days if self.sum_existing_supply(day) == quantity), NEVER)

    @cached_property
    def _first_success(self) -> tuple[int, BackwardPass] | None:
        """The first day from the estimate on, in growing steps, on which a pass succeeds."""
        if self._existing_day == self.day:
            return None
        root, limit = self.root, min(self.ready_by, self._existing_day - 1)
        first_day = root.ready_day if root.ready_day > self.day else min(self.day, root.order_day)
        if first_day > limit and self._existing_day != NEVER and not root.improvements:
            return None
        days = {first_day, first_day + 1, first_day + 3, limit}
        if self.day != self.supply.site.first_day:
            days.add(self.day)  # A requested day is tried whatever the estimate.
        for day in sorted(day for day in days if day <= limit):
            if trial := self._try_day(day, root.improvements | NETTING):
                return day, trial
            self._infeasible_day = day if day >= min(first_day, limit) else 0
        return None

    def _try_day(self, day: int, improvements: int) -> BackwardPass | None:
        """Try whole lots for `NETTING`, and then split ones for `SPLITTING`.

        Before the required day, production ends on `day` all the same.
        """
        buffer_days = self.supply.site.count_working_days(day, self.day)
        demands = self._list_demands(max(day, self.day), buffer_days)
        leaves_gaps = self._runner.leaves_gaps and self.day < day < self.ready_by
        splits = [bit == SPLITTING for bit in (NETTING, SPLITTING) if improvements & bit]
        return self._runner.find_pass(demands, self.estimate, splits, leaves_gaps)

    def _list_demands(self, day: int, buffer_days: int = 0) -> list[Demand]:
        supply, quantity, demands = self.supply, self.quantity, []
        if self._parts_from is not None:
            for part_day, part in supply.list_earliest_parts(quantity, self._parts_from, day):
                demands.append(Demand(supply, part_day, part, buffer_days))
                quantity -= part
        return [*demands, Demand(supply, day, quantity, buffer_days)]
