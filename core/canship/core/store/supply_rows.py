"""Reads and writes single rows of the supply tables, so that a movement touches no others."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import polars as pl
import sqlalchemy as sa

from canship.core.store import Transaction
from canship.core.store.schema import SQL_TABLES
from canship.core.store.snapshots import SiteName
from canship.core.store.transaction import split_into_chunks
from canship.core.tables import TAG_COLUMNS, Table

_FIRST_UNSAVED_ROW_ID = 2**63  # Above every stored id, so that new rows sort last.

Row = dict[str, Any]  # The stored values with `row_id`. Days are ISO text.
Selector = tuple[str, str, str]  # (key, column, value). The column is a tag, the day or the key.


@dataclass(frozen=True)
class TableLayout:
    """The columns of `table` that hold a change's key, amount and day."""

    table: Table
    key: str
    amount: str
    day: str = ""


class SupplyRowEditor:
    """A write-back cache of the rows of one table that `load_rows` was asked for."""

    def __init__(self, transaction: Transaction, layout: TableLayout) -> None:
        self._transaction = transaction
        self._layout = layout
        self._sql_table = SQL_TABLES[layout.table.name]
        self._indexed_columns = [
            name for name in (layout.key, layout.day, *TAG_COLUMNS) if name in layout.table.schema
        ]
        self._loaded_selectors: set[Selector] = set()
        self._loaded_ids: set[int] = set()
        self._index: dict[tuple[SiteName, Selector], dict[int, Row]] = defaultdict(dict)
        self._unsaved_ids = count(_FIRST_UNSAVED_ROW_ID)
        self._deleted_ids: set[int] = set()
        self.changed_rows: dict[int, Row] = {}  # Inserted, updated and deleted, by row id.

    def load_rows(self, selectors: Iterable[Selector]) -> list[Row]:
        """Read the stored rows of `selectors` in batches. Return those that were not cached."""
        new_selectors = set(selectors) - self._loaded_selectors
        self._loaded_selectors |= new_selectors
        rows = []
        for condition in self._build_conditions(new_selectors):
            select = self._sql_table.select().where(condition)
            for values in self._transaction.connection.execute(select).mappings():
                if values["row_id"] not in self._loaded_ids:
                    self._loaded_ids.add(values["row_id"])
                    rows.append(self._index_row(dict(values)))
        return rows

    def get_rows(self, site: SiteName, selectors: Iterable[Selector]) -> list[Row]:
        """Return the cached rows at `site` that match any of `selectors`, in insertion order."""
        rows: dict[int, Row] = {}
        for selector in selectors:
            rows |= self._index[site, selector]
        return [rows[row_id] for row_id in sorted(rows)]

    def insert_row(self, values: Row) -> Row:
        """`values` may lack columns, which are then null, and its other keys are ignored."""
        row: Row = {name: values.get(name) for name in self._layout.table.schema}
        row["row_id"] = next(self._unsaved_ids)
        self.changed_rows[row["row_id"]] = self._index_row(row)
        return row

    def set_amount(self, row: Row, amount: str) -> None:
        """`amount` is in base units, or minutes."""
        row[self._layout.amount] = amount
        if "unit" in row:
            row["unit"] = None
        self.changed_rows[row["row_id"]] = row

    def delete_row(self, row: Row) -> None:
        for selector in self._list_selectors(row):
            del self._index[row["site"], selector][row["row_id"]]
        self._deleted_ids.add(row["row_id"])
        self.changed_rows[row["row_id"]] = row

    def flush_rows(self) -> None:
        """Write `changed_rows` to the store. Call it once."""
        table, execute = self._sql_table, self._transaction.connection.execute
        is_target = table.c.row_id == sa.bindparam("target_id")
        if deleted_ids := self._deleted_ids & self._loaded_ids:
            execute(table.delete().where(is_target), [{"target_id": id_} for id_ in deleted_ids])
        updated_columns = [name for name in (self._layout.amount, "unit") if name in table.c]
        updates, new_rows = [], []
        for row_id, row in self.changed_rows.items():
            if row_id in self._deleted_ids:
                continue
            if row_id in self._loaded_ids:
                updates.append({"target_id": row_id} | {n: row[n] for n in updated_columns})
            else:
                new_rows.append(row)
        if updates:
            execute(table.update().where(is_target), updates)
        if new_rows:
            dtypes = self._layout.table.schema.items()
            schema = {name: pl.String if dtype == pl.Date else dtype for name, dtype in dtypes}
            self._transaction.insert_rows(self._layout.table, pl.DataFrame(new_rows, schema))

    def _index_row(self, row: Row) -> Row:
        for selector in self._list_selectors(row):
            self._index[row["site"], selector][row["row_id"]] = row
        return row

    def _list_selectors(self, row: Row) -> list[Selector]:
        key = row[self._layout.key]
        return [(key, name, row[name]) for name in self._indexed_columns if row[name] is not None]

    def _build_conditions(self, selectors: set[Selector]) -> Iterator[sa.ColumnElement[bool]]:
        """A tag's condition omits the key, or else SQLite may scan the key's index instead."""
        columns, layout = self._sql_table.c, self._layout
        values_by_column: dict[str, set[str]] = defaultdict(set)
        keys_by_day: dict[str, set[str]] = defaultdict(set)
        for key, column, value in selectors:
            if column == layout.day:
                keys_by_day[value].add(key)
            else:
                values_by_column[column].add(value)
        for column, values in values_by_column.items():
            yield from (columns[column].in_(chunk) for chunk in split_into_chunks(values))
        for day, keys in keys_by_day.items():
            for chunk in split_into_chunks(keys):
                yield columns[layout.key].in_(chunk) & (columns[layout.day] == day)
