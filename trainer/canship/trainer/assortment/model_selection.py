"""Backtests each method: it selects from the older orders, and is evaluated on the last window."""

from dataclasses import dataclass
from math import sqrt
from typing import NamedTuple

import numpy as np

from canship.trainer.assortment.history import BoolArray, OrderHistory
from canship.trainer.assortment.methods import BACKTEST_CUTOFF, AssortmentOptimizer, MethodConfig

# The margin by which another method must beat the default. Smaller margins did not generalize.
_MIN_STANDARD_ERRORS = 2
_SIZE_FACTORS = (0.25, 0.5, 0.75, 1, 1.5, 2, 4)  # The curve's multiples of the requested size.


class MethodResult(NamedTuple):
    config: MethodConfig
    is_filled: BoolArray  # [test orders]

    @property
    def fill_rate(self) -> float:
        return float(self.is_filled.mean())


class FillRatePoint(NamedTuple):
    size: int
    fill_rate: float
    baseline_fill_rate: float


@dataclass(frozen=True)
class ModelSelection:
    DEFAULT, BASELINE = "forecast", "greedy"  # Method names.
    history: OrderHistory
    optimizer: AssortmentOptimizer

    @property
    def cutoff(self) -> int:
        """`BACKTEST_CUTOFF`, or 0 if no order precedes it: the evaluation is then in-sample."""
        return BACKTEST_CUTOFF if len(self.history.get_orders_before(BACKTEST_CUTOFF)) else 0

    def evaluate_method(self, method: str, size: int) -> MethodResult:
        """Return the result of the best configuration of `method` for an assortment of `size`."""
        configs = self.optimizer.list_configs(method)
        results = [self._evaluate_config(config, size) for config in configs]
        return max(results, key=lambda result: result.fill_rate)

    def select_best_result(self, results: dict[str, MethodResult]) -> MethodResult:
        """Return the best of `results` if it significantly beats `DEFAULT`, else that one."""
        best = max(results.values(), key=lambda result: result.fill_rate)
        default = results[self.DEFAULT]
        gain = int(best.is_filled.sum() - default.is_filled.sum())
        discordant_count = np.count_nonzero(best.is_filled != default.is_filled)
        standard_error = sqrt(discordant_count) if self.cutoff else 0
        return best if gain > _MIN_STANDARD_ERRORS * standard_error else default

    def compute_curve(self, method: str, size: int, limits: tuple[int, int]) -> list[FillRatePoint]:
        """Evaluate `method` and the baseline at multiples of `size`, clipped to `limits`."""
        unique_sizes = {int(np.clip(round(size * factor), *limits)) for factor in _SIZE_FACTORS}
        sizes, names = sorted(unique_sizes), (method, self.BASELINE)
        rates = ([self.evaluate_method(name, k).fill_rate for k in sizes] for name in names)
        return [*map(FillRatePoint, sizes, *rates)]

    def _evaluate_config(self, config: MethodConfig, size: int) -> MethodResult:
        orders = self.history.get_window_after(self.cutoff) if self.cutoff else self.history.orders
        is_stocked = self.optimizer.select_items(config, self.cutoff, size)
        return MethodResult(config, orders.is_filled_by(is_stocked))
