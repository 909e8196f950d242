"""Batched recommendation: one scoring call per batch, then line selection per query."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date
from itertools import compress
from operator import itemgetter, not_
from typing import Literal

from msgspec import Struct

from canship.core.artifacts.signature import MAX_CANDIDATES, RANKER
from canship.core.dates import Clock
from canship.core.features.encoding import RankerQuery, encode_queries
from canship.core.promising.promise import PlannedOrder
from canship.core.store.acceptance import create_recommendation_id
from canship.server import metrics
from canship.server.promises import Ledger
from canship.server.promises.planning_cache import SupplyAge
from canship.server.recommendation.availability_filter import AvailabilityFilter
from canship.server.recommendation.candidates import (
    Candidate,
    RankerOutputs,
    iter_count_candidates,
    iter_segment_candidates,
)
from canship.server.recommendation.explanation import ReasonContext
from canship.server.recommendation.line_selection import LineSelector, SelectedLine
from canship.server.recommendation.model_registry import LoadedModel, ModelRegistry
from canship.server.recommendation.query import RecommendationQuery

_FEATURES, _SCORING, _RULES = map(metrics.STAGE_SECONDS.labels, ("features", "scoring", "rules"))

Fallback = Literal["unknown_customer", "no_model", "in_process", "recent_demand", "control_group"]
RankingSource = Literal["unspecified", "main_model", "cold_start", "peers", "counts"]


class Recommendation(Struct, gc=False):
    recommendation_id: str
    model_version: int
    lines: list[SelectedLine]
    planned_orders: Sequence[PlannedOrder]  # Indexed by the peggings of `lines`.
    source: RankingSource  # Of the first line.
    fallbacks: list[Fallback]
    supply_age: SupplyAge | None
    unknown_skus: Sequence[str]
    is_customer_unknown: bool  # Whether `customers` has no row for the customer.


class _ModelRanking(Struct, gc=False):
    candidates: Iterable[Candidate]
    context: ReasonContext
    is_cold_start: bool
    is_failover: bool  # Whether in-process inference replaced Triton.


class Recommender:
    def __init__(
        self, registry: ModelRegistry, ledger: Ledger, surplus_weight: float, clock: Clock
    ) -> None:
        self._registry = registry
        self._ledger = ledger
        self._surplus_weight = surplus_weight
        self._clock = clock
        self.lines_offered: Counter[int] = Counter()  # By version, until the gateway stores them.

    def resolve_query(self, query: RecommendationQuery) -> RecommendationQuery:
        """Validate and complete `query` in place. Required before `recommend_batch`."""
        features = self._registry.current.features
        query.resolve_skus(features)
        if query.ranker_query.only_candidates:
            with self._ledger.begin_read() as cache:
                successors = cache.master_data.successors
            query.add_predecessors(features, successors)
        return query

    async def recommend_batch(
        self, queries: Sequence[RecommendationQuery]
    ) -> list[Recommendation | Exception]:
        """Return each query's result or error."""
        group, today = self._registry.control_group, self._clock().date()
        if not (group and group.settings.is_experiment_running(today)):
            return await self._recommend_with_model(queries, self._registry.current, today)
        mask = [group.settings.is_in_control_group(q.ranker_query.customer_id) for q in queries]
        controls = list(compress(queries, mask))
        others = list(compress(queries, map(not_, mask)))
        results = iter(await self._recommend_with_model(others, self._registry.current, today))
        control_results = iter(await self._recommend_to_control_group(controls, group.model, today))
        return [next(control_results if is_control else results) for is_control in mask]

    async def _recommend_to_control_group(
        self, queries: Sequence[RecommendationQuery], model: LoadedModel | None, today: date
    ) -> list[Recommendation | Exception]:
        metrics.FALLBACKS.labels("FALLBACK_CONTROL_GROUP").inc(len(queries))
        if not model:
            return [
                Recommendation("", 0, [], (), "unspecified", ["control_group"], None, (), False)
            ] * len(queries)
        results = await self._recommend_with_model(queries, model, today)
        for result in results:
            if isinstance(result, Recommendation):
                result.fallbacks.append("control_group")
        return results

    async def _recommend_with_model(
        self, queries: Sequence[RecommendationQuery], model: LoadedModel, today: date
    ) -> list[Recommendation | Exception]:
        """One loop keeps the planner in the CPU cache."""
        results: list[Recommendation | Exception] = []
        rankings = await _rank_queries(model, [query.ranker_query for query in queries], today)
        for index, query in enumerate(queries):
            try:
                results.append(self._build_result(query, model, rankings.get(index), today))
            except Exception as error:
                results.append(error)
        return results

    def _build_result(
        self,
        query: RecommendationQuery,
        model: LoadedModel,
        ranking: _ModelRanking | None,
        today: date,
    ) -> Recommendation:
        start_time = time.perf_counter()
        features, customer_id = model.features, query.ranker_query.customer_id
        has_history = features.has_customer(customer_id)
        fallbacks: list[Fallback] = [] if has_history else ["unknown_customer"]
        if not model.scorer:
            fallbacks.append("no_model")
        if ranking and ranking.is_failover:
            fallbacks.append("in_process")
        with self._ledger.begin_read() as cache:
            supply = AvailabilityFilter(
                cache,
                customer_id,
                query.order_lines,
                query.site,
                query.requested_date,
                query.region,
                query.split_sites,
            )
            selector = LineSelector(query, features, supply)
            if ranking:
                selector.select_lines(self._apply_surplus(ranking, supply), ranking.context)
            lines, model_line_count = selector.lines, len(selector.lines)
            context = ReasonContext(today, features.demand_day)
            if not has_history and len(lines) < query.k:
                selector.select_lines(iter_segment_candidates(query, features), context)
            source: RankingSource = "peers" if lines else "counts"
            if ranking and model_line_count:
                source = "cold_start" if ranking.is_cold_start else "main_model"
            if len(lines) < query.k:
                selector.select_lines(iter_count_candidates(query, features, today), context)
            supply_age = supply.get_supply_age()
        if model.scorer and len(lines) > model_line_count:
            fallbacks.append("recent_demand")
        for fallback in fallbacks:
            metrics.FALLBACKS.labels(f"FALLBACK_{fallback.upper()}").inc()
        self.lines_offered[model.version] += len(lines)
        _RULES.observe(time.perf_counter() - start_time)
        return Recommendation(
            create_recommendation_id(model.version, [line.sku for line in lines]),
            model.version,
            lines,
            supply.planned_orders,
            source,
            fallbacks,
            supply_age,
            query.unknown_skus,
            supply.is_customer_unknown,
        )

    def _apply_surplus(
        self, ranking: _ModelRanking, supply: AvailabilityFilter
    ) -> Iterable[Candidate]:
        """Multiply each score by exp(`surplus_weight` * (surplus - 1)), and sort again."""
        if not (weight := self._surplus_weight):
            return ranking.candidates
        rescored = [
            (
                sku,
                score * math.exp(weight * (supply.compute_surplus(sku) - 1)),
                probability,
                quantity,
                reason,
            )
            for sku, score, probability, quantity, reason in ranking.candidates
        ]
        return sorted(rescored, key=itemgetter(1), reverse=True)


def _score_exclusions(query: RankerQuery) -> RankerQuery:
    """Turn excluded SKUs into candidates, as far as they fit. LineSelector then skips them.

    Otherwise the ranker would divide their probability among the other lines.
    """
    if not query.excluded:
        return query
    count = max(MAX_CANDIDATES - len(query.candidates), 0)
    scored, excluded = query.excluded[:count], query.excluded[count:]
    return query._replace(candidates=[*query.candidates, *scored], excluded=excluded)


async def _rank_queries(
    model: LoadedModel, queries: Sequence[RankerQuery], today: date
) -> dict[int, _ModelRanking]:
    """Return the rankings by index in `queries`, for those with a history or a known basket SKU."""
    features, histories = model.features, model.features.histories
    scorable = {
        index: query
        for index, query in enumerate(queries)
        if query.customer_id in histories
        or any(sku in features.id_maps.item_index for sku in query.basket)
    }
    if not (model.scorer and scorable):
        return {}
    newest_day, window_end = features.today, model.scorer.newest_order
    lag_days = (today - newest_day).days
    with _FEATURES.time():
        inputs = encode_queries(
            histories, list(map(_score_exclusions, scorable.values())), newest_day
        )
        # Before the await, during which a write may replace a history.
        contexts = [
            ReasonContext(today, window_end, lag_days, histories.get_history(query.customer_id))
            for query in scorable.values()
        ]
    metrics.BATCH_SIZE.observe(len(scorable))
    with _SCORING.time():
        outputs, is_failover = await model.scorer.score_batch(RANKER, inputs)
    ranked = RankerOutputs.from_arrays(outputs, features.offsets, model.is_calibrated)
    rows = ranked.iter_rows(features.id_maps.skus)
    mask = [False] * len(scorable)
    if model.cold_start:
        mask = model.cold_start.select_cold_start_rows(inputs).tolist()
    return {
        index: _ModelRanking(row, context, is_cold_start, is_failover)
        for index, row, context, is_cold_start in zip(scorable, rows, contexts, mask, strict=True)
    }
