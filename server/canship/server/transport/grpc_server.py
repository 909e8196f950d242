"""The gRPC server, with health checks and reflection."""

from contextlib import ExitStack, aclosing
from typing import Any

import grpc
from google.protobuf.message import Message

from canship.core.errors import InvalidInputError
from canship.core.settings.serving import ServingSettings
from canship.server.transport.access import AccessControl
from canship.server.transport.admission import UPLOAD_METHOD_NAMES, AdmissionController
from canship.server.transport.dispatch import MAX_REQUEST_BYTES
from canship.server.transport.grpc_health import create_health_handler
from canship.server.transport.grpc_reader import Context, RequestReader
from canship.server.transport.grpc_reflection import create_reflection_handlers
from canship.server.transport.load_shedding import LoadShedder
from canship.server.transport.methods import METHODS, SERVICES, RpcMethod
from canship.server.transport.status import RpcStatusError

# Above this many pending calls gRPC returns CANCELLED, which no client retries. Its default of
# 1,000 would be reached before the dispatcher sheds them.
_MAX_PENDING_CALLS = 20_000


def create_grpc_server(
    settings: ServingSettings, admission: AdmissionController, access: AccessControl, health: Any
) -> tuple[grpc.aio.Server, int, RequestReader]:
    """Return the unstarted server, its port, and the reader whose timeout the caller polls.

    `health` is the servicer of a `HealthReporter`.
    """
    server = grpc.aio.server(
        options=[
            ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
            # Bandwidth probing would let gRPC buffer megabytes for each call that waits unread.
            ("grpc.http2.bdp_probe", 0),
            ("grpc.http2.lookahead_bytes", 2**18),
            ("grpc.server.max_pending_requests", _MAX_PENDING_CALLS),
            ("grpc.server.max_pending_requests_hard_limit", _MAX_PENDING_CALLS),
            # By default a dead peer's stream would keep its slot and its rows for two hours.
            ("grpc.keepalive_time_ms", 60_000),
            # gRPC would disconnect a client that pings more often than every five minutes.
            ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
            ("grpc.keepalive_permit_without_calls", 1),
            # On by default, which would let a second gateway receive half of this one's calls.
            ("grpc.so_reuseport", int(settings.workers > 1)),
        ]
    )
    shedder = LoadShedder(settings.max_in_flight)
    reader = RequestReader(settings, access, shedder)
    services = []
    for service in SERVICES:
        handlers = {
            method.name: _create_handler(METHODS[method.name], admission, reader, shedder)
            for method in service.methods
        }
        services.append(grpc.method_handlers_generic_handler(service.full_name, handlers))
    services += create_health_handler(health, reader), *create_reflection_handlers(reader)
    server.add_generic_rpc_handlers(services)
    try:
        if credentials := _load_tls_credentials(settings):
            return server, server.add_secure_port(settings.listen, credentials), reader
        return server, server.add_insecure_port(settings.listen), reader
    except RuntimeError as error:
        message = f"Cannot listen on {settings.listen}. Use another --listen."
        raise InvalidInputError(message) from error


def _create_handler(
    method: RpcMethod, admission: AdmissionController, reader: RequestReader, shedder: LoadShedder
) -> "grpc.RpcMethodHandler[Any, Any]":
    is_upload = method.name in UPLOAD_METHOD_NAMES

    async def call_unary(context: Context) -> Message:
        data = await reader.read_request(context)
        reader.authorize_call(context, method.roles)  # Access may have been revoked meanwhile.
        return await admission.call_unary(method, data, shed=shedder.should_shed_call())

    async def call_unary_upload(context: Context) -> Message:
        with shedder.exclude_call():
            await admission.acquire_upload_slot(method)
        try:
            return await call_unary(context)
        finally:
            admission.release_upload_slot(method)

    async def call_streaming(context: Context) -> Message:
        with reader.reserve_stream(), ExitStack() as stack:
            if is_upload:
                await admission.acquire_upload_slot(method)
                stack.callback(admission.release_upload_slot, method)
            return await admission.call_streaming(method, reader.read_stream(context, method.roles))

    call = call_streaming if method.is_streaming else call_unary_upload if is_upload else call_unary

    async def handle_call(_: object, context: Context) -> bytes:
        try:
            reader.authorize_call(context, method.roles)
            return (await call(context)).SerializeToString()
        except RpcStatusError as failure:
            await context.abort(failure.code, failure.message)

    async def stream_replies(_: object, context: Context) -> None:
        try:
            reader.authorize_call(context, method.roles)
            replies = admission.stream_replies(method, await reader.read_request(context))
            with shedder.exclude_call():
                async with aclosing(replies):
                    async for reply in replies:
                        reader.authorize_call(context, method.roles)
                        await context.write(reply.SerializeToString())  # Waits for the client.
        except RpcStatusError as failure:
            await context.abort(failure.code, failure.message)

    if method.has_reply_stream:
        return grpc.stream_stream_rpc_method_handler(stream_replies)
    # Unary methods too: gRPC would read their request before any check, and with no timeout.
    # Requests arrive as bytes: gRPC would report a malformed one as INTERNAL.
    return grpc.stream_unary_rpc_method_handler(handle_call)


def _load_tls_credentials(settings: ServingSettings) -> grpc.ServerCredentials | None:
    if not (settings.tls_certificate and settings.tls_key):
        return None
    return grpc.ssl_server_credentials(
        [(settings.tls_key.read_bytes(), settings.tls_certificate.read_bytes())],
        root_certificates=settings.tls_client_ca.read_bytes() if settings.tls_client_ca else None,
        require_client_auth=settings.tls_client_ca is not None,
    )
