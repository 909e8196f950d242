"""Composition root: builds the services over one store, each on its first call."""

import asyncio
import math
from collections import Counter
from contextlib import suppress
from datetime import timedelta
from functools import cached_property

from canship.core.artifacts.repository import ModelRepository
from canship.core.errors import UnavailableError
from canship.core.settings import Settings
from canship.core.store import Store, acceptance, promise_events
from canship.server import metrics
from canship.server.periodic import PeriodicTask
from canship.server.promises import Ledger
from canship.server.push.feed import POLL_SECONDS, EventFeed
from canship.server.recommendation.model_registry import ModelRegistry
from canship.server.services.decisions import DecisionService
from canship.server.services.directory import DirectoryService
from canship.server.services.event import EventService
from canship.server.services.ingest import IngestService
from canship.server.services.mappers.events import build_event
from canship.server.services.model import ModelService
from canship.server.services.prediction import PredictionService
from canship.server.services.promise import PromiseService
from canship.server.services.recommendation import RecommendationService
from canship.server.transport.access import describe_caller
from canship.server.transport.dispatch import add_id_normalization
from canship.server.transport.methods import METHODS, READ_ROLES, Handler, RpcMethod

_REFRESH_SECONDS = 0.1
_FLUSH_SECONDS = 2
_WRITE_PROBE_SECONDS = 0.5
_PENDING_EVENT_SECONDS = 0.2
_EVENT_PRUNING_SECONDS = 60


class Gateway:
    def __init__(self, settings: Settings, is_preview: bool = False) -> None:
        """`is_preview` is as for `Ledger`."""
        self._is_preview = is_preview
        self.store = Store(settings)
        self.event_feed = EventFeed(self.store, build_event)
        self._settings = settings
        self._repository = ModelRepository(settings.model_repository)
        self._model_registry = ModelRegistry(self.store, self._repository, settings, settings.clock)
        self._services: dict[str, object] = {}
        self._ledger_refresh = PeriodicTask.from_blocking(
            "Ledger refresh", _REFRESH_SECONDS, lambda: self._ledger.refresh_from_store()
        )
        self._write_probe = PeriodicTask.from_blocking(
            "Store write probe", _WRITE_PROBE_SECONDS, self.store.check_writable
        )

    @property
    def is_store_writable(self) -> bool:
        """Whether the latest ledger refresh and write probe both succeeded."""
        return not (self._ledger_refresh.is_failing or self._write_probe.is_failing)

    async def get_handler(self, method: RpcMethod) -> Handler:
        name = method.service.removeprefix("canship.v1.")
        if name not in self._services:
            self._services[name] = await self._create_service(name)
        handler: Handler = getattr(self._services[name], method.name)
        is_unary_read = method.roles == READ_ROLES and not method.has_reply_stream
        return add_id_normalization(handler) if is_unary_read else handler

    async def warm_up_scorers(self) -> None:
        await self._write_probe.run_once()  # Readiness must be correct from the first probe.
        if scorer := self._model_registry.current.scorer:
            await scorer.warm_up_model()

    def create_periodic_tasks(self) -> list[PeriodicTask]:
        """Return the tasks that poll the store, the model repository and Triton."""
        return [
            self._ledger_refresh,
            self._write_probe,
            PeriodicTask.from_blocking("Feature refresh", _REFRESH_SECONDS, self._refresh_features),
            PeriodicTask("Model repository poll", 0.25, self._model_registry.poll_repository),
            PeriodicTask("Triton probe", 0.5, self._model_registry.probe_triton),
            PeriodicTask("Offered-line flush", _FLUSH_SECONDS, self.store_offered_lines),
            PeriodicTask("Event log poll", POLL_SECONDS, self.event_feed.poll_log),
            PeriodicTask.from_blocking(
                "Storing events", _PENDING_EVENT_SECONDS, self._ledger.store_pending_events
            ),
            PeriodicTask.from_blocking("Event pruning", _EVENT_PRUNING_SECONDS, self.prune_events),
        ]

    def prune_events(self) -> None:
        cutoff = self._settings.clock() - timedelta(days=self._settings.event_retention_days)
        with self.store.begin_read() as transaction:
            number = promise_events.find_oldest_retained_number(transaction, cutoff)
        if number:
            with self.store.begin_write() as transaction:
                promise_events.delete_events_below(transaction, number)

    async def store_offered_lines(self) -> None:
        def write_counts() -> None:
            with self.store.begin_write() as transaction:
                acceptance.add_offered_lines(transaction, counts)

        pending_counts = self._recommendation.recommender.lines_offered
        if counts := Counter(pending_counts):
            pending_counts.clear()
            try:
                await asyncio.to_thread(write_counts)
            except UnavailableError:
                pending_counts.update(counts)
                raise

    def collect_metrics(self) -> bytes:
        """Return the Prometheus text. The supply gauges are costly, so only scrapes set them."""
        age = self._ledger.get_supply_age_seconds()
        metrics.SUPPLY_AGE.set(math.nan if age is None else age)
        metrics.PROMISES_AT_RISK.set(self._ledger.count_promises_at_risk())
        return metrics.render_metrics()

    async def close(self) -> None:
        await self._model_registry.close()
        self.store.close()

    @cached_property
    def _ledger(self) -> Ledger:
        return Ledger(self.store, self._settings, self._settings.clock, self._is_preview)

    @cached_property
    def _recommendation(self) -> RecommendationService:
        settings = self._settings
        return RecommendationService(self._model_registry, self._ledger, settings, settings.clock)

    async def _create_service(self, name: str) -> object:
        match name:
            case "RecommendationService":
                await self._model_registry.load_initial_model()
                await self._model_registry.load_control_group(self._settings)
                return self._recommendation
            case "PromiseService":
                return PromiseService(self._ledger)
            case "EventService":
                clock, max_streams = self._settings.clock, self._settings.max_streams
                return EventService(self.store, self.event_feed, clock, max_streams)
            case "DecisionService":
                return DecisionService(self._ledger, self._settings)
            case "IngestService":
                return IngestService(
                    self.store, self._settings, self._settings.clock, self._refresh_after_write
                )
            case "ModelService":
                return ModelService(
                    self.store, self._repository, self._settings, self._settings.clock
                )
            case "PredictionService":
                return PredictionService(
                    self.store,
                    self._repository,
                    self._settings,
                    self._settings.clock,
                    lambda: self._ledger,
                    lambda: self.get_handler(METHODS["BatchRecommend"]),
                )
            case "DirectoryService":
                clock, is_pinned = self._settings.clock, self._settings.now is not None
                return DirectoryService(self.store, clock, is_pinned, describe_caller)
        raise LookupError(name)

    def _refresh_after_write(self) -> None:
        # The write is already durable, and the periodic tasks retry a failed refresh.
        with suppress(UnavailableError):
            self._ledger.refresh_from_store()
            if "RecommendationService" in self._services:
                for model in self._model_registry.list_models():
                    model.features.refresh_if_incremental()
            self._ledger.store_pending_events()

    def _refresh_features(self) -> None:
        for model in self._model_registry.list_models():
            model.features.refresh_from_store()
