"""Builds the item feature tables at successive cutoffs, each from earlier data only."""

from copy import copy, deepcopy
from datetime import date, timedelta
from typing import Self

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from scipy import sparse

from canship.core.artifacts.id_maps import IdMaps
from canship.core.dates import to_epoch_day
from canship.core.features.counts import RECENT_DAYS
from canship.core.features.interactions import Interactions
from canship.core.settings.training import TrainingSettings
from canship.trainer.data.indexing import (
    build_item_matrix,
    compute_decay_weights,
    index_interactions,
)
from canship.trainer.data.training_data import TrainingData
from canship.trainer.distributed import use_single_thread
from canship.trainer.embeddings.item2vec import Item2Vec
from canship.trainer.embeddings.pretraining import AutoEncoderItemEmbeddings
from canship.trainer.embeddings.sku2vec import SKU2Vec
from canship.trainer.embeddings.text_embeddings import TextEmbeddings
from canship.trainer.item_features import demand, neighbors
from canship.trainer.item_features.factors import compute_factors
from canship.trainer.item_features.tables import (
    NEIGHBOR_COUNT,
    POPULAR_COUNT,
    FeatureSnapshot,
    ItemFeatureTables,
    OrderCounts,
    combine_embeddings,
    normalize_rows,
)

_EVENT_WEIGHT = 0.3  # Relative to a purchase.


class PointInTimeFeatureBuilder:
    def __init__(
        self, data: TrainingData, span_days: int, settings: TrainingSettings, text: TextEmbeddings
    ) -> None:
        self._span_days = span_days
        self._item_count = len(data.id_maps.skus)
        self._lines, self._events = index_interactions(data.interactions, data.id_maps)
        line_count = len(self._lines) + len(self._events)
        self._embedder = _create_embedder(data, line_count, settings)
        self._text = text
        items = data.indexed_items
        self._lexical_neighbors = neighbors.find_lexical_neighbors(items, NEIGHBOR_COUNT)
        price = pl.when(pl.col("price") > 0).then(pl.col("price").log())
        prices = items.cast({"price": pl.Float64}).select(price.fill_null(price.median()))
        self._log_prices = prices.to_series().fill_null(0).to_numpy()
        self._is_sellable = ~items["sku"].is_in(data.unsellable_skus).to_numpy()
        self._is_sellable[0] = False

    @use_single_thread()
    def build_tables(self, cutoff_date: date) -> ItemFeatureTables:
        """Return the tables as of `cutoff_date`. Successive calls must have ascending cutoffs."""
        cutoff, item_count, span_days = to_epoch_day(cutoff_date), self._item_count, self._span_days
        lines, events = (
            rows.head(rows["day"].search_sorted(cutoff)) for rows in (self._lines, self._events)
        )
        today = lines["day"][-1] if len(lines) else cutoff - 1
        self._embedder.fit_until(lines, events, cutoff)
        behavior = self._embedder.get_vectors()
        text = normalize_rows(self._text.compute_vectors(cutoff))
        is_seen = behavior.any(axis=1)
        behavior[is_seen] -= behavior.sum(axis=0) / (is_seen.sum() + 1)
        behavior = normalize_rows(behavior)
        network_text = text if self._text.has_reviews else text[:, :0]

        history, recent = self._build_customer_matrices(lines, events, today)
        orders = self._build_order_matrix(lines, today)
        history_factors, history_weights = compute_factors(history)
        basket_factors, basket_weights = compute_factors(orders)
        neighbor_lists = (
            neighbors.find_co_purchase_neighbors(
                lines, item_count, today, span_days, NEIGHBOR_COUNT
            ),
            neighbors.find_nearest_neighbors(combine_embeddings(behavior, text), NEIGHBOR_COUNT),
            neighbors.find_ease_neighbors(orders, NEIGHBOR_COUNT),
            neighbors.find_same_buyer_neighbors(history, recent, NEIGHBOR_COUNT),
            self._lexical_neighbors,
        )
        neighbor_items = np.hstack([kind.items for kind in neighbor_lists])
        is_eligible = self._is_sellable | is_seen
        neighbor_items *= is_eligible[neighbor_items]
        weights = np.hstack([kind.weights for kind in neighbor_lists]) * (neighbor_items > 0)

        quantities = self._compute_median_quantities(lines)
        features = demand.compute_demand_features(lines, events, item_count, today, span_days)
        features |= {"price": self._log_prices, "quantity": np.log1p(quantities)}
        names = sorted(features, key=demand.SHORT_TERM_FEATURES.__contains__)
        popularity = np.exp(features["demand_week"]) + np.exp(features["demand_month"])
        popularity *= is_eligible / popularity.sum()
        popular = np.argsort(-popularity, kind="stable")[:POPULAR_COUNT]
        popular = np.pad(popular * is_eligible[popular], (0, POPULAR_COUNT - len(popular)))
        period_shares = demand.compute_period_shares(lines, item_count, today, span_days)
        return ItemFeatureTables(
            span_days=float(span_days),
            last_day=float(cutoff - 1),
            features=_to_float_tensor(np.stack([features[name] for name in names], axis=1)),
            item_embeddings=_to_float_tensor(np.hstack([behavior, network_text])),
            text_dim=network_text.shape[1],
            text_embeddings=_to_float_tensor(text),
            neighbors=torch.from_numpy(neighbor_items),
            neighbor_weights=_to_float_tensor(_break_ties(weights)),
            popular_items=torch.from_numpy(popular),
            popularity=_to_float_tensor(_break_ties(popularity[popular])),
            history_factors=_to_float_tensor(history_factors),
            basket_factors=_to_float_tensor(basket_factors),
            factor_weights=_to_float_tensor(np.hstack([history_weights, basket_weights])),
            period_shares=_to_float_tensor(period_shares),
            quantities=_to_float_tensor(quantities),
            first_days=_to_float_tensor(demand.find_first_order_days(lines, item_count)),
        )

    def build_snapshot(self, cutoff: date) -> FeatureSnapshot:
        """Return `build_tables(cutoff)`, with the mean daily demand of the last three spans."""
        days, end = 3 * self._span_days, to_epoch_day(cutoff)
        lines = self._lines.filter(pl.col("day").is_between(end - days, end, "left"))
        daily_demand = np.bincount(lines["item"], lines["quantity"], self._item_count) / days
        return FeatureSnapshot(cutoff, self.build_tables(cutoff), daily_demand.tolist())

    def create_fork(self) -> Self:
        """Return a copy that can advance to a later cutoff without affecting this builder."""
        fork = copy(self)
        fork._embedder = deepcopy(self._embedder)
        return fork

    def _build_customer_matrices(
        self, lines: pl.DataFrame, events: pl.DataFrame, today: int
    ) -> tuple[sparse.csr_matrix, sparse.csr_matrix]:
        """Return long- and short-term [customers, items] matrices, with large accounts damped."""
        lines = lines.filter(pl.col("customer") >= 0)
        events = events.filter(pl.col("kind") != "return")
        rows = pl.concat(
            part.select("customer", "day", "item", weight=pl.lit(weight, pl.Float32))
            for part, weight in ((lines, 1), (events, _EVENT_WEIGHT))
        )

        def build_matrix(half_life: float) -> sparse.csr_matrix:
            weights = rows["weight"].to_numpy() * compute_decay_weights(rows, today, half_life)
            return build_item_matrix(rows, "customer", weights, self._item_count)

        history, recent = build_matrix(4 * self._span_days), build_matrix(self._span_days / 2)
        totals = np.asarray(history.sum(axis=1)).ravel()
        damping = sparse.diags((totals + 1) ** -0.35, dtype=np.float32)
        recent = recent.minimum(1)
        recent.data[recent.data < 0.02] = 0
        recent.eliminate_zeros()
        return damping @ history.sqrt(), damping @ recent

    def _build_order_matrix(self, lines: pl.DataFrame, today: int) -> sparse.csr_matrix:
        decay = compute_decay_weights(lines, today, 3 * self._span_days)
        weights = (decay * lines["size"].to_numpy() ** -0.35).astype(np.float32)
        return build_item_matrix(lines, "order", weights, self._item_count)

    def _compute_median_quantities(self, lines: pl.DataFrame) -> NDArray[np.float64]:
        medians = lines.group_by("item").agg(pl.col("quantity").quantile(0.5, "lower"))
        quantities = np.ones(self._item_count)
        quantities[medians["item"]] = medians["quantity"]
        return quantities


def count_orders(
    interactions: Interactions, id_maps: IdMaps, tables: ItemFeatureTables
) -> OrderCounts:
    """Count the orders in `interactions` by item, and by co-purchase neighbor in `tables`."""
    orders = (
        interactions.purchases.select("sku", "day", order=pl.col("order_id").rank("dense"))
        .join(id_maps.frame, on="sku")
        .drop("sku")
    )

    def count_period_orders(periods_back: int) -> torch.Tensor:
        age = pl.col("day").max() - pl.col("day")
        start, end = (timedelta(RECENT_DAYS * n) for n in (periods_back, periods_back + 1))
        in_period = orders.filter(age.is_between(start, end, "left")).unique(["order", "item"])
        return torch.from_numpy(np.bincount(in_period["item"], minlength=len(id_maps.skus)))

    pair_counts = neighbors.count_co_purchases(orders, tables.neighbors[:, :NEIGHBOR_COUNT].numpy())
    recent, previous = count_period_orders(0), count_period_orders(1)
    return OrderCounts(recent, previous, torch.from_numpy(pair_counts))


def _create_embedder(
    data: TrainingData, line_count: int, settings: TrainingSettings
) -> Item2Vec | SKU2Vec | AutoEncoderItemEmbeddings:
    if settings.embedding == "sku2vec":
        return SKU2Vec(data.indexed_items["category"], line_count, settings.seed)
    if settings.embedding == "autoencoder":
        return AutoEncoderItemEmbeddings(data, settings.seed)
    return Item2Vec(len(data.id_maps.skus), line_count, settings.item_vector, settings.seed)


def _break_ties(weights: NDArray[np.floating]) -> NDArray[np.floating]:
    """Make `weights` distinct. Otherwise top-k tie-breaking would depend on the batch."""
    adjusted: NDArray[np.floating] = weights * (1 - 1e-5 * np.arange(weights.shape[-1]))
    return adjusted


def _to_float_tensor(array: NDArray[np.generic]) -> torch.Tensor:
    return torch.from_numpy(np.ascontiguousarray(array, np.float32))
