"""ModelService: versions, activation, rollback, pruning and the item map."""

import asyncio
from collections.abc import Callable
from datetime import date

from google.protobuf.message import Message

from canship.core.artifacts.repository import ModelRepository
from canship.core.dates import Clock
from canship.core.errors import CanshipError, FailedPreconditionError, InvalidInputError
from canship.core.features.sales import add_values, read_item_prices, read_sales
from canship.core.settings.experiment import ExperimentSettings
from canship.core.store import Store, acceptance
from canship.core.store.idempotency import IdempotentBatch, validate_request_id
from canship.core.tables import ITEMS
from canship.server.predictions.experiment import Estimate, GroupRevenue, compare_groups
from canship.server.recommendation.item_map import ItemMapCache
from canship.server.services.payloads import create_idempotency_key
from canship.v1 import model_pb2 as api

Request = api.ActivateVersionRequest | api.RollBackRequest | api.PruneVersionsRequest


class ModelService:
    def __init__(
        self,
        store: Store,
        repository: ModelRepository,
        experiment: ExperimentSettings,
        clock: Clock,
    ) -> None:
        self._experiment = experiment
        self._store = store
        self._repository = repository
        self._clock = clock
        self._item_maps = ItemMapCache()
        self._item_map_lock = asyncio.Lock()  # Waiting callers must not each occupy a thread.
        self._experiment_lock = asyncio.Lock()

    async def ListVersions(self, request: api.ListVersionsRequest) -> api.ListVersionsResponse:
        reply = await asyncio.to_thread(self._list_versions)
        start = self._experiment.control_start
        if request.include_experiment and self._experiment.control_share and start:
            async with self._experiment_lock:
                reply.experiment.CopyFrom(await asyncio.to_thread(self._compare_groups, start))
        return reply

    async def ActivateVersion(
        self, request: api.ActivateVersionRequest
    ) -> api.ActivateVersionResponse:
        def activate_version() -> Message:
            self._repository.activate_version(request.version)
            return api.ActivateVersionResponse(live_version=request.version)

        reply = await asyncio.to_thread(self._execute_once, request, activate_version)
        return api.ActivateVersionResponse.FromString(reply)

    async def RollBack(self, request: api.RollBackRequest) -> api.RollBackResponse:
        def roll_back() -> Message:
            return api.RollBackResponse(live_version=self._repository.roll_back(request.request_id))

        reply = await asyncio.to_thread(self._execute_once, request, roll_back)
        return api.RollBackResponse.FromString(reply)

    async def PruneVersions(self, request: api.PruneVersionsRequest) -> api.PruneVersionsResponse:
        if request.keep < 1:
            raise InvalidInputError("keep must be at least 1.")

        def prune_versions() -> Message:
            versions = self._repository.prune_versions(
                request.keep, self._experiment.control_version
            )
            return api.PruneVersionsResponse(pruned_versions=versions)

        reply = await asyncio.to_thread(self._execute_once, request, prune_versions)
        return api.PruneVersionsResponse.FromString(reply)

    async def GetItemMap(self, request: api.GetItemMapRequest) -> api.GetItemMapResponse:
        async with self._item_map_lock:
            return await asyncio.to_thread(self._build_item_map, request.version)

    def _compare_groups(self, start: date) -> api.Experiment:
        with self._store.begin_read() as transaction:
            sales = add_values(read_sales(transaction), read_item_prices(transaction))
        today = self._clock().date()
        result = compare_groups(sales, self._experiment, start, today)
        return api.Experiment(
            first_date=start.isoformat(),
            last_date=today.isoformat(),
            control_version=self._experiment.control_version or 0,
            live=_build_group(result.live),
            control=_build_group(result.control),
            difference=_build_estimate(result.difference) if result.difference else None,
        )

    def _build_item_map(self, requested_version: int) -> api.GetItemMapResponse:
        if not (version := requested_version or self._repository.get_live_version()):
            raise FailedPreconditionError(
                "The item map needs a trained model. Run `canship train`."
            )
        points = self._item_maps.get_item_map(self._repository.open_bundle(version))
        with self._store.begin_read() as transaction:
            key_filter = ("sku", points["sku"].to_list())
            items = transaction.read_rows(ITEMS, key_filter, ("sku", "name", "category"))
        rows = points.join(items, on="sku", how="left", maintain_order="left").to_dicts()
        mapped_items = [api.MappedItem(**row) for row in rows]
        return api.GetItemMapResponse(version=version, items=mapped_items)

    def _execute_once(self, request: Request, change: Callable[[], Message]) -> bytes:
        """Run `change` unless the request has a stored reply. Return the serialized reply."""
        validate_request_id(request.request_id)
        keys = [create_idempotency_key(request.request_id, request)]
        # The repository's lock serializes retries, so `change` can hash and delete files outside
        # the store's write lock, which every promise needs.
        with self._repository.acquire_lock():
            # A write transaction, so that a read-only store fails the call before any change.
            with self._store.begin_write() as transaction:
                is_pending = IdempotentBatch(transaction, keys).find_pending_indexes()
            serialized = change().SerializeToString() if is_pending else b""
            with self._store.begin_write() as transaction:
                batch = IdempotentBatch(transaction, keys)
                (outcome,) = batch.execute_once(lambda _: serialized, self._clock())
        if isinstance(outcome, CanshipError):  # Another request has used the id.
            raise outcome
        return outcome

    def _list_versions(self) -> api.ListVersionsResponse:
        with self._store.begin_read() as transaction:
            offered = acceptance.count_offered_lines(transaction)
            accepted = acceptance.count_accepted_lines(transaction)
        reply = api.ListVersionsResponse(live_version=self._repository.get_live_version() or 0)
        reply.rollback_version = next(reversed(self._repository.list_rollback_versions()), 0)
        for version in reversed(self._repository.list_versions()):
            entry = reply.versions.add(
                version=version,
                lines_offered=offered.get(version),
                lines_taken=accepted.get(version),
            )
            try:
                manifest = self._repository.open_bundle(version).manifest
            except CanshipError as error:
                entry.damage = str(error)
                continue
            entry.model = manifest.model
            entry.trained_at = manifest.trained_at.isoformat(timespec="seconds")
            entry.newest_order = manifest.newest_order.isoformat()
            entry.parameters = manifest.parameters
            if comparison := manifest.comparison:
                entry.comparison.other_version = comparison.other_version
                entry.comparison.first_date = comparison.first_day.isoformat()
                entry.comparison.scores.update(comparison.scores)
                entry.comparison.other_scores.update(comparison.other_scores)
            for ranker, by_task in manifest.scores.items():
                for task, ndcg in by_task.items():
                    entry.scores.add(ranker=ranker, task=task, ndcg=ndcg)
        return reply


def _build_group(group: GroupRevenue) -> api.ExperimentGroup:
    revenue = _build_estimate(group.revenue)
    return api.ExperimentGroup(customer_count=group.customer_count, revenue_per_customer=revenue)


def _build_estimate(estimate: Estimate) -> api.Estimate:
    mean, margin = estimate
    if margin is None:
        return api.Estimate(mean=mean)
    return api.Estimate(mean=mean, low=mean - margin, high=mean + margin)
