"""The change log, from which each process updates its in-memory read models."""

import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sqlalchemy as sa

from canship.core.store import schema

MAX_KEYS = 20_000  # Above this, reloading the whole topic is no slower.
RETAINED_REVISION_COUNT = 50_000  # A reader that is further behind does a full reload.
_PRUNE_INTERVAL = 1_000
# In characters. Snapshots would otherwise fill the log with gigabytes.
_MAX_RETAINED_KEYS_LENGTH = 20_000

_log = schema.changes
_LATEST = sa.select(_log.c.revision, _log.c.nonce).order_by(_log.c.revision.desc()).limit(1)
_SINCE = _log.select().where(_log.c.revision >= sa.bindparam("start")).order_by(_log.c.revision)


class Revision(NamedTuple):
    """Identifies one entry of the log, and thereby the whole history up to that entry.

    `number` alone does not: after a failover or a restore that loses commits, the log forks and
    reuses their numbers. The random `nonce` differs between the two branches.
    """

    number: int
    nonce: int


INITIAL_REVISION = Revision(0, 0)  # The revision of an empty log, which every branch shares.


@dataclass(frozen=True)
class ChangeSet:
    """The changes up to `revision`. A topic is a table name, or a name defined by its writer."""

    revision: Revision
    is_full_reload: bool = False
    keys_by_topic: dict[str, set[str] | None] = field(default_factory=dict)

    def has_changes(self, *topics: str) -> bool:
        return self.is_full_reload or any(topic in self.keys_by_topic for topic in topics)

    def get_keys(self, *topics: str) -> set[str] | None:
        """Return the changed keys of `topics`, or None if any key may have changed."""
        changed_keys: set[str] = set()
        for topic in topics:
            keys = self.keys_by_topic.get(topic, set())
            if self.is_full_reload or keys is None:
                return None
            changed_keys |= keys
        return changed_keys


def read_latest_revision(connection: sa.Connection) -> Revision:
    return Revision(*(connection.execute(_LATEST).first() or INITIAL_REVISION))


def append_entry(connection: sa.Connection, topic: str, keys: Collection[str] | None) -> Revision:
    """Writers hold the store's lock, so revisions have no gaps and follow commit order."""
    number, nonce = read_latest_revision(connection).number + 1, secrets.randbits(63)
    key_list = None if keys is None or len(keys) > MAX_KEYS else list(keys)
    entry = {"revision": number, "nonce": nonce, "topic": topic, "keys": key_list}
    connection.execute(_log.insert(), entry)
    if number % _PRUNE_INTERVAL == 0:
        _prune_log(connection, number)
    return Revision(number, nonce)


def restart_log(connection: sa.Connection, topic: str) -> None:
    """Replace all entries by one, so that every reader does a full reload."""
    revision = append_entry(connection, topic, None)
    connection.execute(_log.delete().where(_log.c.revision < revision.number))


def _prune_log(connection: sa.Connection, revision: int) -> None:
    connection.execute(_log.delete().where(_log.c.revision < revision - RETAINED_REVISION_COUNT))
    is_due = _log.c.revision.between(revision - 2 * _PRUNE_INTERVAL, revision - _PRUNE_INTERVAL)
    is_long = sa.func.length(sa.cast(_log.c["keys"], sa.Text)) > _MAX_RETAINED_KEYS_LENGTH
    connection.execute(_log.update().where(is_due, is_long), {"keys": None})


def read_changes(connection: sa.Connection, start: Revision | None) -> ChangeSet:
    rows = [] if start is None else connection.execute(_SINCE, {"start": start.number}).all()
    if start is None or not _is_continuation(rows, start):
        return ChangeSet(read_latest_revision(connection), is_full_reload=True)
    by_topic: dict[str, set[str] | None] = {}
    for number, topic, keys, _ in rows:
        if number > start.number and (merged := by_topic.setdefault(topic, set())) is not None:
            if keys is None:
                by_topic[topic] = None
            else:
                merged.update(keys)
    latest = Revision(rows[-1].revision, rows[-1].nonce) if rows else start
    return ChangeSet(latest, keys_by_topic=by_topic)


def _is_continuation(rows: Sequence[sa.Row[*tuple[Any, ...]]], start: Revision) -> bool:
    """Return False if the log was pruned past `start`, or forked before it."""
    if start == INITIAL_REVISION:
        return not rows or rows[0].revision == 1
    return bool(rows) and (rows[0].revision, rows[0].nonce) == start
