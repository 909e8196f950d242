"""Follows the event log. Each reader pulls one page at a time, so no queue grows behind it."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from canship.core.errors import UnavailableError
from canship.core.store import Store, Transaction, promise_events
from canship.core.store.promise_events import INITIAL_CURSOR, Cursor, PromiseEvent

POLL_SECONDS = 0.1
HEARTBEAT_SECONDS = 15

_Message = TypeVar("_Message")
_Result = TypeVar("_Result")


class FeedClosedError(UnavailableError):
    """The reader should resume on another gateway."""


class FeedEntry(NamedTuple, Generic[_Message]):
    cursor: Cursor
    kind: str
    promise_id: str
    customer_id: str
    message: _Message


class EventFeed(Generic[_Message]):
    """`build_message` converts an event once for all the readers that are at the same cursor."""

    def __init__(
        self, store: Store, build_message: Callable[[Cursor, PromiseEvent], _Message]
    ) -> None:
        self._store = store
        self._build_message = build_message
        # One thread and one connection, so that readers cannot take those of other calls.
        self._executor = ThreadPoolExecutor(1, "Event feed")
        self._pages: dict[Cursor | None, asyncio.Future[list[FeedEntry[_Message]]]] = {}
        self._latest = INITIAL_CURSOR
        self._log_changed = asyncio.Event()
        self._reader_count = 0
        self._is_closed = False

    def read_store(self, read: Callable[[Transaction], _Result]) -> "asyncio.Future[_Result]":
        def run_transaction() -> _Result:
            with self._store.begin_read() as transaction:
                return read(transaction)

        return asyncio.wrap_future(self._executor.submit(run_transaction))

    async def poll_log(self) -> None:
        """Wake the readers if the log has changed. Call it every `POLL_SECONDS`."""
        if self._reader_count:
            latest = await self.read_store(promise_events.read_latest_cursor)
            if latest != self._latest:
                self._latest = latest
                self._wake_readers()

    def close(self) -> None:
        """End every reader with `FeedClosedError`."""
        self._is_closed = True
        self._wake_readers()

    async def iterate_pages(
        self, cursor: Cursor | None
    ) -> AsyncGenerator[list[FeedEntry[_Message]]]:
        """Yield the events after `cursor`. None is before the oldest stored event.

        A page is empty on catching up, and every `HEARTBEAT_SECONDS` while there is no event.
        """
        self._reader_count += 1
        try:
            # The first read is not shared: one that is under way may predate the caller's write.
            log_changed = self._log_changed
            page = await self.read_store(partial(self._read_page, cursor))
            while not self._is_closed:
                yield page
                if page:
                    cursor = page[-1].cursor
                else:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(HEARTBEAT_SECONDS):
                            await log_changed.wait()
                log_changed = self._log_changed
                page = await self._read_shared_page(cursor)
            raise FeedClosedError("The gateway is shutting down. Resume from the last cursor.")
        finally:
            self._reader_count -= 1

    async def find_entry(self, cursor: Cursor) -> FeedEntry[_Message] | None:
        """Return None if the event at `cursor` is no longer stored."""

        def read_entry(transaction: Transaction) -> FeedEntry[_Message] | None:
            event = promise_events.find_event(transaction, cursor)
            return self._build_entry(cursor, event) if event else None

        return await self.read_store(read_entry)

    def _wake_readers(self) -> None:
        self._pages = {}  # A read that is under way may miss the change.
        self._log_changed.set()
        self._log_changed = asyncio.Event()

    async def _read_shared_page(self, cursor: Cursor | None) -> list[FeedEntry[_Message]]:
        if cursor not in (pages := self._pages):
            pages[cursor] = self.read_store(partial(self._read_page, cursor))
            pages[cursor].add_done_callback(lambda _: pages.pop(cursor))
        return await asyncio.shield(pages[cursor])

    def _read_page(
        self, start: Cursor | None, transaction: Transaction
    ) -> list[FeedEntry[_Message]]:
        page = promise_events.read_event_page(transaction, start)
        return [self._build_entry(cursor, event) for cursor, event in page]

    def _build_entry(self, cursor: Cursor, event: PromiseEvent) -> FeedEntry[_Message]:
        promise, message = event.promise, self._build_message(cursor, event)
        return FeedEntry(cursor, event.kind, promise.promise_id, promise.customer_id, message)
