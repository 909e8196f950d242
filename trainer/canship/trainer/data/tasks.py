"""The three ranking tasks, as queries with their relevant SKUs."""

import zlib
from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

import polars as pl

from canship.core.features.encoding import RankerQuery

TASKS = ("next", "new", "complete")
MIN_SKUS_TO_COMPLETE = 4


class RankingCase(NamedTuple):
    query: RankerQuery
    labels: list[str]
    day: date  # The day of the customer's first order on or after the cutoff.


class CustomerOutcome(NamedTuple):
    """One customer's orders from a cutoff on. All lines of one day count as one order."""

    customer_id: str
    day: date
    first_order: list[str]
    new_skus: list[str]
    has_ordered: bool  # Whether the customer ordered before the cutoff.


def collect_outcomes(purchases: pl.DataFrame, cutoff: date) -> list[CustomerOutcome]:
    """Return an outcome for each customer with `purchases` on or after `cutoff`, by id."""
    lines = purchases.select("customer_id", "sku", "day").drop_nulls()
    later = lines.filter(pl.col("day") >= cutoff).sort("sku")
    earlier = lines.filter(pl.col("day") < cutoff).join(later, on="customer_id", how="semi")
    bought = earlier.select("customer_id", "sku").unique().with_columns(bought=True)
    sku, day = pl.col("sku"), pl.col("day")
    rows = (
        later.join(bought, on=["customer_id", "sku"], how="left", maintain_order="left")
        .group_by("customer_id")
        .agg(
            day.min(),
            first_order=sku.filter(day == day.min()).unique(maintain_order=True),
            new_skus=sku.filter(pl.col("bought").is_null()).unique(maintain_order=True),
        )
        .with_columns(has_ordered=pl.col("customer_id").is_in(bought["customer_id"].implode()))
        .sort("customer_id")
    )
    return [CustomerOutcome(*row) for row in rows.iter_rows()]


def build_evaluation_cases(purchases: pl.DataFrame, cutoff: date) -> dict[str, list[RankingCase]]:
    """Return cases by task, for the customers with `purchases` on both sides of `cutoff`."""
    by_task: dict[str, list[RankingCase]] = {task: [] for task in TASKS}
    for outcome in collect_outcomes(purchases, cutoff):
        if outcome.has_ordered:
            for task, case in generate_cases(outcome):
                by_task[task].append(case)
    return by_task


def generate_cases(outcome: CustomerOutcome) -> Iterator[tuple[str, RankingCase]]:
    """Yield (task, case) for each task that applies to `outcome`. The result is deterministic."""
    customer_id, day, order, new_skus, _ = outcome
    yield "next", RankingCase(RankerQuery(customer_id), order, day)
    if new_skus:
        yield "new", RankingCase(RankerQuery(customer_id, only_new=True), new_skus, day)
    if len(order) >= MIN_SKUS_TO_COMPLETE:
        shuffled = sorted(order, key=lambda sku: zlib.crc32(f"{customer_id}:{sku}".encode()))
        query = RankerQuery(customer_id, basket=shuffled[::2])
        yield "complete", RankingCase(query, shuffled[1::2], day)
