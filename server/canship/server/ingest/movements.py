"""Validates movement requests, converts them to base units, and posts them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

import polars as pl

from canship.core.errors import InvalidInputError
from canship.core.importer.validation.batches import validate_cells
from canship.core.quantity import parse_quantity
from canship.core.store import Transaction
from canship.core.store.closings import Closing
from canship.core.store.movement_log import SupplyChange
from canship.core.store.supply_rows import TableLayout
from canship.core.supply.movements import Movement, post_movement
from canship.core.supply.row_changes import LAYOUTS
from canship.core.supply.site_clocks import SiteClocks, read_site_clocks
from canship.core.supply.units import UnitConverter
from canship.core.tables import CLOSED_PROMISES, DEMAND, LOAD, TAG_COLUMNS, Table
from canship.server.ingest.group_commit import WriteFunction

TextRecords = list[dict[str, str]]

_DEMAND_ONLY_FIELDS = ("customer_id", "priority")


class MovementCommand(NamedTuple):
    occurred_at: datetime
    records_by_table: Mapping[str, TextRecords]


class MovementOutcome(NamedTuple):
    """A `MovementResult` with paths in the request, such as "stock[0]", instead of indexes."""

    already_counted: list[str]
    unmatched: list[str]


def prepare_movements(
    transaction: Transaction, commands: list[MovementCommand], now: datetime
) -> WriteFunction[MovementOutcome]:
    clocks = read_site_clocks(transaction, now)
    movements = [_parse_movement(transaction, command, clocks) for command in commands]

    def write_movements(transaction: Transaction, now: datetime) -> list[MovementOutcome]:
        outcomes = []
        for movement, paths in movements:
            result = post_movement(transaction, movement, now)
            already_counted = [paths[index] for index in result.already_counted]
            unmatched = [paths[index] for index in result.unmatched]
            outcomes.append(MovementOutcome(already_counted, unmatched))
        return outcomes

    return write_movements


def _parse_movement(
    transaction: Transaction, command: MovementCommand, clocks: SiteClocks
) -> tuple[Movement, list[str]]:
    """Return the movement, and the path in the request of each of its changes."""
    records = command.records_by_table
    changes: dict[str, SupplyChange] = {}
    for name, layout in LAYOUTS.items():
        changes.update(_parse_changes(transaction, layout, records[name], clocks))
    closed_rows = _validate_records(CLOSED_PROMISES, records[CLOSED_PROMISES.name], clocks)
    closed = [Closing(**row) for row in closed_rows]
    return Movement(command.occurred_at, list(changes.values()), closed), list(changes)


def _parse_changes(
    transaction: Transaction, layout: TableLayout, records: TextRecords, clocks: SiteClocks
) -> Iterator[tuple[str, SupplyChange]]:
    # A change is validated as a row of its table, but its amount is signed and its day optional.
    columns = tuple(
        replace(column, nullable=True) if column.name == layout.day else column
        for column in layout.table.columns
        if column.name not in (layout.amount, "safety_stock")
    )
    rows = _validate_records(replace(layout.table, columns=columns), records, clocks)
    converter = UnitConverter(transaction, {row["sku"] for row in rows if row.get("unit")})
    field = "minutes" if layout.table is LOAD else "quantity"
    for index, (record, row) in enumerate(zip(records, rows, strict=True)):
        path = f"{layout.table.name}[{index}]"
        if not (amount := parse_quantity(record[field], f"{path}.{field}")):
            raise InvalidInputError(f"{path}.{field} is 0. Omit a change that has no effect.")
        if amount > 0 and layout.day and not row[layout.day]:
            raise InvalidInputError(f"{path} adds an open row, so it needs its {layout.day}.")
        amount = converter.convert_to_base_units(row[layout.key], amount, row.get("unit"))
        for name in _DEMAND_ONLY_FIELDS:
            if record.get(name) and layout.table is not DEMAND:
                raise InvalidInputError(f"{path}.{name} is set, but only demand has a {name}.")
        day_column = layout.day or "expires_on"
        optional_fields = map(row.get, ("site", day_column, *TAG_COLUMNS, *_DEMAND_ONLY_FIELDS))
        yield path, SupplyChange(layout.table.name, row[layout.key], amount, *optional_fields)


def _validate_records(
    table: Table, records: TextRecords, clocks: SiteClocks
) -> list[dict[str, Any]]:
    if not records:
        return []
    cells = pl.DataFrame({name: [record[name] for record in records] for name in table.schema})
    return validate_cells(table, cells, clocks, table.name).frame.to_dicts()
