"""The baselines for cold-start customers. All observe the same order lines and events."""

from collections.abc import Sequence
from datetime import date, timedelta
from functools import cache, partial
from itertools import chain

import numpy as np
import polars as pl

from canship.core.features.counts import rank_recent_demand
from canship.core.features.interactions import Interactions
from canship.trainer.data.training_data import TrainingData
from canship.trainer.evaluation.backtest import Queries
from canship.trainer.evaluation.baselines import PurchaseMatrices
from canship.trainer.evaluation.cold_start_split import ColdStartRanker, ColdStartSplit
from canship.trainer.item_features.neighbors import compute_ease_weights
from canship.trainer.metrics import TOP_K, RankedLists

OWN_THEN_POPULAR = "own-then-popular"
_EASE_PENALTIES = (200, 2_000, 20_000, 200_000)
_SEASON_RADIUS = timedelta(28)
_EVENT_WEIGHT = 0.3  # An order line has weight 1.


def build_baselines(split: ColdStartSplit) -> dict[str, ColdStartRanker]:
    """Fit the baselines on `split.training_data`, and return them by name."""
    data = split.training_data
    purchases = data.interactions.purchases.filter(~pl.col("sku").is_in(data.unsellable_skus))
    counts = purchases["sku"].value_counts().sort("count", "sku", descending=[True, False])
    popular = _build_constant_ranker(counts["sku"])
    recent = _build_constant_ranker(rank_recent_demand(purchases)["sku"])
    ease_rankers = [_fit_ease(data, penalty) for penalty in _EASE_PENALTIES]
    own_then_ease = [partial(_rank_history_first, data, ranker) for ranker in ease_rankers]
    return {
        OWN_THEN_POPULAR: partial(_rank_history_first, data, popular),
        "own-then-recent": partial(_rank_history_first, data, recent),
        "own-then-seasonal": partial(
            _rank_history_first, data, partial(_rank_seasonal_items, purchases)
        ),
        "ease": _select_ranker(split, ease_rankers),
        "own-then-ease": _select_ranker(split, own_then_ease),
    }


def _select_ranker(split: ColdStartSplit, rankers: Sequence[ColdStartRanker]) -> ColdStartRanker:
    """Select on the test customers themselves, which biases the result in the baseline's favor."""
    supports = [*map(split.select_support, split.SUPPORT_SIZES)]

    def compute_total_ndcg(ranker: ColdStartRanker) -> float:
        return float(sum(split.evaluate_method(ranker, rows).ndcg.mean() for rows in supports))

    return max(rankers, key=compute_total_ndcg)


def _build_constant_ranker(skus: pl.Series) -> ColdStartRanker:
    top_skus = skus.head(TOP_K).to_list()
    return lambda _, queries: [top_skus] * len(queries)


def _rank_seasonal_items(
    purchases: pl.DataFrame, support: Interactions, queries: Queries
) -> RankedLists:
    """Rank by sales in the weeks around each customer's order date, which the models also see."""
    daily_counts = purchases.group_by("day", "sku").len()

    @cache
    def find_top_skus(day: date) -> list[str]:
        is_in_season = pl.col("day").is_between(day - _SEASON_RADIUS, day + _SEASON_RADIUS)
        totals = daily_counts.filter(is_in_season).group_by("sku").agg(pl.col("len").sum())
        return totals.sort("len", "sku", descending=[True, False])["sku"].head(TOP_K).to_list()

    order_days = dict(support.purchases.select("customer_id", "day").iter_rows())
    return [find_top_skus(order_days[query.customer_id]) for query in queries]


def _rank_history_first(
    data: TrainingData, fallback: ColdStartRanker, support: Interactions, queries: Queries
) -> RankedLists:
    histories = _build_weighted_histories(support)
    eligible_skus = data.id_maps.item_index.keys() - data.unsellable_skus
    rankings = []
    for query, fallback_skus in zip(queries, fallback(support, queries), strict=True):
        skus = dict.fromkeys(chain(histories.get(query.customer_id, ()), fallback_skus))
        rankings.append([sku for sku in skus if sku in eligible_skus][:TOP_K])
    return rankings


def _fit_ease(data: TrainingData, penalty: float) -> ColdStartRanker:
    """Fit EASE (Steck, 2019) on the training customers' purchases of the most popular items."""
    matrices = PurchaseMatrices(data)
    items = matrices.select_ease_items()
    weights = compute_ease_weights(matrices.purchased[:, items], penalty)
    skus = [data.id_maps.skus[item] for item in items]
    indices = {sku: index for index, sku in enumerate(skus)}
    is_unsellable = np.array([sku in data.unsellable_skus for sku in skus])

    def find_top_skus(history: dict[str, float]) -> list[str]:
        known = {indices[sku]: weight for sku, weight in history.items() if sku in indices}
        scores = np.array([*known.values()]) @ weights[[*known]]
        order = np.argsort(-scores, kind="stable")  # Ties go to the more popular item.
        return [skus[index] for index in order[~is_unsellable[order]][:TOP_K]]

    def rank_items(support: Interactions, queries: Queries) -> RankedLists:
        histories = _build_weighted_histories(support)
        return [find_top_skus(histories.get(query.customer_id, {})) for query in queries]

    return rank_items


def _build_weighted_histories(support: Interactions) -> dict[str, dict[str, float]]:
    """Return SKU weights by customer: order lines first, then SKUs by descending event count."""
    event_counts = support.events.group_by("customer_id", "sku").len()
    event_counts = event_counts.sort("len", "sku", descending=[True, False])
    histories: dict[str, dict[str, float]] = {}
    for rows, weight in ((support.purchases, 1.0), (event_counts, _EVENT_WEIGHT)):
        for customer_id, sku in rows.select("customer_id", "sku").iter_rows():
            histories.setdefault(customer_id, {}).setdefault(sku, weight)
    return histories
