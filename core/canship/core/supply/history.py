"""Aggregates a snapshot's stock and load for the history tables, which are training inputs."""

from collections import defaultdict
from datetime import date
from decimal import Decimal
from typing import NamedTuple

import polars as pl

from canship.core.quantity import format_quantity
from canship.core.store import Transaction
from canship.core.store.snapshots import SiteName
from canship.core.supply.units import EXACT_CONTEXT
from canship.core.tables import UNITS
from canship.core.units import list_skus_with_units

_STOCK_SCHEMA = pl.Schema({"sku": pl.String, "on_hand": pl.String})
_LOAD_SCHEMA = pl.Schema({"work_center": pl.String, "day": pl.Date, "minutes": pl.String})


class SiteHistoryUpdate(NamedTuple):
    site: SiteName
    day: date  # The snapshot's local date at `site`.
    stock: pl.DataFrame  # Only the SKUs that changed.
    load: pl.DataFrame


def aggregate_stock(transaction: Transaction, stock: pl.DataFrame, skus: pl.Series) -> pl.DataFrame:
    """Return (sku, on_hand) in base units for each of `skus`, with 0 if `stock` has no row."""
    stock = stock.filter(pl.col("sku").is_in(skus.implode()))
    units = transaction.read_rows(UNITS, ("sku", list_skus_with_units(stock)))
    rows = stock.join(units, on=["sku", "unit"], how="left")
    # Most SKUs have one row in the base unit, and need no Decimal arithmetic.
    is_total = pl.col("sku").is_unique() & pl.col("base_quantity").is_null()
    totals: dict[str, Decimal] = defaultdict(Decimal)
    terms = rows.filter(~is_total).select("sku", "on_hand", pl.col("base_quantity").fill_null("1"))
    for sku, on_hand, factor in terms.iter_rows():
        totals[sku] = EXACT_CONTEXT.fma(Decimal(on_hand), Decimal(factor), totals[sku])
    total_rows = [(sku, format_quantity(total)) for sku, total in totals.items()]
    frames = [
        rows.filter(is_total).select(_STOCK_SCHEMA.names()),
        pl.DataFrame(total_rows, _STOCK_SCHEMA, orient="row"),
        pl.DataFrame({"sku": skus}).with_columns(on_hand=pl.lit("0")),
    ]
    return pl.concat(frames).unique("sku", keep="first").sort("sku")


def aggregate_load(load: pl.DataFrame, today: date) -> pl.DataFrame:
    """Sum `load` by work center and day. Overdue minutes count on `today`."""
    totals: dict[tuple[str, date], Decimal] = defaultdict(Decimal)
    for work_center, day, minutes in load.select(_LOAD_SCHEMA.names()).iter_rows():
        totals[work_center, max(today, day)] += Decimal(minutes)
    rows = [(*key, format_quantity(total)) for key, total in totals.items()]
    return pl.DataFrame(rows, _LOAD_SCHEMA, orient="row")
