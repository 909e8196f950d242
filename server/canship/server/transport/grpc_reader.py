"""Reads the messages of gRPC calls, with an idle timeout and an access check for each."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any, Literal

import grpc
from grpc import StatusCode

from canship.core.roles import Role
from canship.core.settings.serving import ServingSettings
from canship.server.transport.access import AccessControl
from canship.server.transport.load_shedding import LoadShedder
from canship.server.transport.status import RpcStatusError

Context = grpc.aio.ServicerContext[Any, Any]


class RequestReader:
    def __init__(
        self, settings: ServingSettings, access: AccessControl, shedder: LoadShedder
    ) -> None:
        self._timeout_seconds = settings.grpc_idle_timeout_seconds
        self._max_streams = settings.max_streams
        self._access = access
        self._shedder = shedder
        self._stream_counts = {"api": 0, "health": 0}
        self._read_start_times: dict[Any, float] = {}  # By the task that awaits the message.

    def authorize_call(self, context: Context, roles: frozenset[Role]) -> None:
        if self._access.is_required:
            metadata: Any = context.invocation_metadata()
            authorization = dict(metadata).get("authorization", "")
            names = () if authorization else context.auth_context().get("x509_common_name", ())
            common_name = next(iter(names), b"").decode(errors="replace")
            self._access.authorize_call(roles, authorization, common_name)

    async def read_request(self, context: Context) -> Any:
        """Return the message of a unary call, which counts as load only once it has arrived."""
        self._shedder.excluded_call_count += 1  # Inlined `exclude_call`: this is the hot path.
        try:
            message = await self._read_message(context)
        finally:
            self._shedder.excluded_call_count -= 1
        if message is grpc.aio.EOF:
            raise RpcStatusError(StatusCode.INVALID_ARGUMENT, "The call has no request message.")
        return message

    @contextmanager
    def reserve_stream(self, pool: Literal["api", "health"] = "api") -> Iterator[None]:
        """Each pool has `max_streams` slots, so anonymous health streams cannot block the API."""
        if self._stream_counts[pool] >= self._max_streams:
            message = f"The gateway has max_streams ({self._max_streams}) streams. Retry later."
            raise RpcStatusError(StatusCode.RESOURCE_EXHAUSTED, message)
        self._stream_counts[pool] += 1
        try:
            with self._shedder.exclude_call():
                yield
        finally:
            self._stream_counts[pool] -= 1

    async def read_stream(self, context: Context, roles: frozenset[Role]) -> AsyncIterator[Any]:
        """Authorize each message, and the end of the stream, which commits a snapshot."""
        while True:
            message = await self._read_message(context)
            self.authorize_call(context, roles)
            if message is grpc.aio.EOF:
                return
            yield message

    async def cancel_expired_reads(self) -> None:
        """Enforce the idle timeout. A periodic sweep is cheaper than one timer per message."""
        cutoff = time.monotonic() - self._timeout_seconds
        for task in [task for task, start in self._read_start_times.items() if start < cutoff]:
            del self._read_start_times[task]
            task.cancel()

    async def _read_message(self, context: Context) -> Any:
        task: Any = asyncio.current_task()
        self._read_start_times[task] = time.monotonic()
        try:
            return await context.read()
        except asyncio.CancelledError:
            if task in self._read_start_times or task.uncancel():  # Cancelled by gRPC.
                raise
            raise RpcStatusError(
                StatusCode.DEADLINE_EXCEEDED,
                "No message arrived within grpc_idle_timeout_seconds "
                f"({self._timeout_seconds:g}). Start a new call.",
            ) from None
        finally:
            self._read_start_times.pop(task, None)
