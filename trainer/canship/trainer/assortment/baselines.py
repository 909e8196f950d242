"""Greedy ranking and Reverse-Exclude. Each scores all items once, for every assortment size."""

import numpy as np

from canship.trainer.assortment.history import FloatArray, OrderMatrix

_DROP_FRACTION = 0.01  # Of the remaining items, per iteration.


def score_greedy(orders: OrderMatrix, lookback_days: float) -> FloatArray:
    """Score items by their order count in the last `lookback_days`, with ties by total count."""
    recent_counts = orders.sum_by_item(orders.age_days < lookback_days)
    return recent_counts + orders.order_counts / (len(orders) + 1)


def score_reverse_exclude(orders: OrderMatrix, lookback_days: float) -> FloatArray:
    """Repeatedly drop the least ordered items of the last `lookback_days`, and their orders.

    An item's score is its index in the drop sequence (Shen et al., arXiv 2509.12183).
    """
    recent = orders.filter_recent_orders(lookback_days)
    orders_by_item = recent.incidence.T.tocsr()
    counts, is_fillable = recent.order_counts.copy(), np.ones(len(recent), np.bool_)
    tie_breaks = score_greedy(orders, lookback_days) / (len(orders) + 1)
    remaining, scores = np.arange(len(counts)), np.zeros(len(counts))
    while len(remaining):
        remaining = remaining[np.argsort(counts[remaining] + tie_breaks[remaining], kind="stable")]
        dropped, remaining = np.split(remaining, [max(1, int(_DROP_FRACTION * len(remaining)))])
        scores[dropped] = np.arange(-len(dropped), 0) - len(remaining)
        lost_orders = np.unique(orders_by_item[dropped].indices)
        lost_orders = lost_orders[is_fillable[lost_orders]]
        is_fillable[lost_orders] = False
        np.subtract.at(counts, recent.incidence[lost_orders].indices, 1)
    return scores
