"""Dynamic batching of concurrent requests. A batch is delayed only under load."""

import asyncio
import math
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Generic, TypeVar

Request = TypeVar("Request")
Reply = TypeVar("Reply")

_GATHER_SECONDS = 0.002
_MIN_BUSY_REQUESTS = 3


class Batcher(Generic[Request, Reply]):
    """`process_batch` returns one reply per request, in order. An exception fails its request only.

    If `is_adaptive`, a batch under load waits while requests keep arriving, up to its share of
    those that were open when the previous batch ended: closed-loop callers return at once.
    """

    def __init__(
        self,
        process_batch: Callable[[list[Request]], Awaitable[Sequence[Reply | Exception]]],
        max_size: int,
        max_running: int = 1,
        is_adaptive: bool = False,
    ) -> None:
        self._process_batch = process_batch
        self._max_size = max_size
        self._max_running = max_running
        self._is_adaptive = is_adaptive
        self._queue: deque[tuple[Request, asyncio.Future[Reply]]] = deque()
        self._worker_count = 0
        self._in_flight_count = 0
        self._target_size = 0
        self._target_reached = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()  # The event loop references tasks weakly.

    def submit_request(self, request: Request) -> asyncio.Future[Reply]:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Reply] = loop.create_future()
        self._queue.append((request, future))
        if len(self._queue) >= self._target_size:
            self._target_reached.set()
        if self._worker_count < self._max_running:
            self._worker_count += 1
            task = loop.create_task(self._process_queue())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        return future

    async def _process_queue(self) -> None:
        try:
            while batch := await self._dequeue_batch():
                replies: Sequence[Reply | Exception]
                self._in_flight_count += len(batch)
                try:
                    replies = await self._process_batch([request for request, _ in batch])
                except Exception as error:
                    replies = [error] * len(batch)
                finally:
                    self._target_size = self._compute_target_size()
                    self._in_flight_count -= len(batch)
                for (_, future), reply in zip(batch, replies, strict=True):
                    if future.cancelled():
                        continue
                    if isinstance(reply, Exception):
                        future.set_exception(reply)
                    else:
                        future.set_result(reply)
        finally:
            self._worker_count -= 1

    def _compute_target_size(self) -> int:
        open_count = self._in_flight_count + len(self._queue)
        is_busy = self._is_adaptive and open_count >= _MIN_BUSY_REQUESTS
        return min(math.ceil(open_count / self._max_running), self._max_size) if is_busy else 0

    async def _dequeue_batch(self) -> list[tuple[Request, asyncio.Future[Reply]]]:
        """Return the next batch, without cancelled requests."""
        if self._target_size > 1 and len(self._queue) < self._target_size:
            await self._wait_for_requests()
        batch: list[tuple[Request, asyncio.Future[Reply]]] = []
        while self._queue and len(batch) < self._max_size:
            if not (entry := self._queue.popleft())[1].cancelled():
                batch.append(entry)
        return batch

    async def _wait_for_requests(self) -> None:
        await asyncio.sleep(0)  # Deliver the previous batch's replies first.
        while (queue_length := len(self._queue)) < self._target_size:
            self._target_reached.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(_GATHER_SECONDS):
                    await self._target_reached.wait()
            # Stop waiting only if no request arrived and no batch is in flight.
            if len(self._queue) == queue_length and not self._in_flight_count:
                self._target_size = 0
