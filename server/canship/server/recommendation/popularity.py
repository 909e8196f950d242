"""Every SKU with its category, ranked by recent demand."""

import heapq
from collections.abc import Iterable, Iterator

import polars as pl
from msgspec import Struct


class ItemPopularity(Struct, order=True, gc=False):
    rank: int
    sku: str
    category: str
    recent_orders: int
    usual_quantity: float


class PopularityIndex:
    """Stores columns and builds each ItemPopularity on demand, so a rebuild is cheap."""

    def __init__(self, items: pl.DataFrame, demand: pl.DataFrame) -> None:
        """`items` has the columns sku and category. `demand` is `RecentDemand.ranking`."""
        rows = demand.join(
            items, on="sku", how="full", coalesce=True, maintain_order="left_right"
        ).select(
            "sku",
            pl.col("category").fill_null(""),
            pl.col("orders").fill_null(0),
            pl.col("quantity").fill_null(1),
        )
        self._columns = [column.to_list() for column in rows]
        self.ranks = dict(zip(self._columns[0], range(len(rows)), strict=True))
        by_category = rows.with_row_index().group_by("category").agg("index")
        self.ranks_by_category: dict[str, list[int]] = dict(by_category.iter_rows())

    def get_item(self, sku: str) -> ItemPopularity:
        """An `sku` that is in a model but no longer in the store ranks last."""
        if (rank := self.ranks.get(sku)) is None:
            return ItemPopularity(len(self.ranks), sku, "", 0, 1)
        return self._build_item(rank)

    def iter_popular_items(self, categories: Iterable[str]) -> Iterator[ItemPopularity]:
        """Yield items by rank, restricted to `categories` unless that is empty."""
        rank_lists = [self.ranks_by_category.get(category, []) for category in categories]
        ranks = heapq.merge(*rank_lists) if rank_lists else range(len(self.ranks))
        return map(self._build_item, ranks)

    def _build_item(self, rank: int) -> ItemPopularity:
        skus, categories, orders, quantities = self._columns
        return ItemPopularity(rank, skus[rank], categories[rank], orders[rank], quantities[rank])
