"""Converts Recommend requests to queries, and recommendations to replies."""

import math
from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache
from operator import attrgetter
from typing import get_args

from canship.core.errors import InvalidInputError
from canship.core.features.encoding import RankerQuery
from canship.core.promising.promise import StockLine
from canship.core.quantity import format_quantity, multiply_quantity
from canship.server.recommendation.query import RecommendationQuery
from canship.server.recommendation.recommender import Fallback, RankingSource, Recommendation
from canship.server.services.mappers.promise_replies import (
    LineWriter,
    fill_supply_age,
    serialize_stock_line,
)
from canship.v1 import recommendation_pb2 as api

DEFAULT_K = 10
MAX_K = 100
_MAX_LENGTHS = {
    "order_lines": 1_000,
    "categories": 1_000,
    "excluded_skus": 1_000,
    "candidate_skus": 500,
}
_get_lists = attrgetter(*_MAX_LENGTHS)
_FALLBACKS = {name: api.Fallback.Value(f"FALLBACK_{name.upper()}") for name in get_args(Fallback)}
_SOURCES = {
    name: api.AnsweredBy.Value(f"ANSWERED_BY_{name.upper()}") for name in get_args(RankingSource)
}


def parse_k(request: api.RecommendRequest | api.ListSimilarItemsRequest) -> int:
    k = request.k if request.HasField("k") else DEFAULT_K
    if not 1 <= k <= MAX_K:
        raise InvalidInputError(f"k is {k}; expected 1 to {MAX_K}.")
    return k


def parse_query(request: api.RecommendRequest) -> RecommendationQuery:
    ranker_query, k = RankerQuery(request.customer_id, request.only_new), parse_k(request)
    query = RecommendationQuery(
        ranker_query,
        k,
        request.site,
        request.requested_date,
        request.max_per_category,
        request.region,
        request.split_sites,
    )
    if not any(lists := _get_lists(request)):
        return query
    for (field, limit), length in zip(_MAX_LENGTHS.items(), map(len, lists), strict=True):
        if length > limit:
            raise InvalidInputError(f"{field} has {length:,} entries. Send at most {limit:,}.")
    for line in request.order_lines:
        line.quantity = line.quantity or "1"
    query.order_lines, query.categories = request.order_lines, frozenset(request.categories)
    skus, excluded = list(dict.fromkeys(request.candidate_skus)), list(request.excluded_skus)
    query.ranker_query = ranker_query._replace(
        candidates=skus, only_candidates=bool(skus), excluded=excluded
    )
    return query


def fill_recommendation(reply: api.RecommendResponse, result: Recommendation) -> None:
    writer, add_line = LineWriter(result.planned_orders), reply.items.add
    for line in result.lines:
        message, offer, sku, reason = add_line(), line.offer, line.sku, line.reason
        quantity = offer.requested.quantity
        fields = _serialize_reason(reason.code, reason.sentence, *reason.facts.items())
        fields += _serialize_estimates(quantity, line.quantity_range, line.unit_price)
        if type(offer) is StockLine:
            shipment = offer.shipments[0]
            fields += _serialize_stock_offer(
                quantity, offer.site, shipment.ship_day, shipment.arrive_day
            )
            message.promise.sku = sku
        else:
            writer.fill_line(promise := message.promise, offer)
            message.quantity = promise.quantity
        message.MergeFromString(fields)
        message.sku, message.name, message.score = sku, line.name, line.score
        if not math.isnan(line.probability):
            message.probability = line.probability
        if sku != line.ranked_sku:
            message.replaces_sku = line.ranked_sku
    reply.recommendation_id = result.recommendation_id
    reply.model_version = result.model_version
    reply.answered_by = _SOURCES[result.source]
    reply.customer_unknown = result.is_customer_unknown
    fill_supply_age(reply.supply, result.supply_age)
    for fallback in result.fallbacks:
        reply.fallbacks.append(_FALLBACKS[fallback])
    if result.unknown_skus:
        reply.unknown_skus.extend(result.unknown_skus)


@lru_cache(maxsize=8192)
def _serialize_reason(code: str, sentence: str, *facts: tuple[str, str]) -> bytes:
    reason = api.Reason(code=code, facts=dict(facts), sentence=sentence)
    return api.RecommendedLine(reason=reason).SerializeToString()


@lru_cache(maxsize=8192)
def _serialize_estimates(
    quantity: Decimal, quantity_range: tuple[Decimal, Decimal] | None, unit_price: Decimal | None
) -> bytes:
    line = api.RecommendedLine()
    if quantity_range:
        line.quantity_low, line.quantity_high = map(format_quantity, quantity_range)
    if unit_price:
        line.unit_price = format_quantity(unit_price)
        line.value = format_quantity(multiply_quantity(quantity, unit_price, ROUND_HALF_UP))
    return line.SerializeToString()


@lru_cache(maxsize=4096)
def _serialize_stock_offer(
    quantity: Decimal, site: str, ship_day: int, arrive_day: int | None
) -> bytes:
    line = api.RecommendedLine()
    line.promise.MergeFromString(serialize_stock_line(quantity, site, ship_day, arrive_day))
    line.quantity = line.promise.quantity
    return line.SerializeToString()
