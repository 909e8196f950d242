"""The Connect protocol, in JSON or binary, with the console, the metrics and the probes."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from connectrpc.code import Code
from connectrpc.errors import ConnectError
from connectrpc.method import IdempotencyLevel, MethodInfo, StreamType
from connectrpc.request import RequestContext
from connectrpc.server import ConnectASGIApplication, Endpoint
from google.protobuf.message import Message
from grpc import StatusCode
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from canship.server.addresses import is_loopback
from canship.server.console.routes import CONSOLE_ROUTES
from canship.server.transport.access import AccessControl
from canship.server.transport.admission import UPLOAD_METHOD_NAMES, AdmissionController
from canship.server.transport.dispatch import LARGE_BYTES, MAX_REQUEST_BYTES
from canship.server.transport.json_codec import PassthroughCodec, RequestBody
from canship.server.transport.methods import METHODS, READ_ROLES, RpcMethod
from canship.server.transport.reply_json import encode_reply
from canship.server.transport.status import RpcStatusError

HTTP_METHODS = [method for method in METHODS.values() if not method.is_streaming]


def create_http_app(
    admission: AdmissionController,
    access: AccessControl,
    collect_metrics: Callable[[], bytes],
    is_ready: Callable[[], bool],
) -> Starlette:
    def get_metrics(request: Request) -> Response:
        try:
            access.authorize_call(READ_ROLES, request.headers.get("authorization", ""))
        except RpcStatusError as failure:
            status = 401 if failure.code is StatusCode.UNAUTHENTICATED else 403
            return PlainTextResponse(failure.message, status)
        return Response(collect_metrics(), media_type=CONTENT_TYPE_LATEST)

    async def get_readiness(_: Request) -> Response:
        return PlainTextResponse("ready") if is_ready() else PlainTextResponse("not ready", 503)

    api: Any = _ConnectApplication(admission, access)
    return Starlette(
        routes=[
            *(Route(method.path, api, methods=["POST"]) for method in HTTP_METHODS),
            Route("/metrics", get_metrics),
            Route("/ready", get_readiness),
            *CONSOLE_ROUTES,
        ],
        middleware=[Middleware(_SameOriginMiddleware, access)],
    )


class _ConnectApplication(ConnectASGIApplication[None]):
    def __init__(self, admission: AdmissionController, access: AccessControl) -> None:
        endpoints: Any = {m.path: _create_endpoint(m, admission, access) for m in HTTP_METHODS}
        codecs: Any = [PassthroughCodec("json"), PassthroughCodec("proto")]
        super().__init__(
            service=None,
            endpoints=lambda _: endpoints,
            interceptors=[_AdmissionInterceptor(admission, access)],
            read_max_bytes=MAX_REQUEST_BYTES,
            codecs=codecs,
        )

    @property
    def path(self) -> str:
        return "/"

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        media_type = Headers(scope=scope).get("content-type", "").partition("+")[0]
        if media_type == "application/grpc":  # It needs trailers, which Uvicorn cannot send.
            response = PlainTextResponse(
                "Send application/grpc to the gRPC port (--listen).",
                415,
                {"accept-post": "application/json, application/proto"},
            )
            await response(scope, receive, send)
        else:
            await super().__call__(scope, receive, send)


def _create_endpoint(
    method: RpcMethod, admission: AdmissionController, access: AccessControl
) -> Endpoint[RequestBody, bytes]:
    async def handle_call(body: RequestBody, context: RequestContext[Any, Any]) -> bytes:
        try:
            # Again, since the token may have been revoked while the body was being received.
            access.authorize_call(method.roles, context.request_headers.get("authorization", ""))
            reply = await admission.call_unary(method, body.data, body.is_json)
        except RpcStatusError as failure:
            raise _create_connect_error(failure) from None
        return await _serialize_reply(reply, body.is_json)

    async def stream_replies(
        body: RequestBody, context: RequestContext[Any, Any]
    ) -> AsyncIterator[bytes]:
        authorization = context.request_headers.get("authorization", "")
        try:
            async with aclosing(admission.stream_replies(method, *body)) as replies:
                async for reply in replies:
                    access.authorize_call(method.roles, authorization)
                    yield await _serialize_reply(reply, body.is_json)
        except RpcStatusError as failure:
            raise _create_connect_error(failure) from None

    info: Any = MethodInfo(
        name=method.name,
        service_name=method.service,
        input=method.request,
        output=method.reply,
        idempotency_level=IdempotencyLevel.UNKNOWN,
        stream_type=StreamType.SERVER_STREAM if method.has_reply_stream else StreamType.UNARY,
    )
    if method.has_reply_stream:
        return Endpoint.server_stream(info, stream_replies)
    return Endpoint.unary(info, handle_call)


async def _serialize_reply(reply: Message, is_json: bool) -> bytes:
    if not is_json:
        return reply.SerializeToString()
    if reply.ByteSize() > LARGE_BYTES:
        return await asyncio.to_thread(encode_reply, reply)
    return encode_reply(reply)


@dataclass
class _AdmissionInterceptor:
    """Before the body is read, authorizes the call, and acquires a slot if it is an upload."""

    admission: AdmissionController
    access: AccessControl

    async def on_start(self, context: RequestContext[Any, Any]) -> RpcMethod:
        method = METHODS[context.method.name]
        authorization = context.request_headers.get("authorization", "")
        try:
            self.access.authorize_call(method.roles, authorization)
            if method.name in UPLOAD_METHOD_NAMES:
                await self.admission.acquire_upload_slot(method)
        except RpcStatusError as failure:
            raise _create_connect_error(failure) from None
        return method

    async def on_end(self, method: RpcMethod, *_: object) -> None:
        if method.name in UPLOAD_METHOD_NAMES:
            self.admission.release_upload_slot(method)


def _create_connect_error(failure: RpcStatusError) -> ConnectError:
    return ConnectError(Code[failure.code.name], failure.message)


class _SameOriginMiddleware:
    """Rejects cross-origin requests, including DNS rebinding to a loopback gateway."""

    def __init__(self, app: ASGIApp, access: AccessControl) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._is_same_origin(Headers(scope=scope)):
            await self._app(scope, receive, send)
        else:
            response = PlainTextResponse("Cross-origin requests are not allowed.", 403)
            await response(scope, receive, send)

    def _is_same_origin(self, headers: Headers) -> bool:
        host = headers.get("host", "")
        if "origin" in headers and headers["origin"].partition("://")[2] != host:
            return False
        try:
            return self._access.is_required or is_loopback(urlsplit(f"//{host}").hostname or "")
        except ValueError:
            return False
