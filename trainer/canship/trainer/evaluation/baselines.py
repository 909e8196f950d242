"""The baselines that a model must outperform. Each `rank_*` is a `backtest.RankingMethod`."""

from collections.abc import Callable
from datetime import date
from itertools import chain, islice

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse
from sparse_dot_topn import sp_matmul_topn

from canship.core.features.counts import count_customer_purchases, rank_recent_demand
from canship.trainer.data.indexing import build_item_matrix
from canship.trainer.data.training_data import TrainingData
from canship.trainer.evaluation.backtest import Queries
from canship.trainer.item_features.neighbors import compute_ease_weights
from canship.trainer.metrics import TOP_K, RankedLists

_MAX_EASE_ITEMS = 4000  # EASE inverts a dense [items, items] matrix.
_BATCH_SIZE = 256  # Queries.

Scores = NDArray[np.float32]


def rank_popular_items(data: TrainingData, _: date, queries: Queries) -> RankedLists:
    """Rank SKUs by their recent demand in `data`."""
    return _rank_items_by_counts(data, queries, history_first=False)


def rank_gp_top_freq(data: TrainingData, _: date, queries: Queries) -> RankedLists:
    """Rank the customer's own SKUs by purchase count, followed by the popular SKUs."""
    return _rank_items_by_counts(data, queries, history_first=True)


def rank_tifu_knn(
    data: TrainingData,
    _: date,
    queries: Queries,
    decay: float = 0.8,
    neighbor_count: int = 100,
    own_weight: float = 0.6,
) -> RankedLists:
    """TIFU-KNN (Hu et al., 2020), with one order per group.

    Purchase counts are multiplied by `decay` per later order. The customer's own counts get
    `own_weight`, and the mean of the `neighbor_count` nearest customers by cosine gets the rest.
    """
    matrices = PurchaseMatrices(data)
    age = pl.col("day").rank("dense", descending=True).over("customer") - 1
    weights = matrices.lines.select(decay**age / (age.max().over("customer") + 1).clip(1, 5))
    counts = matrices.build_matrix("customer", weights.to_series().to_numpy())
    normalized = sparse.diags(1 / np.maximum(sparse.linalg.norm(counts, axis=1), 1e-9)) @ counts
    transposed = normalized.T.tocsr()

    def score_batch(batch: Queries) -> Scores:
        rows = matrices.get_customer_rows(batch)
        similarities = sp_matmul_topn(normalized[rows], transposed, top_n=neighbor_count)
        neighbor_weights = (1 - own_weight) * (similarities.sign() / neighbor_count)
        return np.asarray((own_weight * counts[rows] + neighbor_weights @ counts).toarray())

    return matrices.rank_items(queries, score_batch)


def rank_ease(data: TrainingData, _: date, queries: Queries, penalty: float = 300) -> RankedLists:
    """EASE (Steck, 2019) with L2 `penalty`: over customers, or over orders to complete a basket."""
    matrices = PurchaseMatrices(data)
    items = matrices.select_ease_items()
    customer_weights = compute_ease_weights(matrices.purchased[:, items], penalty)
    order_weights = compute_ease_weights(matrices.build_matrix("order")[:, items], penalty)

    def score_batch(batch: Queries) -> Scores:
        baskets = matrices.encode_baskets(batch)
        scores = np.full(baskets.shape, -1e6, np.float32)
        scores[:, items] = np.where(
            baskets.getnnz(axis=1)[:, None] > 0,
            baskets[:, items] @ order_weights,
            matrices.purchased[matrices.get_customer_rows(batch)][:, items] @ customer_weights,
        )
        return scores

    return matrices.rank_items(queries, score_batch)


class PurchaseMatrices:
    """The purchases of known customers as sparse matrices, and the decoding of scores to SKUs."""

    def __init__(self, data: TrainingData) -> None:
        self.id_maps = data.id_maps
        self.lines = (
            data.interactions.purchases.drop_nulls("customer_id")
            .join(self.id_maps.frame, on="sku")
            .select("item", "day", customer=pl.col("customer_id").rank("dense"))
            .unique()
            .sort("customer", "day", "item")
            .with_columns(order=pl.struct("customer", "day").rle_id())
        )
        self._excluded_items = [0, *(self.id_maps.item_index[sku] for sku in data.unsellable_skus)]
        self.purchased = self.build_matrix("customer").sign()

    def build_matrix(self, row_column: str, weights: Scores | None = None) -> sparse.csr_matrix:
        """Sum `weights` [lines], by default 1, to [rows, items]. Rows are customers or orders."""
        weights = np.ones(len(self.lines), np.float32) if weights is None else weights
        return build_item_matrix(self.lines, row_column, weights, len(self.id_maps.skus))

    def select_ease_items(self) -> NDArray[np.intp]:
        """Return the indices of up to `_MAX_EASE_ITEMS` items, by descending customer count."""
        counts = self.purchased.getnnz(axis=0)
        return np.argsort(-counts, kind="stable")[: min(_MAX_EASE_ITEMS, np.count_nonzero(counts))]

    def get_customer_rows(self, queries: Queries) -> list[int]:
        return [self.id_maps.customer_index[query.customer_id] for query in queries]

    def encode_baskets(self, queries: Queries) -> sparse.csr_matrix:
        """Return a multi-hot matrix [queries, items] of the known SKUs in each query's basket."""
        index = self.id_maps.item_index
        baskets = sparse.lil_matrix((len(queries), len(self.id_maps.skus)), dtype=np.float32)
        for row, query in enumerate(queries):
            baskets[row, [index[sku] for sku in query.basket if sku in index]] = 1
        return baskets.tocsr()

    def rank_items(self, queries: Queries, scorer: Callable[[Queries], Scores]) -> RankedLists:
        """Return the top SKUs by `scorer` [queries, items], less each query's exclusions."""
        rankings: list[list[str]] = []
        skus, k = self.id_maps.skus, min(TOP_K, len(self.id_maps.skus))
        for start in range(0, len(queries), _BATCH_SIZE):
            batch = queries[start : start + _BATCH_SIZE]
            only_new = sparse.diags([float(query.only_new) for query in batch])
            purchased = self.purchased[self.get_customer_rows(batch)]
            scores = scorer(batch)
            scores[(self.encode_baskets(batch) + only_new @ purchased).nonzero()] = -np.inf
            scores[:, self._excluded_items] = -np.inf
            for row, top_items in zip(scores, np.argpartition(-scores, k - 1)[:, :k], strict=True):
                items = top_items[np.argsort(-row[top_items], kind="stable")]
                rankings.append([skus[item] for item in items if row[item] > -np.inf])
        return rankings


def _rank_items_by_counts(data: TrainingData, queries: Queries, history_first: bool) -> RankedLists:
    purchases = data.interactions.purchases
    demand = rank_recent_demand(purchases)
    is_queried = pl.col("customer_id").is_in({query.customer_id for query in queries})
    is_sellable = ~pl.col("sku").is_in(data.unsellable_skus)
    counts = count_customer_purchases(purchases.filter(is_queried, is_sellable), demand)
    histories: dict[str, list[str]] = dict(counts.group_by("customer_id").agg("sku").iter_rows())
    popular_skus = demand.filter(is_sellable)["sku"].to_list()
    rankings = []
    for query in queries:
        history = histories.get(query.customer_id, [])
        excluded = {*query.basket, *(history if query.only_new else ())}
        repeats = [sku for sku in history if history_first and sku not in excluded]
        excluded.update(repeats)
        fallback = (sku for sku in popular_skus if sku not in excluded)
        rankings.append(list(islice(chain(repeats, fallback), TOP_K)))
    return rankings


BASELINES = {
    "popular": rank_popular_items,
    "gp-topfreq": rank_gp_top_freq,
    "tifu-knn": rank_tifu_knn,
    "ease": rank_ease,
}
