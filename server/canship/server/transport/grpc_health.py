"""The gRPC health service. It needs no credential."""

from collections.abc import Awaitable, Callable
from operator import methodcaller
from typing import Any

import grpc
from grpc_health.v1 import health
from grpc_health.v1 import health_pb2 as api

from canship.server.transport.grpc_reader import Context, RequestReader
from canship.server.transport.methods import SERVICES
from canship.server.transport.status import RpcStatusError

HEALTH_SERVICE_NAMES = ("", *(service.full_name for service in SERVICES))

_Status = api.HealthCheckResponse
_Behavior = Callable[[Any, Context], Awaitable[Any]]


class HealthReporter:
    """RecommendationService serves from memory. All other services depend on `is_ready`."""

    def __init__(self, is_ready: Callable[[], bool]) -> None:
        self.is_ready = is_ready
        self.servicer = health.aio.HealthServicer()
        self._was_ready: bool | None = None

    async def publish_status(self) -> None:
        if (is_ready := self.is_ready()) != self._was_ready:
            self._was_ready = is_ready
            for name in HEALTH_SERVICE_NAMES:
                is_serving = is_ready or name.endswith("RecommendationService")
                status = _Status.SERVING if is_serving else _Status.NOT_SERVING
                await self.servicer.set(name, status)


def create_health_handler(servicer: Any, reader: RequestReader) -> grpc.GenericRpcHandler:
    """`servicer` is a `health.aio.HealthServicer`, which does not implement List."""

    async def list_statuses(_: object, context: Context) -> api.HealthListResponse:
        statuses = {
            name: await servicer.Check(api.HealthCheckRequest(service=name), context)
            for name in HEALTH_SERVICE_NAMES
        }
        return api.HealthListResponse(statuses=statuses)

    async def watch_status(request: api.HealthCheckRequest, context: Context) -> None:
        with reader.reserve_stream("health"):
            await servicer.Watch(request, context)

    def add_read_timeout(behavior: _Behavior) -> _Behavior:
        async def handle_call(_: object, context: Context) -> Any:
            try:
                return await behavior(await reader.read_request(context), context)
            except RpcStatusError as failure:
                await context.abort(failure.code, failure.message)

        return handle_call

    methods: Any = {
        "Check": (grpc.stream_unary_rpc_method_handler, servicer.Check, api.HealthCheckRequest),
        "List": (grpc.stream_unary_rpc_method_handler, list_statuses, api.HealthListRequest),
        "Watch": (grpc.stream_stream_rpc_method_handler, watch_status, api.HealthCheckRequest),
    }
    handlers = {
        name: create_handler(
            add_read_timeout(behavior), request_type.FromString, methodcaller("SerializeToString")
        )
        for name, (create_handler, behavior, request_type) in methods.items()
    }
    return grpc.method_handlers_generic_handler(health.SERVICE_NAME, handlers)
