"""Converts the messages of IngestService to commands, and results to serialized replies."""

from collections.abc import Callable, Iterable
from typing import Any

from google.protobuf.message import Message

from canship.core.dates import parse_instant
from canship.core.errors import InvalidInputError
from canship.core.store.idempotency import IdempotencyKey
from canship.core.tables import TABLES, TableGroup
from canship.server.ingest.group_commit import Command, Result, RpcCodec
from canship.server.ingest.history import EventRows, TextRows
from canship.server.ingest.movements import MovementCommand, MovementOutcome
from canship.server.ingest.tables import (
    MasterDataCommand,
    SnapshotCommand,
    SnapshotOutcome,
    TableChunk,
    UploadBuffer,
)
from canship.server.services.id_fields import normalize_request
from canship.v1 import ingest_pb2 as api

MOVEMENT_FIELDS = [name for name, table in TABLES.items() if table.group is TableGroup.SUPPLY]


class SnapshotAssembler:
    """Assembles a snapshot from chunks. Its payload does not depend on the chunk boundaries."""

    def __init__(self, first: api.PutSnapshotRequest) -> None:
        self.request_id = first.request_id
        self._options = api.PutSnapshotRequest(
            as_of=first.as_of, keep=first.keep, sites=first.sites, force=first.force
        )
        self._tables = UploadBuffer(TableGroup.SUPPLY)

    def add_chunk(self, chunk: api.PutSnapshotRequest) -> None:
        for field, value in chunk.ListFields():
            first = self if field.name == "request_id" else self._options
            if field.name != "tables" and value != getattr(first, field.name):
                raise InvalidInputError(f"Only a snapshot's first chunk may set {field.name}.")
        _add_tables(self._tables, chunk.tables)

    def serialize_payload(self) -> bytes:
        return self._tables.compute_digest() + _serialize_message(self._options)

    def build_command(self) -> SnapshotCommand:
        options = normalize_request(self._options)
        as_of = parse_instant(options.as_of, "as_of")
        return SnapshotCommand(
            self._tables, as_of, options.keep[:], options.sites[:], options.force
        )


def _serialize_message(message: Message) -> bytes:
    return message.SerializeToString(deterministic=True)


def _create_codec(
    reply_type: type[Message],
    parse_request: Callable[[Any], Command],
    get_reply_fields: Callable[[Result], dict[str, Any]],
    serialize_payload: Callable[[Any], bytes] = _serialize_message,
) -> RpcCodec[Command, Result]:
    # Digests are stored permanently, so the prefix must remain the name of the reply type.
    prefix = reply_type.__name__.encode()
    return RpcCodec(
        lambda sent: IdempotencyKey.from_payload(sent.request_id, prefix + serialize_payload(sent)),
        parse_request,
        lambda result: reply_type(**get_reply_fields(result)).SerializeToString(),
    )


def _add_tables(buffer: UploadBuffer, tables: Iterable[api.TableRows]) -> None:
    for table in tables:
        rows = (row.cells[:] for row in table.rows)
        buffer.add_chunk(TableChunk(table.table, table.columns, bool(table.rows), rows))


def _parse_events(request: api.RecordEventsRequest) -> EventRows:
    events = normalize_request(request).events[:]
    rows: TextRows = [(e.customer_id, e.sku, e.kind, e.occurred_at, e.value) for e in events]
    return EventRows(rows, [event.recommendation_id for event in events])


def _parse_orders(request: api.RecordOrdersRequest) -> TextRows:
    return [
        (
            *(order.order_id, order.customer_id, line.sku, line.quantity, order.ordered_at),
            *(line.line_id, line.status, line.unit_price, line.unit, order.site),
        )
        for order in normalize_request(request).orders
        for line in order.lines
    ]


def _parse_master_data(request: api.PutMasterDataRequest) -> MasterDataCommand:
    _add_tables(buffer := UploadBuffer(TableGroup.MASTER), request.tables)
    return MasterDataCommand(buffer, request.replace)


def _parse_movement(request: api.PostMovementRequest) -> MovementCommand:
    request = normalize_request(request)
    records = {name: [*map(_get_fields, getattr(request, name))] for name in MOVEMENT_FIELDS}
    return MovementCommand(parse_instant(request.occurred_at, "occurred_at"), records)


def _get_fields(message: Message) -> dict[str, str]:
    """Return every field as text, which is empty if the field is unset."""
    return {name: str(getattr(message, name) or "") for name in message.DESCRIPTOR.fields_by_name}


def _get_snapshot_reply_fields(outcome: SnapshotOutcome) -> dict[str, Any]:
    return {
        "rows": outcome.row_count,
        "sites": outcome.result.sites,
        "replayed_changes": outcome.result.replayed_changes,
        "undated_receipts": outcome.undated_receipt_count,
    }


def _get_movement_reply_fields(outcome: MovementOutcome) -> dict[str, Any]:
    return {"already_counted": outcome.already_counted, "unmatched": outcome.unmatched}


EVENTS_CODEC: RpcCodec[EventRows, int] = _create_codec(
    api.RecordEventsResponse, _parse_events, lambda row_count: {"events": row_count}
)
ORDERS_CODEC: RpcCodec[TextRows, int] = _create_codec(
    api.RecordOrdersResponse, _parse_orders, lambda row_count: {"lines": row_count}
)
MASTER_DATA_CODEC: RpcCodec[MasterDataCommand, int] = _create_codec(
    api.PutMasterDataResponse, _parse_master_data, lambda row_count: {"rows": row_count}
)
SNAPSHOT_CODEC = _create_codec(
    api.PutSnapshotResponse,
    SnapshotAssembler.build_command,
    _get_snapshot_reply_fields,
    SnapshotAssembler.serialize_payload,
)
MOVEMENT_CODEC = _create_codec(
    api.PostMovementResponse, _parse_movement, _get_movement_reply_fields
)
