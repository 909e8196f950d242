"""Scores one model version on Triton, with failover to in-process inference."""

import asyncio
import logging
import time
from collections import deque

import numpy as np

from canship.core.artifacts.bundle import Bundle
from canship.core.artifacts.signature import SIGNATURES, NamedArrays, build_warm_up_inputs
from canship.core.errors import UnavailableError
from canship.core.settings.serving import InferenceDevice
from canship.server.inference.in_process import InProcessScorer, Outputs
from canship.server.inference.replica_pool import ReplicaPool
from canship.server.inference.triton_client import TritonClient

_log = logging.getLogger(__name__)

_GPU_TOLERANCE = 0.02


class FailoverScorer:
    def __init__(
        self, bundle: Bundle, replica_pool: ReplicaPool | None, device: InferenceDevice = "auto"
    ) -> None:
        self.newest_order = bundle.manifest.newest_order  # The end of its order count window.
        self._version = bundle.version
        self._in_process = InProcessScorer(bundle, device)
        self._replica_pool = replica_pool
        self._healthy_replicas: deque[TritonClient] = deque()  # In round-robin order.

    @property
    def is_degraded(self) -> bool:
        """Whether Triton is configured but no replica is healthy."""
        return self._replica_pool is not None and not self._healthy_replicas

    async def score_batch(self, model: str, inputs: NamedArrays) -> tuple[Outputs, bool]:
        """Return the outputs of `model`, and whether in-process inference replaced Triton.

        A replica that fails is removed from the rotation. The call is retried on the next one
        unless the timeout has elapsed.
        """
        if self._replica_pool:
            deadline = time.monotonic() + self._replica_pool.timeout_seconds
            while self._healthy_replicas and time.monotonic() < deadline:
                self._healthy_replicas.rotate()
                replica = self._healthy_replicas[0]
                try:
                    return await replica.score_batch(model, self._version, inputs), False
                except UnavailableError as error:
                    self._remove_replica(replica, error)
        return await self._in_process.score_batch(model, inputs), self._replica_pool is not None

    async def warm_up_model(self) -> None:
        for model in SIGNATURES:
            for inputs in build_warm_up_inputs(model):
                await self._in_process.score_batch(model, inputs)

    async def probe_replicas(self) -> None:
        """Probe the replicas that are out of rotation. Raise UnavailableError if all fail."""
        if not self._replica_pool:
            return
        replicas = await self._replica_pool.get_clients()
        probes = map(self._probe_replica, [r for r in replicas if r not in self._healthy_replicas])
        errors = [str(error) for error in await asyncio.gather(*probes) if error]
        if self.is_degraded:
            raise UnavailableError(" ".join(errors))

    async def _probe_replica(self, replica: TritonClient) -> UnavailableError | None:
        """Add `replica` to the rotation if its scores match in-process ones, else return the error.

        A Triton on another repository may have the same version number, with different id maps.
        """
        for model in SIGNATURES:
            for inputs in build_warm_up_inputs(model):
                try:
                    actual = (await replica.score_batch(model, self._version, inputs))[1]
                except UnavailableError as error:
                    return error
                expected = (await self._in_process.score_batch(model, inputs))[1]
                is_same_shape = actual.shape == expected.shape
                if not (is_same_shape and np.allclose(actual, expected, atol=_GPU_TOLERANCE)):
                    return UnavailableError(
                        f"Triton's {model} version {self._version} at {replica.target} is another "
                        "model. Start Triton on this home's model_repository."
                    )
        if replica not in self._healthy_replicas:
            self._healthy_replicas.append(replica)
            _log.info("Scoring version %s on Triton at %s", self._version, replica.target)
        return None

    def _remove_replica(self, replica: TritonClient, error: UnavailableError) -> None:
        if replica in self._healthy_replicas:
            self._healthy_replicas.remove(replica)
            remaining = len(self._healthy_replicas)
            outcome = f"Healthy replicas left: {remaining}" if remaining else "Scoring in-process"
            _log.warning("%s. %s", outcome, error)
