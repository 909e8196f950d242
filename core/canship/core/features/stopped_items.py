"""The SKUs that a customer bought regularly, and has stopped buying."""

import polars as pl

from canship.core.features.order_timing import YEAR_DAYS

MAX_STOPPED_ITEMS = 10  # Per customer.
_MIN_ORDERS = 4
_MIN_MISSED_ORDERS = 2
_MIN_MISSED_INTERVALS = 2
_SIGNIFICANCE = 0.05


def find_stopped_items(sales: pl.DataFrame) -> pl.DataFrame:
    """Return customer_id, sku, last_day, order_count, missed_order_count and usual_value.

    `sales` is from `add_values`. An SKU is stopped if the customer has kept ordering for two of its
    mean intervals, and so many orders without it are improbable given its earlier share of them.
    The result does not depend on today's date: a customer who stops altogether is overdue instead.
    """
    day, number, count = pl.col("day"), pl.col("number"), pl.col("order_count")
    missed = pl.col("missed_order_count")
    absent_days = pl.col("customer_last_day") - pl.col("last_day")
    share = (count - 1) / (pl.col("order_span") + 1)  # Smoothed, so that it stays below 1.
    return (
        sales.lazy()
        .drop_nulls("customer_id")
        .group_by("customer_id", "sku", "day")
        .agg(pl.col("value").sum())
        .with_columns(
            number=day.rank("dense", descending=True).over("customer_id") - 1,
            customer_last_day=day.max().over("customer_id"),
        )
        .group_by("customer_id", "sku")
        .agg(
            pl.col("customer_last_day").first(),
            last_day=day.max(),
            order_count=pl.len(),
            missed_order_count=number.min(),
            usual_value=pl.col("value").mean(),
            order_span=number.max() - number.min(),
            day_span=day.max() - day.min(),
        )
        .filter(
            count >= _MIN_ORDERS,
            missed >= _MIN_MISSED_ORDERS,
            (1 - share) ** missed < _SIGNIFICANCE,
            absent_days >= _MIN_MISSED_INTERVALS * pl.col("day_span") / (count - 1),
            absent_days <= YEAR_DAYS,
        )
        .drop("customer_last_day", "order_span", "day_span")
        .sort("usual_value", "sku", descending=[True, False])
        .filter(pl.int_range(pl.len()).over("customer_id") < MAX_STOPPED_ITEMS)
        .collect()
    )
