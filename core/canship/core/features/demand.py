"""The demand of each SKU: its features, the simple forecasting methods, and their blend."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from canship.core.artifacts.forecasting import ForecastingModels
from canship.core.features.order_timing import (
    YEAR_DAYS,
    CustomerOrders,
    Network,
    compute_timing_features,
    predict_order_timing,
)
from canship.core.features.sales import FloatArray, IndexArray, index_ids, list_distinct_ids

NETWORK = "network"
MAX_NETWORK_DAYS = 91  # The longest horizon in training. A longer one is extrapolated.
MIN_BACKTEST_DAYS = 70  # With a shorter history, training selects no forecasting method.
_WINDOW_DAYS = np.array([7, 14, 28, 56, 91, 182, YEAR_DAYS])
_WINDOW_BY_AGE = np.searchsorted(_WINDOW_DAYS, np.arange(YEAR_DAYS + 1))
_HALF_LIFE_DAYS = (14, 56)
_CUSTOMER_HALF_LIFE_DAYS = {"customers due, last order": 14, "customers due": 91}
_SEASON_DAYS = {"last quarter": 91, "last year": YEAR_DAYS}
_NORMAL_P90 = 1.2816


class DemandHistory:
    """Purchase lines as arrays, oldest first."""

    def __init__(self, sales: pl.DataFrame, orders: CustomerOrders) -> None:
        """`sales` is from `add_values`, for any SKUs. `orders` covers all SKUs."""
        sales = sales.sort("day", maintain_order=True)
        self.orders = orders
        self.skus = list_distinct_ids(sales["sku"])
        self.items = index_ids(sales["sku"], self.skus)
        self.customers = index_ids(sales["customer_id"], orders.customer_ids)  # -1 for none.
        self.days: IndexArray = sales["day"].cast(pl.Int64).to_numpy()
        self.quantities: FloatArray = sales["quantity"].to_numpy()
        self.values: FloatArray = sales["value"].to_numpy()
        is_first = sales.select(pl.struct("customer_id", "sku").is_first_distinct()).to_series()
        self.is_repeat: NDArray[np.bool_] = ~is_first.to_numpy() & (self.customers >= 0)
        self.first_days = self.days[np.unique(self.items, return_index=True)[1]]

    def select_lines(self, first_day: int, end_day: int) -> slice:
        return slice(*np.searchsorted(self.days, [first_day, end_day]))

    def sum_quantities(self, first_day: int, end_day: int) -> FloatArray:
        """Return the quantity of each SKU in [`first_day`, `end_day`)."""
        lines = self.select_lines(first_day, end_day)
        return self.sum_by_item(lines, self.quantities[lines])

    def sum_by_item(self, lines: slice, weights: FloatArray) -> FloatArray:
        return np.bincount(self.items[lines], weights, len(self.skus)).astype(np.float64)


class DemandFeatures(NamedTuple):
    """One row per SKU that was ordered within YEAR_DAYS, for one origin and horizon."""

    items: IndexArray  # Into `DemandHistory.skus`.
    recency: FloatArray  # Days since the last order.
    scale: FloatArray  # The recent level over the horizon, in which the network's output is given.
    line_size: FloatArray  # The quantity-weighted mean quantity of a line.
    baselines: dict[str, FloatArray]  # The forecast of each simple method.
    matrix: NDArray[np.float32]  # The network's input. A change needs a new FEATURE_VERSION.


def compute_demand_features(
    history: DemandHistory, origin: int, days: int, timing_network: Network | None
) -> DemandFeatures:
    """Return the features for the `days` days from `origin`, from the lines before it."""
    lines, item_count = history.select_lines(origin - YEAR_DAYS, origin), len(history.skus)
    ages, quantities = origin - history.days[lines], history.quantities[lines]
    recency = np.full(item_count, np.inf)
    recency[history.items[lines]] = ages  # The last assignment is the newest line's.
    items = np.flatnonzero(np.isfinite(recency))
    item_age = origin - history.first_days[items]
    cells = history.items[lines] * len(_WINDOW_DAYS) + _WINDOW_BY_AGE[ages]
    exposure = np.minimum(_WINDOW_DAYS, np.maximum(item_age, 7)[:, None])

    def sum_windows(weights: FloatArray | None) -> FloatArray:
        """Return [items, windows]: the sum of `weights` over the lines of each window."""
        sums = np.bincount(cells, weights, item_count * len(_WINDOW_DAYS))
        return sums.reshape(-1, len(_WINDOW_DAYS))[items].cumsum(1, dtype=np.float64)

    def sum_lines(weights: FloatArray) -> FloatArray:
        return history.sum_by_item(lines, weights)[items]

    totals, counts = sum_windows(quantities), sum_windows(None)
    levels = totals / exposure * days
    baselines = {f"{_WINDOW_DAYS[index]}-day average": levels[:, index] for index in (2, 4, 6)}
    for half_life in _HALF_LIFE_DAYS:
        decay = 0.5 ** (np.arange(YEAR_DAYS + 1) / half_life)
        total_weight = (decay.cumsum() - 1)[exposure[:, -1]]
        smoothed = sum_lines(quantities * decay[ages]) / total_weight * days
        baselines[f"smoothing, {half_life}-day half-life"] = smoothed
    for name, weights in _weigh_lines(history, lines, origin, days, timing_network).items():
        baselines[name], due_weights = sum_lines(quantities * weights), weights
    scale = levels[:, 2:].mean(1)
    for name, lag in _SEASON_DAYS.items():
        span = min(days, lag)
        season = history.sum_quantities(origin - lag, origin - lag + span)[items] * days / span
        baselines[name] = np.where(item_age >= lag, season, scale)

    # Sums of square roots give a level that one very large line hardly changes.
    roots = sum_windows(np.sqrt(quantities))
    robust_levels = roots**2 / np.maximum(counts, 1) / exposure * days
    repeat_levels = sum_windows(quantities * history.is_repeat[lines]) / exposure * days
    squares, values = sum_windows(quantities**2), sum_windows(history.values[lines])
    line_size = squares[:, -1] / totals[:, -1]
    typical_size = (roots[:, -1] / counts[:, -1]) ** 2
    relative_levels = (
        *(*levels.T, *robust_levels.T, *repeat_levels[:, [2, 4, 6]].T),
        *list(baselines.values())[3:],
        sum_lines(due_weights) * typical_size,
        sum_lines(quantities * due_weights * history.is_repeat[lines]),
    )
    has_sales = totals > 0
    prices = np.log1p(values / np.where(has_sales, totals, 1))
    concentration = squares / np.where(has_sales, totals, 1) ** 2
    columns = [
        *(np.log(level / scale + 0.05) for level in relative_levels),
        *np.log1p(counts / exposure * 28).T,
        *concentration[:, [2, 4, 6]].T,
        *((prices - prices[:, -1:]) * has_sales)[:, [0, 2]].T,
        prices[:, -1],
        np.log(typical_size),
        np.log(recency[items]),
        np.log1p(recency[items] * counts[:, -1] / exposure[:, -1]),
        np.log(np.minimum(item_age, 91)),
        np.full(len(items), np.log(days)),
    ]
    matrix = np.stack(columns, axis=1, dtype=np.float32)
    return DemandFeatures(items, recency[items], scale, line_size, baselines, matrix)


def _weigh_lines(
    history: DemandHistory, lines: slice, origin: int, days: int, network: Network | None
) -> dict[str, FloatArray]:
    """Return, for each half-life, the expected repetitions of each of `lines` within `days`.

    A customer's expected orders are divided among its past orders, with exponential decay. The
    lines with no customer, which have index -1, are assumed to continue at their rate.
    """
    orders = history.orders
    is_recent = (orders.days < origin) & (orders.days >= origin - YEAR_DAYS)
    order_customers, order_ages = orders.customers[is_recent], origin - orders.days[is_recent]
    customers = np.unique(order_customers)
    features = compute_timing_features(orders, customers, origin)
    expected_orders = predict_order_timing(features, origin, days, network).expected_orders
    line_weights = {}
    for name, half_life in _CUSTOMER_HALF_LIFE_DAYS.items():
        decay = 0.5 ** (np.arange(YEAR_DAYS + 1) / half_life)
        weights = np.full(len(orders.customer_ids) + 1, days / decay[1:].sum())
        totals = np.bincount(order_customers, decay[order_ages])[customers]
        weights[customers] = expected_orders / totals
        line_weights[name] = weights[history.customers[lines]] * decay[origin - history.days[lines]]
    return line_weights


def predict_quantiles(features: DemandFeatures, network: Network | None) -> dict[str, FloatArray]:
    """Return [items, 2] by method: the median, and the margin from it to the 90th percentile.

    A simple method's margin is that of a compound Poisson process.
    """
    margin = _NORMAL_P90 * np.sqrt(features.line_size * features.scale)
    methods = {name: np.stack([level, margin], 1) for name, level in features.baselines.items()}
    if network:
        methods[NETWORK] = network(features.matrix) * features.scale[:, None]
    return methods


def blend_quantiles(
    methods: Mapping[str, FloatArray], weights: Mapping[str, float], margin_factor: float
) -> tuple[FloatArray, FloatArray]:
    """Return the median and the 90th percentile of the `weights` blend of `methods`."""
    median, margin = np.sum([methods[name] * weight for name, weight in weights.items()], axis=0).T
    return median, median + margin_factor * margin


def forecast_demand(
    history: DemandHistory, origin: int, days: int, models: ForecastingModels
) -> tuple[IndexArray, FloatArray, FloatArray]:
    """Return the items, and their median and 90th percentile over the `days` days from `origin`."""
    modelled_days = min(days, MAX_NETWORK_DAYS)
    features = compute_demand_features(history, origin, modelled_days, models.timing)
    methods, blend = predict_quantiles(features, models.demand), models.blend
    median, high = blend_quantiles(methods, blend.weights, blend.margin_factor)
    return features.items, median * days / modelled_days, high * days / modelled_days
