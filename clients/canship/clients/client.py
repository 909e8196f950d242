"""The sync and async clients: methods that take and return Python values, and the typed stubs."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from typing import TYPE_CHECKING, Any, Self, Unpack

import grpc

from canship.clients.calls import AsyncPager, Pager, add_call_methods
from canship.clients.connection import DEFAULT_ADDRESS, Options, PreparedChannel, open_channel
from canship.clients.conversion import Record, build_message, parse_message
from canship.clients.watching import iterate_events, iterate_events_async
from canship.v1 import (
    decisions_pb2_grpc,
    directory_pb2_grpc,
    event_pb2_grpc,
    ingest_pb2_grpc,
    model_pb2_grpc,
    prediction_pb2_grpc,
    promise_pb2_grpc,
    recommendation_pb2_grpc,
)
from canship.v1.event_pb2 import WatchPromisesRequest


class _BaseClient:
    def __init__(self, grpc_module: Any, address: str, options: Options) -> None:
        self._channel = open_channel(grpc_module, address, options)
        channel: Any = PreparedChannel(self._channel, options)
        self.channel = channel
        self._should_retry = options.get("retry", True)
        self.recommendations = recommendation_pb2_grpc.RecommendationServiceStub(channel)
        self.promises = promise_pb2_grpc.PromiseServiceStub(channel)
        self.decisions = decisions_pb2_grpc.DecisionServiceStub(channel)
        self.ingest = ingest_pb2_grpc.IngestServiceStub(channel)
        self.models = model_pb2_grpc.ModelServiceStub(channel)
        self.directory = directory_pb2_grpc.DirectoryServiceStub(channel)
        self.events = event_pb2_grpc.EventServiceStub(channel)
        self.predictions = prediction_pb2_grpc.PredictionServiceStub(channel)

    if TYPE_CHECKING:  # See `add_call_methods`.

        def __getattr__(self, name: str) -> Callable[..., Any]: ...


class Client(_BaseClient):
    """A blocking, thread-safe client. Failed calls raise `grpc.RpcError`.

    Each unary RPC is a method in snake case, such as `check({"SEAL": 4}, customer_id="C1001")`.
    """

    _pager_class = Pager
    _convert_reply = staticmethod(parse_message)

    recommendations: recommendation_pb2_grpc.RecommendationServiceStub
    promises: promise_pb2_grpc.PromiseServiceStub
    decisions: decisions_pb2_grpc.DecisionServiceStub
    ingest: ingest_pb2_grpc.IngestServiceStub
    models: model_pb2_grpc.ModelServiceStub
    directory: directory_pb2_grpc.DirectoryServiceStub
    events: event_pb2_grpc.EventServiceStub
    predictions: prediction_pb2_grpc.PredictionServiceStub

    def __init__(self, address: str = DEFAULT_ADDRESS, **options: Unpack[Options]) -> None:
        super().__init__(grpc, address, options)

    def watch_promises(self, cursor: str | None = None, **fields: Any) -> Generator[Record]:
        """Subscribe now, and return the events. `fields` are those of WatchPromisesRequest."""
        request = build_message(WatchPromisesRequest.DESCRIPTOR, {"cursor": cursor, **fields})
        events = iterate_events(self.events.WatchPromises, request, self._should_retry)
        next(events)
        return events

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_BaseClient):
    """An asyncio client with the same methods. Create it in the event loop that uses it."""

    _pager_class = AsyncPager

    recommendations: recommendation_pb2_grpc.RecommendationServiceAsyncStub
    promises: promise_pb2_grpc.PromiseServiceAsyncStub
    decisions: decisions_pb2_grpc.DecisionServiceAsyncStub
    ingest: ingest_pb2_grpc.IngestServiceAsyncStub
    models: model_pb2_grpc.ModelServiceAsyncStub
    directory: directory_pb2_grpc.DirectoryServiceAsyncStub
    events: event_pb2_grpc.EventServiceAsyncStub
    predictions: prediction_pb2_grpc.PredictionServiceAsyncStub

    def __init__(self, address: str = DEFAULT_ADDRESS, **options: Unpack[Options]) -> None:
        super().__init__(grpc.aio, address, options)

    async def watch_promises(
        self, cursor: str | None = None, **fields: Any
    ) -> AsyncGenerator[Record]:
        """Subscribe now, and return the events. `fields` are those of WatchPromisesRequest."""
        request = build_message(WatchPromisesRequest.DESCRIPTOR, {"cursor": cursor, **fields})
        events = iterate_events_async(self.events.WatchPromises, request, self._should_retry)
        await anext(events)
        return events

    async def close(self) -> None:
        await self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _convert_reply(self, reply: Awaitable[Any]) -> Record:
        return parse_message(await reply)


add_call_methods(_BaseClient)
