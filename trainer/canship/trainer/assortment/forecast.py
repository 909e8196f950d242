"""Scores items by a forecast of their marginal gain: the complete orders that each will add.

Past marginal gains alone are noisy and lag the season. A regression on the last windows learns
how to blend gains and demand at each half-life, and which covariates predict growth.
"""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from canship.trainer.assortment.features import AssortmentFeatures, compute_decay_weights
from canship.trainer.assortment.history import FloatArray, OrderHistory
from canship.trainer.assortment.relaxation import (
    anneal_scores,
    compute_log_ratios,
    compute_marginal_gains,
    compute_probabilities,
    normalize_columns,
)

TRAINING_WINDOW_COUNT = 3
# The prior blend weights: marginal gain at each half-life, then demand at each.
_PRIOR_BLEND = np.array([0.02, 0.04, 0.08, 0.16, 0.6, 0.02, 0.02, 0.02, 0.02, 0.02])
_L2_PENALTIES = (1.0, 0.01, 120.0)  # For the blend, the intercept and the covariates.
# The Gaussian sample weight's width in log score: items near the threshold matter most.
_SAMPLE_WEIGHT_STD = 0.8


class _PriorSolution(NamedTuple):
    """The assortment under `_PRIOR_BLEND`, which the regression then corrects."""

    scores: FloatArray  # [items]
    gains: FloatArray  # [items, HALF_LIVES]


class _RegressionSamples(NamedTuple):
    """One row per item that was ordered before a cutoff."""

    predictions: FloatArray  # [rows, blend]: each blend component's gain for the next window.
    covariates: FloatArray
    targets: FloatArray  # The observed gain in that window.
    weights: FloatArray


class MarginalGainForecaster:
    def __init__(self, history: OrderHistory) -> None:
        self._history = history
        self.get_features = cache(partial(AssortmentFeatures.from_history, history))
        self._get_prior = cache(self._solve_prior)

    def score_items(self, cutoff: int, size: int) -> FloatArray:
        """Return scores [items] for an assortment of `size`, from the orders before `cutoff`."""
        orders, features = self._history.get_orders_before(cutoff), self.get_features(cutoff)
        prior = self._get_prior(cutoff, size)
        if not (cutoffs := self._history.find_training_cutoffs(cutoff, TRAINING_WINDOW_COUNT)):
            return prior.scores
        blend, coefficients = _fit_regression([self._build_samples(past, size) for past in cutoffs])
        gain_blend, demand_blend = np.split(blend, 2)
        totals = prior.gains.sum(axis=0) + 1e-300
        weights = compute_decay_weights(orders, self._history.window_days) @ (gain_blend / totals)
        demand = features.demand @ demand_blend
        lift: FloatArray = np.exp(features.covariates @ coefficients)

        def blend_scores(probabilities: FloatArray) -> FloatArray:
            gains = normalize_columns(compute_marginal_gains(orders, weights, probabilities))
            return np.asarray((gains * gain_blend.sum() + demand) * lift)

        initial_scores = blend_scores(compute_probabilities(prior.scores, size))
        return anneal_scores(blend_scores, initial_scores, size)

    def _solve_prior(self, cutoff: int, size: int) -> _PriorSolution:
        orders = self._history.get_orders_before(cutoff)
        gain_blend, demand_blend = np.split(_PRIOR_BLEND, 2)
        decay_weights = compute_decay_weights(orders, self._history.window_days)
        weights = normalize_columns(decay_weights) @ gain_blend
        demand = self.get_features(cutoff).demand @ demand_blend

        def blend_scores(probabilities: FloatArray) -> FloatArray:
            gains = normalize_columns(compute_marginal_gains(orders, weights, probabilities))
            return np.asarray(gains * gain_blend.sum() + demand)

        scores = anneal_scores(blend_scores, demand, size)
        probabilities = compute_probabilities(scores, size)
        return _PriorSolution(scores, compute_marginal_gains(orders, decay_weights, probabilities))

    def _build_samples(self, cutoff: int, size: int) -> _RegressionSamples:
        prior, features = self._get_prior(cutoff, size), self.get_features(cutoff)
        is_known = self._history.get_orders_before(cutoff).order_counts > 0
        window = self._history.get_window_after(cutoff)
        # An item first ordered in the window gets probability 0.5, so that its orders still count.
        probabilities = np.where(is_known, compute_probabilities(prior.scores, size), 0.5)
        targets = compute_marginal_gains(window, np.ones(len(window)), probabilities)[is_known]
        shares = np.hstack([normalize_columns(prior.gains), features.demand])[is_known]
        log_ratios = compute_log_ratios(prior.scores, size)[is_known]
        weights = np.exp(-0.5 * (log_ratios / _SAMPLE_WEIGHT_STD) ** 2)
        covariates = features.covariates[is_known]
        return _RegressionSamples(shares * targets.sum(), covariates, targets, weights)


def _fit_regression(samples: list[_RegressionSamples]) -> tuple[FloatArray, FloatArray]:
    """Fit the blend and covariate coefficients by Poisson regression, shrunk to `_PRIOR_BLEND`."""
    predictions, covariates, targets, weights = map(np.concatenate, zip(*samples, strict=True))
    blend_size = len(_PRIOR_BLEND)
    penalties = np.repeat(_L2_PENALTIES, [blend_size, 1, covariates.shape[1]])
    covariates = np.column_stack([np.ones(len(covariates)), covariates])

    def compute_loss_and_gradient(parameters: FloatArray) -> tuple[float, FloatArray]:
        blend = _PRIOR_BLEND * np.exp(parameters[:blend_size])
        base, log_lift = predictions @ blend + 1e-6, covariates @ parameters[blend_size:]
        mean = base * np.exp(log_lift)
        residuals = weights * (mean - targets)
        loss = weights @ (mean - targets * (np.log(base) + log_lift))
        gradient = np.append((residuals / base) @ predictions * blend, residuals @ covariates)
        return loss + penalties @ parameters**2 / 2, gradient + penalties * parameters

    initial, bounds = np.zeros(len(penalties)), [(-6, 6)] * len(penalties)
    options = {"maxiter": 40}
    fitted = minimize(compute_loss_and_gradient, initial, jac=True, bounds=bounds, options=options)
    return _PRIOR_BLEND * np.exp(fitted.x[:blend_size]), fitted.x[blend_size + 1 :]
