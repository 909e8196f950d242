"""The log of promise events. Each is appended in the transaction that causes it."""

import re
import secrets
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple, Self

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from canship.core.errors import FailedPreconditionError, InvalidInputError
from canship.core.promising.promise import Promise, Risk
from canship.core.store.change_log import Revision
from canship.core.store.promise_schema import promises
from canship.core.store.schema import ROW_ID, metadata
from canship.core.store.transaction import Transaction, split_into_chunks

# The kinds of history entry that are events. The other two events are at_risk and recovered.
HISTORY_KINDS = frozenset(
    {"confirmed", "amended", "repromised", "rescheduled", "released", "expired", "closed"}
)
RISK_TOPIC = "reported_risks"
PAGE_SIZE = 100
_MAX_PAGE_BYTES = 2**20
_INSERT_BATCH_SIZE = 500

# Writers hold the store's lock, so numbers have no gaps and follow commit order.
_events = sa.Table(
    "promise_events",
    metadata,
    sa.Column("number", ROW_ID, primary_key=True, autoincrement=False),
    sa.Column("nonce", sa.BigInteger, nullable=False),
    sa.Column("occurred_at", sa.Text, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
)
# The promises whose latest risk event is at_risk, with a digest of that event's risks.
_reported_risks = sa.Table(
    RISK_TOPIC,
    metadata,
    sa.Column("promise_id", sa.Text, primary_key=True),
    sa.Column("digest", sa.Text, nullable=False),
)

_CURSORS = sa.select(_events.c.number, _events.c.nonce)
_LATEST = _CURSORS.order_by(_events.c.number.desc()).limit(1)
_FIRST_FROM = (
    _CURSORS.where(_events.c.number >= sa.bindparam("number")).order_by(_events.c.number).limit(1)
)
_PAGE = (
    _CURSORS.add_columns(_events.c.body)
    .where(_events.c.number > sa.bindparam("number"))
    .order_by(_events.c.number)
    .limit(PAGE_SIZE)
)
_STORED_PROMISES = sa.select(promises.c.promise_id, promises.c.state, promises.c.body).where(
    promises.c.promise_id.in_(sa.bindparam("ids", expanding=True))
)
_INSERT = _events.insert()


class PromiseEvent(msgspec.Struct, omit_defaults=True, gc=False):
    """Its JSON keys, and the order of the fields of `Risk`, are a stored format."""

    kind: str
    occurred_at: datetime
    promise: Promise  # Without its plan and history.
    note: str = ""
    risks: tuple[Risk, ...] = ()


class _StoredHistory(msgspec.Struct, gc=False):
    history: list[msgspec.Raw] = []


_ENCODER = msgspec.json.Encoder()
_EVENT_DECODER = msgspec.json.Decoder(PromiseEvent)
_PROMISE_DECODER = msgspec.json.Decoder(Promise)
_HISTORY_DECODER = msgspec.json.Decoder(_StoredHistory)


class Cursor(NamedTuple):
    """The position after one event. `nonce` detects a log that a restore or failover has forked."""

    number: int
    nonce: int

    def __str__(self) -> str:
        return f"{self.number}-{self.nonce:x}"

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := re.fullmatch(r"([0-9]{1,18})-([0-9a-f]{1,15})", text)):
            raise InvalidInputError(
                "Invalid `cursor`; expected the cursor of an earlier event or reply.", "cursor"
            )
        return cls(int(match[1]), int(match[2], 16))


INITIAL_CURSOR = Cursor(0, 0)


class ExpiredCursorError(FailedPreconditionError):
    """The events after a cursor are no longer all stored."""


def record_history_events(
    transaction: Transaction, written: Iterable[Promise], expired_ids: Collection[str]
) -> None:
    """Append an event for each history entry that the stored promise lacks. Call before saving.

    A new hold has no history, so it costs no query.
    """
    expired = set(expired_ids)
    changed = {
        each.promise_id: each
        for each in written
        if (each.history or each.promise_id in expired) and each.origin != "backlog"
    }
    if changed or expired:
        append_events(transaction, _derive_history_events(transaction, changed, expired))


def append_events(transaction: Transaction, events: Iterable[PromiseEvent]) -> None:
    remaining = iter(events)
    while batch := list(islice(remaining, _INSERT_BATCH_SIZE)):
        rows = [
            {
                "number": number,
                "nonce": secrets.randbits(60),
                "occurred_at": _format_sortable_instant(event.occurred_at),
                "body": _ENCODER.encode(replace(event, promise=_summarize_promise(event.promise))),
            }
            for number, event in enumerate(batch, read_latest_cursor(transaction).number + 1)
        ]
        transaction.connection.execute(_INSERT, rows)


def read_latest_cursor(transaction: Transaction) -> Cursor:
    return Cursor(*(transaction.connection.execute(_LATEST).first() or INITIAL_CURSOR))


def read_event_page(
    transaction: Transaction, cursor: Cursor | None
) -> list[tuple[Cursor, PromiseEvent]]:
    """Return the next events after `cursor`. None is before the oldest stored event."""
    if cursor is not None:
        _validate_cursor(transaction, cursor)
    page, byte_count = [], 0
    with transaction.connection.execute(_PAGE, {"number": cursor.number if cursor else 0}) as rows:
        for number, nonce, body in rows:
            page.append((Cursor(number, nonce), _EVENT_DECODER.decode(body)))
            if (byte_count := byte_count + len(body)) > _MAX_PAGE_BYTES:
                break
    return page


def find_event(transaction: Transaction, cursor: Cursor) -> PromiseEvent | None:
    """Return None if the event at `cursor` is no longer stored."""
    select = sa.select(_events.c.body).filter_by(**cursor._asdict())
    body = transaction.connection.scalar(select)
    return _EVENT_DECODER.decode(body) if body else None


def find_oldest_retained_number(transaction: Transaction, cutoff: datetime) -> int | None:
    """Return the number below which events are before `cutoff`, or None if there are none.

    The newest event before `cutoff` is retained, so that a cursor never expires while nothing
    happens, and numbers never restart.
    """
    number, connection = _events.c.number, transaction.connection
    is_recent = _events.c.occurred_at >= _format_sortable_instant(cutoff)
    first_recent = connection.scalar(sa.select(number).where(is_recent).order_by(number).limit(1))
    retained = first_recent - 1 if first_recent else read_latest_cursor(transaction).number
    oldest = connection.scalar(sa.select(sa.func.min(number)))
    return retained if oldest and oldest < retained else None


def delete_events_below(transaction: Transaction, number: int) -> None:
    transaction.connection.execute(_events.delete().where(_events.c.number < number))


def read_reported_risks(
    transaction: Transaction, promise_ids: Collection[str] | None
) -> dict[str, str]:
    """Return the risk digests of `promise_ids`, or of all promises, by promise id."""
    select, column = _reported_risks.select(), _reported_risks.c.promise_id
    selects = [select]
    if promise_ids is not None:
        selects = [select.where(column.in_(chunk)) for chunk in split_into_chunks(promise_ids)]
    return {row[0]: row[1] for each in selects for row in transaction.connection.execute(each)}


def save_reported_risks(transaction: Transaction, digests: Mapping[str, str | None]) -> Revision:
    """Store `digests` by promise id. None is for a promise with no risk."""
    execute = transaction.connection.execute
    for chunk in split_into_chunks(digests):
        execute(_reported_risks.delete().where(_reported_risks.c.promise_id.in_(chunk)))
    if rows := [{"promise_id": key, "digest": value} for key, value in digests.items() if value]:
        execute(_reported_risks.insert(), rows)
    return transaction.record_change(RISK_TOPIC, digests)


def _derive_history_events(
    transaction: Transaction, changed: Mapping[str, Promise], expired_ids: Collection[str]
) -> Iterator[PromiseEvent]:
    for ids in split_into_chunks(dict.fromkeys([*changed, *sorted(expired_ids)])):
        rows = transaction.connection.execute(_STORED_PROMISES, {"ids": ids})
        stored = {promise_id: (state, body) for promise_id, state, body in rows}
        for promise_id in ids:
            state, body = stored.get(promise_id, ("held", b"{}"))  # Or it is new.
            promise = changed.get(promise_id) or _PROMISE_DECODER.decode(body)
            entries = promise.history[len(_HISTORY_DECODER.decode(body).history) :]
            if promise_id in expired_ids and state == "held":
                promise = promise.expire()
                entries += (promise.full_history[-1],)
            for entry in entries:
                if entry.kind in HISTORY_KINDS:
                    yield PromiseEvent(entry.kind, entry.changed_at, promise, entry.note)


def _summarize_promise(promise: Promise) -> Promise:
    return replace(promise, planned_orders=(), plan=None, demand=None, history=())


def _validate_cursor(transaction: Transaction, cursor: Cursor) -> None:
    row = transaction.connection.execute(_FIRST_FROM, {"number": cursor.number}).first()
    is_complete_log = row is None or row.number == 1
    if (cursor == INITIAL_CURSOR and is_complete_log) or (row and Cursor(*row) == cursor):
        return
    cause = "is not from this store, or a restore or failover has lost its event"
    if row and row.number > cursor.number:
        cause = "has expired: its event is older than the setting event_retention_days"
    raise ExpiredCursorError(
        f"Cursor {cursor} {cause}. Watch with no cursor, then list the promises to catch up."
    )


def _format_sortable_instant(instant: datetime) -> str:
    return instant.astimezone(UTC).isoformat(timespec="seconds")
