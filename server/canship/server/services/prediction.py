"""PredictionService."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import polars as pl

from canship.core.artifacts.repository import ModelRepository
from canship.core.dates import Clock
from canship.core.errors import InvalidInputError
from canship.core.settings.experiment import ExperimentSettings
from canship.core.store import Store
from canship.core.tables import CUSTOMERS, ITEMS, Table
from canship.server.pagination import (
    get_page_size,
    parse_page_token,
    select_rows_after_token,
    split_page,
)
from canship.server.predictions.forecast import WEEK_DAYS, DemandForecaster, split_forecast
from canship.server.predictions.live_models import LiveModelLoader, PredictionBasis
from canship.server.predictions.opportunities import OpportunityIndex, OpportunityQuery, SortKey
from canship.server.predictions.shortages import Shortage, predict_shortages
from canship.server.promises import Ledger
from canship.server.promises.planning_cache import SupplyAge
from canship.server.services.mappers import prediction as mappers
from canship.server.services.mappers.promise_replies import fill_supply_age
from canship.v1 import prediction_pb2 as api
from canship.v1.recommendation_pb2 import BatchRecommendRequest

MAX_DAYS = 365
MAX_OPPORTUNITY_PAGE_SIZE = 200
_DEFAULT_OPPORTUNITY_PAGE_SIZE = 20
_MAX_LINE_COUNT = 10
_MAX_SKUS = 1_000
_MAX_FORECAST_ROWS = 20_000  # Keeps a reply within the 4 MB that gRPC clients accept by default.
# One thread for each read model, so that neither needs a lock or waits for the other.
_OPPORTUNITY_THREAD = ThreadPoolExecutor(1, "opportunities")
_FORECAST_THREAD = ThreadPoolExecutor(1, "forecast")

_ShortageResult = tuple[list[Shortage], PredictionBasis, SupplyAge | None]


class PredictionService:
    """Reads nothing until its first call, so a gateway that serves no predictions pays nothing."""

    def __init__(
        self,
        store: Store,
        repository: ModelRepository,
        experiment: ExperimentSettings,
        clock: Clock,
        get_ledger: Callable[[], Ledger],
        get_batch_recommend: Callable[[], Awaitable[Callable[[Any], Awaitable[Any]]]],
    ) -> None:
        self._store = store
        self._clock = clock
        self._get_ledger = get_ledger
        self._get_batch_recommend = get_batch_recommend
        self._models = LiveModelLoader(repository)
        self._opportunities = OpportunityIndex(store, experiment)
        self._forecaster = DemandForecaster(store)
        self._latest_shortages: dict[tuple[int, bool], _ShortageResult] = {}

    async def ListOpportunities(
        self, request: api.ListOpportunitiesRequest
    ) -> api.ListOpportunitiesResponse:
        line_count = _parse_count(request, "line_count", 3, range(_MAX_LINE_COUNT + 1))
        size = min(request.page_size or _DEFAULT_OPPORTUNITY_PAGE_SIZE, MAX_OPPORTUNITY_PAGE_SIZE)
        query = OpportunityQuery(
            _parse_days(request, 14),
            mappers.parse_opportunity_filter(request.filter),
            request.customer_id,
            parse_page_token(request, SortKey),
            size + 1,
        )
        reply = await asyncio.wrap_future(
            _OPPORTUNITY_THREAD.submit(self._list_opportunities, query, size)
        )
        if line_count and reply.opportunities:
            batch = BatchRecommendRequest()
            for opportunity in reply.opportunities:
                batch.requests.add(customer_id=opportunity.customer_id, k=line_count)
            batch_recommend = await self._get_batch_recommend()
            results = (await batch_recommend(batch)).results
            for opportunity, result in zip(reply.opportunities, results, strict=True):
                opportunity.lines.extend(result.recommendation.items)
                opportunity.recommendation_id = result.recommendation.recommendation_id
        return reply

    async def ListForecasts(self, request: api.ListForecastsRequest) -> api.ListForecastsResponse:
        if len(request.skus) > _MAX_SKUS:
            raise InvalidInputError(
                f"skus has {len(request.skus):,} entries. Send at most {_MAX_SKUS:,}."
            )
        arguments = (request, _parse_days(request, 28), parse_page_token(request, str))
        return await asyncio.wrap_future(_FORECAST_THREAD.submit(self._list_forecasts, *arguments))

    async def ListShortages(self, request: api.ListShortagesRequest) -> api.ListShortagesResponse:
        arguments = (request, _parse_days(request, 56), self._get_ledger())
        return await asyncio.wrap_future(_FORECAST_THREAD.submit(self._list_shortages, *arguments))

    def _list_opportunities(
        self, query: OpportunityQuery, size: int
    ) -> api.ListOpportunitiesResponse:
        live, today = self._models.get_live_models(), self._clock().date()
        page = self._opportunities.list_opportunities(query, live, today)
        rows, token = split_page(page.rows, size)
        customer_names = self._read_names(CUSTOMERS, [row.customer_id for row in rows])
        item_names = self._read_names(ITEMS, page.stopped_items["sku"].to_list())
        reply = mappers.build_opportunities(page, rows, customer_names, item_names)
        reply.next_page_token = token
        return reply

    def _list_forecasts(
        self, request: api.ListForecastsRequest, days: int, last_sku: str | None
    ) -> api.ListForecastsResponse:
        live, today = self._models.get_live_models(), self._clock().date()
        forecast = self._forecaster.get_forecast(days, live, today)
        totals = forecast.totals.filter(pl.col("sku") > (last_sku or ""))
        if request.skus:
            totals = totals.filter(pl.col("sku").is_in(list(request.skus)))
        rows_per_sku = -(-days // WEEK_DAYS) if request.by_week else 1
        rows_per_sku *= max(forecast.sites["site"].n_unique(), 1) if request.by_site else 1
        size = min(get_page_size(request), max(_MAX_FORECAST_ROWS // rows_per_sku, 1))
        skus, token = split_page([(sku, sku) for sku in totals["sku"][: size + 1]], size)
        page = forecast._replace(totals=totals[:size])
        rows = split_forecast(page, request.by_week, request.by_site)
        reply = mappers.build_forecasts(rows, forecast.basis, self._read_names(ITEMS, skus))
        reply.next_page_token = token
        return reply

    def _list_shortages(
        self, request: api.ListShortagesRequest, days: int, ledger: Ledger
    ) -> api.ListShortagesResponse:
        """The first page is always planned anew, and later pages reuse its result."""
        key = (days, request.high_demand)
        parse_page_token(request, mappers.ShortageKey)
        if not (request.page_token and key in self._latest_shortages):
            live, today = self._models.get_live_models(), self._clock().date()
            forecast, cache = (
                self._forecaster.get_forecast(days, live, today),
                ledger.copy_cache()[0],
            )
            shortages = predict_shortages(cache, forecast, request.high_demand)
            self._latest_shortages = {key: (shortages, forecast.basis, cache.get_supply_age())}
        shortages, basis, supply_age = self._latest_shortages[key]
        keyed = ((shortage.sort_key, shortage) for shortage in shortages)
        selected = select_rows_after_token(keyed, request, mappers.ShortageKey)
        rows, token = split_page(selected, get_page_size(request))
        names = self._read_names(ITEMS, [row.name for row in rows])
        reply = mappers.build_shortages(rows, basis, names)
        reply.next_page_token, reply.total_count = token, len(shortages)
        fill_supply_age(reply.supply, supply_age)
        return reply

    def _read_names(self, table: Table, ids: Collection[str]) -> dict[str, str | None]:
        if not ids:
            return {}
        with self._store.begin_read() as transaction:
            key = table.key[0]
            return dict(transaction.read_rows(table, (key, ids), (key, "name")).iter_rows())


def _parse_days(request: Any, default: int) -> int:
    return _parse_count(request, "days", default, range(1, MAX_DAYS + 1))


def _parse_count(request: Any, field: str, default: int, allowed: range) -> int:
    value: int = getattr(request, field) if request.HasField(field) else default
    if value not in allowed:
        raise InvalidInputError(f"{field} is {value}; expected {allowed[0]} to {allowed[-1]}.")
    return value
