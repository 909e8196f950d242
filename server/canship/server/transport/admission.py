"""Bounds the memory that requests use before and while they are parsed, on any transport."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AbstractAsyncContextManager, aclosing, nullcontext
from typing import Any

from google.protobuf.message import DecodeError, Message
from grpc import StatusCode

from canship.server.transport.dispatch import LARGE_BYTES, Dispatcher
from canship.server.transport.json_codec import parse_json
from canship.server.transport.methods import RpcMethod
from canship.server.transport.row_counts import count_binary_rows, count_json_rows
from canship.server.transport.status import RpcStatusError

UPLOAD_METHOD_NAMES = frozenset({"PutMasterData", "PutSnapshot", "StreamSnapshot"})
MAX_CONCURRENT_UPLOADS = 4  # Unary uploads, and as many streaming ones.
MAX_MESSAGE_ROWS = 100_000  # For all other methods, whose services set lower limits.
# Allows for the messages that enclose the rows. The service enforces max_upload_rows exactly.
_ENVELOPE_ROW_ALLOWANCE = 1_000


class AdmissionController:
    def __init__(self, dispatcher: Dispatcher, timeout_seconds: float, max_rows: int) -> None:
        self._dispatcher = dispatcher
        self._slot_timeout_seconds = timeout_seconds
        self._max_upload_rows = max_rows
        # Keyed by `RpcMethod.is_streaming`, so that idle streams cannot delay unary uploads.
        self._upload_slots = {
            key: asyncio.Semaphore(MAX_CONCURRENT_UPLOADS) for key in (False, True)
        }
        self._large_upload_lock = asyncio.Lock()

    async def acquire_upload_slot(self, method: RpcMethod) -> None:
        """Call before reading an upload, so that queued requests are buffered by the client."""
        try:
            async with asyncio.timeout(self._slot_timeout_seconds):
                await self._upload_slots[method.is_streaming].acquire()
        except TimeoutError:
            message = f"{MAX_CONCURRENT_UPLOADS} other uploads are still in progress. Retry later."
            raise RpcStatusError(StatusCode.RESOURCE_EXHAUSTED, message) from None

    def release_upload_slot(self, method: RpcMethod) -> None:
        self._upload_slots[method.is_streaming].release()

    async def call_unary(
        self, method: RpcMethod, data: bytes, is_json: bool = False, shed: bool = False
    ) -> Message:
        if len(data) <= LARGE_BYTES:
            request = _parse_request(method, data, is_json)
            return await self._dispatcher.dispatch_call(method, request, shed)
        async with self._get_lock(method):
            request = await asyncio.to_thread(self._parse_large_request, method, data, is_json)
            return await self._dispatcher.dispatch_call(method, request, shed)

    async def call_streaming(self, method: RpcMethod, messages: AsyncIterator[bytes]) -> Message:
        async def parse_messages() -> AsyncGenerator[Message]:
            async for data in messages:
                if len(data) <= LARGE_BYTES:
                    yield _parse_request(method, data, is_json=False)
                    continue
                async with self._get_lock(method):
                    yield await asyncio.to_thread(self._parse_large_request, method, data, False)

        async with aclosing(parse_messages()) as requests:
            return await self._dispatcher.dispatch_call(method, requests)

    def stream_replies(
        self, method: RpcMethod, data: bytes, is_json: bool = False
    ) -> AsyncGenerator[Message]:
        if len(data) > LARGE_BYTES:  # The stream would keep it in memory.
            message = f"The request has more than {LARGE_BYTES:,} bytes."
            raise RpcStatusError(StatusCode.INVALID_ARGUMENT, message)
        return self._dispatcher.stream_replies(method, _parse_request(method, data, is_json))

    def _get_lock(self, method: RpcMethod) -> AbstractAsyncContextManager[None]:
        """Only one large upload message at a time exists in its parsed form."""
        return self._large_upload_lock if method.name in UPLOAD_METHOD_NAMES else nullcontext()

    def _parse_large_request(self, method: RpcMethod, data: bytes, is_json: bool) -> Message:
        if method.name in UPLOAD_METHOD_NAMES:
            max_rows = self._max_upload_rows
            limit = max_rows + _ENVELOPE_ROW_ALLOWANCE
            remedy = "Split it, or increase the setting max_upload_rows."
        else:
            limit = max_rows = MAX_MESSAGE_ROWS
            remedy = "Split it into several requests."
        descriptor: Any = method.request.DESCRIPTOR
        row_count = count_json_rows(data) if is_json else count_binary_rows(data, descriptor, limit)
        if row_count > limit:
            message = f"The request has more than {max_rows:,} rows. {remedy}"
            raise RpcStatusError(StatusCode.INVALID_ARGUMENT, message)
        return _parse_request(method, data, is_json)


def _parse_request(method: RpcMethod, data: bytes, is_json: bool) -> Message:
    if is_json:
        return parse_json(data, method.request)
    try:
        return method.request.FromString(data)
    except DecodeError:
        message = f"The request is not a valid {method.request.__name__}."
        raise RpcStatusError(StatusCode.INVALID_ARGUMENT, message) from None
