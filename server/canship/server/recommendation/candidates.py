"""Candidate iterators for one query, best first: from the model, and from order counts."""

import math
from collections.abc import Iterable, Iterator
from datetime import date
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from canship.core.features.reasons import ReasonCode
from canship.server.recommendation.feature_store import OnlineFeatureStore
from canship.server.recommendation.popularity import ItemPopularity
from canship.server.recommendation.query import RecommendationQuery

_HEAD_LENGTH = 12  # Columns converted eagerly. The default k of 10 rarely needs more.

# SKU, score, probability (NaN if unknown), default quantity in base units, and the ReasonCode with
# its two arguments.
Candidate = tuple[str, float, float, float, list[int]]


class RankerOutputs(NamedTuple):
    """The ranker's outputs, with one row per query."""

    order: NDArray[np.intp]  # Each row's column indexes, by descending score.
    columns: tuple[NDArray[Any], ...]  # Items, then the other fields of a Candidate.

    @classmethod
    def from_arrays(
        cls, outputs: list[NDArray[Any]], offsets: NDArray[np.float32] | None, is_calibrated: bool
    ) -> Self:
        """Add `offsets` (by item index) to the scores, and normalize each row by softmax."""
        items, scores, quantities, reasons = outputs
        if offsets is not None:
            scores = scores + offsets.take(items)
        weights = np.exp(scores - scores.max(axis=1, keepdims=True))
        shares = weights / weights.sum(axis=1, keepdims=True)
        probabilities = 1 / (1 + np.exp(-scores.clip(-80))) if is_calibrated else scores * np.nan
        columns = items, shares, probabilities, quantities, reasons
        return cls(np.argsort(-scores, kind="stable"), columns)

    def iter_rows(self, skus: list[str]) -> Iterator[Iterator[Candidate]]:
        """Yield each query's candidates. `skus` maps item indexes to SKUs."""
        row_count, width = self.order.shape
        head_indexes = self.order[:, :_HEAD_LENGTH] + width * np.arange(row_count)[:, None]
        flat = (column.reshape(-1, *column.shape[2:]) for column in self.columns)
        heads = [column.take(head_indexes, axis=0).tolist() for column in flat]
        for row, head in enumerate(zip(*heads, strict=True)):
            yield self._iter_candidates(row, head, skus)

    def _iter_candidates(
        self, row: int, head: Iterable[list[Any]], skus: list[str]
    ) -> Iterator[Candidate]:
        tail = (column[row, self.order[row, _HEAD_LENGTH:]].tolist() for column in self.columns)
        for columns in (head, tail):
            for item, score, probability, quantity, reason in zip(*columns, strict=True):
                if not item:
                    return
                yield skus[item], score, probability, quantity, reason


def iter_count_candidates(
    query: RecommendationQuery, features: OnlineFeatureStore, today: date
) -> Iterator[Candidate]:
    """Yield the customer's SKUs that are not in the id maps, then all SKUs by recent demand."""
    popularity, ranker_query = features.popularity, query.ranker_query
    purchases = features.get_unmapped_purchases(ranker_query.customer_id)
    for sku, orders, quantity, last_day, _ in purchases:
        if not ranker_query.only_candidates or sku in ranker_query.candidates:
            reason = [ReasonCode.ORDERED_BEFORE, orders, (today - last_day).days]
            yield sku, 0, math.nan, quantity, reason
    if ranker_query.only_candidates:
        known_skus = filter(features.has_sku, ranker_query.candidates)
        items = iter(sorted(map(popularity.get_item, known_skus)))
    else:
        items = popularity.iter_popular_items(query.categories)
    yield from map(_build_demand_candidate, items)


def iter_segment_candidates(
    query: RecommendationQuery, features: OnlineFeatureStore
) -> Iterator[Candidate]:
    """Yield the SKUs that are popular in the customer's segment and region."""
    ranker_query = query.ranker_query
    for sku in features.segment_popularity.iter_popular_skus(ranker_query.customer_id):
        if not ranker_query.only_candidates or sku in ranker_query.candidates:
            yield _build_demand_candidate(features.popularity.get_item(sku))


def _build_demand_candidate(item: ItemPopularity) -> Candidate:
    code = ReasonCode.POPULAR if item.recent_orders else ReasonCode.IN_CATALOGUE
    return item.sku, 0, math.nan, item.usual_quantity, [code, item.recent_orders, 0]
