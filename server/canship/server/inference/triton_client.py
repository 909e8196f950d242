"""The gRPC client of one Triton replica."""

import asyncio
from typing import Any

from numpy.typing import NDArray
from tritonclient.grpc import InferInput
from tritonclient.grpc.aio import InferenceServerClient
from tritonclient.utils import InferenceServerException

from canship.core.artifacts.signature import SIGNATURES, NamedArrays
from canship.core.errors import UnavailableError
from canship.core.settings.serving import TritonSettings

_CHANNEL_OPTIONS = [
    ("grpc.enable_http_proxy", 0),  # Ignore grpc_proxy, https_proxy and http_proxy.
    ("grpc.lb_policy_name", "round_robin"),  # For targets that only gRPC can resolve.
    ("grpc.max_reconnect_backoff_ms", 1_000),  # gRPC would wait up to two minutes.
    ("grpc.max_receive_message_length", -1),
]


class TritonClient:
    """Must be constructed inside the event loop that uses it.

    `target` defaults to `settings.triton`. `authority` is the name that the server's certificate
    must have, if that is not the target's host.
    """

    def __init__(
        self, settings: TritonSettings, target: str | None = None, authority: str | None = None
    ) -> None:
        self.target = target or settings.triton
        self._timeout = settings.triton_timeout_seconds
        self._is_draining = False
        authority_options = [("grpc.default_authority", authority)] if authority else []
        self._client = InferenceServerClient(
            self.target,
            ssl=bool(settings.triton_ca or settings.triton_client_certificate),
            root_certificates=settings.triton_ca,
            certificate_chain=settings.triton_client_certificate,
            private_key=settings.triton_client_key,
            channel_args=[*_CHANNEL_OPTIONS, *authority_options],
        )

    async def score_batch(
        self, model: str, version: int, inputs: NamedArrays
    ) -> list[NDArray[Any]]:
        if self._is_draining:
            raise UnavailableError(f"Triton at {self.target} is no longer a replica.")
        signature = SIGNATURES[model]
        tensors = []
        for tensor in signature.inputs:
            values = inputs[tensor.name]
            tensors.append(InferInput(tensor.name, values.shape, tensor.dtype))
            tensors[-1].set_data_from_numpy(values)
        try:
            result = await self._client.infer(
                model, tensors, str(version), client_timeout=self._timeout
            )
        except InferenceServerException as error:
            raise UnavailableError(
                f"Triton at {self.target} did not score {model} version {version}: {error}"
            ) from error
        return [result.as_numpy(tensor.name) for tensor in signature.outputs]

    async def drain_calls(self) -> None:
        """Reject new calls, and close once those in flight have finished or timed out."""
        self._is_draining = True
        try:
            await asyncio.sleep(self._timeout)
        finally:
            await self.close()

    async def close(self) -> None:
        await self._client.close()
