"""Stock levels and work-center load on past days."""

from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from canship.core.artifacts.id_maps import IdMaps
from canship.core.features.supply_signals import LOAD_DAYS, SupplySignals
from canship.core.store import Transaction
from canship.core.tables import LOAD_HISTORY, ROUTINGS, STOCK_HISTORY, WORK_CENTERS


@dataclass(frozen=True)
class SupplyHistory:
    stock: pl.DataFrame  # sku, day, on_hand over all sites, by day. Valid until the next row.
    load: pl.DataFrame
    routings: pl.DataFrame
    work_centers: pl.DataFrame

    @classmethod
    def from_transaction(cls, transaction: Transaction) -> Self:
        tables = (STOCK_HISTORY, LOAD_HISTORY, ROUTINGS, WORK_CENTERS)
        return cls.from_tables(*map(transaction.read_rows, tables))

    @classmethod
    def from_tables(
        cls,
        stock: pl.DataFrame,
        load: pl.DataFrame,
        routings: pl.DataFrame,
        work_centers: pl.DataFrame,
    ) -> Self:
        """Build from the stored tables, summing the per-site `stock` rows by SKU and day."""
        on_hand = pl.col("on_hand").cast(pl.Float64).clip(0)
        totals = (
            stock.sort("day")
            .with_columns(delta=(on_hand - on_hand.shift(fill_value=0)).over("sku", "site"))
            .group_by("sku", "day", maintain_order=True)
            .agg(pl.col("delta").sum())
            .select("sku", "day", on_hand=pl.col("delta").cum_sum().over("sku").round(6))
        )
        return cls(totals, load, routings, work_centers)

    def select_before(self, day: date) -> Self:
        is_earlier = pl.col("day") < day
        return replace(self, stock=self.stock.filter(is_earlier), load=self.load.filter(is_earlier))

    def build_supply_signals(self, cutoff: date) -> SupplySignals:
        """Return the supply state at `cutoff`.

        The history records actual load, not bookings, so the last LOAD_DAYS approximate the next.
        """
        past = self.select_before(cutoff)
        load = past.load.with_columns(pl.col("day") + timedelta(LOAD_DAYS))
        stock = past.stock.unique("sku", keep="last")
        return SupplySignals(stock, load, self.routings, self.work_centers)

    def is_out_of_stock(
        self, id_maps: IdMaps, items: NDArray[np.int64], days: NDArray[np.int64]
    ) -> NDArray[np.bool_]:
        """Return whether each of `items` [cases, candidates] had no stock on `days` [cases]."""
        rows = self.stock.join(id_maps.frame, on="sku").sort("item", "day")
        if rows.is_empty():
            return np.zeros(items.shape, bool)
        row_items = rows["item"].to_numpy().astype(np.int64)
        keys = (row_items << 32) + rows["day"].cast(pl.Int64).to_numpy()
        latest = np.searchsorted(keys, (items << 32) + days[:, None], side="right") - 1
        has_row = (latest >= 0) & (row_items[latest] == items)
        return np.asarray(has_row & (rows["on_hand"].to_numpy()[latest] <= 0))
