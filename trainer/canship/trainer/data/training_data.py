"""The tables that training reads from the store."""

from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Self

import polars as pl

from canship.core.artifacts.id_maps import IdMaps
from canship.core.features.interactions import Interactions, read_interactions
from canship.core.settings import Settings
from canship.core.store import Store, Transaction
from canship.core.store.summaries import read_distinct_values
from canship.core.tables import BOM, CUSTOMERS, ITEMS, REVIEWS
from canship.trainer.data.supply_history import SupplyHistory


@dataclass(frozen=True)
class TrainingData:
    interactions: Interactions
    items: pl.DataFrame
    reviews: pl.DataFrame
    supply_history: SupplyHistory
    customers: pl.DataFrame = field(default_factory=CUSTOMERS.create_empty_frame)

    @classmethod
    def from_store(cls, settings: Settings) -> Self:
        """Read every table in one transaction."""
        with Store(settings) as store, store.begin_read() as transaction:
            return cls(
                read_interactions(transaction).drop_future_events(settings.clock().date()),
                _read_items(transaction),
                transaction.read_rows(REVIEWS),
                SupplyHistory.from_transaction(transaction),
                transaction.read_rows(CUSTOMERS),
            )

    def select_before(self, day: date) -> Self:
        """Return the data dated before `day`. Undated reviews are dropped: they may be later."""
        return replace(
            self,
            interactions=self.interactions.filter_before(day),
            reviews=self.reviews.filter(pl.col("written_at").dt.date() < day),
            supply_history=self.supply_history.select_before(day),
        )

    @cached_property
    def id_maps(self) -> IdMaps:
        """Every SKU in an order, an event or `items`, and every customer who ordered."""
        purchases, events = self.interactions.purchases, self.interactions.events
        skus = pl.concat([rows["sku"] for rows in (purchases, events, self.items)])
        customers = purchases["customer_id"].drop_nulls()
        return IdMaps(["", *skus.unique().sort()], ["", *customers.unique().sort()])

    @cached_property
    def unsellable_skus(self) -> set[str]:
        """The gateway never recommends these, so no evaluated method does either."""
        return set(self.items.filter(~pl.col("sellable") | ~pl.col("stocked"))["sku"])

    @cached_property
    def indexed_items(self) -> pl.DataFrame:
        """`items` with one row per item index. An SKU that it does not list has null columns."""
        skus = pl.DataFrame({"sku": self.id_maps.skus})
        return skus.join(self.items, on="sku", how="left", maintain_order="left")


def _read_items(transaction: Transaction) -> pl.DataFrame:
    """Return `items` with each kit as `stocked`, since it is recommended like a stocked item."""
    parents = read_distinct_values(transaction, BOM, ["parent_sku"])["parent_sku"]
    has_bom = pl.col("sku").is_in(parents.implode())
    return transaction.read_rows(ITEMS).with_columns(pl.col("stocked") | has_bom)
