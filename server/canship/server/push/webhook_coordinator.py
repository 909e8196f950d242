"""Decides which process delivers each webhook, and stores its progress.

The owner rewrites the webhook's row every second while events are pending. Another process takes
over if the row then stays unchanged by its own clock, so gateways need no common time.
"""

import asyncio
import secrets
import ssl
import time
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import httpx

from canship.core.errors import UnavailableError
from canship.core.store import Store, Transaction, webhooks
from canship.core.store.promise_events import read_latest_cursor
from canship.core.store.webhooks import Webhook
from canship.server.push.feed import EventFeed
from canship.server.push.webhook_sender import BodyEncoder, WebhookSender

COORDINATION_SECONDS = 0.25
CHECKPOINT_SECONDS = 1
TAKEOVER_SECONDS = 5
_RELEASE_TIMEOUT_SECONDS = 2


class _Delivery(NamedTuple):
    sender: WebhookSender
    task: asyncio.Task[None]


class WebhookCoordinator:
    def __init__(
        self, store: Store, feed: EventFeed[Any], encode_body: BodyEncoder, timeout_seconds: float
    ) -> None:
        self._store = store
        self._feed = feed
        self._encode_body = encode_body
        self._timeout_seconds = timeout_seconds
        self._owner_id = secrets.token_hex(8)
        self._deliveries: dict[str, _Delivery] = {}
        # By row version: since when the row has had pending events and no write.
        self._pending_since: dict[int, float] = {}

    async def coordinate_deliveries(self) -> None:
        """Call it every `COORDINATION_SECONDS`."""
        stored, latest = await self._feed.read_store(_read_state)
        now = time.monotonic()
        self._pending_since = {
            each.version: self._pending_since.get(each.version, now)
            for each in stored
            if each.cursor != latest or each.deferred
        }
        owned = {each.name: each for each in stored if each.owner == self._owner_id}
        for name in self._deliveries.keys() - owned.keys():
            self._deliveries.pop(name).task.cancel()
        for name in owned.keys() - self._deliveries.keys():
            self._start_delivery(owned[name])
        updates: list[tuple[Webhook, dict[str, object]]] = []
        for webhook in stored:
            pending_seconds = now - self._pending_since.get(webhook.version, now)
            if webhook.name in owned:
                if pending_seconds >= CHECKPOINT_SECONDS:
                    updates.append((webhook, self._get_progress(webhook)))
            elif not webhook.owner or pending_seconds >= TAKEOVER_SECONDS:
                updates.append((webhook, {"owner": self._owner_id}))
        if updates:
            await asyncio.to_thread(self._write_updates, updates)

    async def close(self) -> None:
        """Store the progress and give up ownership, so that another process continues at once."""
        tasks = [delivery.task for delivery in self._deliveries.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if "_client" in vars(self):
            await self._client.aclose()
        with suppress(UnavailableError, TimeoutError):
            async with asyncio.timeout(_RELEASE_TIMEOUT_SECONDS):
                stored, _ = await self._feed.read_store(_read_state)
                if owned := [each for each in stored if each.owner == self._owner_id]:
                    updates = [(each, self._get_progress(each) | {"owner": ""}) for each in owned]
                    await asyncio.to_thread(self._write_updates, updates)

    @cached_property
    def _client(self) -> httpx.AsyncClient:
        """It follows no redirect and uses no proxy, so a request goes only to the stored URL."""
        return httpx.AsyncClient(
            verify=ssl.create_default_context(),
            follow_redirects=False,
            trust_env=False,
            timeout=None,  # The sender limits the whole exchange, not each read.
            limits=httpx.Limits(max_connections=None),  # One receiver must not delay another.
        )

    def _start_delivery(self, webhook: Webhook) -> None:
        sender = WebhookSender(
            webhook, self._feed, self._client, self._encode_body, self._timeout_seconds
        )
        task = asyncio.create_task(sender.run_forever())
        self._deliveries[webhook.name] = _Delivery(sender, task)

    def _get_progress(self, webhook: Webhook) -> dict[str, object]:
        if not (delivery := self._deliveries.get(webhook.name)):
            return {}
        return delivery.sender.get_progress()

    def _write_updates(self, updates: list[tuple[Webhook, dict[str, object]]]) -> None:
        with self._store.begin_write() as transaction:
            for webhook, columns in updates:
                webhooks.update_webhook(transaction, webhook, **columns)


def _read_state(transaction: Transaction) -> tuple[list[Webhook], str]:
    """Return the webhooks and the latest cursor."""
    stored = webhooks.read_webhooks(transaction)
    return stored, str(read_latest_cursor(transaction)) if stored else ""
