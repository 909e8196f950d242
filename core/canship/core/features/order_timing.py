"""When a customer orders next: the features, the baseline, and the resulting probabilities.

A prediction is a daily hazard: the probability of an order on a day, given none since the origin.
A customer's features depend on no other customer, so a new order changes only one prediction.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from canship.core.features.sales import FloatArray, IndexArray, index_ids, list_distinct_ids

YEAR_DAYS = 364  # A multiple of 7, to keep the weekday.
RECENT_ORDER_COUNT = 13
MIN_REPEAT_ORDERS, MIN_HISTORY_DAYS = 300, 56  # To train the network.
_DAY_RANGE = 1 << 24  # Exceeds the range of epoch days, so (customer, day) is one sortable key.
_WINDOW_DAYS = (7, 14, 28, 56, 91, 182, YEAR_DAYS)
_RATE_WINDOW_DAYS = (28, 91, YEAR_DAYS)
_PRIOR_ORDERS, _PRIOR_DAYS = 0.25, 40  # The gamma prior of the order rate.
# A customer lapses after this many of its longest recent intervals, or YEAR_DAYS if it has none.
_LAPSE_INTERVALS = 3
_LAPSE_TAIL_INDEX = 3  # Of the Pareto distribution that bounds a lapsed customer's hazard.
_CHUNK_ELEMENT_COUNT = 1_000_000  # Customers times days in one call of the network.

Network = Callable[..., NDArray[np.float32]]  # A TorchScript module, called with arrays.


def aggregate_orders(sales: pl.DataFrame) -> pl.DataFrame:
    """Return customer_id, day, value and lines, from `add_values`. A day's lines are one order."""
    by_day = sales.drop_nulls("customer_id").group_by("customer_id", "day")
    return by_day.agg(pl.col("value").sum(), lines=pl.len())


class CustomerOrders:
    """The result of `aggregate_orders` as arrays, by customer and day."""

    def __init__(self, orders: pl.DataFrame) -> None:
        self.customer_ids = list_distinct_ids(orders["customer_id"])
        customers = pl.Series("customer", index_ids(orders["customer_id"], self.customer_ids))
        orders = orders.with_columns(customers).sort("customer", "day")
        self.customers: IndexArray = orders["customer"].to_numpy()
        self.days: IndexArray = orders["day"].cast(pl.Int64).to_numpy()
        self.values: FloatArray = orders["value"].to_numpy()
        self.line_counts: FloatArray = orders["lines"].cast(pl.Float64).to_numpy()
        self.starts = np.searchsorted(self.customers, np.arange(len(self.customer_ids) + 1))
        self.first_days = self.days[self.starts[:-1]]
        self._keys = self.customers * _DAY_RANGE + self.days

    def find_order(self, customers: IndexArray, days: IndexArray | int) -> IndexArray:
        """Return the index of each customer's first order on or after `days`, or of its end."""
        return np.searchsorted(self._keys, customers * _DAY_RANGE + days)

    def get_wait_days(self, customers: IndexArray, origins: IndexArray | int) -> FloatArray:
        """Return the days from `origins` to each customer's next order, or infinity."""
        index = self.find_order(customers, origins)
        has_order = index < self.starts[customers + 1]
        return np.where(has_order, self.days[index * has_order] - origins, np.inf)


class TimingFeatures(NamedTuple):
    """One row per customer and origin."""

    order_count: IndexArray
    last_day: IndexArray
    recency: FloatArray  # Days from the last order to the origin, at least 1.
    interval: FloatArray  # The median of the recent intervals in days; 0 with one order.
    longest_interval: FloatArray
    rate: FloatArray  # Recent orders per day, with a prior.
    order_value: FloatArray  # The mean of the recent orders.
    matrix: NDArray[np.float32]  # The network's input. A change needs a new FEATURE_VERSION.


class TimingPrediction(NamedTuple):
    probability: FloatArray  # Of an order within the horizon.
    expected_orders: FloatArray
    likely_offset: IndexArray  # Days from the origin to the median date, given an order.


def compute_timing_features(
    orders: CustomerOrders,
    customers: IndexArray,
    origins: IndexArray | int,
    include_later_orders: bool = False,
) -> TimingFeatures:
    """Return the features from the orders before `origins`, of which each customer needs one.

    Serving sets `include_later_orders`, so that an order of today counts at once.
    """
    start = orders.starts[customers]
    end = orders.find_order(customers, _DAY_RANGE // 2 if include_later_orders else origins)
    count = end - start
    indexes = end[:, None] - 1 - np.arange(RECENT_ORDER_COUNT)  # Newest first.
    is_order = indexes >= start[:, None]
    indexes = np.maximum(indexes, start[:, None])
    days = orders.days[indexes]
    recency = np.maximum(origins - days[:, 0], 1.0)
    age = np.maximum(origins - orders.days[start], 1.0)

    intervals, interval_count = days[:, :-1] - days[:, 1:], is_order[:, 1:].sum(1)
    descending, rows = -np.sort(-intervals, axis=1), np.arange(len(customers))
    last = np.maximum(interval_count - 1, 0)
    median = (descending[rows, last // 2] + descending[rows, (last + 1) // 2]) / 2
    longest, shortest = descending[:, 0].astype(np.float64), descending[rows, last]
    deviations = np.abs(np.log((intervals + 1) / (median[:, None] + 1))) * is_order[:, 1:]
    has_interval = count > 1

    counts = {span: end - orders.find_order(customers, origins - span) for span in _WINDOW_DAYS}
    # The first order starts the observation, so it is no evidence of the rate.
    repeats = sum(counts[span] - (age <= span) for span in _RATE_WINDOW_DAYS)
    exposure = sum(np.minimum(age, span) for span in _RATE_WINDOW_DAYS)
    rate = np.divide(repeats / 3 + _PRIOR_ORDERS, exposure / 3 + _PRIOR_DAYS)
    season = [orders.find_order(customers, origins - YEAR_DAYS + offset) for offset in (-7, 21)]

    weights = is_order / is_order.sum(1, keepdims=True)
    values, lines = orders.values[indexes], orders.line_counts[indexes]
    mean_value, mean_lines = (values * weights).sum(1), (lines * weights).sum(1)
    magnitudes = (
        *(recency, np.minimum(age, 2 * YEAR_DAYS), count, median, longest, shortest),
        *(*intervals[:, :3].T, *counts.values(), season[1] - season[0]),
        *(mean_value, values[:, 0], mean_lines, lines[:, 0]),
    )
    columns = [
        np.log(rate),
        *map(np.log1p, magnitudes),
        has_interval,
        count > 2,
        deviations.sum(1) / np.maximum(interval_count, 1),
        has_interval * np.log(recency / (median + 1)).clip(-3, 3),
        has_interval * np.log(recency / (longest + 1)).clip(-3, 3),
        has_interval * np.tanh((recency - median) / 28),
        recency / age,
    ]
    matrix = np.stack(columns, axis=1, dtype=np.float32)
    return TimingFeatures(count, days[:, 0], recency, median, longest, rate, mean_value, matrix)


def encode_timing_inputs(features: TimingFeatures) -> list[NDArray[Any]]:
    """Return the network's per-customer inputs: `features` and `cycle`."""
    cycle = [np.log(features.rate), features.recency, features.interval]
    return [features.matrix, np.stack(cycle, axis=1, dtype=np.float32)]


def encode_calendar(days: IndexArray) -> IndexArray:
    """Return [..., 2]: the weekday (0 to 6) and the day of the month (7 to 37) of epoch `days`."""
    dates = days.astype("datetime64[D]")
    month_days = (dates - dates.astype("datetime64[M]")).astype(np.int64)
    return np.stack([days % 7, 7 + month_days], axis=-1)


def predict_order_timing(
    features: TimingFeatures, origin: int, days: int, network: Network | None
) -> TimingPrediction:
    """Predict the `days` days from `origin`. With no `network`, orders are a Poisson process.

    A lapsed customer's hazard is at most _LAPSE_TAIL_INDEX over the days since its last order.
    The order rate decays too slowly, and `network` cannot learn lapses from a history without any.
    """
    longest = features.longest_interval
    is_lapsed = features.recency > np.where(longest > 0, _LAPSE_INTERVALS * longest, YEAR_DAYS)
    tail_indexes = np.where(is_lapsed, _LAPSE_TAIL_INDEX, np.inf)
    probability = np.zeros(len(features.rate))
    likely_offset = np.zeros(len(features.rate), np.int64)
    inputs, calendar = encode_timing_inputs(features), encode_calendar(origin + np.arange(days))
    chunk_size = _CHUNK_ELEMENT_COUNT // days
    for start in range(0, len(probability), chunk_size):
        rows = slice(start, start + chunk_size)
        if network:
            logits = network(*(values[rows] for values in inputs), calendar[None])
            hazards = np.logaddexp(0, logits, dtype=np.float64)
        else:
            hazards = np.repeat(features.rate[rows, None], days, axis=1)
        limits = tail_indexes[rows, None] / (features.recency[rows, None] + np.arange(days))
        cumulative = -np.expm1(-np.minimum(hazards, limits).cumsum(1))
        probability[rows] = cumulative[:, -1]
        likely_offset[rows] = (cumulative < cumulative[:, -1:] / 2).sum(1)
    expected_orders = probability * np.maximum(1, features.rate * days)
    return TimingPrediction(probability, expected_orders, likely_offset)
