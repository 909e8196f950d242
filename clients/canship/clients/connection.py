"""The channel of both clients: TLS, a bearer token, deadlines, retries and request ids."""

import ipaddress
import json
import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypedDict
from urllib.parse import urlsplit

import grpc

from canship.v1.ingest_pb2 import StreamSnapshotRequest

DEFAULT_ADDRESS = "127.0.0.1:50051"

# Every call is safe to retry: it is read-only, or idempotent by its request id.
_RETRY_POLICY = {
    "maxAttempts": 5,
    "initialBackoff": "0.2s",
    "maxBackoff": "2s",
    "backoffMultiplier": 2,
    "retryableStatusCodes": ["UNAVAILABLE", "RESOURCE_EXHAUSTED"],
}
_SERVICE_CONFIG = {
    "loadBalancingConfig": [{"round_robin": {}}],
    "methodConfig": [{"name": [{}], "retryPolicy": _RETRY_POLICY}],
}


class BadOption(ValueError):
    """A client option is unknown or invalid."""


class Options(TypedDict, total=False):
    """A client's keyword arguments."""

    token: str | None
    timeout: float  # Seconds for a unary call with its retries. Default 30.
    retry: bool  # Default True.
    tls: bool  # Default: on, except for a loopback address without the files below.
    ca: Path | str | None  # Default: the public root CAs.
    certificate: Path | str | None
    key: Path | str | None


def open_channel(grpc_module: Any, address: str, options: Options) -> Any:
    """`grpc_module` is `grpc` or `grpc.aio`."""
    if unknown := options.keys() - Options.__optional_keys__:
        raise BadOption(f"Unknown client option {min(unknown)!r}.")
    files = [options.get("ca"), options.get("key"), options.get("certificate")]
    if bool(files[1]) != bool(files[2]):
        raise BadOption("A client certificate requires both `certificate` and `key`.")
    arguments = [
        ("grpc.service_config", json.dumps(_SERVICE_CONFIG)),
        ("grpc.enable_retries", int(options.get("retry", True))),
        ("grpc.max_reconnect_backoff_ms", 2_000),  # gRPC would wait up to two minutes.
        # Otherwise a stream, which has no deadline, would wait forever on a dead gateway.
        ("grpc.keepalive_time_ms", 30_000),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.max_receive_message_length", -1),
        ("grpc.use_local_subchannel_pool", 1),  # A connection for each client.
        # gRPC would send even loopback calls to grpc_proxy, https_proxy or http_proxy.
        ("grpc.enable_http_proxy", int(not _is_local_target(address))),
    ]
    if not options.get("tls", any(files) or not _is_loopback(address)):
        return grpc_module.insecure_channel(address, arguments)
    pems = [Path(file).read_bytes() if file else None for file in files]
    return grpc_module.secure_channel(address, grpc.ssl_channel_credentials(*pems), arguments)


class PreparedChannel:
    """Wraps a sync or async channel for the generated stubs."""

    def __init__(self, channel: Any, options: Options) -> None:
        self._channel = channel
        self._timeout = options.get("timeout", 30)
        token = (options.get("token") or "").strip()  # A file may add a newline.
        if not (token.isascii() and token.isprintable()):
            raise BadOption("The token contains characters that are not printable ASCII.")
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()

    def unary_unary(self, path: str, **options: Any) -> "_MultiCallable":
        create_stub = partial(self._channel.unary_unary, path, **options)
        return _MultiCallable(create_stub, self._timeout, self._metadata)

    def unary_stream(self, path: str, **options: Any) -> "_MultiCallable":
        create_stub = partial(self._channel.unary_stream, path, **options)
        return _MultiCallable(create_stub, None, self._metadata)

    def stream_unary(self, path: str, **options: Any) -> "_MultiCallable":
        create_stub = partial(self._channel.stream_unary, path, **options)
        return _MultiCallable(create_stub, None, self._metadata)  # A stream may last for hours.


@dataclass(repr=False)
class _MultiCallable:
    create_stub: Callable[..., Any]
    timeout: float | None
    metadata: tuple[tuple[str, str], ...]

    def __post_init__(self) -> None:
        self.future = partial(self._run_call, "future")
        self.with_call = partial(self._run_call, "with_call")

    def __call__(self, request: Any, timeout: float | None = None, **options: Any) -> Any:
        return self._run_call("__call__", request, timeout, **options)

    def _run_call(
        self, mode: str, request: Any, timeout: float | None = None, **options: Any
    ) -> Any:
        options["timeout"] = self.timeout if timeout is None else timeout
        options["metadata"] = (*self.metadata, *(options.get("metadata") or ()))
        stub = self.create_stub(request_serializer=_create_serializer())
        return getattr(stub, mode)(request, **options)


def _create_serializer() -> Callable[[Any], bytes]:
    """Return one call's serializer. It sets empty request ids in place, so resends are replays."""
    is_first = True

    def serialize_request(message: Any) -> bytes:
        nonlocal is_first
        # A snapshot has one id, in its first chunk.
        is_first_chunk = is_first and isinstance(message, StreamSnapshotRequest)
        owner = message.chunk if is_first_chunk else message
        is_first = False
        if getattr(owner, "request_id", None) == "":
            owner.request_id = uuid.uuid4().hex
        data: bytes = message.SerializeToString()
        return data

    return serialize_request


def _is_local_target(target: str) -> bool:
    """Whether a gRPC target, with or without a resolver scheme, addresses only this host."""
    addresses = re.sub(r"^(dns|ipv4|ipv6):(//[^/]*)?/?", "", target).split(",")
    return all(
        _is_loopback(address) or address.startswith(("0.0.0.0:", "[::]:")) for address in addresses
    )


def _is_loopback(address: str) -> bool:
    try:
        host = urlsplit(f"//{address}").hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
