"""Writes rows directly to a store, with no import validation."""

import io
import textwrap

import polars as pl

from canship.core.tables import TABLES


def parse_frame(table_name, text):
    """Parse CSV `text` to a frame with all of the table's columns and dtypes."""
    table = TABLES[table_name]
    rows = pl.read_csv(io.StringIO(textwrap.dedent(text).strip()), schema_overrides=table.schema)
    return pl.concat([table.create_empty_frame(), rows], how="diagonal")


def put_tables(store, **tables):
    """Replace tables with frames or CSV text."""
    with store.begin_write() as transaction:
        for name, rows in tables.items():
            transaction.delete_rows(TABLES[name])
            transaction.insert_rows(
                TABLES[name], parse_frame(name, rows) if isinstance(rows, str) else rows
            )
            transaction.record_change(name)
