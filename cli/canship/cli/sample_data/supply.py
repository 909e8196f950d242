"""Sample supply data: past shortages, and the snapshot of stock, receipts, demand and load."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from canship.cli.sample_data.master_data import DEPOT, MINUTES_PER_DAY, PLANT, build_work_centers

FloatArray = NDArray[np.floating]

_PERIOD_DAYS = 14
_SHELF_LIFE_DAYS = 120  # What remains of it for the grease in stock.
_LOST_SALE_PROBABILITY = 0.85


@dataclass(frozen=True)
class ShortageSchedule:
    """Stockouts and fully loaded shops by two-week period. Period 0 is the most recent."""

    items: pl.DataFrame
    is_stockout: NDArray[np.bool_]  # [items, periods]
    is_fully_loaded: NDArray[np.bool_]  # [shops, periods]

    @classmethod
    def from_rng(cls, rng: np.random.Generator, items: pl.DataFrame, day_count: int) -> Self:
        """Sample a schedule for `items` that covers the last `day_count` days."""
        period_count = day_count // _PERIOD_DAYS + 1
        is_fully_loaded = rng.random((items["shop"].n_unique(), period_count)) < 0.15
        # Made items stock out only while their shop is fully loaded; bought items at any time.
        is_made = items["procurement"].eq_missing("make").to_numpy()[:, None]
        probability = np.where(is_made, 0.7 * is_fully_loaded[items["shop"].to_numpy()], 0.07)
        return cls(items, rng.random(probability.shape) < probability, is_fully_loaded)

    def sample_lost_sales(self, rng: np.random.Generator, lines: pl.DataFrame) -> NDArray[np.bool_]:
        """Return a mask of the demand `lines` that a stockout lost to a competitor."""
        periods = lines["age"].to_numpy() // _PERIOD_DAYS
        is_stockout = self.is_stockout[lines["item"].to_numpy(), periods]
        return np.where(is_stockout, rng.random(lines.height) < _LOST_SALE_PROBABILITY, False)

    def generate_history(
        self, rng: np.random.Generator, daily_usage: FloatArray, today: date
    ) -> dict[str, pl.DataFrame]:
        """Return `stock_history` and `load_history`. `daily_usage` is the mean demand by item."""
        period_count = self.is_stockout.shape[1]
        # The stock level is recorded every quarter, and at the start and end of each stockout.
        is_recorded = self.is_stockout != np.roll(self.is_stockout, -1, axis=1)
        is_recorded[:, ::-6] = True
        item, period = np.nonzero(is_recorded)
        levels = self.items.select("sku", "at_depot")[item].with_columns(
            day=_add_days(today, 1 - (period + 1) * _PERIOD_DAYS),
            on_hand=_sample_stock_levels(rng, daily_usage[item], self.is_stockout[item, period]),
        )
        load = _build_workdays(self.items, today, np.arange(1 - period_count * _PERIOD_DAYS, 0))
        periods = -load["offset"].to_numpy() // _PERIOD_DAYS
        is_fully_loaded = self.is_fully_loaded[load["shop"].to_numpy(), periods]
        utilization = np.where(is_fully_loaded, 1, rng.uniform(0.4, 0.8, load.height))
        load_history = _add_load_minutes(load, utilization)
        return {"stock_history": _add_depot_stock(levels), "load_history": load_history}


def generate_snapshot(
    rng: np.random.Generator, shortages: ShortageSchedule, daily_usage: FloatArray, today: date
) -> dict[str, pl.DataFrame]:
    """Return the tables `stock`, `receipts`, `demand` and `load` as of `today`.

    `daily_usage` [items] is the mean quantity per day.
    """
    items, is_stockout = shortages.items, shortages.is_stockout[:, 0]
    item_count = items.height
    rows = items.with_columns(
        site=pl.lit(PLANT),
        on_hand=_sample_stock_levels(rng, daily_usage, is_stockout),
        # It is empty where the item master has one.
        safety_stock=pl.when(pl.col("safety_stock").is_null()).then(
            pl.Series(np.where(is_stockout, 0, daily_usage * 3).astype(np.int64))
        ),
        expires_on=pl.when(part="GRS").then(pl.lit(today + timedelta(days=_SHELF_LIFE_DAYS))),
        monthly_usage=pl.Series(np.ceil(daily_usage * 30).astype(np.int64) + 2),
        number=pl.int_range(item_count) + 500_001,
    )
    is_on_order = np.where(is_stockout, 0.7, 0.3) > rng.random(item_count)
    receipts = rows.with_columns(
        quantity=pl.max_horizontal("monthly_usage", "min_lot"),
        due_on=_add_days(today, rng.integers(2, 28, item_count)),
        reference=pl.when(procurement="make")
        .then(pl.format("WO{}", "number"))
        .otherwise(pl.format("PO{}", "number")),
    ).filter(is_on_order, pl.col("procurement").is_not_null())
    demand = rows.with_columns(
        quantity=pl.col("on_hand") // 4,
        due_on=_add_days(today, rng.integers(2, 21, item_count)),
        reference=pl.format("SO-OPEN-{}", "number"),
    ).filter(rng.random(item_count) < 0.3, pl.col("quantity") > 0, "sellable")
    load = _build_workdays(items, today, np.arange(28))
    utilization = (1 - load["offset"].to_numpy() / 28) * rng.uniform(0.6, 1, load.height)
    stock, load = _add_depot_stock(rows), _add_load_minutes(load, utilization)
    return {"stock": stock, "receipts": receipts, "demand": demand, "load": load}


def _sample_stock_levels(
    rng: np.random.Generator, daily_usage: FloatArray, is_stockout: NDArray[np.bool_]
) -> pl.Series:
    """Return 2 to 10 weeks of supply plus 4 to 15 units, or 0 where `is_stockout`."""
    count = daily_usage.size
    levels = daily_usage * rng.uniform(14, 70, count) + rng.integers(4, 16, count)
    return pl.Series(np.where(is_stockout, 0, levels).astype(np.int64))


def _add_depot_stock(levels: pl.DataFrame) -> pl.DataFrame:
    depot_levels = levels.filter("at_depot").with_columns(
        pl.col("^(on_hand|safety_stock)$") // 3, site=pl.lit(DEPOT)
    )
    return pl.concat([levels.with_columns(site=pl.lit(PLANT)), depot_levels])


def _build_workdays(items: pl.DataFrame, today: date, offsets: NDArray[np.int64]) -> pl.DataFrame:
    """Return one row per work center and business day among `today` + `offsets`."""
    days = pl.DataFrame({"offset": offsets, "day": _add_days(today, offsets)})
    workdays = days.filter(pl.col("day").dt.is_business_day())
    return build_work_centers(items).join(workdays, how="cross", maintain_order="left_right")


def _add_load_minutes(days: pl.DataFrame, utilization: FloatArray) -> pl.DataFrame:
    return days.with_columns(minutes=pl.Series((utilization * MINUTES_PER_DAY).astype(np.int64)))


def _add_days(today: date, offsets: NDArray[np.integer]) -> pl.Series:
    return pl.Series(np.datetime64(today) + offsets.astype("timedelta64[D]"))
