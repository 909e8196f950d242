"""Reads the store's tables into `PlanningData`."""

from collections.abc import Collection
from typing import Any

import polars as pl
import sqlalchemy as sa

from canship.core.dates import to_ordinal_days
from canship.core.promising import planning_data as types
from canship.core.promising.planning_data import BaseRow, PlanningData
from canship.core.store import ChangeSet, Transaction
from canship.core.store.schema import SQL_TABLES
from canship.core.store.snapshots import read_snapshot_times
from canship.core.store.transaction import split_into_chunks
from canship.core.tables import TABLES

_BATCH_ROW_COUNT = 20_000

ROW_TYPES: dict[str, type[BaseRow]] = {
    "items": types.ItemRow,
    "item_sites": types.ItemSiteRow,
    "customers": types.CustomerRow,
    "units": types.UnitRow,
    "substitutes": types.SubstituteRow,
    "bom": types.BomRow,
    "routings": types.RoutingRow,
    "work_centers": types.WorkCenterRow,
    "capacity": types.CapacityRow,
    "sites": types.SiteRow,
    "holidays": types.HolidayRow,
    "lanes": types.LaneRow,
    "allocations": types.AllocationRow,
    "restrictions": types.RestrictionRow,
    "stock": types.StockRow,
    "receipts": types.ReceiptRow,
    "load": types.LoadRow,
}
SITE_TABLES = ("sites", "holidays", "lanes", "work_centers", "capacity")


def read_planning_table(
    transaction: Transaction, name: str, keys: Collection[str] | None = None
) -> dict[Any, tuple[Any, ...]]:
    """Return the rows of table `name`, grouped by first column, for `keys` (None means all)."""
    row_type, key = ROW_TYPES[name], TABLES[name].columns[0].name
    condition = None if keys is None else (key, keys)
    frame = transaction.read_rows(TABLES[name], condition, [key, *row_type.__struct_fields__])
    frame = frame.with_columns(to_ordinal_days(pl.col(pl.Date)))
    grouped: dict[Any, Any] = {}
    for batch in frame.iter_slices(_BATCH_ROW_COUNT):
        row_keys, *columns = (column.to_list() for column in batch.get_columns())
        # Equal values of a column, such as its sites, share one object.
        shared = [map({}.setdefault, values, values) for values in columns]
        for row_key, row in zip(row_keys, map(row_type, *shared), strict=True):
            grouped.setdefault(row_key, []).append(row)
    for row_key, rows in grouped.items():
        grouped[row_key] = tuple(rows)
    return grouped


def read_item_data(transaction: Transaction, skus: Collection[str]) -> PlanningData:
    """Return the data that defines the sites' calendars, and the units of `skus`."""
    return PlanningData(
        snapshot_times=read_snapshot_times(transaction),
        **{name: read_planning_table(transaction, name) for name in SITE_TABLES},
        **{name: read_planning_table(transaction, name, skus) for name in ("items", "units")},
    )


class HistoricalSkuReader:
    """Reads the SKUs that were ever ordered or stocked, which stay valid in requests."""

    def __init__(self) -> None:
        self._last_row_ids: dict[str, int] = {}

    def read_new_skus(self, transaction: Transaction, changes: ChangeSet) -> set[str]:
        """Return at least the SKUs added since the previous call, and all for a full reload."""
        execute, skus, last_row_ids = transaction.connection.execute, set[str](), {}
        for name in ("orders", "stock_history"):
            table = SQL_TABLES[name]
            keys = changes.get_keys(name) if name == "orders" else set()
            after = 0 if changes.is_full_reload or keys is None else self._last_row_ids[name]
            select = sa.select(table.c.sku).distinct()
            skus.update(execute(select.where(table.c.row_id > after)).scalars())
            # SQLite reuses the highest row ids when those rows are replaced.
            for chunk in split_into_chunks(keys or ()):
                skus.update(execute(select.where(table.c.customer_id.in_(chunk))).scalars())
            last_row_ids[name] = execute(sa.select(sa.func.max(table.c.row_id))).scalar() or 0
        self._last_row_ids = last_row_ids
        return skus
