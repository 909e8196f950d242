"""Compares the order-timing and demand models with their baselines, after a cutoff.

Field names are keys of `canship evaluate --json`.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from sklearn.metrics import roc_auc_score

from canship.core.artifacts.forecasting import ForecastingModels
from canship.core.features.demand import (
    DemandHistory,
    blend_quantiles,
    compute_demand_features,
    predict_quantiles,
)
from canship.core.features.order_timing import (
    CustomerOrders,
    compute_timing_features,
    predict_order_timing,
)
from canship.core.features.sales import FloatArray
from canship.trainer.forecasting.demand import ACTIVE_DAYS

MODEL = "canship"
TIMING_DAYS, DEMAND_DAYS = 14, 28
_BIN_COUNT = 10


class CalibrationBin(BaseModel):
    predicted: float
    observed: float
    count: int


class ProbabilityScore(BaseModel):
    auc: float | None  # None if all outcomes are equal.
    top_tenth: float  # The share of positive outcomes among the most probable tenth.
    calibration_error: float  # The mean distance of `predicted` from `observed`, over `bins`.
    bins: list[CalibrationBin]

    @classmethod
    def from_outcomes(cls, probabilities: NDArray[Any], outcomes: NDArray[np.bool_]) -> Self:
        indexes = np.minimum(probabilities * _BIN_COUNT, _BIN_COUNT - 1).astype(int)
        bins = [
            CalibrationBin(
                predicted=probabilities[mask].mean(),
                observed=outcomes[mask].mean(),
                count=mask.sum(),
            )
            for mask in (indexes == index for index in np.unique(indexes))
        ]
        errors = [abs(each.predicted - each.observed) * each.count for each in bins]
        top = np.argsort(-probabilities, kind="stable")[: max(len(outcomes) // 10, 1)]
        return cls(
            auc=roc_auc_score(outcomes, probabilities) if 0 < outcomes.mean() < 1 else None,
            top_tenth=outcomes[top].mean(),
            calibration_error=sum(errors) / len(outcomes),
            bins=bins,
        )


class DemandScore(BaseModel):
    wape: float  # The absolute error of the median, over the actual quantity.
    p90_coverage: float  # The share of SKUs whose demand was at most the 90th percentile.


class TimingComparison(BaseModel):
    days: int
    cases: int  # Customers times windows.
    scores: dict[str, ProbabilityScore]


class DemandComparison(BaseModel):
    days: int
    cases: int  # SKUs times windows.
    scores: dict[str, DemandScore]


class WindowPredictions(NamedTuple):
    rows: NDArray[np.int64]  # The indexes of the customers or items that are judged.
    actual: NDArray[Any]
    by_method: dict[str, FloatArray]


def predict_timing_window(
    orders: CustomerOrders, origin: int, days: int, models: ForecastingModels
) -> WindowPredictions:
    """Return each method's order probability for every customer who ordered before `origin`."""
    customers = np.flatnonzero(orders.first_days < origin)
    features = compute_timing_features(orders, customers, origin)
    by_method = {
        name: predict_order_timing(features, origin, days, network).probability
        for name, network in {MODEL: models.timing, "recent order rate": None}.items()
    }
    return WindowPredictions(customers, orders.get_wait_days(customers, origin) < days, by_method)


def predict_demand_window(
    history: DemandHistory, origin: int, days: int, models: ForecastingModels
) -> WindowPredictions:
    """Return each method's [SKUs, 2] median and 90th percentile, for the active SKUs."""
    features = compute_demand_features(history, origin, days, models.timing)
    methods, is_active = predict_quantiles(features, models.demand), features.recency <= ACTIVE_DAYS
    blends = {MODEL: (models.blend.weights, models.blend.margin_factor)}
    blends |= {name: ({name: 1}, 1) for name in features.baselines}
    by_method = {
        name: np.stack(blend_quantiles(methods, *blend), 1)[is_active]
        for name, blend in blends.items()
    }
    items = features.items[is_active]
    return WindowPredictions(items, history.sum_quantities(origin, origin + days)[items], by_method)


def compare_timing(
    orders: CustomerOrders, cutoff: int, models: ForecastingModels
) -> TimingComparison:
    """Pool consecutive windows from epoch day `cutoff`, before which `models` were trained."""
    days, origins = _split_windows(cutoff, int(orders.days.max()) + 1, TIMING_DAYS)
    actual, by_method = pool_windows(
        predict_timing_window(orders, origin, days, models) for origin in origins
    )
    scores = {name: ProbabilityScore.from_outcomes(p, actual) for name, p in by_method.items()}
    return TimingComparison(days=days, cases=len(actual), scores=scores)


def compare_demand(
    history: DemandHistory, cutoff: int, models: ForecastingModels
) -> DemandComparison | None:
    """Like `compare_timing`. Return None if no active SKU was ordered in the windows."""
    days, origins = _split_windows(cutoff, int(history.days[-1]) + 1, DEMAND_DAYS)
    actual, by_method = pool_windows(
        predict_demand_window(history, origin, days, models) for origin in origins
    )
    if not actual.any():
        return None
    scores = {name: score_demand(quantiles, actual) for name, quantiles in by_method.items()}
    return DemandComparison(days=days, cases=len(actual), scores=scores)


def score_demand(quantiles: FloatArray, actual: FloatArray) -> DemandScore:
    return DemandScore(
        wape=np.abs(quantiles[:, 0] - actual).sum() / actual.sum(),
        p90_coverage=(actual <= quantiles[:, 1]).mean(),
    )


def pool_windows(
    windows: Iterator[WindowPredictions],
) -> tuple[NDArray[Any], dict[str, FloatArray]]:
    """Return the concatenated outcomes, and the concatenated predictions by method."""
    outcomes, by_method = [], defaultdict(list)
    for window in windows:
        outcomes.append(window.actual)
        for name, values in window.by_method.items():
            by_method[name].append(values)
    return np.concatenate(outcomes), {name: np.concatenate(v) for name, v in by_method.items()}


def _split_windows(first_day: int, end_day: int, days: int) -> tuple[int, range]:
    """Return the horizon, which is shortened if no window of `days` fits, and the origins."""
    days = min(days, end_day - first_day)
    return days, range(first_day, end_day - days + 1, days)
