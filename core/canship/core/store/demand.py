"""Reads the rows of `demand` for reconciliation, without the cost of a data frame."""

from collections.abc import Collection, Iterator
from typing import Any

import sqlalchemy as sa

from canship.core.store import Transaction
from canship.core.store.schema import SQL_TABLES
from canship.core.store.transaction import split_into_chunks
from canship.core.tables import DEMAND, TAG_COLUMNS

DemandRow = sa.Row[*tuple[Any, ...]]  # With the table's columns as stored, and `row_id`.

_demand = SQL_TABLES[DEMAND.name]
_IS_UNTAGGED = sa.and_(*(_demand.c[name].is_(None) for name in TAG_COLUMNS))


def read_all_demand(transaction: Transaction) -> list[DemandRow]:
    return list(transaction.connection.execute(_demand.select().order_by(_demand.c.row_id)))


def read_demand_by(
    transaction: Transaction, column: str, values: Collection[str]
) -> Iterator[DemandRow]:
    """Yield the rows whose `column` has one of `values`. For "sku", those with no order number."""
    select = _demand.select().where(_IS_UNTAGGED) if column == "sku" else _demand.select()
    for chunk in split_into_chunks(values):
        yield from transaction.connection.execute(select.where(_demand.c[column].in_(chunk)))
