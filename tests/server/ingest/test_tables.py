from decimal import Decimal
from hashlib import sha256

import pytest

from canship.core.errors import InvalidInputError
from canship.core.store.movement_log import SupplyChange
from canship.core.tables import TableGroup
from canship.server.ingest.tables import TableChunk, UploadBuffer, prepare_snapshot
from canship.server.services.mappers.ingest import SnapshotAssembler
from canship.v1.ingest_pb2 import PutSnapshotRequest
from tests.support.supply_feeds import (
    apply_movement,
    apply_snapshot,
    build_table_rows,
    make_instant,
    read_stored_rows,
)


def test_movement_between_compare_and_write_is_replayed(any_store):
    apply_snapshot(any_store, make_instant(1), stock="sku,on_hand\nA,10")
    stock = build_table_rows("stock", "sku,on_hand\nA,50")
    request = PutSnapshotRequest(as_of=make_instant(2).isoformat(), tables=[stock])
    assembler = SnapshotAssembler(request)
    assembler.add_chunk(request)
    with any_store.begin_read() as transaction:
        write = prepare_snapshot(transaction, [assembler.build_command()], make_instant(3))
    apply_movement(any_store, make_instant(3), SupplyChange("stock", "A", Decimal(-4)))
    with any_store.begin_write() as transaction:
        assert write(transaction, make_instant(3))[0].result.replayed_changes == 1
    assert read_stored_rows(any_store, "stock", "sku", "on_hand") == [("A", "46")]


def test_undated_receipt_is_left_out_and_counted(store):
    def put_receipts(rows):
        receipts = build_table_rows("receipts", f"sku,quantity,due_on\n{rows}")
        request = PutSnapshotRequest(as_of=make_instant(1).isoformat(), tables=[receipts])
        assembler = SnapshotAssembler(request)
        assembler.add_chunk(request)
        with store.begin_write() as transaction:
            write = prepare_snapshot(transaction, [assembler.build_command()], make_instant(2))
            return write(transaction, make_instant(2))[0]

    with pytest.raises(InvalidInputError, match="row 2, column due_on"):
        put_receipts("A,50,\nA,7,soon")
    outcome = put_receipts("A,50,\nA,7,2026-06-05")
    assert (outcome.row_count, outcome.undated_receipt_count) == (1, 1)
    assert read_stored_rows(store, "receipts", "quantity") == [("7",)]


def test_upload_digest_equals_csv_digest():
    """The digest is stored permanently, so its input must not change."""
    text = "sku,on_hand\n" + "".join(f"SKU-{index},1\n" for index in range(25_000))
    buffer = UploadBuffer(TableGroup.SUPPLY)
    columns, *rows = (line.split(",") for line in text.splitlines())
    buffer.add_chunk(TableChunk("stock", columns, True, rows))
    buffer.add_chunk(TableChunk("demand", ["sku"], False, []))
    assert buffer.compute_digest() == sha256(f"demand\nstock\n{text}".encode()).digest()
