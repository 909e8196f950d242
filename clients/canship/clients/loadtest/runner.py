"""Sends generated requests for a fixed duration, and releases the holds that they create."""

import asyncio
import random
import time
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import grpc

from canship.clients.client import AsyncClient
from canship.clients.connection import Options
from canship.clients.loadtest.results import LoadTestResults
from canship.clients.loadtest.workload import RequestGenerator
from canship.v1.promise_pb2 import HoldRequest, ReleaseRequest

_CONNECTION_COUNT = 8  # A gateway distributes connections, not calls, among its workers.
_DEADLINE_SECONDS = 10
_MAX_IN_FLIGHT = 2_000
# After these statuses, the server may have committed the hold although the call failed.
_IN_DOUBT_STATUSES = {"UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED", "INTERNAL", "UNKNOWN"}


@dataclass(frozen=True)
class LoadTestConfig:
    duration_seconds: float
    concurrency: int  # Closed loop: the number of callers, each with one call in flight.
    rate: float | None = None  # Open loop: arrivals per second, independent of responses.
    read_only: bool = False


async def run_load_test(
    address: str, options: Options, config: LoadTestConfig, stop: asyncio.Event
) -> LoadTestResults:
    """Call the gateway at `address` for `config.duration_seconds`, or until `stop` is set."""
    async with AsyncExitStack() as stack:
        retrying_client = await stack.enter_async_context(AsyncClient(address, **options))
        # Retries would hide the failures that the test must count.
        no_retry_options: Options = {**options, "retry": False, "timeout": _DEADLINE_SECONDS}
        clients = [
            await stack.enter_async_context(AsyncClient(address, **no_retry_options))
            for _ in range(_CONNECTION_COUNT)
        ]
        generator = await RequestGenerator.from_gateway(retrying_client, config.read_only)
        runner = _LoadTestRunner(clients, generator, config.duration_seconds, stop)
        if config.rate:
            await runner.run_open_loop(config.rate)
        else:
            await asyncio.gather(*(runner.run_closed_loop() for _ in range(config.concurrency)))
        runner.results.elapsed_seconds = runner.elapsed_seconds
        await runner.release_in_doubt_holds(retrying_client)
        return runner.results


class _LoadTestRunner:
    """All times are in seconds since construction."""

    def __init__(
        self,
        clients: list[AsyncClient],
        generator: RequestGenerator,
        duration_seconds: float,
        stop: asyncio.Event,
    ) -> None:
        self.results = LoadTestResults(duration_seconds)
        self.results.warnings += generator.warnings
        self._clients = cycle(clients)
        self._generator = generator
        self._stop = stop
        self._in_doubt_holds: list[HoldRequest] = []
        self._start_time = time.perf_counter()

    @property
    def elapsed_seconds(self) -> float:
        return time.perf_counter() - self._start_time

    async def run_closed_loop(self) -> None:
        while self._is_running(now := self.elapsed_seconds):
            await self._run_scenario(now)

    async def run_open_loop(self, rate: float) -> None:
        """Measure latency from each call's scheduled time, which avoids coordinated omission."""
        rng = random.Random(0)
        tasks: set[asyncio.Task[None]] = set()
        scheduled_at = 0.0
        while True:
            scheduled_at += rng.expovariate(rate)
            delay = min(scheduled_at, self.results.duration_seconds) - self.elapsed_seconds
            with suppress(TimeoutError):
                async with asyncio.timeout(max(delay, 0)):
                    await self._stop.wait()
            if not self._is_running(max(scheduled_at, self.elapsed_seconds)):
                break
            if len(tasks) >= _MAX_IN_FLIGHT:
                message = f"{_MAX_IN_FLIGHT} calls were in flight."
                self.results.record_failure("(any)", scheduled_at, "NOT_SENT", message)
                continue
            tasks.add(task := asyncio.create_task(self._run_scenario(scheduled_at)))
            task.add_done_callback(tasks.discard)
        if (lag := self.elapsed_seconds - scheduled_at) > 1:
            self.results.warnings.append(f"The load generator lagged {lag:.0f} s behind schedule.")
        await asyncio.gather(*tasks)

    async def release_in_doubt_holds(self, client: AsyncClient) -> None:
        """Hold is idempotent: a resend returns the promise id, whatever the first outcome."""
        while self._in_doubt_holds:
            try:
                reply = await client.promises.Hold(self._in_doubt_holds[-1])
                if reply.promise_id:
                    await client.promises.Release(ReleaseRequest(promise_id=reply.promise_id))
            except grpc.aio.AioRpcError:
                break
            self._in_doubt_holds.pop()
        self.results.unreleased_hold_count = len(self._in_doubt_holds)

    def _is_running(self, at_seconds: float) -> bool:
        return at_seconds < self.results.duration_seconds and not self._stop.is_set()

    async def _run_scenario(self, scheduled_at: float) -> None:
        """Send one random request, and release the hold if it creates one."""
        method, request = self._generator.sample_request()
        reply, status = await self._send_request(method, request, scheduled_at)
        if method != "Hold":
            return
        if reply is not None and reply.promise_id:
            release = ReleaseRequest(promise_id=reply.promise_id)
            if (await self._send_request("Release", release, self.elapsed_seconds))[1] != "OK":
                self._in_doubt_holds.append(request)
        elif status in _IN_DOUBT_STATUSES:
            self._in_doubt_holds.append(request)

    async def _send_request(self, method: str, request: Any, start: float) -> tuple[Any, str]:
        """Return the reply, or None, and the status name. Latency is measured from `start`."""
        client = next(self._clients)
        service = client.promises if hasattr(client.promises, method) else client.recommendations
        try:
            reply = await getattr(service, method)(request)
        except grpc.aio.AioRpcError as error:
            self.results.record_failure(method, start, error.code().name, error.details() or "")
            return None, error.code().name
        self.results.record_success(method, start, (self.elapsed_seconds - start) * 1e3)
        return reply, "OK"
