"""One interface to all assortment methods."""

from collections.abc import Callable
from functools import cache
from math import inf
from typing import NamedTuple

import numpy as np

from canship.trainer.assortment.baselines import score_greedy, score_reverse_exclude
from canship.trainer.assortment.forecast import MarginalGainForecaster
from canship.trainer.assortment.history import BoolArray, FloatArray, OrderHistory, select_top_items
from canship.trainer.assortment.network import EndToEndScorer
from canship.trainer.assortment.search import score_items_by_search

BACKTEST_CUTOFF = 1  # Methods are evaluated on the window after this cutoff index.
_LOOKBACK_WINDOWS = (inf, 4, 2, 1, 0.5)


class MethodConfig(NamedTuple):
    method: str
    lookback_days: float | None = None  # None if the method learns its own time weighting.


class AssortmentOptimizer:
    """Runs any method on `history`, subject to the item masks `included` and `excluded`."""

    def __init__(self, history: OrderHistory, included: BoolArray, excluded: BoolArray, seed: int):
        self._included = included
        self._history = history.apply_constraints(included, excluded)
        forecaster = MarginalGainForecaster(self._history)
        network = EndToEndScorer(self._history, forecaster.get_features, BACKTEST_CUTOFF, seed)
        get_orders = self._history.get_orders_before
        memoize = cache(lambda baseline, cutoff, days: baseline(get_orders(cutoff), days))
        # Each takes a cutoff index, a size and the lookback in days.
        self._score_functions: dict[str, Callable[..., FloatArray]] = {
            "forecast": lambda cutoff, size, _: forecaster.score_items(cutoff, size),
            "network": lambda cutoff, size, _: network.score_items(cutoff, size),
            "search": lambda cutoff, size, days: score_items_by_search(
                get_orders(cutoff), days, size
            ),
            "reverse-exclude": lambda cutoff, _, days: memoize(score_reverse_exclude, cutoff, days),
            "greedy": lambda cutoff, _, days: memoize(score_greedy, cutoff, days),
        }

    @property
    def method_names(self) -> list[str]:
        return list(self._score_functions)

    def list_configs(self, method: str) -> list[MethodConfig]:
        """Return the configurations of `method` to backtest, longest lookback first."""
        if method in ("forecast", "network"):
            return [MethodConfig(method)]
        lookbacks = np.ceil(np.multiply(_LOOKBACK_WINDOWS, self._history.window_days))
        return [MethodConfig(method, float(days)) for days in lookbacks]

    def select_items(self, config: MethodConfig, cutoff: int, size: int) -> BoolArray:
        """Return a mask [items] of `size` items, selected from the orders before `cutoff` only.

        It has fewer items if those orders contain fewer.
        """
        is_known = self._history.get_orders_before(cutoff).order_counts > 0
        free_slots = size - int(self._included.sum())
        if free_slots <= 0:
            return self._included.copy()
        if free_slots >= is_known.sum():
            return self._included | is_known
        scores = self._score_functions[config.method](cutoff, free_slots, config.lookback_days)
        return self._included | select_top_items(np.where(is_known, scores, -inf), free_slots)
