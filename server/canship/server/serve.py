"""Runs one worker: the gateway with its gRPC and HTTP servers, through graceful shutdown."""

import asyncio
import faulthandler
import gc
import math
import signal
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import uvicorn

from canship.core.errors import InvalidInputError, UnavailableError
from canship.core.settings import Settings
from canship.server import addresses
from canship.server.gateway import Gateway
from canship.server.logs import configure_json_logging
from canship.server.periodic import PeriodicTask
from canship.server.push.webhook_coordinator import COORDINATION_SECONDS, WebhookCoordinator
from canship.server.services.mappers.events import encode_webhook_body
from canship.server.transport.access import AccessControl
from canship.server.transport.admission import AdmissionController
from canship.server.transport.dispatch import Dispatcher
from canship.server.transport.grpc_health import HealthReporter
from canship.server.transport.grpc_server import create_grpc_server
from canship.server.transport.http_app import create_http_app
from canship.server.transport.http_protocol import IdleConnections, TimeoutHttpProtocol
from canship.server.transport.methods import METHODS

GRACE_SECONDS = 10
STOP_SECONDS = 15
# Writers block executor threads while an import holds the write lock. With few cores they would
# exhaust asyncio's default pool, and starve reads.
_EXECUTOR_THREADS = 32


@dataclass(frozen=True)
class Endpoints:
    grpc: str
    http: str


def serve_worker(settings: Settings, on_ready: Callable[[Endpoints], None]) -> None:
    """Serve until SIGTERM or SIGINT. Calls in flight then have `GRACE_SECONDS` to finish.

    After `STOP_SECONDS` the process dumps each thread's traceback and exits with status 1.
    """

    async def serve_until_signal() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()

        def handle_signal(*_: object) -> None:
            # A thread blocked on the store, or gRPC's shutdown, can exceed any grace period.
            faulthandler.dump_traceback_later(STOP_SECONDS, exit=True)
            loop.call_soon_threadsafe(stop.set)

        async with run_gateway(settings) as endpoints:
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, handle_signal)
            gc.freeze()  # Otherwise each full collection would traverse all of torch's objects.
            gc.set_threshold(20_000)  # Reference counting frees a batch's objects.
            on_ready(endpoints)
            await stop.wait()

    configure_json_logging()
    if sys.platform == "win32":
        asyncio.run(serve_until_signal())
    else:
        import uvloop

        uvloop.run(serve_until_signal())


@asynccontextmanager
async def run_gateway(settings: Settings) -> AsyncIterator[Endpoints]:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_EXECUTOR_THREADS))
    tls = addresses.create_gateway_tls_context(settings)
    http_address = addresses.get_http_address(settings)
    async with AsyncExitStack() as stack:
        gateway = Gateway(settings)
        stack.push_async_callback(gateway.close)
        access = AccessControl(gateway.store, is_required=addresses.is_exposed(settings))
        if not access.is_accessible:
            raise InvalidInputError(
                "This gateway requires authentication, but has no active credential. "
                "Run `canship access grant NAME --role ROLE` first."
            )
        handlers = {name: await gateway.get_handler(method) for name, method in METHODS.items()}
        await gateway.warm_up_scorers()
        health = HealthReporter(lambda: gateway.is_store_writable)
        await health.publish_status()
        idle_connections = IdleConnections(
            settings.http_idle_timeout_seconds, settings.max_idle_http_connections
        )
        dispatcher = Dispatcher(handlers, settings.max_in_flight)
        upload_limits = settings.grpc_idle_timeout_seconds, settings.max_upload_rows
        admission = AdmissionController(dispatcher, *upload_limits)
        server, grpc_port, reader = create_grpc_server(settings, admission, access, health.servicer)
        webhooks = WebhookCoordinator(
            gateway.store, gateway.event_feed, encode_webhook_body, settings.webhook_timeout_seconds
        )
        stack.push_async_callback(webhooks.close)
        for task in (
            *gateway.create_periodic_tasks(),
            PeriodicTask("Webhook delivery", COORDINATION_SECONDS, webhooks.coordinate_deliveries),
            PeriodicTask.from_blocking("Credential refresh", 0.2, access.refresh_from_store),
            PeriodicTask("Health status update", 0.2, health.publish_status),
            PeriodicTask("HTTP idle timeout", 0.2, idle_connections.close_expired_connections),
            PeriodicTask("gRPC idle timeout", 0.2, reader.cancel_expired_reads),
        ):
            stack.callback(asyncio.create_task(task.run_forever()).cancel)

        listener = addresses.create_listening_socket(http_address, reuse_port=settings.workers > 1)
        stack.enter_context(listener)
        create_protocol: Any = partial(TimeoutHttpProtocol, idle_connections)
        http = _HttpServer(
            uvicorn.Config(
                create_http_app(admission, access, gateway.collect_metrics, health.is_ready),
                http=create_protocol,
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,
                server_header=False,
                timeout_keep_alive=math.ceil(settings.http_idle_timeout_seconds),
                timeout_graceful_shutdown=GRACE_SECONDS,
                ssl_context_factory=(lambda *_: tls) if tls else None,
            )
        )
        await server.start()
        http_task = asyncio.create_task(http.serve([listener]))
        try:
            http_address = addresses.replace_port(http_address, listener.getsockname()[1])
            yield Endpoints(
                addresses.replace_port(settings.listen, grpc_port),
                f"{'https' if tls else 'http'}://{http_address}",
            )
        finally:
            await health.servicer.enter_graceful_shutdown()
            http.should_exit = True
            gateway.event_feed.close()
            await asyncio.gather(server.stop(GRACE_SECONDS), http_task)
            with suppress(UnavailableError):
                await gateway.store_offered_lines()


class _HttpServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # `serve_worker` handles signals for both servers.
