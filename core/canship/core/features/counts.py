"""Count-based ranking, which needs no model: a customer's own SKUs, then recent demand."""

import polars as pl

RECENT_DAYS = 28
_HALF_LIFE_DAYS = 14
_USUAL_QUANTITY_ORDERS = 6


def compute_usual_quantity() -> pl.Expr:
    """Aggregate `quantity`, oldest first, to the recent median nearest to the last value."""
    recent = pl.col("quantity").tail(_USUAL_QUANTITY_ORDERS)
    return recent.last().clip(recent.quantile(0.5, "lower"), recent.quantile(0.5, "higher"))


def select_last_price() -> pl.Expr:
    """Aggregate `unit_price`, oldest first, to the last one. A free line sets no price."""
    return pl.col("unit_price").filter(pl.col("unit_price") > 0).last()


def aggregate_daily_lines(purchases: pl.DataFrame) -> pl.DataFrame:
    """Sum `purchases` by day, oldest first: customer_id, sku, day, quantity, unit_price."""
    by_day = purchases.drop_nulls("customer_id").group_by("customer_id", "sku", "day")
    return by_day.agg(pl.col("quantity").sum(), select_last_price()).sort("day")


def rank_recent_demand(purchases: pl.DataFrame) -> pl.DataFrame:
    """Rank every SKU in `purchases` by its line count with exponential decay, highest first.

    Columns: sku, orders (in the last RECENT_DAYS), quantity (the median per line).
    """
    age = (pl.col("day").max() - pl.col("day")).dt.total_days()
    return (
        purchases.with_columns(age=age)
        .group_by("sku")
        .agg(
            orders=pl.col("order_id").filter(pl.col("age") < RECENT_DAYS).n_unique(),
            quantity=pl.col("quantity").quantile(0.5, "lower"),
            decayed=(0.5 ** (pl.col("age") / _HALF_LIFE_DAYS)).sum().round_sig_figs(9),
        )
        .cast({"sku": pl.String})
        .sort("decayed", "sku", descending=[True, False])
        .drop("decayed")
    )


def count_customer_purchases(purchases: pl.DataFrame, demand: pl.DataFrame) -> pl.DataFrame:
    """Rank each customer's SKUs by order count, with ties in the row order of `demand`.

    Columns: customer_id, sku, orders, quantity (the usual quantity), last_day, unit_price.
    """
    return (
        aggregate_daily_lines(purchases)
        .group_by("customer_id", "sku")
        .agg(
            orders=pl.len(),
            quantity=compute_usual_quantity(),
            last_day=pl.col("day").max(),
            unit_price=select_last_price(),
        )
        .join(demand.select("sku").with_row_index("rank"), on="sku", how="left")
        .sort(
            ["customer_id", "orders", "rank", "sku"],
            descending=[False, True, False, False],
            nulls_last=True,
        )
        .drop("rank")
    )
