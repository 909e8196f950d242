"""Compares a source's rows with the stored ones, so that unchanged rows cause no replanning."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from canship.core.errors import FailedPreconditionError
from canship.core.importer.validation.batches import ValidatedBatch
from canship.core.store import Transaction
from canship.core.supply.snapshot_validation import LARGE_TABLE_ROW_COUNT
from canship.core.tables import Column, ColumnType, Table, TableGroup

_ROW_ID = "row_id"

KeyColumns = Mapping[str, list[str | None]]  # A table's key columns, as text.


def select_changed_rows(transaction: Transaction, batch: ValidatedBatch) -> ValidatedBatch:
    """Return the rows of the keys whose stored rows differ in any column of `batch`."""
    table, key = batch.table, batch.table.key
    names = [name for name in table.schema if name in batch.frame or name in key]
    rows = batch.to_full_frame().select(names)
    is_history = table.group is TableGroup.HISTORY
    key_filter = (key[0], rows[key[0]].unique().to_list()) if is_history else None
    stored = transaction.read_rows(table, key_filter, names)
    position = pl.int_range(pl.len()).over(key) if table.rows_share_keys else pl.lit(0)
    new, old = (frame.with_columns(_position=position) for frame in (rows, stored))
    differing = pl.concat(
        left.join(right, left.columns, "anti", nulls_equal=True).select(key)
        for left, right in ((new, old), (old, new))
    )
    indexes = rows.with_row_index("_index").join(differing, key, "semi", nulls_equal=True)["_index"]
    indexes = indexes.sort()
    return replace(batch, frame=batch.frame[indexes], row_numbers=batch.row_numbers[indexes])


def find_removed_keys(
    batch: ValidatedBatch, previous: KeyColumns | None, force: bool
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the keys of `batch`, and those in `previous` that it lacks, as text."""
    keys = _select_keys(batch.table, batch.to_full_frame()).unique().sort(batch.table.key)
    old = pl.DataFrame(previous, keys.schema)
    removed = old.join(keys, keys.columns, "anti", nulls_equal=True)
    if not force and len(old) >= LARGE_TABLE_ROW_COUNT and 2 * len(keys) < len(old):
        raise FailedPreconditionError(
            f"{batch.table.name} would shrink from {len(old):,} keys to {len(keys):,}. Check the "
            "query and the user's permissions or, if the result is complete, pass `force`.",
            field="force",
        )
    return keys, removed


def delete_keys(transaction: Transaction, table: Table, keys: pl.DataFrame) -> None:
    """Delete the stored rows whose key, as text, is in `keys`."""
    numbered = replace(table, columns=(Column(_ROW_ID, ColumnType.INTEGER), *table.columns))
    stored = transaction.read_rows(numbered, (table.key[0], keys[table.key[0]].to_list()))
    rows = _select_keys(table, stored).with_columns(stored[_ROW_ID])
    row_ids = rows.join(keys, table.key, "semi", nulls_equal=True)[_ROW_ID]
    transaction.delete_rows(table, (_ROW_ID, row_ids.to_list()))
    transaction.record_change(table.name)


def _select_keys(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select(table.key).cast(pl.String)
