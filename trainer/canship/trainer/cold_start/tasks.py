"""Meta-learning tasks: existing customers with their history truncated, to simulate new ones.

A task's support set is the first few lines of one order and the events before it. Its labels are
the customer's next order.
"""

from copy import copy
from datetime import date, timedelta
from typing import NamedTuple, Self

import numpy as np
import polars as pl
import torch
from torch import Tensor

from canship.core.artifacts.id_maps import IdMaps
from canship.core.dates import EPOCH
from canship.core.features.encoding import RankerQuery, encode_queries
from canship.core.features.histories import CustomerHistories
from canship.core.features.interactions import Interactions
from canship.trainer.data.training_data import TrainingData
from canship.trainer.item_features.tables import FeatureSnapshot, find_seen_items
from canship.trainer.models.scorer import CandidateScorer
from canship.trainer.ranking.batch import CandidateBatch, CandidateFeatureBuilder
from canship.trainer.ranking.request import RankerRequest
from canship.trainer.ranking.tensors import convert_to_tensors

MAX_LINES = 5  # The main model serves customers with a longer first order, or a second one.
_SYNTHETIC_VIEWS = 3  # Lines turned into view events, for a task with no lines and no events.
_NEW_ITEM_TASK_SHARE = 0.1  # The share of tasks that request only SKUs new to the customer.


class TaskBatch(NamedTuple):
    request: RankerRequest
    batch: CandidateBatch
    labels: Tensor  # [B, C]
    label_counts: Tensor  # [B], including relevant items that are not candidates.


class OrderTransitions:
    """Every transition from a customer's order to their next, or from events to a first order."""

    def __init__(self, data: TrainingData) -> None:
        self.interactions = data.interactions
        # No customer ids: every task must be an unknown customer to the model.
        self.id_maps = IdMaps(data.id_maps.skus, [""])
        orders = data.interactions.purchases.select("customer_id", "day").drop_nulls().unique()
        day = pl.col("day")
        first_events = self.interactions.events.group_by("customer_id").agg(first_event=day.min())
        event_day = pl.when(day > pl.col("first_event")).then(day - timedelta(1))
        self._rows = (
            orders.sort("customer_id", "day")
            .join(first_events, on="customer_id", how="left", maintain_order="left")
            .select(
                "customer_id",
                since=day.shift(2).over("customer_id").fill_null(EPOCH),
                support_day=day.shift(1).over("customer_id").fill_null(event_day),
                target=day,
            )
            .drop_nulls("support_day")
        )

    def select_across_cutoff(self, snapshot: FeatureSnapshot, end: date) -> pl.DataFrame:
        """Return those with a target in [cutoff, `end`) and support before cutoff + one span."""
        latest = snapshot.cutoff + timedelta(snapshot.tables.span_days)
        return self._rows.filter(
            pl.col("target").is_between(snapshot.cutoff, end, "left"),
            pl.col("support_day") < latest,
        )

    def select_first_orders(self, end: date) -> pl.DataFrame:
        """Return those of customers who really were new, with a target before `end`."""
        return self._rows.filter(pl.col("target") < end, since=EPOCH)


class TaskSampler:
    """Samples tasks, and builds their batches from one snapshot's tables."""

    def __init__(
        self,
        transitions: OrderTransitions,
        snapshot: FeatureSnapshot,
        popular_candidates: Tensor,
        rows: pl.DataFrame,
        count: int,
        rng: np.random.Generator,
    ) -> None:
        """Sample `count` tasks from `rows` of `transitions`, uniformly by customer."""
        weights = rows.select(1 / pl.len().over("customer_id")).to_series().to_numpy()
        sampled = rows[rng.choice(len(rows), count, p=weights / weights.sum())].with_columns(
            task=pl.int_range(count).cast(pl.String),
            size=rng.integers(0, MAX_LINES + 1, count),
            new=rng.random(count) < _NEW_ITEM_TASK_SHARE,
        )
        is_sampled = pl.col("customer_id").is_in(sampled["customer_id"].implode())
        interactions = transitions.interactions.filter_rows(is_sampled)
        self._today, self._popular_candidates = snapshot.cutoff - timedelta(1), popular_candidates
        support = _build_support(interactions, sampled, self._today)
        self._histories = CustomerHistories(transitions.id_maps, support)
        self._queries = [RankerQuery(*row) for row in sampled.select("task", "new").iter_rows()]
        labels = (
            _select_order_lines(interactions, sampled, "target")
            .join(
                support.purchases.select("sku", task="customer_id", new=True),
                on=["task", "sku", "new"],
                how="anti",
            )
            .join(transitions.id_maps.frame, on="sku")
            .group_by("task")
            .agg("item")
        )
        self._labels: dict[str, list[int]] = dict(labels.iter_rows())
        self._builder = CandidateFeatureBuilder(snapshot.tables)
        self._is_seen = find_seen_items(snapshot.tables)

    def __len__(self) -> int:
        return len(self._queries)

    def copy_for_main_model(self, main_scorer: CandidateScorer) -> Self:
        """Return a copy with the candidates that `main_scorer` has when it serves alone."""
        tables, tasks = self._builder.tables, copy(self)
        retriever = main_scorer.prepare_for_export(tables).retriever
        tasks._builder = CandidateFeatureBuilder(tables, retriever)
        tasks._popular_candidates = torch.zeros_like(self._popular_candidates)
        return tasks

    @torch.no_grad()
    def build_batch(self, start: int, size: int) -> TaskBatch:
        queries = self._queries[start : start + size]
        inputs = encode_queries(self._histories, queries, self._today)
        preferred = self._popular_candidates.expand(len(queries), -1)
        request, _, batch = self._builder(**convert_to_tensors(inputs), preferred=preferred)
        items = batch.items * self._is_seen[batch.items]
        relevant = [self._labels.get(query.customer_id, []) for query in queries]
        labels = np.array([*map(np.isin, items.numpy(), relevant)])
        counts = torch.tensor([*map(len, relevant)])
        return TaskBatch(request, batch._replace(items=items), torch.from_numpy(labels), counts)


def _build_support(interactions: Interactions, tasks: pl.DataFrame, today: date) -> Interactions:
    """Treat each of `tasks` as a customer. Shift support dated after `today` to end on `today`."""
    day, size = pl.col("day"), pl.col("size")
    lines = _select_order_lines(interactions, tasks, "support_day")
    lines = lines.with_columns(position=pl.int_range(pl.len()).over("task"))
    events = _add_previous_order_day(interactions).join(tasks, on=["customer_id", "since"])
    events = events.filter(day <= pl.col("support_day"))
    as_views = lines.filter(size == 0, pl.col("position") < _SYNTHETIC_VIEWS)
    as_views = as_views.join(events, on="task", how="anti")
    events = pl.concat([events, as_views.with_columns(kind=pl.lit("view"))], how="diagonal")
    shift_days = (pl.col("support_day") - today).clip(lower_bound=timedelta(0))
    purchases, events = (
        rows.with_columns(customer_id="task", day=day - shift_days).select(template.columns)
        for rows, template in (
            (lines.filter(pl.col("position") < size), interactions.purchases),
            (events, interactions.events),
        )
    )
    return Interactions(purchases, events)


def _add_previous_order_day(interactions: Interactions) -> pl.DataFrame:
    """Add `since` to each event, so a task joins only the events after its previous order."""
    orders = interactions.purchases.select("customer_id", "day", since="day").unique().sort("day")
    events = interactions.events.sort("day").join_asof(
        orders, on="day", by="customer_id", allow_exact_matches=False, check_sortedness=False
    )
    return events.with_columns(pl.col("since").fill_null(EPOCH))


def _select_order_lines(
    interactions: Interactions, tasks: pl.DataFrame, day_column: str
) -> pl.DataFrame:
    """Return each task's distinct SKUs of the day in `day_column`, in stored order."""
    return interactions.purchases.join(
        tasks.with_columns(day=day_column), on=["customer_id", "day"], maintain_order="left"
    ).unique(["task", "sku"], keep="first", maintain_order=True)
