"""Listen addresses, listening sockets and TLS contexts."""

import ipaddress
import socket
import ssl
from contextlib import suppress
from urllib.parse import urlsplit

from canship.core.errors import InvalidInputError
from canship.core.settings.serving import DEFAULT_HTTP, DEFAULT_LISTEN, ServingSettings, TlsSettings


def split_address(address: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port is not None and parts.netloc == address:
            return parts.hostname, parts.port
    raise InvalidInputError(
        f"Invalid address {address!r}; expected HOST:PORT, such as {DEFAULT_LISTEN}."
    )


def replace_port(address: str, port: int) -> str:
    return f"{address.rpartition(':')[0]}:{port}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def get_http_address(settings: ServingSettings) -> str:
    """A non-default `listen` implies a free HTTP port, so that gateways can share a host."""
    return settings.http or (DEFAULT_HTTP if settings.listen == DEFAULT_LISTEN else "127.0.0.1:0")


def is_exposed(settings: ServingSettings) -> bool:
    hosts = [split_address(address)[0] for address in (settings.listen, get_http_address(settings))]
    return settings.behind_tls_proxy or not all(map(is_loopback, hosts))


def create_gateway_tls_context(settings: ServingSettings) -> ssl.SSLContext | None:
    """Also rejects settings that would accept plaintext on a non-loopback address."""
    context = create_tls_context(settings)
    if context is None and is_exposed(settings) and not settings.behind_tls_proxy:
        raise InvalidInputError(
            "A non-loopback address requires TLS. Set tls_certificate and tls_key, "
            "or behind_tls_proxy if a proxy terminates TLS for this gateway."
        )
    return context


def create_tls_context(settings: TlsSettings) -> ssl.SSLContext | None:
    if not (settings.tls_certificate or settings.tls_key or settings.tls_client_ca):
        return None
    if not (settings.tls_certificate and settings.tls_key):
        raise InvalidInputError(
            "TLS requires both tls_certificate and tls_key. Set the missing one."
        )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(settings.tls_certificate, settings.tls_key, password="")
        if settings.tls_client_ca:
            context.load_verify_locations(settings.tls_client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
    except ssl.SSLError as error:
        raise InvalidInputError(
            f"Invalid TLS files; expected PEM, and in tls_key the unencrypted key: {error}"
        ) from error
    return context


def create_listening_socket(address: str, reuse_port: bool = False) -> socket.socket:
    host, port = split_address(address)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, reuse_port=reuse_port)
    except OSError as error:
        message = f"Cannot listen on {address}: {error.strerror}. Use another --listen or --http."
        raise InvalidInputError(message) from error
