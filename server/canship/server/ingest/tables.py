"""Stores master data and snapshots, which arrive as rows of text."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from hashlib import sha256
from typing import NamedTuple

import polars as pl

from canship.core.errors import InvalidInputError
from canship.core.importer.parsing.table_rules import UNDATED_REASON, find_unusable_rows
from canship.core.importer.validation.batches import ValidatedBatch, validate_cells
from canship.core.importer.writer import store_batches
from canship.core.store import Transaction
from canship.core.supply.site_clocks import SiteClocks, read_site_clocks
from canship.core.supply.snapshot_diff import SnapshotRequest
from canship.core.supply.snapshots import SnapshotResult, SnapshotUpdate
from canship.core.tables import RECEIPTS, SITES, TABLES, TableGroup
from canship.server.ingest.group_commit import WriteFunction

_BATCH_ROW_COUNT = 10_000  # Rows that exist as Python objects, or as CSV text, at one time.
_IS_UNDATED_RECEIPT = find_unusable_rows(RECEIPTS)[UNDATED_REASON]


class TableChunk(NamedTuple):
    table_name: str
    columns: Sequence[str]
    has_rows: bool
    rows: Iterable[list[str]]  # Lazy, so that `_BATCH_ROW_COUNT` bounds the memory.


class _TableBuffer:
    """One table's rows in frames of `_BATCH_ROW_COUNT`, whatever the size of the chunks."""

    def __init__(self, first_chunk: TableChunk) -> None:
        self.name = first_chunk.table_name
        known_columns = TABLES[self.name].schema.names()
        if len(first_chunk.columns) > len(known_columns):
            raise InvalidInputError(
                f"{self.name} has {len(first_chunk.columns):,} columns. "
                f"Name each of its columns once, from {', '.join(known_columns)}."
            )
        self.columns = list(first_chunk.columns)
        if len(set(self.columns)) < len(self.columns):
            raise InvalidInputError(f"{self.name}: name each of its columns once.")
        if first_chunk.has_rows and not self.columns:
            raise InvalidInputError(f"{self.name} has rows but no columns. Set columns.")
        self.row_count = 0
        self._frames: list[pl.DataFrame] = []
        self._pending_rows: list[list[str]] = []

    def append_rows(self, rows: Iterable[list[str]]) -> None:
        for cells in rows:
            self.row_count += 1
            if len(cells) != len(self.columns):
                raise InvalidInputError(
                    f"{self.name}, row {self.row_count}: "
                    f"it has {len(cells)} cells for {len(self.columns)} columns."
                )
            self._pending_rows.append(cells)
            if len(self._pending_rows) == _BATCH_ROW_COUNT:
                self._flush_rows()

    def build_frame(self) -> pl.DataFrame:
        self._flush_rows()
        return pl.concat(self._frames)

    def _flush_rows(self) -> None:
        schema = dict.fromkeys(self.columns, pl.String)
        self._frames.append(pl.DataFrame(self._pending_rows, schema=schema, orient="row"))
        self._pending_rows = []


class UploadBuffer:
    """The rows of the tables of one `TableGroup`, accumulated from any number of chunks."""

    def __init__(self, group: TableGroup) -> None:
        self._table_names = [name for name, table in TABLES.items() if table.group is group]
        self._buffers: dict[str, _TableBuffer] = {}

    @property
    def row_count(self) -> int:
        return sum(buffer.row_count for buffer in self._buffers.values())

    def add_chunk(self, chunk: TableChunk) -> None:
        if (name := chunk.table_name) not in self._table_names:
            raise InvalidInputError(
                f"This call takes no table {name[:40]!r}; expected {', '.join(self._table_names)}."
            )
        buffer = self._buffers.get(name)
        if buffer is None or not buffer.row_count:
            buffer = self._buffers[name] = _TableBuffer(chunk)
        elif chunk.has_rows and chunk.columns != buffer.columns:
            raise InvalidInputError(f"{name}: every chunk must have the same columns.")
        buffer.append_rows(chunk.rows)

    def validate_tables(self, clocks: SiteClocks) -> Iterator[ValidatedBatch]:
        for name in sorted(self._buffers, key=lambda name: (name != SITES.name, name)):
            cells = self._buffers[name].build_frame()
            is_skipped = _IS_UNDATED_RECEIPT if name == RECEIPTS.name else None
            batch = validate_cells(TABLES[name], cells, clocks, name, is_skipped)
            if batch.table is SITES:
                clocks = clocks.merge_sites(batch.frame)
            yield batch

    def compute_digest(self) -> bytes:
        digest = sha256()
        for name, buffer in sorted(self._buffers.items()):
            digest.update(f"{name}\n".encode())
            for index, rows in enumerate(buffer.build_frame().iter_slices(_BATCH_ROW_COUNT)):
                digest.update(rows.write_csv(include_header=index == 0).encode())
        return digest.digest()


class MasterDataCommand(NamedTuple):
    tables: UploadBuffer
    replace: bool


class SnapshotCommand(NamedTuple):
    tables: UploadBuffer
    as_of: datetime
    keep: Sequence[str]
    sites: Sequence[str]
    force: bool


class SnapshotOutcome(NamedTuple):
    row_count: int  # Of the stored rows.
    undated_receipt_count: int
    result: SnapshotResult


def prepare_master_data(
    transaction: Transaction, commands: list[MasterDataCommand], now: datetime
) -> WriteFunction[int]:
    """Validate one command, and return a function that stores it and returns its row count."""
    (command,) = commands
    batches = list(command.tables.validate_tables(read_site_clocks(transaction, now)))

    def write_master_data(transaction: Transaction, now: datetime) -> list[int]:
        store_batches(transaction, batches, now, command.replace)
        return [sum(len(batch.frame) for batch in batches)]

    return write_master_data


def prepare_snapshot(
    transaction: Transaction, commands: list[SnapshotCommand], now: datetime
) -> WriteFunction[SnapshotOutcome]:
    """Validate and compare one command, and return a function that stores it."""
    ((tables, as_of, keep, sites, force),) = commands
    clocks = read_site_clocks(transaction, now)
    if sites:
        validate_cells(SITES, pl.DataFrame({"site": sites}), clocks, "sites")
    batches = list(tables.validate_tables(clocks))
    if not batches and not keep:
        raise InvalidInputError("The snapshot has no tables. Send stock, and the others in use.")
    frames = {batch.table.name: batch.frame for batch in batches}
    update = SnapshotUpdate(lambda _: SnapshotRequest(frames, as_of, keep, sites, force))
    update.prepare_diff(transaction, now)

    def write_snapshot(transaction: Transaction, now: datetime) -> list[SnapshotOutcome]:
        store_batches(transaction, batches, now)
        row_count, result = sum(map(len, frames.values())), update.apply_diff(transaction, now)
        return [SnapshotOutcome(row_count, tables.row_count - row_count, result)]

    return write_snapshot
