"""Minimal gRPC and HTTP clients that send serialized requests and parse the status.

A client library uses about as much CPU per call as the server under test, on the same cores.
"""

import asyncio
import struct
from collections import deque
from collections.abc import Callable
from functools import lru_cache

import grpc
import hpack
import httptools

ReplyCallback = Callable[[float, str, bytes], None]  # Send time, status name and reply body.

_DATA, _HEADERS, _RESET, _SETTINGS, _PING, _WINDOW_UPDATE = 0, 1, 3, 4, 6, 8
_END_STREAM = _ACK = 1
_END_HEADERS = 4
_FRAME_HEADER = struct.Struct(">IBI")  # Length and type, flags, stream.
_MAX_FRAME_SIZE = 16_384
_INITIAL_WINDOW_SIZE = 65_535
_WINDOW_SIZE = 2**30
_STATUS_NAMES = {str(status.value[0]): status.name for status in grpc.StatusCode}


def _encode_frame(frame_type: int, flags: int, stream_id: int, payload: bytes = b"") -> bytes:
    return _FRAME_HEADER.pack(len(payload) << 8 | frame_type, flags, stream_id) + payload


@lru_cache(1024)
def _parse_status(trailers: bytes) -> str:
    return _STATUS_NAMES.get(dict(hpack.Decoder().decode(trailers)).get("grpc-status"), "UNKNOWN")


class Connection(asyncio.Protocol):
    def __init__(
        self, path: str, on_reply: ReplyCallback, on_connection_lost: Callable[[], None]
    ) -> None:
        self.path = path
        self.on_reply = on_reply
        self.on_connection_lost = on_connection_lost

    def connection_made(self, transport) -> None:
        self.transport = transport

    def connection_lost(self, error) -> None:
        self.on_connection_lost()


class GrpcConnection(Connection):
    """Unary calls of up to 64 KB, multiplexed."""

    def connection_made(self, transport) -> None:
        super().connection_made(transport)
        headers = {":method": "POST", ":scheme": "http", ":path": self.path}
        headers |= {":authority": "localhost", "content-type": "application/grpc", "te": "trailers"}
        # HPACK sends literal headers on the first call, and table indexes afterwards.
        encoder = hpack.Encoder()
        self._headers, self._indexed_headers = (encoder.encode(headers) for _ in range(2))
        self._stream_id = -1
        self._calls = {}
        self._send_queue = deque()
        self._send_window = _INITIAL_WINDOW_SIZE
        self._received_bytes = 0
        self._buffer = b""
        # With no header table for the replies, equal trailers mean equal statuses.
        settings = struct.pack(">HIHI", 1, 0, 4, _WINDOW_SIZE)
        transport.write(
            b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + _encode_frame(_SETTINGS, 0, 0, settings)
        )
        self._send_window_update(_WINDOW_SIZE)

    def send_request(self, message: bytes, now: float) -> None:
        self._stream_id += 2
        self._calls[self._stream_id] = [now, b""]
        body = struct.pack(">BI", 0, len(message)) + message
        frames = _encode_frame(_HEADERS, _END_HEADERS, self._stream_id, self._headers)
        self._headers = self._indexed_headers
        for start in range(0, len(body), _MAX_FRAME_SIZE):
            end = start + _MAX_FRAME_SIZE
            frames += _encode_frame(_DATA, end >= len(body), self._stream_id, body[start:end])
        self._send_queue.append((len(body), frames))
        self._flush_queue()

    def data_received(self, data: bytes) -> None:
        data, start = self._buffer + data, 0
        while len(data) - start >= _FRAME_HEADER.size:
            head, flags, stream_id = _FRAME_HEADER.unpack_from(data, start)
            end = start + _FRAME_HEADER.size + (head >> 8)
            if end > len(data):
                break
            self._handle_frame(
                head & 0xFF, flags, stream_id, data[start + _FRAME_HEADER.size : end]
            )
            start = end
        self._buffer = data[start:]

    def _handle_frame(self, frame_type: int, flags: int, stream_id: int, payload: bytes) -> None:
        if frame_type == _DATA:
            self._calls[stream_id][1] += payload
            self._received_bytes += len(payload)
            if self._received_bytes > _WINDOW_SIZE // 2:
                self._send_window_update(self._received_bytes)
                self._received_bytes = 0
        elif frame_type == _HEADERS and flags & _END_STREAM:
            sent_at, body = self._calls.pop(stream_id)
            self.on_reply(sent_at, _parse_status(payload), body[5:])
        elif frame_type == _RESET and stream_id in self._calls:
            self.on_reply(self._calls.pop(stream_id)[0], "RESET", b"")
        elif frame_type in (_SETTINGS, _PING) and not flags & _ACK:
            self.transport.write(
                _encode_frame(frame_type, _ACK, 0, payload if frame_type == _PING else b"")
            )
        elif frame_type == _WINDOW_UPDATE and stream_id == 0:
            self._send_window += int.from_bytes(payload)
            self._flush_queue()

    def _flush_queue(self) -> None:
        while self._send_queue and self._send_queue[0][0] <= self._send_window:
            size, frames = self._send_queue.popleft()
            self._send_window -= size
            self.transport.write(frames)

    def _send_window_update(self, size: int) -> None:
        self.transport.write(_encode_frame(_WINDOW_UPDATE, 0, 0, size.to_bytes(4)))


class HttpConnection(Connection):
    """HTTP/1.1 POSTs of JSON, one at a time."""

    def send_request(self, message: bytes, now: float) -> None:
        self._sent_at, self._body = now, b""
        self._parser = httptools.HttpResponseParser(self)
        head = f"POST {self.path} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"
        self.transport.write(f"{head}content-length: {len(message)}\r\n\r\n".encode() + message)

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        code = self._parser.get_status_code()
        self.on_reply(self._sent_at, "OK" if code == 200 else f"HTTP {code}", self._body)
