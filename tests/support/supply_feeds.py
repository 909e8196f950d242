"""Applies snapshots and movements directly to a store, from CSV text and plain values."""

from datetime import UTC, datetime, timedelta

from canship.core.supply.movements import Movement, post_movement
from canship.core.supply.snapshot_diff import SnapshotRequest
from canship.core.supply.snapshots import SnapshotUpdate
from canship.core.tables import TABLES
from canship.v1 import ingest_pb2
from tests.support.tables import parse_frame

MONDAY = datetime(2027, 3, 1, tzinfo=UTC)


def make_instant(hours):
    return MONDAY + timedelta(hours=hours)


def apply_snapshot(store, as_of, *, now=None, keep=(), sites=(), force=False, **tables):
    frames = {name: parse_frame(name, text) for name, text in tables.items()}
    update = SnapshotUpdate(lambda _: SnapshotRequest(frames, as_of, keep, sites, force))
    with store.begin_write() as transaction:
        return update.apply_diff(transaction, now or as_of)


def apply_movement(store, occurred_at, *changes, closed=()):
    with store.begin_write() as transaction:
        return post_movement(transaction, Movement(occurred_at, changes, closed), occurred_at)


def read_stored_rows(store, name, *columns):
    with store.begin_read() as transaction:
        return sorted(transaction.read_rows(TABLES[name], columns=columns).rows(), key=str)


def build_table_rows(name, rows):
    """Convert dicts, or CSV text with no quotes, to a TableRows message."""
    if isinstance(rows, str):
        columns, *cells = (line.split(",") for line in rows.splitlines())
    else:
        columns = list(dict.fromkeys(column for row in rows for column in row))
        cells = [["" if row.get(c) is None else str(row[c]) for c in columns] for row in rows]
    return ingest_pb2.TableRows(table=name, columns=columns, rows=[{"cells": row} for row in cells])
