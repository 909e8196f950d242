"""Idempotent writes: a retried request gets its stored reply, and is not executed again."""

import hashlib
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import NamedTuple, Self

import sqlalchemy as sa

from canship.core.errors import CanshipError, ConflictError, InvalidInputError
from canship.core.store import schema
from canship.core.store.transaction import Transaction, split_into_chunks

MAX_REQUEST_ID_LENGTH = 200

_table = schema.replies
_SELECT_REPLIES = sa.select(_table.c.request_id, _table.c.payload_digest, _table.c.reply).where(
    _table.c.request_id.in_(sa.bindparam("ids", expanding=True))
)


def validate_request_id(request_id: str) -> None:
    if not 0 < len(request_id) <= MAX_REQUEST_ID_LENGTH or "\0" in request_id:
        raise InvalidInputError(
            f"request_id must be text of 1 to {MAX_REQUEST_ID_LENGTH} characters. "
            "Use a new UUID for each request, and the same one for its retries."
        )


class IdempotencyKey(NamedTuple):
    request_id: str
    payload_digest: bytes

    @classmethod
    def from_payload(cls, request_id: str, payload: bytes) -> Self:
        """`payload` identifies the call and its arguments. Its digest is stored permanently."""
        return cls(request_id, hashlib.sha256(payload).digest())


class IdempotentBatch:
    """Executes each request of a batch at most once, within one transaction."""

    def __init__(self, transaction: Transaction, keys: Sequence[IdempotencyKey]) -> None:
        self._connection = transaction.connection
        self._keys = keys
        self._stored: dict[str, tuple[bytes, bytes]] = {
            request_id: (digest, reply)
            for ids in split_into_chunks({key.request_id for key in keys})
            for request_id, digest, reply in self._connection.execute(_SELECT_REPLIES, {"ids": ids})
        }

    def find_pending_indexes(self) -> list[int]:
        """Return the index in `keys` of the first request of each id that has no stored reply."""
        first_indexes: dict[str, int] = {}
        for index, key in enumerate(self._keys):
            if key.request_id not in self._stored:
                first_indexes.setdefault(key.request_id, index)
        return list(first_indexes.values())

    def execute_once(
        self, execute: Callable[[int], bytes], now: datetime
    ) -> list[bytes | CanshipError]:
        """Return the serialized reply or the error of each key, and store the new replies.

        `execute` takes an index in `keys`, and is called only if that id has no reply. A
        `CanshipError` from it is returned and not stored, so the id can be used again.
        """
        outcomes: list[bytes | CanshipError] = []
        new_rows = []
        for index, (request_id, digest) in enumerate(self._keys):
            try:
                if request_id not in self._stored:
                    reply = execute(index)
                    self._stored[request_id] = (digest, reply)
                    row = {"request_id": request_id, "payload_digest": digest, "reply": reply}
                    new_rows.append(row | {"stored_at": now.isoformat()})
                stored_digest, reply = self._stored[request_id]
                if stored_digest != digest:
                    raise ConflictError(
                        f"request_id {request_id!r} was used for a different request. "
                        "Send the same request to retry it, or use a new id."
                    )
                outcomes.append(reply)
            except CanshipError as error:
                outcomes.append(error)
        if new_rows:
            self._connection.execute(_table.insert(), new_rows)
        return outcomes
