"""Sales: net purchases with their price and site, which every prediction is computed from."""

from collections.abc import Collection

import numpy as np
import polars as pl
from numpy.typing import NDArray

from canship.core.features.interactions import Interactions, read_units
from canship.core.store import Transaction
from canship.core.tables import EVENTS, ITEMS, ORDERS

FloatArray = NDArray[np.float64]
IndexArray = NDArray[np.int64]

_LINE_KEY = ("order_id", "sku")


def read_sales(transaction: Transaction, customers: Collection[str] | None = None) -> pl.DataFrame:
    """Return `build_sales` of the stored orders of `customers` (default: all)."""
    key_filter = None if customers is None else ("customer_id", customers)
    columns = [name for name in ORDERS.schema if name != "line_id"]
    orders = transaction.read_rows(ORDERS, key_filter, columns)
    returns = transaction.read_rows(EVENTS, key_filter).filter(kind="return")
    return build_sales(orders, returns, read_units(transaction, orders))


def build_sales(orders: pl.DataFrame, events: pl.DataFrame, units: pl.DataFrame) -> pl.DataFrame:
    """Return one row per purchase, from the stored tables.

    Columns: customer_id (may be null), sku, site ("" if none), day (an epoch day), quantity (net
    of returns, in base units), and price (of a base unit; null if the line has none).
    """
    purchases = Interactions.from_tables(orders, events, units).purchases
    sites = orders.lazy().group_by(_LINE_KEY).agg(pl.col("site").max())
    return (
        purchases.lazy()
        .join(sites, on=_LINE_KEY, how="left", maintain_order="left")
        .select(
            pl.col("customer_id", "sku").cast(pl.Categorical),
            pl.col("site").fill_null("").cast(pl.Categorical),
            pl.col("day").cast(pl.Int32),
            "quantity",
            price="unit_price",
        )
        .collect()
    )


def read_item_prices(transaction: Transaction) -> pl.DataFrame:
    """Return the columns sku and item_price, for the items that have a price."""
    items = transaction.read_rows(ITEMS, columns=("sku", "price")).drop_nulls().sort("sku")
    price = pl.col("price").cast(pl.Float64)
    return items.select(pl.col("sku").cast(pl.Categorical), item_price=price)


def add_values(sales: pl.DataFrame, item_prices: pl.DataFrame) -> pl.DataFrame:
    """Replace the column price by value: quantity times price.

    The price is the line's, else the customer's last for the SKU, else the item's, else 0.
    """
    price = pl.col("price")
    if 0 < sales["price"].null_count() < len(sales):  # Otherwise the window would change nothing.
        last_price = pl.when(price > 0).then(price).forward_fill()
        sort_keys = ("day", price.fill_null(np.inf).alias("price_key"))
        price = price.fill_null(last_price.over("customer_id", "sku", order_by=sort_keys))
    price = pl.coalesce(price, "item_price", 0).clip(lower_bound=0)
    joined = sales.join(item_prices, on="sku", how="left", maintain_order="left")
    return joined.with_columns(value=price * pl.col("quantity")).drop("price", "item_price")


def index_ids(column: pl.Series, ids: pl.Series) -> IndexArray:
    """Return the index in `ids` of each value of the categorical `column`, or -1 if absent."""
    table = ids.cast(pl.Categorical).to_frame("id").with_row_index()
    joined = column.to_frame("id").join(table, on="id", how="left", maintain_order="left")
    return joined["index"].cast(pl.Int64).fill_null(-1).to_numpy()


def list_distinct_ids(column: pl.Series) -> pl.Series:
    """Return the non-null values of the categorical `column`, as sorted strings."""
    return column.drop_nulls().unique().cast(pl.String).sort()
