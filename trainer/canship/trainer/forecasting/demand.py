"""Trains the demand network, and selects a blend of all methods by a backtest."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from canship.core.artifacts.forecasting import ArrayModule, DemandBlend
from canship.core.features.demand import (
    MAX_NETWORK_DAYS,
    MIN_BACKTEST_DAYS,
    NETWORK,
    DemandFeatures,
    DemandHistory,
    blend_quantiles,
    compute_demand_features,
    predict_quantiles,
)
from canship.core.features.order_timing import Network
from canship.core.features.sales import FloatArray
from canship.trainer.forecasting.networks import DemandNetwork, fit_network

BACKTEST_DAYS = 28  # The horizon at which the methods are compared.
ACTIVE_DAYS = 182  # An SKU is judged if it was ordered within this many days.
MIN_EXAMPLES = 1000
_WARM_UP_DAYS = MIN_BACKTEST_DAYS - BACKTEST_DAYS  # The history that an origin needs before it.
_BACKTEST_AGES = (28, 42, 56, 70, 84)  # Days from each backtest origin to the end of the history.
_HORIZON_CYCLE = (28, 7, 28, 14, 28, 56, 28, MAX_NETWORK_DAYS)
_ORIGIN_STEP_DAYS = 4  # Coprime with 7, so origins cover every weekday.
_MAX_ORIGINS = 120
_BATCH_SIZE = 512
_EXAMPLES_PER_STEP = 150
_MIN_STEPS, _MAX_STEPS = 100, 1500
_BLEND_SIZE = 8
_MIN_BLEND_GAIN = 0.03
_SCALE_EXPONENT = 0.75  # At 1, the loss is WAPE. At 0, every SKU has the same weight.
_QUANTILES = (0.5, 0.9)


class DemandWindow(NamedTuple):
    end_day: int
    features: DemandFeatures
    actual: FloatArray


def train_demand_model(
    history: DemandHistory, end_day: int, timing: Network | None, seed: int
) -> tuple[DemandNetwork | None, DemandBlend]:
    """Train on `history`, which ends before `end_day`. The network needs MIN_EXAMPLES."""
    first_origin = int(history.days[0]) + _WARM_UP_DAYS

    def build_window(origin: int, days: int) -> DemandWindow:
        features = compute_demand_features(history, origin, days, timing)
        actual = history.sum_quantities(origin, origin + days)[features.items]
        return DemandWindow(origin + days, features, actual)

    backtest_origins = [end_day - age for age in _BACKTEST_AGES if end_day - age >= first_origin]
    backtest = [build_window(origin, BACKTEST_DAYS) for origin in backtest_origins]
    if not any(window.actual.any() for window in backtest):
        return None, DemandBlend()
    origins = range(end_day - 7, first_origin - 1, -_ORIGIN_STEP_DAYS)[:_MAX_ORIGINS]
    horizons = np.resize(_HORIZON_CYCLE, len(origins)).tolist()
    windows = [
        build_window(origin, min(days, end_day - origin))
        for origin, days in zip(origins, horizons, strict=True)
    ]
    earlier = [window for window in windows if window.end_day <= backtest_origins[-1]]
    network = _train_network(earlier, seed)
    blend = _select_blend(backtest, ArrayModule(network) if network else None)
    return _train_network(windows, seed) if NETWORK in blend.weights else None, blend


def _train_network(windows: list[DemandWindow], seed: int) -> DemandNetwork | None:
    example_count = sum(len(window.actual) for window in windows)
    if example_count < MIN_EXAMPLES:
        return None
    matrix = np.concatenate([window.features.matrix for window in windows])
    scales = np.concatenate([window.features.scale for window in windows])
    actual = np.concatenate([window.actual for window in windows])
    features, targets = torch.from_numpy(matrix), torch.from_numpy(actual / scales).float()
    quantiles = torch.tensor(_QUANTILES)

    def compute_loss(batch: Tensor) -> Tensor:
        errors = targets[batch, None] - network(features[batch]).cumsum(1)
        return torch.maximum(quantiles * errors, (quantiles - 1) * errors).mean()

    step_count = int(np.clip(example_count // _EXAMPLES_PER_STEP, _MIN_STEPS, _MAX_STEPS))
    weights, rng = scales**_SCALE_EXPONENT, np.random.default_rng(seed)
    batches = rng.choice(example_count, (step_count, _BATCH_SIZE), p=weights / weights.sum())
    torch.manual_seed(seed)
    network = DemandNetwork(matrix)
    fit_network(network, compute_loss, batches)
    return network


def _select_blend(backtest: list[DemandWindow], network: Network | None) -> DemandBlend:
    """Add methods greedily, with replacement, to minimize the absolute error of their mean.

    The backtest is noisy, and its network has not seen the last 12 weeks. So the network keeps at
    least half the weight, and all of it unless the blend is better in every window.
    """
    by_window = [predict_quantiles(window.features, network) for window in backtest]
    is_active = np.concatenate([window.features.recency <= ACTIVE_DAYS for window in backtest])
    actual = np.concatenate([window.actual for window in backtest])[is_active]
    if not actual.any():
        return DemandBlend()
    windows = np.repeat(np.arange(len(backtest)), [len(each.actual) for each in backtest])
    methods = {
        name: np.concatenate([window[name] for window in by_window])[is_active]
        for name in by_window[0]
    }

    def compute_errors(names: list[str]) -> FloatArray:
        """Return each window's part of the WAPE."""
        errors = np.abs(np.mean([methods[name][:, 0] for name in names], axis=0) - actual)
        return np.bincount(windows[is_active], errors / actual.sum()).astype(np.float64)

    selected = [NETWORK] * (_BLEND_SIZE // 2) if network else []
    while len(selected) < _BLEND_SIZE:
        candidates = ([*selected, name] for name in methods)
        selected = min(candidates, key=lambda names: compute_errors(names).sum())
    if network:
        errors, network_errors = compute_errors(selected), compute_errors([NETWORK])
        is_better = errors.sum() < (1 - _MIN_BLEND_GAIN) * network_errors.sum()
        if not (is_better and (errors < network_errors).all()):
            selected = [NETWORK] * _BLEND_SIZE
    weights = {name: count / _BLEND_SIZE for name, count in Counter(selected).most_common()}
    median, high = blend_quantiles(methods, weights, 1)
    factor = np.quantile((actual - median) / np.maximum(high - median, 1e-9), _QUANTILES[1])
    return DemandBlend(
        weights=weights,
        margin_factor=float(np.clip(factor, 0.25, 4) ** 0.5),  # Shrunk towards 1.
        backtest_errors={name: float(compute_errors([name]).sum()) for name in methods},
    )
