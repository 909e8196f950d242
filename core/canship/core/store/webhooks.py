"""Webhooks: their addresses, their secrets, and how far delivery has come."""

import base64
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa

from canship.core.errors import FailedPreconditionError, NotFoundError
from canship.core.store.promise_events import Cursor, read_latest_cursor
from canship.core.store.schema import metadata
from canship.core.store.transaction import Transaction

MAX_WEBHOOK_COUNT = 32

_table = sa.Table(
    "webhooks",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("url", sa.Text, nullable=False),
    sa.Column("secret", sa.Text, nullable=False),
    sa.Column("kinds", sa.JSON, nullable=False),
    sa.Column("cursor", sa.Text, nullable=False),
    sa.Column("last_error", sa.Text, nullable=False),
    sa.Column("owner", sa.Text, nullable=False),
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("deferred", sa.JSON, nullable=False, server_default="{}"),
)
_SELECT_ALL = _table.select().order_by(_table.c.name)


@dataclass(frozen=True)
class Webhook:
    name: str
    url: str
    secret: str
    kinds: list[str]  # Empty means all.
    cursor: str  # Every event up to this one has been delivered, or is in `deferred`.
    last_error: str = ""
    owner: str = ""  # The process that delivers. Empty if any may claim it.
    version: int = 0  # Random, and replaced by each write.
    # By promise id: the cursors of a failed event and of those that wait for it, oldest first.
    deferred: dict[str, list[str]] = field(default_factory=dict)

    def count_pending_events(self, latest: Cursor) -> int:
        unread_count = latest.number - Cursor.parse(self.cursor).number
        return unread_count + sum(map(len, self.deferred.values()))


def read_webhooks(transaction: Transaction) -> list[Webhook]:
    return [Webhook(*row) for row in transaction.connection.execute(_SELECT_ALL)]


def put_webhook(transaction: Transaction, name: str, url: str, kinds: Sequence[str]) -> str:
    """Create or reconfigure the webhook `name`, and return its secret."""
    stored = {webhook.name: webhook for webhook in read_webhooks(transaction)}
    if webhook := stored.get(name):
        update_webhook(transaction, webhook, url=url, kinds=list(kinds), owner="", last_error="")
        return webhook.secret
    if len(stored) >= MAX_WEBHOOK_COUNT:
        raise FailedPreconditionError(f"There are {MAX_WEBHOOK_COUNT} webhooks. Delete one first.")
    secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    cursor = str(read_latest_cursor(transaction))
    webhook = Webhook(name, url, secret, list(kinds), cursor, version=secrets.randbits(63))
    transaction.connection.execute(_table.insert(), vars(webhook))
    return secret


def update_webhook(transaction: Transaction, webhook: Webhook, **columns: object) -> None:
    """Set `columns`, unless the row has changed since `webhook` was read."""
    is_unchanged = (_table.c.name == webhook.name) & (_table.c.version == webhook.version)
    update = _table.update().where(is_unchanged).values(version=secrets.randbits(63), **columns)
    transaction.connection.execute(update)


def delete_webhook(transaction: Transaction, name: str) -> None:
    if not transaction.connection.execute(_table.delete().where(_table.c.name == name)).rowcount:
        raise NotFoundError(f"There is no webhook {name!r}. See `canship webhooks list`.")
