"""Upserts imported rows: stored rows with the same keys are replaced, and the rest are kept."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from canship.core import tables
from canship.core.store import Transaction
from canship.core.store.change_log import MAX_KEYS
from canship.core.store.erased_customers import erase_incoming_rows
from canship.core.tables import Column, ColumnType, Table

_ROW_ID = "row_id"
# For tables with non-unique keys, the columns that pair a new row with the row it replaces.
_WITHIN_KEY = {tables.BOM.name: ("component_sku",), tables.ROUTINGS.name: ("step",)}


def merge_rows(transaction: Transaction, table: Table, rows: pl.DataFrame) -> None:
    """Upsert `rows`. Absent columns keep their stored values; absent key columns are null."""
    key_schema = {name: table.schema[name] for name in table.key}
    rows = pl.concat([pl.DataFrame(schema=key_schema), rows], how="diagonal", rechunk=False)
    rows = erase_incoming_rows(transaction, table, rows)
    if not table.rows_share_keys:
        rows = rows.unique(table.key, keep="last", maintain_order=True)
    replaced = _read_candidate_rows(transaction, table, rows)
    if not replaced.is_empty():
        replaced = _select_replaced_rows(table, replaced, rows)
    if not replaced.is_empty():
        rows = _fill_absent_columns(table, replaced, rows)
        if rows.equals(replaced.drop(_ROW_ID)):
            return
        transaction.delete_rows(table, (_ROW_ID, replaced[_ROW_ID].to_list()))
    if not rows.is_empty():
        non_null = [column for column in rows if column.count()]
        transaction.insert_rows(table, pl.DataFrame(non_null))
        transaction.record_change(table.name, _get_changed_keys(table, replaced, rows))


def _read_candidate_rows(
    transaction: Transaction, table: Table, rows: pl.DataFrame
) -> pl.DataFrame:
    """Return a superset of the stored rows that `rows` replaces."""
    numbered = replace(table, columns=(Column(_ROW_ID, ColumnType.INTEGER), *table.columns))
    if len(rows) > MAX_KEYS and transaction.count_rows(table) < 2 * len(rows):
        return transaction.read_rows(numbered)
    first, since = table.key[0], None
    if table is tables.EVENTS and len(rows):  # Skip older events, which can be numerous.
        since = "occurred_at", rows.select(pl.col("occurred_at").min().dt.date()).item()
    key_filter = first, rows[first].unique().cast(pl.String).to_list()
    return transaction.read_rows(numbered, key_filter, since=since).sort(_ROW_ID)


def _select_replaced_rows(table: Table, stored: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    if table is not tables.ORDERS or "line_id" not in rows:
        return _select_rows_by_key(stored, rows, table.key)
    # A stored or new line without a line_id is matched by its SKU.
    is_unnumbered = pl.col("line_id").is_null()
    matches = [
        stored.join(rows, on=["order_id", "line_id"], how="semi"),
        _select_rows_by_key(stored.filter(is_unnumbered), rows, table.key),
        _select_rows_by_key(stored, rows.filter(is_unnumbered), table.key),
    ]
    return pl.concat(matches).unique(_ROW_ID).sort(_ROW_ID)


def _select_rows_by_key(
    stored: pl.DataFrame, rows: pl.DataFrame, key: Sequence[str]
) -> pl.DataFrame:
    return stored.join(rows, on=key, how="semi", nulls_equal=True, maintain_order="left")


def _fill_absent_columns(table: Table, stored: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` with all table columns, copying absent ones from the replaced rows."""
    absent = [name for name in table.schema if name not in rows and stored[name].count()]
    if absent:
        identities = [(*table.key, *_WITHIN_KEY.get(table.name, ()))]
        if "line_id" in rows:
            identities.insert(0, ("order_id", "line_id"))
        if table is tables.ROUTINGS:  # A step may have alternative work centers.
            identities.insert(0, (*identities[0], "work_center"))
        ids = pl.Series(dtype=pl.Int64).extend_constant(None, len(rows))
        for identity in identities:
            unmatched = stored.filter(~pl.col(_ROW_ID).is_in(ids.drop_nulls().implode()))
            ids = ids.fill_null(_match_row_ids(unmatched, rows, ids.is_null(), identity))
        rows = rows.with_columns(ids.alias(_ROW_ID)).join(
            stored.select(_ROW_ID, *absent), on=_ROW_ID, how="left", maintain_order="left"
        )
    return pl.concat([table.create_empty_frame(), rows], how="diagonal").select(*table.schema)


def _match_row_ids(
    stored: pl.DataFrame, rows: pl.DataFrame, is_unmatched: pl.Series, identity: Sequence[str]
) -> pl.Series:
    """Pair the nth unmatched row of each `identity` with the nth stored row, and return its id."""
    if "line_id" in identity:
        stored = stored.drop_nulls("line_id")
    new = rows.select(*identity, pending=is_unmatched)
    new = new.with_columns(occurrence=pl.col("pending").cum_sum().over(identity).cast(pl.Int64))
    old = stored.select(*identity, _ROW_ID, occurrence=pl.int_range(1, pl.len() + 1).over(identity))
    key = [*identity, "occurrence"]
    return new.join(old, key, "left", nulls_equal=True, maintain_order="left")[_ROW_ID]


def _get_changed_keys(table: Table, *frames: pl.DataFrame) -> list[str] | None:
    by_customer = table.name in ("orders", "events", "customers")
    if not by_customer and table.columns[0].name != "sku":
        return None
    name = "customer_id" if by_customer else "sku"
    keys = pl.concat(frame[name] for frame in frames).drop_nulls().unique()
    return keys.to_list() if len(keys) <= MAX_KEYS else None
