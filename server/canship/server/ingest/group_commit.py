"""Stores concurrent requests of one RPC in one transaction, each exactly once."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, TypeVar

from canship.core.dates import Clock
from canship.core.errors import CanshipError, UnavailableError
from canship.core.store import Store, Transaction
from canship.core.store.idempotency import IdempotencyKey, IdempotentBatch, validate_request_id
from canship.server.batching import Batcher

Command = TypeVar("Command")
Result = TypeVar("Result")

# Stores validated commands at the given time. Returns one result for each, or raises for all.
WriteFunction = Callable[[Transaction, datetime], Sequence[Result]]


@dataclass(frozen=True)
class RpcCodec(Generic[Command, Result]):
    """Converts between the messages of one RPC and domain values, on a worker thread."""

    create_key: Callable[[Any], IdempotencyKey]
    parse_request: Callable[[Any], Command]
    serialize_reply: Callable[[Result], bytes]


class GroupCommit(Generic[Command, Result]):
    """`prepare` validates commands in a read transaction, to shorten the write lock's hold time."""

    def __init__(
        self,
        store: Store,
        clock: Clock,
        after_write: Callable[[], None],
        codec: RpcCodec[Command, Result],
        prepare: Callable[[Transaction, list[Command], datetime], WriteFunction[Result]],
        max_size: int,
    ) -> None:
        self._store = store
        self._clock = clock
        self._after_write = after_write
        self._codec = codec
        self._prepare = prepare
        self._batcher: Batcher[object, bytes] = Batcher(
            lambda requests: asyncio.to_thread(self._process_batch, requests), max_size
        )

    def submit_request(self, request: Any) -> asyncio.Future[bytes]:
        """Return the future of the serialized reply to `request`, which has a `request_id`."""
        validate_request_id(request.request_id)
        return self._batcher.submit_request(request)

    def _process_batch(self, requests: list[object]) -> list[bytes | Exception]:
        outcomes = self._commit_or_bisect(requests)
        self._after_write()
        return outcomes

    def _commit_or_bisect(self, requests: list[object]) -> list[bytes | Exception]:
        """Bisect a batch that fails, so that only the invalid request gets its error."""
        try:
            return [*self._commit_batch(requests)]
        except CanshipError as error:
            if len(requests) == 1 or isinstance(error, UnavailableError):
                return [error] * len(requests)
        middle = len(requests) // 2
        return self._commit_or_bisect(requests[:middle]) + self._commit_or_bisect(requests[middle:])

    def _commit_batch(self, requests: list[object]) -> list[bytes | CanshipError]:
        def prepare_write(transaction: Transaction, indexes: list[int]) -> WriteFunction[Result]:
            commands = [self._codec.parse_request(requests[index]) for index in indexes]
            return self._prepare(transaction, commands, self._clock())

        keys = [self._codec.create_key(request) for request in requests]
        replies: dict[int, bytes] = {}
        with self._store.begin_read() as transaction:
            batch = IdempotentBatch(transaction, keys)
            if not (prepared_indexes := batch.find_pending_indexes()):
                return batch.execute_once(replies.__getitem__, self._clock())
            write = prepare_write(transaction, prepared_indexes)
        with self._store.begin_write() as transaction:
            batch = IdempotentBatch(transaction, keys)
            if indexes := batch.find_pending_indexes():
                if indexes != prepared_indexes:  # Another gateway has committed a retry meanwhile.
                    write = prepare_write(transaction, indexes)
                results = write(transaction, self._clock())
                replies.update(zip(indexes, map(self._codec.serialize_reply, results), strict=True))
            return batch.execute_once(replies.__getitem__, self._clock())
