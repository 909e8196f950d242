"""EventService: the stream of promise events, and the configuration of webhooks."""

import asyncio
import re
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from urllib.parse import urlsplit

from google.protobuf.message import Message

from canship.core.dates import Clock
from canship.core.errors import CanshipError, InvalidInputError, ResourceExhaustedError
from canship.core.store import Store, Transaction, webhooks
from canship.core.store.idempotency import IdempotentBatch, validate_request_id
from canship.core.store.promise_events import INITIAL_CURSOR, Cursor, read_latest_cursor
from canship.server.addresses import is_loopback
from canship.server.push.feed import HEARTBEAT_SECONDS, EventFeed
from canship.server.services.mappers.events import KINDS, parse_kinds
from canship.server.services.payloads import create_idempotency_key
from canship.v1 import event_pb2 as api

_MAX_URL_LENGTH = 2_000


class EventService:
    def __init__(
        self, store: Store, feed: EventFeed[api.PromiseEvent], clock: Clock, max_streams: int
    ) -> None:
        self._store = store
        self._feed = feed
        self._clock = clock
        self._max_streams = max_streams
        self._stream_count = 0

    async def WatchPromises(
        self, request: api.WatchPromisesRequest
    ) -> AsyncGenerator[api.WatchPromisesResponse]:
        if self._stream_count >= self._max_streams:
            raise ResourceExhaustedError(
                f"The gateway has max_streams ({self._max_streams}) subscribers. Retry later."
            )
        self._stream_count += 1
        try:
            kinds, cursor = parse_kinds(request.kinds), await self._find_start(request)
            heartbeat_time = 0.0
            async with aclosing(self._feed.iterate_pages(cursor)) as pages:
                async for page in pages:
                    cursor = page[-1].cursor if page else cursor
                    events = [
                        entry.message
                        for entry in page
                        if (not kinds or entry.kind in kinds)
                        and request.customer_id in ("", entry.customer_id)
                        and request.promise_id in ("", entry.promise_id)
                    ]
                    is_last = request.stop_at_end and not page
                    if events or is_last or time.monotonic() >= heartbeat_time:
                        # Half the interval, so that each of the feed's heartbeats is passed on.
                        heartbeat_time = time.monotonic() + HEARTBEAT_SECONDS / 2
                        position = str(cursor or INITIAL_CURSOR)
                        yield api.WatchPromisesResponse(events=events, cursor=position)
                    if is_last:
                        return
        finally:
            self._stream_count -= 1

    async def PutWebhook(self, request: api.PutWebhookRequest) -> api.PutWebhookResponse:
        name, url = _validate_name(request.name), _validate_url(request.url)
        kinds = parse_kinds(request.kinds)

        def put_webhook(transaction: Transaction) -> Message:
            secret = webhooks.put_webhook(transaction, name, url, kinds)
            return api.PutWebhookResponse(secret=secret)

        reply = await asyncio.to_thread(self._execute_once, request, put_webhook)
        return api.PutWebhookResponse.FromString(reply)

    async def DeleteWebhook(self, request: api.DeleteWebhookRequest) -> api.DeleteWebhookResponse:
        def delete_webhook(transaction: Transaction) -> Message:
            webhooks.delete_webhook(transaction, _validate_name(request.name))
            return api.DeleteWebhookResponse()

        await asyncio.to_thread(self._execute_once, request, delete_webhook)
        return api.DeleteWebhookResponse()

    async def ListWebhooks(self, _: api.ListWebhooksRequest) -> api.ListWebhooksResponse:
        return await self._feed.read_store(_list_webhooks)

    async def _find_start(self, request: api.WatchPromisesRequest) -> Cursor | None:
        if request.cursor:
            return Cursor.parse(request.cursor)
        return None if request.from_start else await self._feed.read_store(read_latest_cursor)

    def _execute_once(
        self,
        request: api.PutWebhookRequest | api.DeleteWebhookRequest,
        change: Callable[[Transaction], Message],
    ) -> bytes:
        validate_request_id(request.request_id)
        keys = [create_idempotency_key(request.request_id, request)]
        with self._store.begin_write() as transaction:
            (outcome,) = IdempotentBatch(transaction, keys).execute_once(
                lambda _: change(transaction).SerializeToString(), self._clock()
            )
        if isinstance(outcome, CanshipError):
            raise outcome
        return outcome


def _list_webhooks(transaction: Transaction) -> api.ListWebhooksResponse:
    reply, latest = api.ListWebhooksResponse(), read_latest_cursor(transaction)
    for webhook in webhooks.read_webhooks(transaction):
        reply.webhooks.add(
            name=webhook.name,
            url=webhook.url,
            kinds=[KINDS[kind] for kind in webhook.kinds],
            pending_events=webhook.count_pending_events(latest),
            last_error=webhook.last_error,
        )
    return reply


def _validate_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,100}", name):
        raise InvalidInputError(
            "Invalid webhook name; expected 1 to 100 letters, digits, dots, hyphens or underscores."
        )
    return name


def _validate_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_valid = parts.port != 0 and re.fullmatch(rf"[!-~]{{1,{_MAX_URL_LENGTH}}}", url)
        if is_valid and parts.hostname and parts.scheme in ("http", "https"):
            if parts.scheme == "https" or is_loopback(parts.hostname):
                return url
            raise InvalidInputError("url must use https, unless its host is a loopback address.")
    except ValueError:
        pass
    raise InvalidInputError(
        f"Invalid url; expected up to {_MAX_URL_LENGTH:,} ASCII characters without spaces, such as "
        "https://erp.example.com/hooks/canship."
    )
