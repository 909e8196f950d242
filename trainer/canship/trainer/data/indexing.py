"""Order lines and events with integer ids, sorted by day so that a cutoff selects a prefix."""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from canship.core.artifacts.id_maps import IdMaps
from canship.core.features.interactions import Interactions

NO_NEXT_ORDER = 2**30


def index_interactions(
    interactions: Interactions, id_maps: IdMaps
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the lines (one per order and item) and the events, with integer ids and epoch days.

    An order is one customer's lines of one day or, with no customer (-1), one order id's lines.
    `next_day` is the day of the customer's next order, and `reordered` is true if that order also
    contains the item.
    """
    ids = pl.concat([interactions.purchases["customer_id"], interactions.events["customer_id"]])
    customers = ids.drop_nulls().unique().sort().to_frame().with_row_index("customer")

    def index_rows(rows: pl.DataFrame) -> pl.LazyFrame:
        return (
            rows.lazy()
            .join(id_maps.frame.lazy(), on="sku")
            .join(customers.lazy(), on="customer_id", how="left")
            .with_columns(pl.col("customer", "day").cast(pl.Int32).fill_null(-1))
        )

    has_customer, day = pl.col("customer") >= 0, pl.col("day")
    lines = (
        index_rows(interactions.purchases)
        .group_by("day", "customer", "item", order_id=pl.when(~has_customer).then("order_id"))
        .agg(pl.col("quantity").sum())
        .sort("day", "customer", "order_id", "item")
        .with_columns(order=pl.struct("day", "customer", "order_id").rle_id().cast(pl.Int32))
        .drop("order_id")
        .collect()
    )
    orders = (
        lines.group_by("order", "customer", "day", maintain_order=True)
        .agg(size=pl.len())
        .select("size", next_day=pl.when(has_customer).then(day.shift(-1).over("customer")))
    )
    lines = lines.hstack(orders.fill_null(NO_NEXT_ORDER)[lines["order"]]).with_columns(
        is_first=has_customer & pl.struct("customer", "item").is_first_distinct()
    )
    by_pair = lines.with_row_index().sort("customer", "item", "day")
    is_same_pair = (pl.col("customer").diff(-1) == 0) & (pl.col("item").diff(-1) == 0)
    is_reordered = is_same_pair & (day.shift(-1) == pl.col("next_day"))
    reordered = by_pair.select("index", reordered=is_reordered).sort("index")["reordered"]
    events = index_rows(interactions.events).select("day", "customer", "item", "kind", "value")
    return (lines.with_columns(reordered.fill_null(False)), events.sort(pl.all()).collect())


def compute_decay_weights(rows: pl.DataFrame, today: int, half_life: float) -> NDArray[np.float32]:
    """Return a weight for each of `rows` that halves every `half_life` days, but stays above 0."""
    half_lives = np.clip((today - rows["day"].to_numpy()) / half_life, 0, 30)
    weights: NDArray[np.float32] = np.exp2(-half_lives.astype(np.float32))
    return weights


def build_item_matrix(
    rows: pl.DataFrame,
    row_column: str,
    weights: NDArray[np.float32],
    item_count: int,
    row_count: int = 0,
) -> sparse.csr_matrix:
    """Return [rows, `item_count`], which sums `weights` by the `row_column` and item of `rows`.

    The default `row_count` is one more than the largest value in `row_column`.
    """
    indexes = rows[row_column].to_numpy()
    shape = row_count or int(indexes.max(initial=0)) + 1, item_count
    return sparse.csr_matrix((weights, (indexes, rows["item"].to_numpy())), shape, np.float32)
