"""Iterates over promise events, and resumes from the last cursor when the stream breaks.

Each iterator first yields None, once the gateway has replied. The clients consume that, so that a
subscription has begun, or has failed, when `watch_promises` returns.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, Generator
from typing import Any

import grpc

from canship.clients.conversion import parse_message

_RECONNECT_SECONDS = 0.5
_TRANSIENT_CODES = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.RESOURCE_EXHAUSTED)


def iterate_events(stub: Any, request: Any, should_retry: bool) -> Generator[Any]:
    is_started = False
    while True:
        replies = stub(request)
        try:
            for reply in replies:
                if not is_started:
                    is_started = True
                    yield None
                yield from map(parse_message, reply.events)
                request.cursor = reply.cursor
            return
        except grpc.RpcError as error:
            if not (is_started and should_retry and error.code() in _TRANSIENT_CODES):
                raise
        finally:
            replies.cancel()
        time.sleep(_RECONNECT_SECONDS)


async def iterate_events_async(stub: Any, request: Any, should_retry: bool) -> AsyncGenerator[Any]:
    is_started = False
    while True:
        replies = stub(request)
        try:
            async for reply in replies:
                if not is_started:
                    is_started = True
                    yield None
                for event in reply.events:
                    yield parse_message(event)
                request.cursor = reply.cursor
            return
        except grpc.RpcError as error:
            if not (is_started and should_retry and error.code() in _TRANSIENT_CODES):
                raise
        finally:
            replies.cancel()
        await asyncio.sleep(_RECONNECT_SECONDS)
