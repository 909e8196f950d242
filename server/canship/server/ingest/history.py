"""Stores the events or orders of a batch of requests as one import."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import polars as pl

from canship.core.errors import InvalidInputError
from canship.core.importer.validation.batches import ValidatedBatch, validate_cells
from canship.core.importer.writer import store_batches
from canship.core.store import Transaction, acceptance
from canship.core.supply.site_clocks import read_site_clocks
from canship.core.tables import EVENTS, ORDERS, Table
from canship.server.ingest.group_commit import WriteFunction

MAX_RECOMMENDATION_ID_LENGTH = 400

TextRows = list[tuple[str, ...]]  # In the table's column order. An empty timestamp means now.


class EventRows(NamedTuple):
    rows: TextRows
    recommendation_ids: list[str]  # One for each row.


def prepare_events(
    transaction: Transaction, commands: list[EventRows], now: datetime
) -> WriteFunction[int]:
    """Validate `commands`, and return a function that stores them and returns their row counts."""
    ids = [id_ for command in commands for id_ in command.recommendation_ids]
    if any(len(id_) > MAX_RECOMMENDATION_ID_LENGTH for id_ in ids):
        raise InvalidInputError("A recommendation_id is too long. Send the reply's id unchanged.")
    rows = [row for command in commands for row in command.rows]
    batch = _validate_rows(transaction, EVENTS, rows, "occurred_at", now, "events")
    events = zip(ids, batch.frame["sku"], batch.frame["kind"], strict=True)
    accepted_lines = [(id_, sku) for id_, sku, kind in events if kind == "cart"]

    def write_events(transaction: Transaction, now: datetime) -> list[int]:
        store_batches(transaction, [batch], now)
        acceptance.record_accepted_lines(transaction, accepted_lines)
        return [len(command.rows) for command in commands]

    return write_events


def prepare_orders(
    transaction: Transaction, commands: list[TextRows], now: datetime
) -> WriteFunction[int]:
    """Validate `commands`, and return a function that stores them and returns their row counts."""
    batches = [
        _validate_rows(transaction, ORDERS, rows, "ordered_at", now, "The orders' lines")
        for rows in _split_at_repeated_orders(commands)
    ]

    def write_orders(transaction: Transaction, now: datetime) -> list[int]:
        for batch in batches:
            store_batches(transaction, [batch], now)
        return [len(rows) for rows in commands]

    return write_orders


def _split_at_repeated_orders(commands: list[TextRows]) -> Iterator[TextRows]:
    """One import sums the lines that share a key, but a later request must replace them."""
    batch_rows: TextRows = []
    seen_ids: set[str] = set()
    for rows in commands:
        order_ids = {row[0] for row in rows}
        if order_ids & seen_ids:
            yield batch_rows
            batch_rows, seen_ids = [], set()
        batch_rows += rows
        seen_ids |= order_ids
    yield batch_rows


def _validate_rows(
    transaction: Transaction, table: Table, rows: TextRows, column: str, now: datetime, source: str
) -> ValidatedBatch:
    """An empty cell in the timestamp `column` becomes `now`. `source` is for error messages."""
    cells = pl.DataFrame(rows, schema=dict.fromkeys(table.schema, pl.String), orient="row")
    cells = cells.with_columns(pl.col(column).replace("", now.isoformat()))
    return validate_cells(table, cells, read_site_clocks(transaction, now), source)
