"""Item demand features at a cutoff."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from canship.trainer.data.indexing import compute_decay_weights
from canship.trainer.data.splitting import YEAR_DAYS
from canship.trainer.item_features.tables import PERIOD_COUNT

# Zeroed under high regularization. With sparse or bursty orders they are noise.
SHORT_TERM_FEATURES = (
    *("demand_days", "demand_week", "first_demand_week", "small_order_demand"),
    *("trend_days", "trend_week", "inactivity"),
)

FeatureColumn = NDArray[np.float64]


def compute_demand_features(
    lines: pl.DataFrame, events: pl.DataFrame, item_count: int, today: int, span_days: int
) -> dict[str, FeatureColumn]:
    """Return columns [items] by name, from the `lines` and `events` up to the epoch day `today`.

    Demand is a share of all orders, so the features do not drift as the business grows.
    """
    item, day, size = (lines[name].to_numpy() for name in ("item", "day", "size"))

    def sum_by_item(weights: NDArray[np.generic]) -> FeatureColumn:
        return np.bincount(item, weights, item_count).astype(np.float64)

    def compute_log_share(weights: NDArray[np.generic]) -> FeatureColumn:
        sums = sum_by_item(weights)
        return np.log(sums / max(sums.sum(), 1e-9) + 0.05 / item_count)

    weights = {
        name: compute_decay_weights(lines, today, span_days * spans)
        for name, spans in (("days", 0.08), ("week", 0.25), ("month", 1), ("season", 4))
    }
    features = {f"demand_{name}": compute_log_share(decayed) for name, decayed in weights.items()}
    is_first, size_weights = lines["is_first"].to_numpy(), 1 / np.sqrt(size, dtype=np.float32)
    first_weights = is_first * size_weights
    for name in ("week", "month"):
        features[f"first_demand_{name}"] = compute_log_share(weights[name] * first_weights)
    features["small_order_demand"] = compute_log_share(weights["week"] * size_weights)
    features["trend_days"] = features["demand_days"] - features["demand_week"]
    features["trend_week"] = features["demand_week"] - features["demand_month"]
    features["trend_month"] = features["demand_month"] - features["demand_season"]
    year_ago = today - YEAR_DAYS - day
    features["demand_year_ago"] = compute_log_share((-span_days <= year_ago) & (year_ago < 0))
    preceding = compute_log_share((year_ago >= 0) & (year_ago < span_days))
    features["trend_year_ago"] = features["demand_year_ago"] - preceding

    window_index = (today - day) // span_days
    windows = [compute_log_share(window_index == index) for index in range(4)]
    features["demand_window_1"], features["demand_window_2"] = windows[1:3]
    features["demand_peak"] = np.max(windows, axis=0)

    opportunities = weights["season"] * (lines["next_day"].to_numpy() <= today)
    reorders = sum_by_item(opportunities * lines["reordered"].to_numpy())
    mean_rate = reorders.sum() / max(opportunities.sum(), 1e-9)
    smoothed_rate = (reorders + 5 * mean_rate) / (sum_by_item(opportunities) + 5)
    features["reorder_rate"] = np.log(smoothed_rate + 0.01)
    recent = sum_by_item(weights["month"]) + 1
    features["first_share"] = sum_by_item(weights["month"] * is_first) / recent
    features["order_size"] = sum_by_item(weights["month"] * np.log(size)) / recent

    first, last = find_first_order_days(lines, item_count), np.zeros(item_count, np.int64)
    np.maximum.at(last, item, day)
    features["novelty"] = np.exp(-(today + 1 - first) / span_days) * (first != 0)
    # Measured in lines sold, so a plant shutdown does not make every item look inactive.
    lines_since = len(day) - np.searchsorted(day, last, "right")
    spans_since = lines_since / max(np.count_nonzero(window_index <= 1) / 2, 1)
    features["inactivity"] = np.log1p(30 * np.where(first != 0, np.minimum(spans_since, 20), 20))
    return features | _compute_event_features(events, item_count, today, span_days)


def compute_period_shares(
    lines: pl.DataFrame, item_count: int, today: int, span_days: int
) -> FeatureColumn:
    """Return [items, PERIOD_COUNT]: each item's share of the `lines` of each period."""
    period = np.minimum(2 * (today - lines["day"].to_numpy()) // span_days, PERIOD_COUNT - 1)
    cells = lines["item"].to_numpy().astype(np.int64) * PERIOD_COUNT + period
    counts = np.bincount(cells, minlength=item_count * PERIOD_COUNT).reshape(-1, PERIOD_COUNT)
    shares: FeatureColumn = counts / np.maximum(counts.sum(axis=0), 1)
    return shares


def find_first_order_days(lines: pl.DataFrame, item_count: int) -> NDArray[np.int64]:
    """Return [items]: the epoch day of each item's first order in `lines`, or 0."""
    first_lines, days = lines.unique("item", keep="first"), np.zeros(item_count, np.int64)
    days[first_lines["item"]] = first_lines["day"]
    return days


def _compute_event_features(
    events: pl.DataFrame, item_count: int, today: int, span_days: int
) -> dict[str, FeatureColumn]:
    kind = pl.col("kind")
    rating = pl.when(kind == "rate").then("value")
    is_view = kind.is_in(["view", "click", "search", "cart"])
    columns = events.select(
        views=is_view * pl.Series(compute_decay_weights(events, today, span_days / 4)),
        returns=(kind == "return") * pl.Series(compute_decay_weights(events, today, span_days)),
        ratings=(rating - rating.mean()).fill_null(0),
    )
    sums = (np.bincount(events["item"], column.to_numpy(), item_count) for column in columns)
    return dict(zip(columns.columns, map(np.arcsinh, sums), strict=True))
