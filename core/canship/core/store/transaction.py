"""A store transaction that reads and writes tables as Polars frames."""

from collections.abc import Collection, Iterator, Sequence
from datetime import date

import polars as pl
import sqlalchemy as sa

from canship.core.store import bulk, change_log
from canship.core.store.schema import SQL_TABLES
from canship.core.tables import Table

_FETCH_ROW_COUNT = 5_000  # A larger fetch is no faster, and fragments Python's heap.

KeyFilter = tuple[str, Collection[str]]  # (column, values): SQL's IN.
DateFilter = tuple[str, date]  # (date or timestamp column, inclusive lower bound)


class Transaction:
    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection

    def read_rows(
        self,
        table: Table,
        key_filter: KeyFilter | None = None,
        columns: Sequence[str] | None = None,
        since: DateFilter | None = None,
    ) -> pl.DataFrame:
        """Return the matching rows with the dtypes of `table`, in insertion order."""
        sql_table = SQL_TABLES[table.name]
        dtypes = {name: table.schema[name] for name in columns or table.schema}
        schema = {name: pl.String if t.is_temporal() else t for name, t in dtypes.items()}
        select = sa.select(*(sql_table.c[name] for name in dtypes)).order_by(sql_table.c.row_id)
        if since:
            select = select.where(sql_table.c[since[0]] >= since[1].isoformat())
        frames = [pl.DataFrame(schema=dtypes)]
        for condition in _build_conditions(sql_table, key_filter):
            with self.connection.execute(select.where(condition)) as result:
                # The driver's own tuples load several times faster than SQLAlchemy's rows.
                while rows := result.cursor.fetchmany(_FETCH_ROW_COUNT):
                    frame = pl.DataFrame(rows, schema=schema, orient="row", strict=False)
                    frames.append(frame.select(_parse_column(*column) for column in dtypes.items()))
        return pl.concat(frames, rechunk=True)

    def count_rows(self, table: Table) -> int:
        select = sa.select(sa.func.count()).select_from(SQL_TABLES[table.name])
        return self.connection.execute(select).scalar_one()

    def insert_rows(self, table: Table, frame: pl.DataFrame) -> None:
        """Bulk-insert `frame`. Columns that it lacks are null."""
        if not frame.is_empty():
            bulk.append_rows(self.connection, SQL_TABLES[table.name], frame)

    def delete_rows(self, table: Table, key_filter: KeyFilter | None = None) -> None:
        sql_table = SQL_TABLES[table.name]
        for condition in _build_conditions(sql_table, key_filter):
            self.connection.execute(sql_table.delete().where(condition))

    def record_change(self, topic: str, keys: Collection[str] | None = None) -> change_log.Revision:
        """Append an entry to the change log, and return the new revision.

        Keys are customer ids for `orders`, `events` and `customers`, work centers for `load`,
        and SKUs for the other tables whose first column is `sku`. None means any row.
        """
        return change_log.append_entry(self.connection, topic, keys)

    def read_changes(self, revision: change_log.Revision | None) -> change_log.ChangeSet:
        """Return the changes after `revision`. None gives a full reload."""
        return change_log.read_changes(self.connection, revision)


def split_into_chunks(values: Collection[str]) -> Iterator[list[str]]:
    """Yield `values` in lists that are short enough for an IN clause."""
    value_list = list(values)
    for start in range(0, len(value_list), bulk.MAX_PARAMETER_COUNT):
        yield value_list[start : start + bulk.MAX_PARAMETER_COUNT]


def _build_conditions(
    sql_table: sa.Table, key_filter: KeyFilter | None
) -> Iterator[sa.ColumnElement[bool]]:
    if key_filter is None:
        yield sa.true()
    else:
        column, values = key_filter
        yield from (sql_table.c[column].in_(chunk) for chunk in split_into_chunks(set(values)))


def _parse_column(name: str, dtype: pl.DataType) -> pl.Expr:
    if dtype == pl.Date:
        return pl.col(name).str.to_date("%Y-%m-%d")
    if dtype == pl.Datetime:
        return pl.col(name).str.to_datetime(bulk.TIMESTAMP_FORMAT, time_unit="us")
    return pl.col(name)
