"""Training examples: requests reconstructed at a past cutoff, labelled with the later orders."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
import torch
from torch import Tensor

from canship.core.artifacts.id_maps import IdMaps
from canship.core.artifacts.signature import MAX_BASKET, MAX_HISTORY
from canship.core.dates import to_epoch_day
from canship.core.features.encoding import RankerQuery, encode_queries
from canship.core.features.histories import CustomerHistories
from canship.trainer.data.splitting import TimeWindow
from canship.trainer.data.tasks import (
    TASKS,
    CustomerOutcome,
    RankingCase,
    collect_outcomes,
    generate_cases,
)
from canship.trainer.data.training_data import TrainingData
from canship.trainer.distributed import use_single_thread
from canship.trainer.item_features.tables import ItemFeatureTables, find_seen_items
from canship.trainer.ranking.batch import CandidateBatch, CandidateFeatureBuilder, HistoryBatch
from canship.trainer.ranking.tensors import convert_to_tensors, lookup_rows

MAX_CUSTOMERS = 4000  # Per window. This bounds memory use, whatever the size of the history.
_SHORT_BASKET_SHARE = 0.25
_BATCH_SIZE = 64


@dataclass(frozen=True)
class TrainingExamples:
    """N requests with C candidates each."""

    features: Tensor  # [N, C, features], in half precision to save memory.
    context: Tensor
    user_embeddings: Tensor
    items: Tensor  # [N, C]. Padding and unavailable items are 0.
    customers: Tensor
    # The fields of `HistoryBatch`: [N, maximum length], or [N, 0] if no network uses them.
    history: Tensor
    history_weights: Tensor
    ratings: Tensor
    basket: Tensor
    labels: Tensor  # [N, C]
    in_next_order: Tensor  # [N, C]. For the task `new`, `labels` also cover the later orders.
    label_counts: Tensor  # [N], including relevant items that are not candidates.
    tasks: Tensor  # [N]: indexes into TASKS.
    cutoffs: Tensor  # [N] epoch days.
    # One row per item index and cutoff, with the cutoffs' tables concatenated:
    item_embeddings: Tensor
    supply_signals: Tensor
    table_offsets: Tensor  # [N]: the first row of the example's cutoff in those two.

    def __len__(self) -> int:
        return len(self.items)

    def get_batch(self, rows: Tensor, device: torch.device) -> tuple[CandidateBatch, Tensor]:
        """Return examples `rows` [B] on `device`, and their supply signals [B, C, signals]."""
        items, offsets = self.items[rows], self.table_offsets[rows].unsqueeze(1)
        batch = CandidateBatch(
            features=self.features.index_select(0, rows).to(device).float(),
            context=self.context[rows].to(device),
            item_embeddings=lookup_rows(self.item_embeddings, items + offsets).to(device),
            user_embeddings=self.user_embeddings[rows].to(device),
            items=items.to(device),
            customers=self.customers[rows].to(device),
            history=HistoryBatch(
                items=self.history[rows].to(device).long(),
                weights=self.history_weights[rows].to(device).float(),
                ratings=self.ratings[rows].to(device),
                basket=self.basket[rows].to(device).long(),
                table=self.item_embeddings,
                table_offsets=offsets.to(device),
            ),
        )
        return batch, lookup_rows(self.supply_signals, items + offsets).to(device)

    @classmethod
    def from_parts(cls, parts: Sequence[Self]) -> Self:
        """Concatenate `parts`, shifting each one's `table_offsets`."""
        offsets = np.cumsum([0, *(len(part.item_embeddings) for part in parts)])
        shifted = [
            vars(part) | {"table_offsets": part.table_offsets + offset}
            for part, offset in zip(parts, offsets, strict=False)
        ]
        return cls(**_concatenate_columns(shifted))


def sample_cases(
    data: TrainingData, window: TimeWindow, rng: np.random.Generator
) -> list[tuple[str, RankingCase]]:
    """Return (task, case) pairs for up to MAX_CUSTOMERS customers who ordered in `window`.

    Beyond the evaluation tasks, they cover short baskets, first orders and event-only customers.
    """
    interactions = data.interactions.filter_before(window.end)
    buyers = interactions.purchases.filter(pl.col("day") >= window.cutoff)["customer_id"]
    buyers = buyers.drop_nulls().unique().sort()
    buyers = buyers.gather(rng.permutation(len(buyers)))
    earlier = interactions.filter_before(window.cutoff)
    # Prefer customers with a history. Otherwise one-time buyers could fill the whole sample.
    known = pl.concat([earlier.purchases["customer_id"], earlier.events["customer_id"]])
    is_known = buyers.is_in(known.unique().implode())
    selected = pl.concat([buyers.filter(is_known), buyers.filter(~is_known)]).head(MAX_CUSTOMERS)
    interactions = interactions.filter_rows(pl.col("customer_id").is_in(selected.implode()))
    visitors = set(interactions.filter_before(window.cutoff).events["customer_id"])
    return [
        (task, case)
        for outcome in collect_outcomes(interactions.purchases, window.cutoff)
        for task, case in _generate_training_cases(outcome, rng)
        if outcome.has_ordered or outcome.customer_id in visitors or task == "complete"
    ]


def _generate_training_cases(
    outcome: CustomerOutcome, rng: np.random.Generator
) -> Iterator[tuple[str, RankingCase]]:
    yield from ((task, case) for task, case in generate_cases(outcome) if task != "complete")
    order = rng.permutation(outcome.first_order).tolist()
    if len(order) > 1:
        basket_size = (len(order) + 1) // 2
        if rng.random() < _SHORT_BASKET_SHARE:
            basket_size = int(rng.integers(1, min(len(order), 4)))
        query = RankerQuery(outcome.customer_id, basket=order[:basket_size])
        yield "complete", RankingCase(query, order[basket_size:], outcome.day)


@use_single_thread()
@torch.no_grad()
def build_examples(
    data: TrainingData,
    window: TimeWindow,
    tables: ItemFeatureTables,
    supply_signals: np.ndarray,
    task_cases: list[tuple[str, RankingCase]],
    with_history: bool = False,
) -> TrainingExamples:
    """Compute the candidates, features and labels of `task_cases` as of `window.cutoff`.

    `supply_signals` is [items, signals]. `with_history` also stores each request's own items.
    """
    id_maps = data.id_maps
    earlier = data.interactions.filter_before(window.cutoff)
    today = earlier.last_order_date or window.cutoff
    customer_ids = {case.query.customer_id for _, case in task_cases}
    histories = CustomerHistories(
        id_maps, earlier.filter_rows(pl.col("customer_id").is_in(customer_ids))
    )
    task_cases = sorted(task_cases, key=lambda entry: _get_input_lengths(histories, entry[1].query))
    cases = [case for _, case in task_cases]

    builder, batches = CandidateFeatureBuilder(tables), []
    for start in range(0, len(cases), _BATCH_SIZE):
        queries = [case.query for case in cases[start : start + _BATCH_SIZE]]
        inputs = encode_queries(histories, queries, today)
        batches.append(_extract_columns(builder(**convert_to_tensors(inputs))[2], with_history))
    columns = _concatenate_columns(batches)
    items = columns.pop("items")

    next_orders = {
        case.query.customer_id: case.labels for task, case in task_cases if task == "next"
    }
    labels = _mark_items(items, [case.labels for case in cases], id_maps)
    in_next_order = labels & _mark_items(
        items, [next_orders.get(case.query.customer_id, case.labels) for case in cases], id_maps
    )
    items *= find_seen_items(tables)[items]
    # An item that was out of stock is no evidence of preference, so it is not a negative sample.
    days = np.array([to_epoch_day(case.day) for case in cases])
    is_unavailable = data.supply_history.is_out_of_stock(id_maps, items.numpy(), days) & ~labels
    return TrainingExamples(
        **columns,
        items=items.masked_fill(torch.from_numpy(is_unavailable), 0),
        labels=torch.from_numpy(labels) & (items > 0),
        in_next_order=torch.from_numpy(in_next_order),
        label_counts=torch.tensor([len(case.labels) for case in cases]),
        tasks=torch.tensor([TASKS.index(task) for task, _ in task_cases]),
        cutoffs=torch.full([len(cases)], to_epoch_day(window.cutoff)),
        item_embeddings=tables.item_embeddings,
        supply_signals=torch.from_numpy(supply_signals),
        table_offsets=torch.zeros(len(cases), dtype=torch.long),
    )


def _mark_items(items: Tensor, sku_lists: list[list[str]], id_maps: IdMaps) -> np.ndarray:
    """Return whether each of `items` [N, C] is in its row's list of SKUs."""
    stride, indexes = len(id_maps.skus), id_maps.item_index
    keys = [row * stride + indexes[sku] for row, skus in enumerate(sku_lists) for sku in skus]
    return np.isin(items.numpy() + stride * np.arange(len(items))[:, None], keys)


def _extract_columns(batch: CandidateBatch, with_history: bool) -> dict[str, Tensor]:
    """Return the parts of `batch` to store, keyed by the fields of `TrainingExamples`."""

    def pad_columns(part: Tensor, width: int) -> Tensor:
        return torch.nn.functional.pad(part, [0, width * with_history - part.size(1)])

    return {
        "features": batch.features.to(torch.half, memory_format=torch.contiguous_format),
        "context": batch.context,
        "user_embeddings": batch.user_embeddings,
        "items": batch.items,
        "customers": batch.customers,
        "history": pad_columns(batch.history.items.int(), MAX_HISTORY),
        "history_weights": pad_columns(batch.history.weights.half(), MAX_HISTORY),
        "ratings": pad_columns(batch.history.ratings, MAX_HISTORY),
        "basket": pad_columns(batch.history.basket.int(), MAX_BASKET),
    }


def _concatenate_columns(parts: Sequence[dict[str, Tensor]]) -> dict[str, Tensor]:
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def _get_input_lengths(histories: CustomerHistories, query: RankerQuery) -> tuple[int, int]:
    history = histories.get_history(query.customer_id)
    return len(query.basket), len(history.items) if history else 0
