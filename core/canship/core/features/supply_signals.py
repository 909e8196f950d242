"""Supply signals per SKU: days of stock cover, and work center utilization."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import polars as pl
from numpy.typing import NDArray

from canship.core.artifacts.id_maps import IdMaps
from canship.core.features.interactions import read_units
from canship.core.store import Transaction
from canship.core.tables import LOAD, ROUTINGS, STOCK, WORK_CENTERS
from canship.core.units import convert_history_to_base_units

SIGNAL_NAMES = ("stock_cover", "load")
LOAD_DAYS = 7
_REFERENCE_COVER_DAYS = 30
_MAX_COVER_DAYS = 365


@dataclass(frozen=True)
class SupplySignals:
    stock: pl.DataFrame  # sku, on_hand in base units. Rows of one SKU are summed.
    load: pl.DataFrame  # work_center, day, minutes
    routings: pl.DataFrame
    work_centers: pl.DataFrame

    def compute_signals(
        self, skus: pl.Series, daily_demand: pl.Series, day: date
    ) -> NDArray[np.float32]:
        """Return [SKUs, SIGNAL_NAMES], in about [-1, 1]. A missing value is 0.

        Cover is also 0 with no stock: order promising decides availability, not the ranking.
        """
        on_hand = self.stock.group_by("sku").agg(pl.col("on_hand").cast(pl.Float64).sum())
        cover = (pl.col("on_hand") / pl.col("daily_demand")).clip(1, _MAX_COVER_DAYS)
        in_stock = on_hand.filter(pl.col("on_hand") > 0)
        return (
            pl.DataFrame({"sku": skus, "daily_demand": daily_demand})
            .join(in_stock, on="sku", how="left", maintain_order="left")
            .join(self._compute_peak_utilization(day), on="sku", how="left", maintain_order="left")
            .select(stock_cover=(cover / _REFERENCE_COVER_DAYS).log(10), load="load")
            .fill_null(0)
            .to_numpy()
            .astype(np.float32)
        )

    def compute_score_offsets(self, id_maps: IdMaps, day: date) -> NDArray[np.float32]:
        """Return the value to add to the ranker's score on `day`, by item index."""
        if not id_maps.has_supply_weights:
            return np.zeros(len(id_maps.skus), np.float32)
        skus, daily_demand = pl.Series(id_maps.skus), pl.Series(id_maps.daily_demand)
        weights = np.array(id_maps.plant_weights, np.float32)
        return self.compute_signals(skus, daily_demand, day) @ weights

    def _compute_peak_utilization(self, day: date) -> pl.DataFrame:
        """Return each SKU's highest work center utilization in the LOAD_DAYS from `day`."""
        loaded = (
            self.load.filter(pl.col("day").is_between(day, day + timedelta(LOAD_DAYS), "left"))
            .group_by("work_center")
            .agg(pl.col("minutes").cast(pl.Float64).sum())
        )
        capacity = self.work_centers.group_by("work_center").agg(
            capacity=pl.col("minutes_per_day").cast(pl.Float64).sum() * LOAD_DAYS
        )
        return (
            self.routings.join(loaded, on="work_center")
            .join(capacity.filter(pl.col("capacity") > 0), on="work_center")
            .group_by("sku")
            .agg(load=(pl.col("minutes") / pl.col("capacity")).max().clip(0, 1))
        )


def read_supply_signals(transaction: Transaction) -> SupplySignals:
    """Read the current stock, load, routings and work centers."""
    stock = transaction.read_rows(STOCK, columns=("sku", "on_hand", "unit"))
    return SupplySignals(
        convert_history_to_base_units(stock, "on_hand", read_units(transaction, stock)),
        transaction.read_rows(LOAD, columns=("work_center", "day", "minutes")),
        transaction.read_rows(ROUTINGS, columns=("sku", "work_center")),
        transaction.read_rows(WORK_CENTERS),
    )
