"""IngestService: events, orders, master data, snapshots and goods movements."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import TypeVar

from canship.core.dates import Clock
from canship.core.errors import CanshipError, InvalidInputError
from canship.core.settings.supply import SupplySettings
from canship.core.store import Store
from canship.core.store.idempotency import validate_request_id
from canship.server.ingest.group_commit import GroupCommit
from canship.server.ingest.history import prepare_events, prepare_orders
from canship.server.ingest.movements import prepare_movements
from canship.server.ingest.tables import prepare_master_data, prepare_snapshot
from canship.server.ingest.upload_budget import UploadBudget, UploadReservation
from canship.server.services.mappers import ingest as mappers
from canship.server.services.mappers.ingest import SnapshotAssembler
from canship.v1 import ingest_pb2 as api

MAX_ROWS = 10_000
_HISTORY_BATCH_SIZE = 256
_MOVEMENT_BATCH_SIZE = 16  # Each takes milliseconds, and holds wait for the same lock.
_MAX_BYTES_IN_FLIGHT = 4 * 2**20  # For each stream.

_StreamMessage = TypeVar("_StreamMessage", api.StreamEventsRequest, api.StreamOrdersRequest)


class IngestService:
    """`after_write` blocks until this gateway's read models have applied the store's changes."""

    def __init__(
        self, store: Store, settings: SupplySettings, clock: Clock, after_write: Callable[[], None]
    ) -> None:
        self._upload_budget = UploadBudget(settings)
        args = (store, clock, after_write)
        self._events = GroupCommit(*args, mappers.EVENTS_CODEC, prepare_events, _HISTORY_BATCH_SIZE)
        self._orders = GroupCommit(*args, mappers.ORDERS_CODEC, prepare_orders, _HISTORY_BATCH_SIZE)
        self._master_data = GroupCommit(*args, mappers.MASTER_DATA_CODEC, prepare_master_data, 1)
        self._snapshots = GroupCommit(*args, mappers.SNAPSHOT_CODEC, prepare_snapshot, 1)
        self._movements = GroupCommit(
            *args, mappers.MOVEMENT_CODEC, prepare_movements, _MOVEMENT_BATCH_SIZE
        )

    async def RecordEvents(self, request: api.RecordEventsRequest) -> api.RecordEventsResponse:
        _validate_count(len(request.events), "events")
        return api.RecordEventsResponse.FromString(await self._events.submit_request(request))

    async def StreamEvents(
        self, messages: AsyncIterator[api.StreamEventsRequest]
    ) -> api.StreamEventsResponse:
        async def record_message(message: api.StreamEventsRequest) -> int:
            request = api.RecordEventsRequest(request_id=message.request_id, events=message.events)
            return (await self.RecordEvents(request)).events

        return api.StreamEventsResponse(events=await _record_stream(messages, record_message))

    async def RecordOrders(self, request: api.RecordOrdersRequest) -> api.RecordOrdersResponse:
        _validate_count(len(request.orders), "orders")
        _validate_count(sum(len(order.lines) for order in request.orders), "lines")
        return api.RecordOrdersResponse.FromString(await self._orders.submit_request(request))

    async def StreamOrders(
        self, messages: AsyncIterator[api.StreamOrdersRequest]
    ) -> api.StreamOrdersResponse:
        async def record_message(message: api.StreamOrdersRequest) -> int:
            request = api.RecordOrdersRequest(request_id=message.request_id, orders=message.orders)
            return (await self.RecordOrders(request)).lines

        return api.StreamOrdersResponse(lines=await _record_stream(messages, record_message))

    async def PutMasterData(self, request: api.PutMasterDataRequest) -> api.PutMasterDataResponse:
        if not request.tables:
            raise InvalidInputError("tables is empty. Send at least one.")
        with self._upload_budget.open_reservation() as reservation:
            reservation.add_usage(_count_rows(request.tables), request.ByteSize())
            reply = await reservation.wait_for_commit(self._master_data.submit_request(request))
        return api.PutMasterDataResponse.FromString(reply)

    async def PutSnapshot(self, request: api.PutSnapshotRequest) -> api.PutSnapshotResponse:
        validate_request_id(request.request_id)
        with self._upload_budget.open_reservation() as reservation:
            snapshot = SnapshotAssembler(request)
            await _add_chunk(snapshot, request, reservation)
            reply = await reservation.wait_for_commit(self._snapshots.submit_request(snapshot))
        return api.PutSnapshotResponse.FromString(reply)

    async def StreamSnapshot(
        self, messages: AsyncIterator[api.StreamSnapshotRequest]
    ) -> api.StreamSnapshotResponse:
        snapshot, is_complete = None, False
        with self._upload_budget.open_reservation() as reservation:
            async for message in messages:
                if is_complete:
                    raise InvalidInputError(
                        "A chunk follows the one marked last. Mark only the last one."
                    )
                if snapshot is None:
                    validate_request_id(message.chunk.request_id)
                    snapshot = SnapshotAssembler(message.chunk)
                await _add_chunk(snapshot, message.chunk, reservation)
                is_complete = message.last
                del message  # An idle stream must not keep its last message in memory.
            if snapshot is None or not is_complete:
                raise InvalidInputError(
                    "The stream ended before a chunk marked last. Nothing was stored."
                )
            reply = await reservation.wait_for_commit(self._snapshots.submit_request(snapshot))
        return api.StreamSnapshotResponse(snapshot=api.PutSnapshotResponse.FromString(reply))

    async def PostMovement(self, request: api.PostMovementRequest) -> api.PostMovementResponse:
        change_count = sum(len(getattr(request, name)) for name in mappers.MOVEMENT_FIELDS)
        _validate_count(change_count, "changes")
        return api.PostMovementResponse.FromString(await self._movements.submit_request(request))


def _validate_count(count: int, noun: str) -> None:
    if not 0 < count <= MAX_ROWS:
        raise InvalidInputError(f"The request has {count:,} {noun}; expected 1 to {MAX_ROWS:,}.")


def _count_rows(tables: Iterable[api.TableRows]) -> int:
    return sum(len(table.rows) for table in tables)


async def _add_chunk(
    snapshot: SnapshotAssembler, chunk: api.PutSnapshotRequest, reservation: UploadReservation
) -> None:
    reservation.add_usage(_count_rows(chunk.tables), chunk.ByteSize())
    await asyncio.to_thread(snapshot.add_chunk, chunk)


async def _record_stream(
    messages: AsyncIterator[_StreamMessage],
    record_message: Callable[[_StreamMessage], Awaitable[int]],
) -> int:
    """Keep a window of messages in flight, so that the messages of one stream share commits."""

    async def record_with_error_context(message: _StreamMessage) -> int:
        try:
            return await record_message(message)
        except CanshipError as error:
            raise type(error)(f"Message {message.request_id[:200]!r}: {error}") from error

    window: deque[tuple[asyncio.Task[int], int]] = deque()
    total = bytes_in_flight = 0
    try:
        async for message in messages:
            size = message.ByteSize()
            window.append((asyncio.create_task(record_with_error_context(message)), size))
            bytes_in_flight += size
            while window and (
                window[0][0].done()
                or len(window) > _HISTORY_BATCH_SIZE
                or bytes_in_flight > _MAX_BYTES_IN_FLIGHT
            ):
                task, size = window.popleft()
                total += await task
                bytes_in_flight -= size
        while window:
            total += await window.popleft()[0]
    finally:
        await asyncio.gather(*(task for task, _ in window), return_exceptions=True)
    return total
