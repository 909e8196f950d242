"""A multi-start local search for the assortment that fills the most past orders."""

import numpy as np

from canship.trainer.assortment.history import FloatArray, OrderMatrix, select_top_items
from canship.trainer.assortment.relaxation import anneal_scores, compute_marginal_gains

_LINE_BUDGET = 300_000  # Order lines × restarts, so a small history gets more restarts.
_MAX_RESTARTS = 30
_NOISE_STD = 0.5
_NOISE_DECAY = 0.8  # Per step, so that each run ends on the unperturbed gradient.


def score_items_by_search(orders: OrderMatrix, lookback_days: float, size: int) -> FloatArray:
    """Return the scores [items] whose top `size` fill the most orders of `lookback_days`."""
    recent, rng = orders.filter_recent_orders(lookback_days), np.random.default_rng(0)
    weights, tie_breaks = np.ones(len(recent)), 1e-3 * orders.order_counts / len(orders)
    initial_scores = recent.sum_by_item(1 / recent.line_counts) + tie_breaks

    def run_ascent(noise_std: float) -> FloatArray:
        noise = np.exp(rng.normal(0, noise_std, len(tie_breaks)))

        def score_items(probabilities: FloatArray) -> FloatArray:
            noise[:] = noise**_NOISE_DECAY
            return (compute_marginal_gains(recent, weights, probabilities) + tie_breaks) * noise

        return anneal_scores(score_items, initial_scores * noise, size)

    restart_count = min(_LINE_BUDGET // recent.incidence.nnz, _MAX_RESTARTS)
    runs = [run_ascent(0), *(run_ascent(_NOISE_STD) for _ in range(restart_count))]
    return max(runs, key=lambda scores: recent.is_filled_by(select_top_items(scores, size)).sum())
