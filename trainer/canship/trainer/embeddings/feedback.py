"""The customer-item feedback matrix: orders as implicit feedback, and ratings where they exist."""

import numpy as np
import polars as pl
from scipy import sparse

from canship.trainer.data.indexing import build_item_matrix
from canship.trainer.data.training_data import TrainingData


class FeedbackMatrixBuilder:
    def __init__(self, data: TrainingData) -> None:
        interactions, id_maps = data.interactions, data.id_maps
        pair = "customer_id", "sku"
        rated = interactions.events.filter(pl.col("kind") == "rate").select(*pair, "day", "value")
        reviewed = data.reviews.select(
            *pair, day=pl.col("written_at").dt.date(), value=pl.col("rating").cast(pl.Float64)
        )
        ordered = interactions.purchases.group_by(pair).agg(pl.col("day").min())
        customers = pl.DataFrame({"customer_id": id_maps.customers}).with_row_index("customer")
        self._rows = (
            pl.concat([ordered, pl.concat([rated, reviewed]).drop_nulls("value")], how="diagonal")
            .join(id_maps.frame, on="sku")
            .join(customers.slice(1), on="customer_id")
            .select("customer", "item", pl.col("day").cast(pl.Int32), rating="value")
        )
        self._shape = len(id_maps.customers), len(id_maps.skus)

    def build_matrix(self, cutoff: int) -> sparse.csr_matrix:
        """Return [customers, items] by the id maps' indexes, from before the epoch day `cutoff`."""
        rows = self._rows.filter((pl.col("day") < cutoff).fill_null(True))
        return build_feedback_matrix(rows, self._shape)


def build_feedback_matrix(rows: pl.DataFrame, shape: tuple[int, int]) -> sparse.csr_matrix:
    """Return a matrix of `shape` from `rows` of customer, item and rating (null for an order).

    An order has weight 1. A rating overrides it with its percentile scaled to 0..2, so any rating
    scale works.
    """
    rating = pl.col("rating")
    pairs = rows.group_by("customer", "item").agg(rating.mean())
    weights = pairs.select(((2 * rating.rank() - 1) / rating.count()).fill_null(1))
    values = weights.to_series().to_numpy().astype(np.float32)
    return build_item_matrix(pairs, "customer", values, shape[1], shape[0])
