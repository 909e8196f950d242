"""Loads and switches model versions. A query uses one LoadedModel from start to end."""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from canship.core.artifacts.cold_start import ColdStartMetadata
from canship.core.artifacts.id_maps import IdMaps
from canship.core.artifacts.repository import ModelRepository
from canship.core.dates import Clock
from canship.core.errors import CanshipError, FailedPreconditionError, UnavailableError
from canship.core.features.quantities import QuantityModel
from canship.core.settings.experiment import ExperimentSettings
from canship.core.settings.serving import ServingSettings
from canship.core.store import Store
from canship.server import metrics
from canship.server.recommendation.feature_store import OnlineFeatureStore

if TYPE_CHECKING:
    from canship.server.inference.failover import FailoverScorer
    from canship.server.inference.replica_pool import ReplicaPool

_log = logging.getLogger(__name__)

_TRITON_LOAD_TIMEOUT_SECONDS = 120  # The outgoing version serves until Triton loads the new one.
_RETRY_SECONDS = 30  # A load may have failed only because the version was still being copied.
# malloc retains freed memory per thread, so each pool thread would retain a load's peak memory.
_LOADING_THREAD = ThreadPoolExecutor(1, "loading")


@dataclass(frozen=True)
class LoadedModel:
    version: int  # 0 with no trained model: `scorer` is then None, and order counts rank.
    features: OnlineFeatureStore
    scorer: "FailoverScorer | None"
    cold_start: ColdStartMetadata | None = None
    is_calibrated: bool = False


@dataclass(frozen=True)
class ControlGroup:
    settings: ExperimentSettings
    model: LoadedModel | None  # None if the group gets no recommendations.


class ModelRegistry:
    current: LoadedModel
    control_group: ControlGroup | None = None

    def __init__(
        self, store: Store, repository: ModelRepository, settings: ServingSettings, clock: Clock
    ) -> None:
        self._store = store
        self._repository = repository
        self._settings = settings
        self._clock = clock
        self._replica_pool: ReplicaPool | None = None
        self._retry_times: dict[int, float] = {}

    async def load_initial_model(self) -> None:
        """Load the live version or, if that is damaged, the latest intact one before it."""
        if self._settings.triton:
            from canship.server.inference.replica_pool import ReplicaPool

            # NVIDIA's container runs no canship code, so it relies on the gateway for this.
            await asyncio.to_thread(self._repository.upgrade_triton_configs)
            self._replica_pool = ReplicaPool(self._settings)
        for version in reversed(self._repository.list_activated_versions()):
            if model := await self._load_model(version):
                break
        else:
            arguments = (self._store, IdMaps([""], [""]), self._clock)
            features = await asyncio.to_thread(OnlineFeatureStore, *arguments)
            model = LoadedModel(0, features, None)
        self._set_current_model(model)
        with suppress(UnavailableError):  # Replies report the failover, and probes continue.
            await self.probe_triton()

    async def load_control_group(self, settings: ExperimentSettings) -> None:
        """Its version is scored in-process, since Triton serves only the live and the last one."""
        if not settings.control_share:
            return
        model, version = None, settings.control_version
        if version and not (model := await self._load_model(version, use_triton=False)):
            raise FailedPreconditionError(
                f"Setting control_version: model version {version} is missing or damaged. "
                "Choose one from `canship models list`."
            )
        self.control_group = ControlGroup(settings, model)

    def list_models(self) -> list[LoadedModel]:
        control_model = self.control_group.model if self.control_group else None
        return [self.current, control_model] if control_model else [self.current]

    async def poll_repository(self) -> None:
        version = await asyncio.to_thread(self._repository.get_live_version)
        if version is None or version == self.current.version:
            return
        if time.monotonic() < self._retry_times.get(version, 0):
            return
        # Set first, so that any failure delays the next load of the version and all histories.
        self._retry_times[version] = time.monotonic() + _RETRY_SECONDS
        if (model := await self._load_model(version)) and model.scorer:
            await model.scorer.warm_up_model()
            del self._retry_times[version]
            await self._wait_for_triton(model.scorer, version)
            # This may be a full reload, which must not block the live version's writers.
            await asyncio.wrap_future(_LOADING_THREAD.submit(model.features.apply_changes))
            if version == self._repository.get_live_version():
                self._set_current_model(model)

    async def probe_triton(self) -> None:
        if self.current.scorer:
            await self.current.scorer.probe_replicas()

    async def close(self) -> None:
        if self._replica_pool:
            await self._replica_pool.close()

    async def _load_model(self, version: int, use_triton: bool = True) -> LoadedModel | None:
        def read_model() -> LoadedModel:
            from canship.server.inference.failover import FailoverScorer  # Imports torch.

            bundle = self._repository.open_bundle(version)
            id_maps, pool = IdMaps.from_bundle(bundle), self._replica_pool if use_triton else None
            scorer = FailoverScorer(bundle, pool, self._settings.inference_device)
            quantity_model, manifest = QuantityModel.from_bundle(bundle), bundle.manifest
            features = OnlineFeatureStore(self._store, id_maps, self._clock, quantity_model)
            return LoadedModel(
                version, features, scorer, manifest.cold_start, manifest.is_calibrated
            )

        try:
            return await asyncio.wrap_future(_LOADING_THREAD.submit(read_model))
        except UnavailableError:
            raise
        except CanshipError as error:
            _log.error("%s", error)
            self._retry_times[version] = time.monotonic() + _RETRY_SECONDS
            return None

    async def _wait_for_triton(self, scorer: "FailoverScorer", version: int) -> None:
        deadline = time.monotonic() + _TRITON_LOAD_TIMEOUT_SECONDS
        while scorer.is_degraded and version == self._repository.get_live_version():
            try:
                await scorer.probe_replicas()
            except UnavailableError:
                outgoing = self.current.scorer
                if outgoing is None or outgoing.is_degraded or time.monotonic() > deadline:
                    return
                await asyncio.sleep(0.5)

    def _set_current_model(self, model: LoadedModel) -> None:
        self.current = model
        metrics.MODEL_VERSION.set(model.version)
        _log.info("Serving model version %s", model.version)
