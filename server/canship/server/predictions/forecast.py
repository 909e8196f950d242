"""The demand forecast of each SKU, from the stored orders and the live version's models."""

import time
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl

from canship.core.dates import from_epoch_day, to_epoch_day
from canship.core.features.demand import MIN_BACKTEST_DAYS, DemandHistory, forecast_demand
from canship.core.features.order_timing import YEAR_DAYS, CustomerOrders, aggregate_orders
from canship.core.features.sales import add_values, read_item_prices, read_sales
from canship.core.store import ChangeLogReader, Store
from canship.server.predictions.live_models import STALE_HISTORY_DAYS, LiveModels, PredictionBasis

WEEK_DAYS = 7
_SITE_HALF_LIFE_DAYS = 56
_MIN_SLOW_LOAD_SECONDS = 1
_RELOAD_INTERVAL_FACTOR = 10  # A slow reload takes at most a tenth of the time.


class DemandForecast(NamedTuple):
    totals: pl.DataFrame  # sku, p50, p90; by SKU.
    sites: pl.DataFrame  # sku, site, share (of the SKU's quantity), price (of a base unit).
    basis: PredictionBasis


class DemandForecaster:
    """Keeps the order history, and reloads it on the first call after a change."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._change_log = ChangeLogReader()
        self._today: date | None = None
        self._next_reload_time = 0.0
        self._latest: DemandForecast | None = None

    def get_forecast(self, days: int, live: LiveModels, today: date) -> DemandForecast:
        """Forecast the orders of the `days` days from `today`, from those before `today`."""
        if today != self._today or time.monotonic() >= self._next_reload_time:
            self._refresh_from_store(today)
        latest = self._latest
        if not latest or (latest.basis.days, latest.basis.model_version) != (days, live.version):
            latest = self._latest = self._compute_forecast(days, live, today)
        return latest

    def _refresh_from_store(self, today: date) -> None:
        start_time = time.monotonic()
        with (
            self._store.begin_read() as transaction,
            self._change_log.consume_changes(transaction) as changes,
        ):
            if today == self._today and not changes.has_changes(
                "orders", "events", "units", "items"
            ):
                return
            sales = add_values(read_sales(transaction), read_item_prices(transaction))
        sales = sales.filter(pl.col("day") < to_epoch_day(today))
        self._history = DemandHistory(sales, CustomerOrders(aggregate_orders(sales)))
        self._sites, self._today, self._latest = _compute_site_shares(sales), today, None
        if (seconds := time.monotonic() - start_time) > _MIN_SLOW_LOAD_SECONDS:
            self._next_reload_time = start_time + _RELOAD_INTERVAL_FACTOR * seconds

    def _compute_forecast(self, days: int, live: LiveModels, today: date) -> DemandForecast:
        history, models, origin = self._history, live.models, to_epoch_day(today)
        order_days, notes = np.unique(history.days), []
        newest_order = from_epoch_day(order_days[-1]) if len(order_days) else None
        if is_baseline := models.demand is None:
            cause = live.unavailable_cause
            if not (cause and newest_order and np.ptp(order_days) + 1 >= MIN_BACKTEST_DAYS):
                cause = f"Too little history to train the demand network. {cause}".strip()
            notes.append(f"{cause} The forecast is a blend of simple methods.")
        # A longer pause than any in the last year means missing data, not missing demand.
        gaps = np.diff(order_days[order_days >= order_days[-1:] - YEAR_DAYS])
        if newest_order and origin - order_days[-1] > gaps.max(initial=STALE_HISTORY_DAYS):
            origin = to_epoch_day(newest_order) + 1
            notes.append(
                f"The newest order is dated {newest_order}, so the forecast continues the demand "
                "up to that day. If later orders exist, import them."
            )
        elif newest_order and origin - order_days[-1] > STALE_HISTORY_DAYS:
            notes.append(
                f"The newest order is dated {newest_order}, and the forecast assumes that there "
                "was no demand since. If later orders exist, import them."
            )
        elif not newest_order:
            notes.append(f"No order is dated before {today}, so the forecast is empty.")
        items, p50, p90 = forecast_demand(history, origin, days, models)
        totals = pl.DataFrame({"sku": history.skus.gather(items), "p50": p50, "p90": p90})
        method = " + ".join(
            name if weight == 1 else f"{weight:g} {name}"
            for name, weight in models.blend.weights.items()
        )
        basis = PredictionBasis(live.version, is_baseline, method, today, days, newest_order, notes)
        return DemandForecast(totals, self._sites, basis)


def split_forecast(forecast: DemandForecast, by_week: bool, by_site: bool) -> pl.DataFrame:
    """Return sku, site, offset and length (in days), p50 and p90, sorted by the first three.

    A part gets its share of the median. The margin to p90 scales with the square root of the
    share, as that of independent parts does.
    """
    days = forecast.basis.days
    period_days = WEEK_DAYS if by_week else days
    periods = pl.select(offset=pl.int_range(0, days, period_days)).with_columns(
        length=(days - pl.col("offset")).clip(upper_bound=period_days)
    )
    rows = forecast.totals.with_columns(site=pl.lit(""), share=1.0)
    if by_site:
        rows = forecast.totals.join(forecast.sites, on="sku", maintain_order="left_right")
    share, p50 = pl.col("share") * pl.col("length") / days, pl.col("p50")
    return rows.join(periods, how="cross", maintain_order="left_right").select(
        *("sku", "site", "offset", "length"),
        p50=p50 * share,
        p90=p50 * share + (pl.col("p90") - p50) * share.sqrt(),
    )


def _compute_site_shares(sales: pl.DataFrame) -> pl.DataFrame:
    age, quantity = pl.col("day").max() - pl.col("day"), pl.col("quantity")
    return (
        sales.lazy()
        .filter(age < YEAR_DAYS)
        .with_columns(pl.col("quantity", "value") * 0.5 ** (age / _SITE_HALF_LIFE_DAYS))
        .group_by("sku", "site")
        .agg(pl.col("quantity", "value").sum())
        .select(
            pl.col("sku", "site").cast(pl.String),
            share=quantity / quantity.sum().over("sku"),
            price=pl.col("value") / quantity,
        )
        .sort("sku", "site")
        .collect()
    )
