"""Wraps every call, on any transport: load shedding, validation, metrics and status codes."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing
from typing import Any

from google.protobuf.message import Message
from grpc import StatusCode

from canship.core.errors import InvalidInputError
from canship.server import metrics
from canship.server.services.id_fields import normalize_request
from canship.server.transport.methods import METHODS, Handler, RpcMethod
from canship.server.transport.status import RpcStatusError, convert_error

MAX_REQUEST_BYTES = 16 * 2**20
LARGE_BYTES = 2**16  # A larger message is processed on a thread, not on the event loop.


class Dispatcher:
    def __init__(self, handlers: Mapping[str, Handler], max_in_flight: int) -> None:
        self._handlers = handlers
        self._ok_histograms = {name: metrics.CALL_SECONDS.labels(name, "OK") for name in METHODS}
        self._free_slots = max_in_flight

    async def dispatch_call(self, method: RpcMethod, request: Any, shed: bool = False) -> Message:
        """`request` is a message, or a stream of them. Raises only RpcStatusError."""
        start_time = time.perf_counter()
        is_unary = not method.is_streaming  # Streams are limited by max_streams.
        self._free_slots -= is_unary
        try:
            if shed or (is_unary and self._free_slots < 0):
                raise RpcStatusError(
                    StatusCode.RESOURCE_EXHAUSTED, "The gateway is overloaded. Retry shortly."
                )
            request = await _validate_request(request) if is_unary else _validate_stream(request)
            reply: Message = await self._handlers[method.name](request)
        except asyncio.CancelledError:  # The client cancelled, or the deadline expired.
            _record_status(method, StatusCode.CANCELLED, start_time)
            raise
        except Exception as error:
            failure = convert_error(error, method.name)
            _record_status(method, failure.code, start_time)
            raise failure from None
        finally:
            self._free_slots += is_unary
        self._ok_histograms[method.name].observe(time.perf_counter() - start_time)
        return reply

    async def stream_replies(self, method: RpcMethod, request: Message) -> AsyncGenerator[Message]:
        """Yield the replies of a server stream. Raises only RpcStatusError."""
        start_time, code = time.perf_counter(), StatusCode.CANCELLED
        try:
            request = normalize_request(await _validate_request(request))
            async with aclosing(self._handlers[method.name](request)) as replies:
                async for reply in replies:
                    yield reply
            code = StatusCode.OK
        except Exception as error:
            failure = convert_error(error, method.name)
            code = failure.code
            raise failure from None
        finally:
            _record_status(method, code, start_time)


def add_id_normalization(handler: Handler) -> Handler:
    async def handle_request(request: Message) -> Any:
        if request.ByteSize() > LARGE_BYTES:
            return await handler(await asyncio.to_thread(normalize_request, request))
        return await handler(normalize_request(request))

    return handle_request


def _record_status(method: RpcMethod, code: StatusCode, start_time: float) -> None:
    metrics.CALL_SECONDS.labels(method.name, code.name).observe(time.perf_counter() - start_time)


async def _validate_request(request: Message) -> Message:
    # PostgreSQL cannot store NUL. Most requests have no zero byte at all, and skip the search.
    if b"\0" in (data := request.SerializeToString()):
        if len(data) > LARGE_BYTES:
            field = await asyncio.to_thread(_find_nul_field, request)
        else:
            field = _find_nul_field(request)
        if field:
            raise InvalidInputError(f"{field} contains a NUL character. Remove it.")
    return request


async def _validate_stream(requests: AsyncIterator[Message]) -> AsyncIterator[Message]:
    async for request in requests:
        yield await _validate_request(request)
        del request  # An idle stream must not keep its last message in memory.


def _find_nul_field(message: Message) -> str | None:
    for field, value in message.ListFields():
        values = value if field.is_repeated else [value]
        if field.type == field.TYPE_STRING and "\0" in "".join(values):
            return str(field.name)
        if field.message_type and (inner := next(filter(None, map(_find_nul_field, values)), "")):
            return f"{field.name}.{inner}"
    return None
