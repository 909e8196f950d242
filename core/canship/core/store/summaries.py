"""Aggregate queries over the imported tables."""

from collections.abc import Sequence
from itertools import compress

import polars as pl
import sqlalchemy as sa

from canship.core.store.schema import SQL_TABLES
from canship.core.store.transaction import Transaction
from canship.core.tables import TABLES, Table


def read_distinct_values(
    transaction: Transaction, table: Table, ids: Sequence[str]
) -> pl.DataFrame:
    """Return the distinct combinations of the columns `ids` that contain no null."""
    columns = [SQL_TABLES[table.name].c[name] for name in ids]
    select = sa.select(*columns).where(*(column.is_not(None) for column in columns)).distinct()
    rows = [tuple(row) for row in transaction.connection.execute(select)]
    return pl.DataFrame(rows, schema=dict.fromkeys(ids, pl.String), orient="row")


def list_nonempty_tables(transaction: Transaction) -> list[str]:
    has_rows = sa.select(*(SQL_TABLES[name].select().exists() for name in TABLES))
    return list(compress(TABLES, transaction.connection.execute(has_rows).one()))
