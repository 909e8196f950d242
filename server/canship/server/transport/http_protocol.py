"""Closes HTTP connections whose clients stall. Uvicorn has a timeout only between requests."""

import asyncio
import time
from collections import OrderedDict
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEADER_BYTES = 2**16
_MIN_BODY_PROGRESS_BYTES = 2**16  # A body must advance by this much to restart the timeout.
_HTTP2_PREFACE = b"PRI * HTTP/2.0"


class IdleConnections:
    """The connections that wait for their client, ordered by when they began to wait."""

    def __init__(self, timeout_seconds: float, max_count: int) -> None:
        self._timeout_seconds = timeout_seconds
        self._max_count = max_count
        self._start_times: OrderedDict[TimeoutHttpProtocol, float] = OrderedDict()

    def restart_timeout(self, connection: "TimeoutHttpProtocol") -> None:
        self._start_times[connection] = time.monotonic()
        self._start_times.move_to_end(connection)

    def cancel_timeout(self, connection: "TimeoutHttpProtocol") -> None:
        self._start_times.pop(connection, None)

    def evict_excess(self) -> None:
        """Closes the oldest, so that stalled clients cannot lock out a new one."""
        while len(self._start_times) > self._max_count:
            self._start_times.popitem(last=False)[0].transport.abort()

    async def close_expired_connections(self) -> None:
        cutoff = time.monotonic() - self._timeout_seconds
        while self._start_times and next(iter(self._start_times.values())) < cutoff:
            connection, _ = self._start_times.popitem(last=False)
            if connection.is_body_deferred:
                self.restart_timeout(connection)
            else:
                connection.transport.abort()


class TimeoutHttpProtocol(HttpToolsProtocol):
    """Idle at all times, except from the end of a request to the end of its response."""

    def __init__(self, idle_connections: IdleConnections, **options: Any) -> None:
        super().__init__(**options)
        self._idle_connections = idle_connections
        self._header_byte_count: int | None = 0  # None while a body is being received.
        self._body_byte_count = 0

    @property
    def is_body_deferred(self) -> bool:
        """Whether the gateway has yet to ask for the rest of the body, as for a queued upload."""
        return (
            self.cycle is not None
            and not (self.cycle.response_complete or self.flow.write_paused)
            and (self.flow.read_paused or self.cycle.waiting_for_100_continue)
        )

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._idle_connections.restart_timeout(self)
        self._idle_connections.evict_excess()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._idle_connections.cancel_timeout(self)

    def data_received(self, data: bytes | memoryview) -> None:
        if self.cycle is None and data[: len(_HTTP2_PREFACE)] == _HTTP2_PREFACE:
            message = "The HTTP port received HTTP/2. Send gRPC to the gRPC port (--listen)."
            self.logger.warning(message)
            self.send_400_response(message)
            return
        if self._header_byte_count is not None:
            self._header_byte_count += len(data)
        super().data_received(data)
        if (self._header_byte_count or 0) > MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The request headers exceed {MAX_HEADER_BYTES:,} bytes.")

    def pause_writing(self) -> None:
        super().pause_writing()
        self._idle_connections.restart_timeout(self)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self.cycle and not (self.cycle.more_body or self.cycle.response_complete):
            self._idle_connections.cancel_timeout(self)  # The client of a stream reads again.

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        self._header_byte_count, self._body_byte_count = None, 0
        self._idle_connections.restart_timeout(self)

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        self._body_byte_count += len(body)
        if self._body_byte_count >= _MIN_BODY_PROGRESS_BYTES:
            self._body_byte_count = 0
            self._idle_connections.restart_timeout(self)

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._header_byte_count = 0
        if not (self.cycle.response_complete or self.flow.write_paused):
            self._idle_connections.cancel_timeout(self)

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if self.cycle.response_complete and self in self.connections:
            self._idle_connections.restart_timeout(self)
