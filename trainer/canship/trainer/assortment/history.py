"""Orders as a sparse order-item matrix, split into equal time windows back from the newest."""

from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from canship.core.dates import from_epoch_day

_DEFAULT_WINDOW_DAYS = 30
_MIN_WINDOW_ORDERS = 300  # A window is extended until it contains this many orders.
_MIN_WINDOW_COUNT = 6

FloatArray = NDArray[np.float64]
BoolArray = NDArray[np.bool_]


@dataclass(frozen=True)
class OrderMatrix:
    incidence: sparse.csr_array  # [orders, items]: 1 where the order has a line for the item.
    day: NDArray[np.int64]  # [orders]: epoch days, ascending.
    customer: NDArray[np.int64]  # [orders]: an index. Each anonymous order has a unique one.

    def __len__(self) -> int:
        return len(self.day)

    @cached_property
    def age_days(self) -> NDArray[np.int64]:
        """[orders]: days before the newest order in this matrix."""
        return np.asarray(self.day[-1] - self.day)

    @cached_property
    def line_counts(self) -> FloatArray:
        """[orders]: the number of distinct items in each order."""
        return np.asarray(np.diff(self.incidence.indptr), np.float64)

    @cached_property
    def order_counts(self) -> FloatArray:
        """[items]: the number of orders that contain each item."""
        return self.sum_by_item(np.ones(len(self)))

    def sum_by_item(self, weights: NDArray[np.generic]) -> FloatArray:
        """Sum `weights` [orders, …] over the orders that contain each item, to [items, …]."""
        return np.asarray(self.incidence.T @ weights)

    def sum_by_order(self, values: NDArray[np.generic]) -> FloatArray:
        """Sum `values` [items] over the lines of each order, to [orders]."""
        return np.asarray(self.incidence @ values)

    def is_filled_by(self, is_stocked: BoolArray) -> BoolArray:
        """Return a mask [orders] of the orders whose items are all in `is_stocked` [items]."""
        return np.equal(self.sum_by_order(~is_stocked), 0)

    def filter_orders(self, mask: BoolArray) -> Self:
        """Return a copy with the orders where `mask` [orders] is true."""
        return type(self)(self.incidence[mask], self.day[mask], self.customer[mask])

    def filter_recent_orders(self, lookback_days: float) -> Self:
        """Return a copy with the orders of the last `lookback_days` days."""
        return self.filter_orders(self.age_days < lookback_days)

    def slice_before(self, day: int) -> Self:
        """Return the orders before the epoch day `day` as a view, so that cutoffs share memory."""
        row_count, matrix = np.searchsorted(self.day, day), self.incidence
        indptr = matrix.indptr[: row_count + 1]
        arrays = (matrix.data[: indptr[-1]], matrix.indices[: indptr[-1]], indptr)
        incidence = sparse.csr_array(arrays, shape=(row_count, matrix.shape[1]))
        return type(self)(incidence, self.day[:row_count], self.customer[:row_count])


@dataclass(frozen=True)
class OrderHistory:
    """Orders by cutoff index: cutoff 0 follows the newest order, and n is n windows earlier."""

    orders: OrderMatrix
    items: pl.DataFrame  # sku, category and price, by item index.
    end_day: int
    window_days: int
    _slices: dict[int, OrderMatrix] = field(default_factory=dict, init=False)

    @classmethod
    def from_lines(cls, lines: pl.DataFrame, items: pl.DataFrame) -> Self:
        """Group `lines` (order_id, customer_id, sku, day) into orders, dated by their first line.

        The row order of `items` defines the item indices.
        """
        item_indices = items.select("sku").with_row_index("item")
        orders = (
            lines.lazy()
            .join(item_indices.lazy(), on="sku")
            .group_by("order_id")
            .agg(pl.col("item").unique().sort(), pl.col("day", "customer_id").min())
            .sort("day", "order_id")
            .collect()
        )
        indptr = np.append(0, orders["item"].list.len().cum_sum()).astype(np.int32)
        indices = orders["item"].explode().to_numpy().astype(np.int32)
        shape = (len(orders), len(items))
        incidence = sparse.csr_array((np.ones(len(indices)), indices, indptr), shape=shape)
        day = orders["day"].cast(pl.Int64).to_numpy()
        customer = pl.col("customer_id").rank("dense").fill_null(pl.int_range(pl.len()) + pl.len())
        customers = orders.select(customer.cast(pl.Int64)).to_series().to_numpy()
        matrix = OrderMatrix(incidence, day, customers)
        return cls(matrix, items, int(day[-1]) + 1, _compute_window_days(day))

    def get_cutoff_day(self, cutoff: int) -> int:
        return self.end_day - cutoff * self.window_days

    def get_cutoff_date(self, cutoff: int) -> date:
        return from_epoch_day(self.get_cutoff_day(cutoff))

    def get_orders_before(self, cutoff: int) -> OrderMatrix:
        if cutoff not in self._slices:
            self._slices[cutoff] = self.orders.slice_before(self.get_cutoff_day(cutoff))
        return self._slices[cutoff]

    def get_window_after(self, cutoff: int) -> OrderMatrix:
        """Return the orders of the single window that starts at `cutoff`."""
        start, day = self.get_cutoff_day(cutoff), self.orders.day
        return self.orders.filter_orders((day >= start) & (day < start + self.window_days))

    def find_training_cutoffs(self, cutoff: int, window_count: int) -> list[int]:
        """Of the `window_count` cutoffs before `cutoff`, return those with orders on both sides."""
        return [
            earlier
            for earlier in range(cutoff + 1, cutoff + 1 + window_count)
            if 0 < len(self.get_orders_before(earlier)) < len(self.get_orders_before(earlier - 1))
        ]

    def apply_constraints(self, included: BoolArray, excluded: BoolArray) -> Self:
        """Drop the orders with an `excluded` item and the lines of `included` items (by index)."""
        orders = self.orders.filter_orders(self.orders.is_filled_by(~excluded))
        orders.incidence.data[included[orders.incidence.indices]] = 0
        orders.incidence.eliminate_zeros()
        return replace(self, orders=orders.filter_orders(orders.line_counts > 0))


def select_top_items(scores: FloatArray, size: int) -> BoolArray:
    """Return a mask of the `size` highest `scores`. Ties go to the lower index."""
    is_selected = np.zeros(len(scores), np.bool_)
    is_selected[np.argsort(-scores, kind="stable")[:size]] = True
    return is_selected


def _compute_window_days(day: NDArray[np.int64]) -> int:
    min_days = day[-1] + 1 - day[-min(_MIN_WINDOW_ORDERS, len(day))]
    history_days = day[-1] + 1 - day[len(day) // 50]  # Ignores the oldest 2% as outliers.
    return int(max(1, min(max(_DEFAULT_WINDOW_DAYS, min_days), history_days // _MIN_WINDOW_COUNT)))
