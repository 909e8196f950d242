"""The cold-start protocol: 20% of the customers are held out of training, then treated as new."""

import zlib
from collections.abc import Callable
from dataclasses import replace

import polars as pl

from canship.core.features.encoding import RankerQuery
from canship.core.features.interactions import Interactions
from canship.core.tables import ORDERS
from canship.trainer.data.tasks import RankingCase
from canship.trainer.data.training_data import TrainingData
from canship.trainer.evaluation.backtest import MAX_TEST_CUSTOMERS, Queries
from canship.trainer.metrics import CaseMetrics, RankedLists, evaluate_rankings

# Takes the cold-start customers' observed interactions, and one query per customer.
ColdStartRanker = Callable[[Interactions, Queries], RankedLists]


def is_held_out(customer_id: str) -> bool:
    return zlib.crc32(customer_id.encode()) % 5 == 0


class ColdStartSplit:
    """A held-out customer's first order supplies the inputs, and their second order the labels."""

    SUPPORT_SIZES = (1, 3, 5)  # The order lines that a method observes per customer.

    def __init__(self, data: TrainingData, orders: pl.DataFrame, events: pl.DataFrame) -> None:
        """`orders` and `events` are the stored tables, which unlike `data` have the time of day."""
        interactions, customer = data.interactions, pl.col("customer_id")
        tables = (interactions.purchases, interactions.events, data.reviews)
        customer_ids = pl.concat(rows["customer_id"] for rows in tables).drop_nulls().unique()
        is_test = customer.is_in([*filter(is_held_out, customer_ids)]).fill_null(False)
        training = interactions.filter_rows(~is_test)
        reviews = data.reviews.filter(~is_test)
        self.training_data = replace(data, interactions=training, reviews=reviews)
        self.known_skus = {*training.purchases["sku"].unique(), *training.events["sku"].unique()}

        times = orders.group_by("order_id", "sku").agg(pl.col("ordered_at").min())
        lines = (
            interactions.purchases.filter(is_test)
            .join(times, on=["order_id", "sku"], maintain_order="left")
            .sort("ordered_at", maintain_order=True)
            .with_columns(sequence=pl.col("day").rank("dense").over(customer))
        )
        labels = lines.filter(sequence=2).group_by(customer, "day").agg(pl.col("sku").unique())
        labels = labels.sort(customer).head(MAX_TEST_CUSTOMERS)
        self.cases = [RankingCase(RankerQuery(key), skus, day) for key, day, skus in labels.rows()]
        lines = lines.filter(sequence=1).join(labels, "customer_id", "semi", maintain_order="left")
        self._first_order_lines = lines.select(interactions.purchases.columns)
        events = events.join(lines.group_by(customer).agg(pl.min("ordered_at")), on="customer_id")
        events = events.filter(pl.col("occurred_at") < pl.col("ordered_at"))
        no_orders = ORDERS.create_empty_frame()
        self._events = Interactions.from_tables(no_orders, events, pl.DataFrame()).events

    def select_support(self, line_count: int) -> Interactions:
        """Return the first `line_count` lines of each first order, and the events before it."""
        lines = self._first_order_lines.group_by("customer_id", maintain_order=True)
        return Interactions(lines.head(line_count)[self._first_order_lines.columns], self._events)

    def evaluate_method(self, method: ColdStartRanker, support: Interactions) -> CaseMetrics:
        """Return the metrics of `method`, given `support` from `select_support`."""
        rankings = method(support, [case.query for case in self.cases])
        return evaluate_rankings([case.labels for case in self.cases], rankings, self.known_skus)
