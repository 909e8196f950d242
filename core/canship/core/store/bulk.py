"""Bulk inserts: multi-row INSERT in SQLite, and COPY in PostgreSQL."""

from contextlib import closing
from typing import Literal

import polars as pl
import sqlalchemy as sa

TIMESTAMP_FORMAT = "%Y-%m-%d %H:%M:%S%.f"
MIN_REINDEX_ROW_COUNT = 100_000  # From this count, rebuilding an index is faster than updating it.
MAX_PARAMETER_COUNT = 10_000  # Both databases limit the parameters of a statement.
_COPY_CHUNK_ROW_COUNT = 20_000  # PostgreSQL loads one chunk while the next is serialized.


def append_rows(connection: sa.Connection, table: sa.Table, rows: pl.DataFrame) -> None:
    """`rows` can have any subset of the columns of `table`."""
    if connection.dialect.name == "postgresql":
        _append_postgres_rows(connection, table, rows)
    else:
        _append_sqlite_rows(connection, table, rows)


def _append_sqlite_rows(connection: sa.Connection, table: sa.Table, rows: pl.DataFrame) -> None:
    count = sa.select(sa.func.count()).select_from(table)
    is_bulk = (
        len(rows) >= MIN_REINDEX_ROW_COUNT and len(rows) > connection.execute(count).scalar_one()
    )
    indexes = table.indexes if is_bulk else ()
    for index in indexes:
        index.drop(connection)
    _insert_rows(connection, table, rows)
    for index in indexes:
        index.create(connection)


def _insert_rows(connection: sa.Connection, table: sa.Table, rows: pl.DataFrame) -> None:
    """Multi-row statements with flat parameters take half the time of `executemany`."""
    insert = f"INSERT INTO {_format_target(connection, table, rows)} VALUES "
    placeholders = f"({','.join('?' * rows.width)})"
    with closing(connection.connection.cursor()) as cursor:
        for chunk in _format_temporal_columns(rows).iter_slices(MAX_PARAMETER_COUNT // rows.width):
            values: list[object] = [None] * (chunk.height * chunk.width)
            for index, column in enumerate(chunk):
                values[index :: chunk.width] = column.to_list()
            cursor.execute(insert + ",".join([placeholders] * chunk.height), values)


def _append_postgres_rows(connection: sa.Connection, table: sa.Table, rows: pl.DataFrame) -> None:
    name = connection.dialect.identifier_preparer.quote(table.name)
    if len(rows) < MIN_REINDEX_ROW_COUNT or not _try_drop_indexes(connection, table, name):
        _copy_rows(connection, table, rows)
        return
    # Calling nextval for each row would take a quarter of the time of COPY.
    sequence = sa.func.pg_get_serial_sequence(name, "row_id")
    first_id = connection.execute(sa.select(sa.func.nextval(sequence))).scalar_one()
    connection.execute(sa.select(sa.func.setval(sequence, first_id + len(rows) - 1)))
    row_ids = pl.int_range(first_id, first_id + len(rows))
    _copy_rows(connection, table, rows.with_columns(row_id=row_ids))
    connection.exec_driver_sql(f"ALTER TABLE {name} ADD PRIMARY KEY (row_id)")
    for index in table.indexes:
        index.create(connection)


def _copy_rows(connection: sa.Connection, table: sa.Table, rows: pl.DataFrame) -> None:
    statement = f"COPY {_format_target(connection, table, rows)} FROM STDIN (FORMAT csv)"
    # A line of just \. with no quotes would terminate the data.
    quote_style: Literal["non_numeric"] | None = "non_numeric" if rows.width == 1 else None
    with closing(connection.connection.cursor()) as cursor, cursor.copy(statement) as copy:
        for chunk in map(_format_temporal_columns, rows.iter_slices(_COPY_CHUNK_ROW_COUNT)):
            copy.write(chunk.write_csv(include_header=False, quote_style=quote_style))


def _try_drop_indexes(connection: sa.Connection, table: sa.Table, name: str) -> bool:
    """Return whether they were dropped. That blocks readers, so the table must have no pages."""
    if connection.execute(sa.select(sa.func.pg_relation_size(name))).scalar_one():
        return False
    try:
        with connection.begin_nested():
            # Waiting for a reader could deadlock with one that waits for another table.
            connection.exec_driver_sql(f"LOCK TABLE {name} NOWAIT")
            connection.exec_driver_sql(f"ALTER TABLE {name} DROP CONSTRAINT {table.name}_pkey")
            for index in table.indexes:
                index.drop(connection)
    except sa.exc.DBAPIError:  # It is being read, or belongs to another role.
        return False
    return True


def _format_target(connection: sa.Connection, table: sa.Table, rows: pl.DataFrame) -> str:
    quote = connection.dialect.identifier_preparer.quote
    return f"{quote(table.name)} ({', '.join(map(quote, rows.columns))})"


def _format_temporal_columns(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(
        pl.col(pl.Date).dt.to_string("%Y-%m-%d"), pl.col(pl.Datetime).dt.to_string(TIMESTAMP_FORMAT)
    )
