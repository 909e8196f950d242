"""Per-item features that predict demand, computed from the orders before a cutoff."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from canship.trainer.assortment.history import FloatArray, OrderHistory, OrderMatrix
from canship.trainer.assortment.relaxation import normalize_columns
from canship.trainer.data.splitting import YEAR_DAYS

HALF_LIVES = np.array([0.12, 0.35, 1, 3, 12])  # In windows.


@dataclass(frozen=True)
class AssortmentFeatures:
    demand: FloatArray  # [items, HALF_LIVES]: order shares, weighted towards short orders.
    covariates: FloatArray  # [items, covariates], standardized over the items that were ordered.

    @classmethod
    def from_history(cls, history: OrderHistory, cutoff: int) -> Self:
        """Compute the features from the orders of `history` before the index `cutoff`."""
        orders, window_days = history.get_orders_before(cutoff), history.window_days
        weights = compute_decay_weights(orders, window_days)
        days, week, month, season, _ = _compute_log_shares(orders, weights).T
        trends = [days - month, week - season]
        covariates = np.column_stack(
            [
                *trends,
                *(_average_co_items(orders, weights[:, 2], trend) for trend in trends),
                _compute_log_shares(orders, weights[:, 3] / orders.line_counts) - season,
                _compute_novelty(orders, window_days),
                _compute_customer_diversity(orders, weights[:, 3]),
                _compute_seasonal_change(orders, window_days),
                np.log(_impute_prices(history.items) + 0.1),
            ]
        )
        ordered = covariates[orders.order_counts > 0]
        return cls(
            normalize_columns(orders.sum_by_item(weights / np.sqrt(orders.line_counts)[:, None])),
            ((covariates - ordered.mean(axis=0)) / (ordered.std(axis=0) + 1e-6)).clip(-5, 5),
        )


def compute_decay_weights(orders: OrderMatrix, window_days: int) -> FloatArray:
    """Return weights [orders, HALF_LIVES] that decay exponentially with age, to at least 2**-30."""
    ages = np.arange(orders.age_days[0] + 1)[:, None] / window_days
    return np.asarray(np.exp2(-np.minimum(ages / HALF_LIVES, 30))[orders.age_days])


def _compute_log_shares(orders: OrderMatrix, weights: NDArray[np.generic]) -> FloatArray:
    counts = orders.sum_by_item(weights)
    return np.log(normalize_columns(counts) + 0.1 / len(counts))


def _average_co_items(orders: OrderMatrix, weights: FloatArray, values: FloatArray) -> FloatArray:
    """Average `values` over the other lines of each item's orders, which share its seasonality."""
    weights = weights / orders.line_counts**2
    totals = orders.sum_by_item(weights * orders.sum_by_order(values))
    others = totals - values * orders.sum_by_item(weights)
    return others / (orders.sum_by_item(weights * orders.line_counts) + 1e-12)


def _compute_novelty(orders: OrderMatrix, window_days: int) -> FloatArray:
    """Return exp(−age of each item's first order), with the age in windows."""
    matrix = orders.incidence
    max_age = np.zeros(matrix.shape[1], np.int64)
    np.maximum.at(max_age, matrix.indices, np.repeat(orders.age_days, np.diff(matrix.indptr)))
    return np.exp(-max_age / window_days)


def _compute_customer_diversity(orders: OrderMatrix, weights: FloatArray) -> FloatArray:
    """High if many customers order an item once each, and low if one orders it repeatedly."""
    customer_orders = sparse.csr_array((weights, (orders.customer, np.arange(len(orders)))))
    counts = customer_orders @ orders.incidence
    return np.asarray(np.log1p(counts.sqrt().sum(axis=0)) - np.log1p(counts.sum(axis=0)))


def _compute_seasonal_change(orders: OrderMatrix, window_days: int) -> FloatArray:
    """Return the log change in demand share between the windows around the cutoff a year ago."""
    offset = YEAR_DAYS - orders.age_days
    is_after = (offset > 0) & (offset <= window_days)
    is_before = (offset <= 0) & (offset > -window_days)
    if not is_before.any():
        return np.zeros(orders.incidence.shape[1])
    return _compute_log_shares(orders, is_after) - _compute_log_shares(orders, is_before)


def _impute_prices(items: pl.DataFrame) -> FloatArray:
    price = pl.col("price").cast(pl.Float64).clip(0)
    return items.select(price.fill_null(price.median()).fill_null(0)).to_series().to_numpy()
