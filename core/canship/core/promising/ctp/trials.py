"""Runs the estimates and backward passes of one order, within its work limit."""

from collections.abc import Iterable
from itertools import product

from canship.core.errors import FailedPreconditionError
from canship.core.promising.ctp.backward_pass import BackwardPass, PassMode
from canship.core.promising.ctp.forward_estimate import Demand, ForwardEstimate
from canship.core.promising.ctp.master_data import MasterData
from canship.core.promising.ctp.tentative_plan import TentativePlan

MAX_STEPS = 3_000_000  # Items netted for one order, over all trials.
_STEPS_PER_TRIAL = 10


class TrialRunner:
    __slots__ = ("_step_count", "leaves_gaps", "master_data", "plan")

    def __init__(self, plan: TentativePlan, master_data: MasterData, leaves_gaps: bool) -> None:
        self.leaves_gaps = leaves_gaps
        self.plan = plan
        self.master_data = master_data
        self._step_count = 0

    def estimate_demands(self, demands: list[Demand]) -> ForwardEstimate:
        estimate = ForwardEstimate(self.plan, self.master_data, demands, self.leaves_gaps)
        self._count_steps(len(estimate.items))
        return estimate

    def find_pass(
        self,
        demands: list[Demand],
        estimate: ForwardEstimate,
        splits: Iterable[bool] = (False, True),
        leaves_gaps: bool = False,
    ) -> BackwardPass | None:
        """Return the first pass that succeeds, with each of `splits` as `PassMode.splits_lots`."""
        early_starts = (False, True) if estimate.has_deadlines else (False,)
        for starts_early, splits_lots in product(early_starts, splits):
            trial = self.run_pass(
                demands, estimate, PassMode(splits_lots, leaves_gaps, starts_early)
            )
            if not trial.failure:
                return trial
        return None

    def run_pass(
        self, demands: list[Demand], estimate: ForwardEstimate | None, mode: PassMode
    ) -> BackwardPass:
        estimates = estimate.items if estimate else {}
        trial = BackwardPass(self.plan, self.master_data, demands, estimates, mode)
        self._count_steps(len(trial.items))
        return trial

    def _count_steps(self, item_count: int) -> None:
        self._step_count += _STEPS_PER_TRIAL + item_count
        if self._step_count > MAX_STEPS:
            raise FailedPreconditionError(
                f"Planning this order exceeds the limit of {MAX_STEPS:,} steps. Split it into "
                "smaller orders, name its site, or request quantities that can be produced."
            )
