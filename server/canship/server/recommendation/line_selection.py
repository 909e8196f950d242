"""Greedy selection of candidates, each against the supply that earlier ones left."""

from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache

from msgspec import Struct

from canship.core.features.reasons import Reason
from canship.core.promising.promise import PromiseLine
from canship.core.quantity import MAX_DECIMAL_PLACES, MAX_WHOLE_DIGITS
from canship.server.recommendation.availability_filter import (
    AvailabilityFilter,
    round_quantity_to_packs,
)
from canship.server.recommendation.candidates import Candidate
from canship.server.recommendation.explanation import ReasonContext
from canship.server.recommendation.feature_store import OnlineFeatureStore
from canship.server.recommendation.query import RecommendationQuery

_MIN_QUANTITY, _MAX_QUANTITY = 10.0**-MAX_DECIMAL_PLACES, 10.0 ** (MAX_WHOLE_DIGITS - 1)


class SelectedLine(Struct, gc=False):
    sku: str
    ranked_sku: str  # Differs from `sku` if it was superseded.
    name: str
    score: float
    probability: float  # NaN if unknown.
    reason: Reason
    offer: PromiseLine
    quantity_range: tuple[Decimal, Decimal] | None
    unit_price: Decimal | None


class LineSelector:
    def __init__(
        self, query: RecommendationQuery, features: OnlineFeatureStore, supply: AvailabilityFilter
    ) -> None:
        self.lines: list[SelectedLine] = []
        self._query = query
        self._features = features
        self._supply = supply
        self._category_counts: dict[str, int] = {}
        ranker_query, skus = query.ranker_query, query.ranker_query.basket
        self._estimator = features.create_line_estimator(ranker_query.customer_id)
        if ranker_query.only_new:
            skus = [*skus, *features.list_purchased_skus(ranker_query.customer_id)]
        self._visited = {*ranker_query.excluded, *map(supply.successors.get, skus, skus)}

    def select_lines(self, candidates: Iterable[Candidate], context: ReasonContext) -> None:
        """Append the `candidates` that pass every filter to `lines`, until it has k lines."""
        lines, visited, category_counts = self.lines, self._visited, self._category_counts
        popularity, decoder = self._features.popularity, self._features.reason_decoder
        reserve_offer, successors = self._supply.reserve_offer, self._supply.successors
        k, categories, limit = self._query.k, self._query.categories, self._query.max_per_category
        estimate_line, get_pack_size = self._estimator.estimate_line, self._supply.get_pack_size
        for ranked_sku, score, probability, quantity, encoded_reason in candidates:
            sku = successors.get(ranked_sku, ranked_sku)
            if sku in visited or ranked_sku in visited:
                continue
            visited.add(sku)
            category = popularity.get_item(sku).category if categories or limit else ""
            if categories and category not in categories:
                continue
            if limit and category_counts.get(category) == limit:
                continue
            quantity, low, high, price = estimate_line(ranked_sku, quantity)
            if (offer := reserve_offer(sku, convert_to_decimal(quantity))) is None:
                continue
            if sku != ranked_sku:
                price = estimate_line(sku, quantity)[-1]
            if category:
                category_counts[category] = category_counts.get(category, 0) + 1
            name = decoder.item_names.get(sku, "")
            reason = decoder.decode_reason(sku, ranked_sku, encoded_reason, context)
            quantity_range = _convert_range(low, high, get_pack_size(sku)) if high else None
            unit_price = _convert_price(price) if price else None
            lines.append(
                SelectedLine(
                    sku,
                    ranked_sku,
                    name,
                    score,
                    probability,
                    reason,
                    offer,
                    quantity_range,
                    unit_price,
                )
            )
            if len(lines) == k:
                return


@lru_cache(maxsize=4096)
def convert_to_decimal(quantity: float) -> Decimal:
    """Clamp `quantity` to the valid range, and round it to float32's 7 significant digits."""
    clamped = min(max(quantity, _MIN_QUANTITY), _MAX_QUANTITY)
    return round(Decimal(f"{clamped:.7g}"), MAX_DECIMAL_PLACES).normalize()


@lru_cache(maxsize=4096)
def _convert_range(low: float, high: float, pack_size: Decimal | None) -> tuple[Decimal, Decimal]:
    start, end = convert_to_decimal(low), convert_to_decimal(high)
    if not pack_size:
        return start, end
    return round_quantity_to_packs(start, pack_size), round_quantity_to_packs(end, pack_size)


@lru_cache(maxsize=4096)
def _convert_price(price: float) -> Decimal:
    """Round `price` to float64's 15 significant digits, and to MAX_DECIMAL_PLACES."""
    return Decimal(f"{round(price, MAX_DECIMAL_PLACES):.15g}")
