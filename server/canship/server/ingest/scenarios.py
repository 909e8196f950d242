"""Writes a scenario with the functions that store master data, snapshots and movements."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import NamedTuple

import polars as pl

from canship.core.errors import InvalidInputError, NotFoundError
from canship.core.importer.validation.row_rules import MAX_DAYS
from canship.core.store import Transaction
from canship.core.store.snapshots import read_snapshot_times
from canship.core.tables import RECEIPTS, TABLES, TableGroup
from canship.server.ingest.movements import MovementCommand, TextRecords, prepare_movements
from canship.server.ingest.tables import (
    MasterDataCommand,
    SnapshotCommand,
    prepare_master_data,
    prepare_snapshot,
)

_DELAYED_COLUMNS = (
    *("sku", "quantity", "site", "unit", "due_on"),
    *("reference", "promise_id", "supply_order_id"),
)


class ReceiptDelay(NamedTuple):
    supply_order_id: str  # Or the `reference` of receipts that have none.
    days: int  # Negative is earlier.


class Scenario(NamedTuple):
    """The parts are applied in this order."""

    master_data: MasterDataCommand | None
    snapshot: SnapshotCommand | None
    movement: MovementCommand | None
    delays: Sequence[ReceiptDelay]


def get_scenario_time(transaction: Transaction, now: datetime) -> datetime:
    """Return an instant that no stored snapshot includes."""
    return max([now, *read_snapshot_times(transaction).values()]) + timedelta(microseconds=1)


def write_scenario(transaction: Transaction, scenario: Scenario, now: datetime) -> None:
    if scenario.master_data:
        prepare_master_data(transaction, [scenario.master_data], now)(transaction, now)
    if scenario.snapshot:
        prepare_snapshot(transaction, [scenario.snapshot], now)(transaction, now)
    if scenario.movement:
        prepare_movements(transaction, [scenario.movement], now)(transaction, now)
    if scenario.delays:
        records: dict[str, TextRecords] = {
            name: [] for name, table in TABLES.items() if table.group is TableGroup.SUPPLY
        }
        records[RECEIPTS.name] = _list_delay_changes(transaction, scenario.delays)
        movement = MovementCommand(get_scenario_time(transaction, now), records)
        prepare_movements(transaction, [movement], now)(transaction, now)


def _list_delay_changes(transaction: Transaction, delays: Sequence[ReceiptDelay]) -> TextRecords:
    """Return the changes that remove each receipt of `delays`, and add it on its new day."""
    days_by_id = dict(delays)
    if len(days_by_id) < len(delays):
        raise InvalidInputError("delays names a supply order twice. Name each once.")
    if any(abs(days) > MAX_DAYS for days in days_by_id.values()):
        raise InvalidInputError(f"delays: days must be from {-MAX_DAYS:,} to {MAX_DAYS:,}.")
    by_id, by_reference = (
        transaction.read_rows(RECEIPTS, (tag, days_by_id), _DELAYED_COLUMNS)
        for tag in ("supply_order_id", "reference")
    )
    rows = pl.concat([by_id, by_reference.filter(pl.col("supply_order_id").is_null())])
    removals, additions, found_ids = [], [], set()
    for row in rows.filter(pl.col("quantity") != "0").iter_rows(named=True):
        found_ids.add(order_id := row["supply_order_id"] or row["reference"])
        day = min(row["due_on"].toordinal() + days_by_id[order_id], date.max.toordinal())
        record = dict.fromkeys(RECEIPTS.schema, "") | {k: str(v or "") for k, v in row.items()}
        removals.append(record | {"quantity": f"-{row['quantity']}"})
        additions.append(record | {"due_on": str(date.fromordinal(day))})
    if missing_ids := days_by_id.keys() - found_ids:
        raise NotFoundError(
            f"There is no open receipt of supply order {min(missing_ids)[:200]!r}. `canship export "
            "receipts` lists them, by supply_order_id or else reference."
        )
    return removals + additions
