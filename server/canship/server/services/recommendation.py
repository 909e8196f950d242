"""RecommendationService."""

import asyncio
import os
from collections.abc import Iterator

from canship.core.dates import Clock
from canship.core.errors import CanshipError, InvalidInputError
from canship.core.settings.serving import ServingSettings
from canship.server.batching import Batcher
from canship.server.promises import Ledger
from canship.server.recommendation.model_registry import ModelRegistry
from canship.server.recommendation.query import RecommendationQuery
from canship.server.recommendation.recommender import Recommender
from canship.server.recommendation.similar_items import find_similar_items
from canship.server.services.mappers.recommendation import (
    DEFAULT_K,
    MAX_K,
    fill_recommendation,
    parse_k,
    parse_query,
)
from canship.v1 import recommendation_pb2 as api

MAX_BATCH_REQUESTS = 1_000
MAX_BATCH_LINES = 10_000  # Keeps a reply within the 4 MB that gRPC clients accept by default.


class RecommendationService:
    def __init__(
        self, registry: ModelRegistry, ledger: Ledger, settings: ServingSettings, clock: Clock
    ) -> None:
        self.recommender = Recommender(registry, ledger, settings.surplus_weight, clock)
        self._registry = registry
        self._ledger = ledger
        self._max_batch = settings.max_batch
        # A scoring call's fixed cost equals that of several queries, so batches should be few.
        # With a spare core, a second batch overlaps line selection with scoring.
        max_running = 2 if settings.triton or settings.workers < (os.cpu_count() or 1) else 1
        if settings.max_batch == 1:  # Triton's dynamic batching then needs concurrent calls.
            max_running = settings.max_in_flight
        self._batcher = Batcher(self._build_replies, self._max_batch, max_running, is_adaptive=True)

    async def Recommend(self, request: api.RecommendRequest) -> api.RecommendResponse:
        query = self.recommender.resolve_query(parse_query(request))
        return await self._batcher.submit_request(query)

    async def BatchRecommend(
        self, request: api.BatchRecommendRequest
    ) -> api.BatchRecommendResponse:
        _validate_batch_size(request)
        reply, jobs, size = api.BatchRecommendResponse(), [], self._max_batch
        for item in request.requests:
            result = reply.results.add(customer_id=item.customer_id)
            try:
                jobs.append((result, self.recommender.resolve_query(parse_query(item))))
            except CanshipError as error:
                result.error = str(error)
        # Chunks let single calls run in between. Two tasks overlap line selection with scoring.
        chunks = (jobs[start : start + size] for start in range(0, len(jobs), size))
        await asyncio.gather(self._process_chunks(chunks), self._process_chunks(chunks))
        return reply

    async def ListSimilarItems(
        self, request: api.ListSimilarItemsRequest
    ) -> api.ListSimilarItemsResponse:
        k, model = parse_k(request), self._registry.current
        result = await find_similar_items(model, self._ledger, request.sku, request.customer_id, k)
        names = model.features.reason_decoder.item_names
        reply = api.ListSimilarItemsResponse(
            model_version=model.version,
            fallbacks=[api.FALLBACK_IN_PROCESS] if result.is_failover else [],
            customer_unknown=result.is_customer_unknown,
        )
        for sku, score in result.scores.items():
            reply.items.add(sku=sku, name=names.get(sku), score=score)
        return reply

    async def _build_replies(
        self, queries: list[RecommendationQuery]
    ) -> list[api.RecommendResponse | Exception]:
        replies: list[api.RecommendResponse | Exception] = []
        for outcome in await self.recommender.recommend_batch(queries):
            if isinstance(outcome, Exception):
                replies.append(outcome)
            else:
                fill_recommendation(reply := api.RecommendResponse(), outcome)
                replies.append(reply)
        return replies

    async def _process_chunks(
        self, chunks: Iterator[list[tuple[api.RecommendResult, RecommendationQuery]]]
    ) -> None:
        for chunk in chunks:
            await asyncio.sleep(0)
            outcomes = await self.recommender.recommend_batch([query for _, query in chunk])
            for (result, _), outcome in zip(chunk, outcomes, strict=True):
                if isinstance(outcome, CanshipError):
                    result.error = str(outcome)
                elif isinstance(outcome, Exception):
                    raise outcome
                else:
                    fill_recommendation(result.recommendation, outcome)


def _validate_batch_size(batch: api.BatchRecommendRequest) -> None:
    if len(batch.requests) > MAX_BATCH_REQUESTS:
        raise InvalidInputError(f"A batch has at most {MAX_BATCH_REQUESTS:,} requests. Split it.")
    if sum(min(max(item.k, 0) or DEFAULT_K, MAX_K) for item in batch.requests) > MAX_BATCH_LINES:
        raise InvalidInputError(
            f"The sum of k in a batch is at most {MAX_BATCH_LINES:,}. Split it."
        )
