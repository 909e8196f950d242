"""A differentiable relaxation of the fill rate.

Each item is stocked with a probability, and an order is filled if all of its items are stocked.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from canship.trainer.assortment.history import FloatArray, OrderMatrix

_TEMPERATURE = 0.15  # An item that scores 15% above the threshold has probability 0.73.
_PROBABILITY_FLOOR = 0.001  # Positive, so that complementary items can enter together.
_ANNEALING_STEPS, _FINAL_STEPS = 8, 8

ScoreFunction = Callable[[FloatArray], FloatArray]  # From probabilities [items] to scores [items].


def compute_marginal_gains(
    orders: OrderMatrix, weights: FloatArray, probabilities: FloatArray
) -> FloatArray:
    """Return, per item, the weight of the orders that are filled with it and lost without it.

    This is the gradient of the relaxed fill rate with respect to `probabilities` [items].
    `weights` is [orders] or [orders, columns], and the result [items] or [items, columns].
    """
    fill_probabilities = np.exp(orders.sum_by_order(np.log(probabilities)))
    return np.divide(orders.sum_by_item((weights.T * fill_probabilities).T).T, probabilities).T


def compute_log_ratios(scores: FloatArray, size: int) -> FloatArray:
    """Return log(score / threshold) per item. The threshold is the `size`-th highest score."""
    log_scores = np.log(scores + 1e-100)
    return np.asarray(log_scores - np.partition(log_scores, -size)[-size])


def compute_probabilities(scores: FloatArray, size: int) -> FloatArray:
    """Return stocking probabilities [items]: a soft selection of the `size` highest `scores`."""
    sigmoid: FloatArray = expit(compute_log_ratios(scores, size) / _TEMPERATURE)
    return sigmoid * (1 - _PROBABILITY_FLOOR) + _PROBABILITY_FLOOR * size / len(scores)


def normalize_columns(values: FloatArray) -> FloatArray:
    """Scale each column of `values` to sum to 1. A zero column stays zero."""
    return np.asarray(values / (values.sum(axis=0) + 1e-300))


def anneal_scores(score_items: ScoreFunction, initial_scores: FloatArray, size: int) -> FloatArray:
    """Iterate towards a fixed point of scores [items] and the assortment that they select.

    The assortment shrinks from up to 4 × `size` to `size`, because items that only sell together
    have a marginal gain only while all of them are stocked.
    """
    initial_size = max(size, min(int(np.count_nonzero(initial_scores)), 4 * size))
    scores = normalize_columns(initial_scores)
    for step_size in [*np.geomspace(initial_size, size, _ANNEALING_STEPS), *[size] * _FINAL_STEPS]:
        probabilities = compute_probabilities(scores, round(step_size))
        scores = (scores + normalize_columns(score_items(probabilities))) / 2
    return scores
