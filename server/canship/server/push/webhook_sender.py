"""Posts the events of one webhook, signed by the Standard Webhooks scheme."""

import asyncio
import logging
import random
from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from contextlib import aclosing
from datetime import UTC, datetime
from typing import Any

import httpx
import standardwebhooks

from canship.core.errors import CanshipError
from canship.core.store.promise_events import Cursor, ExpiredCursorError
from canship.core.store.webhooks import Webhook
from canship.server.push.feed import EventFeed, FeedClosedError, FeedEntry

MAX_CONCURRENT_POSTS = 8
MAX_DEFERRED_EVENTS = 1_000
MIN_BACKOFF_SECONDS = 0.25
MAX_BACKOFF_SECONDS = 60
_MAX_RESPONSE_BYTES = 2**16

_log = logging.getLogger(__name__)

BodyEncoder = Callable[[FeedEntry[Any]], bytes]


class _Backoff:
    def __init__(self) -> None:
        self.reset_delay()

    def reset_delay(self) -> None:
        self._seconds = MIN_BACKOFF_SECONDS

    def take_delay(self) -> float:
        """Return the seconds to wait, with jitter, and double the next delay."""
        seconds, self._seconds = self._seconds, min(2 * self._seconds, MAX_BACKOFF_SECONDS)
        return seconds * random.uniform(0.5, 1)


class WebhookSender:
    """A promise's event is posted only after its previous one was accepted.

    That holds even if two processes send at once, which then only causes duplicates. One task
    follows the log. It defers an event that fails, and the later ones of that promise, to a second
    task, so that an event which the receiver always refuses does not block other promises.
    """

    def __init__(
        self,
        webhook: Webhook,
        feed: EventFeed[Any],
        client: httpx.AsyncClient,
        encode_body: BodyEncoder,
        timeout_seconds: float,
    ) -> None:
        self._webhook = webhook
        self._signer = standardwebhooks.Webhook(webhook.secret)
        self._feed = feed
        self._client = client
        self._encode_body = encode_body
        self._timeout_seconds = timeout_seconds
        # Each event up to this one is accepted or deferred. None is before the oldest stored one.
        self._cursor: Cursor | None = Cursor.parse(webhook.cursor)
        self._handled: set[Cursor] = set()  # Accepted or deferred, in the page after `_cursor`.
        self._deferred = {id_: [*map(Cursor.parse, each)] for id_, each in webhook.deferred.items()}
        self._retry_counts = Counter[str]()  # By promise id.
        self._has_deferred_events = asyncio.Event()
        self._last_error = webhook.last_error

    def get_progress(self) -> dict[str, object]:
        """Return the columns of `Webhook` from which another sender can continue."""
        cursor = self._cursor or Cursor.parse(self._webhook.cursor)
        deferred = {
            promise_id: [str(each) for each in cursors if each <= cursor]
            for promise_id, cursors in self._deferred.items()
            if cursors[0] <= cursor
        }
        return {"cursor": str(cursor), "deferred": deferred, "last_error": self._last_error}

    async def run_forever(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            retry_task = tasks.create_task(self._retry_deferred_events())
            await self._follow_log()
            retry_task.cancel()

    async def _follow_log(self) -> None:
        backoff = _Backoff()
        while True:
            try:
                async with aclosing(self._feed.iterate_pages(self._cursor)) as pages:
                    while await self._send_page(page := await anext(pages)):
                        if page:
                            self._cursor = page[-1].cursor
                        self._handled.clear()
                        self._clear_error()
                        backoff.reset_delay()
            except FeedClosedError:
                return
            except ExpiredCursorError:
                self._record_error(
                    "Its cursor has expired. Delivery restarts at the oldest stored event."
                )
                self._cursor = None
            except Exception as error:
                self._record_exception(error)
            await asyncio.sleep(backoff.take_delay())

    async def _send_page(self, page: list[FeedEntry[Any]]) -> bool:
        """Return False if a post has failed, or if no more events can be deferred."""
        by_promise: dict[str, list[FeedEntry[Any]]] = {}
        for entry in page:
            if entry.cursor not in self._handled and self._is_subscribed(entry):
                by_promise.setdefault(entry.promise_id, []).append(entry)

        async def send_events(promise_id: str) -> bool:
            for entry in by_promise[promise_id]:
                if promise_id in self._deferred:
                    if not self._defer_event(entry):
                        return False
                elif await self._deliver_event(entry):
                    self._handled.add(entry.cursor)
                else:
                    self._defer_event(entry)
                    return False
            return True

        return await _send_concurrently(send_events, by_promise)

    def _defer_event(self, entry: FeedEntry[Any]) -> bool:
        """Return False if there are `MAX_DEFERRED_EVENTS` already."""
        if sum(map(len, self._deferred.values())) >= MAX_DEFERRED_EVENTS:
            return False
        self._has_deferred_events.set()
        self._deferred.setdefault(entry.promise_id, []).append(entry.cursor)
        self._handled.add(entry.cursor)
        return True

    async def _retry_deferred_events(self) -> None:
        while True:
            backoff = _Backoff()
            while self._deferred:
                await asyncio.sleep(backoff.take_delay())
                promise_ids = sorted(self._deferred, key=lambda each: self._retry_counts[each])
                await _send_concurrently(self._retry_promise, promise_ids)
            self._clear_error()
            self._has_deferred_events.clear()
            await self._has_deferred_events.wait()

    async def _retry_promise(self, promise_id: str) -> bool:
        """Return whether all the deferred events of the promise are now accepted."""
        self._retry_counts[promise_id] += 1
        cursors = self._deferred[promise_id]
        while cursors:
            try:
                if not (entry := await self._feed.find_entry(cursors[0])):
                    self._record_error(f"Event {cursors[0]} has expired undelivered.")
                elif self._is_subscribed(entry) and not await self._deliver_event(entry):
                    return False
            except Exception as error:
                self._record_exception(error)
                return False
            del cursors[0]
        del self._deferred[promise_id], self._retry_counts[promise_id]
        return True

    def _is_subscribed(self, entry: FeedEntry[Any]) -> bool:
        return not self._webhook.kinds or entry.kind in self._webhook.kinds

    def _clear_error(self) -> None:
        if not self._deferred:
            self._last_error = ""

    def _record_error(self, message: str) -> None:
        if message != self._last_error:
            _log.warning("Webhook %s failed: %s", self._webhook.name, message)
        self._last_error = message

    def _record_exception(self, error: Exception) -> None:
        if not isinstance(error, CanshipError):
            _log.exception("Webhook %s failed unexpectedly", self._webhook.name)
        self._record_error(str(error))

    async def _deliver_event(self, entry: FeedEntry[Any]) -> bool:
        """Return whether the receiver has accepted the event."""
        if error := await self._post_event(entry):
            self._record_error(error)
        return not error

    async def _post_event(self, entry: FeedEntry[Any]) -> str:
        # The system time even with `--now`, since the receiver compares it with its own.
        body, message_id, now = self._encode_body(entry), str(entry.cursor), datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(message_id, now, body.decode()),
        }
        request = self._client.stream("POST", self._webhook.url, content=body, headers=headers)
        try:
            async with asyncio.timeout(self._timeout_seconds), request as response:
                async for _ in response.aiter_raw():  # So that the connection can be reused.
                    if response.num_bytes_downloaded > _MAX_RESPONSE_BYTES:
                        break
        except TimeoutError:
            return f"No response within webhook_timeout_seconds ({self._timeout_seconds:g})."
        except httpx.HTTPError as error:
            return f"{type(error).__name__}: {str(error)[:200]}"
        if response.is_success:
            return ""
        remedy = " Redirects are not followed." if response.is_redirect else ""
        return f"The receiver returned HTTP {response.status_code}.{remedy}"


async def _send_concurrently(
    send_events: Callable[[str], Awaitable[bool]], promise_ids: Collection[str]
) -> bool:
    """Return whether all calls succeed. A worker stops at its first failure, as in an outage."""
    queue = iter(promise_ids)

    async def run_worker() -> bool:
        for promise_id in queue:
            if not await send_events(promise_id):
                return False
        return True

    async with asyncio.TaskGroup() as group:
        worker_count = min(len(promise_ids), MAX_CONCURRENT_POSTS)
        workers = [group.create_task(run_worker()) for _ in range(worker_count)]
    return all(worker.result() for worker in workers)
