"""The closed-loop load generator of the serving benchmarks."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import uvloop

from benchmarks.wire import Connection, GrpcConnection, HttpConnection

# Several, so that a server with several worker processes can use them all.
_GRPC_CONNECTION_COUNT = 16
_MAX_SAMPLED_REPLIES = 200
_DRAIN_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class LoadMeasurement:
    calls_per_second: float  # Counts only calls with status OK.
    p50_ms: float
    p99_ms: float
    failures: Counter[str]  # By status, the warm-up included.
    replies: list[bytes]  # The first measured replies, for validation.
    driver_cpu_us: float  # Per call.

    def __str__(self) -> str:
        failures = f"  FAILED {dict(self.failures)}" if self.failures else ""
        return (
            f"{self.calls_per_second:8,.0f} calls/s  p50 {self.p50_ms:7.2f} ms  "
            f"p99 {self.p99_ms:7.2f} ms  driver {self.driver_cpu_us:3.0f} µs per call{failures}"
        )


def generate_load(
    port: int,
    path: str,
    messages: Iterator[bytes],
    in_flight: int = 64,
    seconds: float = 5,
    warm_up_seconds: float = 1,
    http: bool = False,
) -> LoadMeasurement:
    """Keep `in_flight` calls pending on loopback. `messages` yields serialized requests forever.

    `path` is /package.Service/Call for gRPC. With `http`, messages are JSON, posted to it.
    """
    run = _ClosedLoopRun(messages, warm_up_seconds, seconds)
    return uvloop.run(run.measure_load(port, path, in_flight, http))


class _ClosedLoopRun:
    def __init__(self, messages: Iterator[bytes], warm_up_seconds: float, seconds: float) -> None:
        self._messages = messages
        self._seconds = seconds
        self._start = time.perf_counter() + warm_up_seconds
        self._end = self._start + seconds
        self._latencies: list[float] = []
        self._replies: list[bytes] = []
        self._statuses: Counter[str] = Counter()

    async def measure_load(
        self, port: int, path: str, in_flight: int, http: bool
    ) -> LoadMeasurement:
        self._in_flight = in_flight
        self._done = asyncio.Event()
        connection_class = HttpConnection if http else GrpcConnection
        connection_count = in_flight if http else min(in_flight, _GRPC_CONNECTION_COUNT)
        connections = [
            await self._open_connection(connection_class, port, path)
            for _ in range(connection_count)
        ]
        cpu_seconds = time.thread_time()
        try:
            for index in range(in_flight):
                connections[index % connection_count].send_request(
                    next(self._messages), time.perf_counter()
                )
            await asyncio.wait_for(
                self._done.wait(), self._end - time.perf_counter() + _DRAIN_TIMEOUT_SECONDS
            )
        finally:
            for connection in connections:
                connection.transport.abort()
        cpu_seconds = (time.thread_time() - cpu_seconds) / max(self._statuses.total(), 1)
        if self._in_flight or not self._latencies:
            raise RuntimeError(f"Connection lost or no call succeeded: {dict(self._statuses)}")
        p50, p99 = np.percentile(self._latencies, [50, 99]) * 1e3
        del self._statuses["OK"]
        rate = len(self._latencies) / self._seconds
        return LoadMeasurement(rate, p50, p99, self._statuses, self._replies, cpu_seconds * 1e6)

    async def _open_connection(
        self, connection_class: type[Connection], port: int, path: str
    ) -> Connection:
        def handle_reply(sent_at: float, status: str, reply: bytes) -> None:
            now = time.perf_counter()
            self._statuses[status] += 1
            if now >= self._end:
                self._in_flight -= 1
                if not self._in_flight:
                    self._done.set()
                return
            if now >= self._start and status == "OK":
                self._latencies.append(now - sent_at)
                if len(self._replies) < _MAX_SAMPLED_REPLIES:
                    self._replies.append(reply)
            connection.send_request(next(self._messages), time.perf_counter())

        connection = connection_class(path, handle_reply, self._done.set)
        await asyncio.get_running_loop().create_connection(lambda: connection, "127.0.0.1", port)
        return connection
