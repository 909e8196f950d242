"""Reads the store's changes into a value, so that the cache is locked only to apply them."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from canship.core.promising.planning_data import PlanningData
from canship.core.promising.promise import Promise
from canship.core.store import ChangeSet, Transaction, promises
from canship.core.store.planning_data import ROW_TYPES, HistoricalSkuReader, read_planning_table
from canship.core.store.snapshots import SNAPSHOT_TOPIC, read_snapshot_times
from canship.core.tables import TABLES

# Only for these tables are the change log's keys values of the first column.
_KEYED_TABLES = {name for name in ROW_TYPES if TABLES[name].columns[0].name == "sku"}
_KEYED_TABLES |= {"customers", "load"}


@dataclass
class PlanningUpdate:
    # By table name: the changed keys (None means all), and their rows.
    tables: dict[str, tuple[Collection[str] | None, dict[Any, Any]]] = field(default_factory=dict)
    snapshot_times: dict[str | None, datetime] | None = None
    promises: list[Promise] = field(default_factory=list)
    promise_ids: Collection[str] | None = ()  # The changed ones, deleted or not. None means all.
    historical_skus: set[str] = field(default_factory=set)

    def apply_to_data(self, data: PlanningData) -> None:
        for name, (keys, rows) in self.tables.items():
            if keys is None:
                setattr(data, name, rows)
            else:
                table = getattr(data, name)
                for key in keys:
                    table.pop(key, None)
                table.update(rows)
        if self.snapshot_times is not None:
            data.snapshot_times = self.snapshot_times


def read_planning_update(
    transaction: Transaction,
    changes: ChangeSet,
    data: PlanningData,
    reader: HistoricalSkuReader | None,
) -> PlanningUpdate:
    """Read the rows that `changes` names. `data` is the cache's content before the changes."""
    update = PlanningUpdate()
    tables = update.tables
    for name in ROW_TYPES:
        if changes.has_changes(name):
            keys = changes.get_keys(name) if name in _KEYED_TABLES else None
            tables[name] = keys, read_planning_table(transaction, name, keys)
    if changes.has_changes(SNAPSHOT_TOPIC):
        update.snapshot_times = read_snapshot_times(transaction)
    if changes.has_changes("allocations", "ended_shipments"):
        allocated = {*data.allocations, *tables.get("allocations", (None, {}))[1]}
        keys = changes.get_keys("allocations", "ended_shipments")
        skus = allocated if keys is None else allocated & keys
        tables["ended_shipments"] = keys, promises.read_ended_shipments(transaction, skus)
    update.promise_ids = promise_ids = changes.get_keys("promises")
    if promise_ids is None:
        update.promises = promises.read_live_promises(transaction)
    else:
        update.promises = promises.read_promises_by(transaction, "promise_id", promise_ids)
    if reader and changes.has_changes("orders", SNAPSHOT_TOPIC):
        update.historical_skus = reader.read_new_skus(transaction, changes)
    return update
