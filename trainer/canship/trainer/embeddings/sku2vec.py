"""SKU2Vec: a CBOW model in which the mean vector of an order's other lines predicts each line."""

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

EMBEDDING_DIM = 32
MAX_ORDER_LINES = 8  # A longer order is shuffled and split: a large mean is uninformative.
_NEGATIVE_SAMPLES = 64  # Shared by all lines of a batch.
_BATCH_LINES = 2048
_MIN_BATCHES = 8
_TARGET_LINE_COUNT = 1_000_000  # A small history gets more epochs.
_MAX_EPOCHS = 10
_LEARNING_RATE = 0.2


class SKU2Vec:
    """Trains incrementally in time order, and has the same interface as Item2Vec."""

    def __init__(self, categories: pl.Series, line_count: int, seed: int) -> None:
        """`categories` is by item index, null for none. `line_count` is the history's size."""
        item_count = len(categories)
        self._epochs = int(np.clip(round(_TARGET_LINE_COUNT / max(line_count, 1)), 1, _MAX_EPOCHS))
        self._rng = np.random.default_rng(seed)
        self._counts = np.zeros(item_count, np.int64)
        self._fitted_until = -(2**31)
        self._categories = index_categories(categories)
        initial = self._rng.normal(0, 0.1, (item_count, EMBEDDING_DIM)).astype(np.float32)
        self._item_input = _create_embedding(torch.from_numpy(initial))
        zeros = torch.zeros(int(self._categories.max()) + 1, EMBEDDING_DIM)
        self._category_input = _create_embedding(zeros, padding_index=0)
        self._output = _create_embedding(torch.zeros(item_count, EMBEDDING_DIM))
        weights = [table.weight for table in (self._item_input, self._category_input, self._output)]
        self._optimizer = torch.optim.Adagrad(
            weights, _LEARNING_RATE, initial_accumulator_value=0.1
        )

    def fit_until(self, lines: pl.DataFrame, events: pl.DataFrame, cutoff: int) -> None:
        """Train on the `lines` and `events` from the previous call's `cutoff` to this epoch day.

        A customer's events of one day count as an order.
        """
        is_new = pl.col("day").is_between(self._fitted_until, cutoff, "left")
        self._fitted_until = cutoff
        session_id = -pl.struct("customer", "day").rank("dense").cast(pl.Int64)
        ordered = lines.filter(is_new).select(pl.col("order", "item").cast(pl.Int64))
        viewed = events.filter(is_new).select(order=session_id, item=pl.col("item").cast(pl.Int64))
        rows = pl.concat([ordered, viewed]).unique(maintain_order=True)
        self._counts += np.bincount(rows["item"], minlength=len(self._counts))
        rows = rows.filter(pl.len().over("order") > 1).sort("order", maintain_order=True)
        if len(rows):
            orders = rows["order"].rle_id().to_numpy().astype(np.int64)
            for _ in range(self._epochs):
                self._train_epoch(orders, rows["item"].to_numpy())

    def get_vectors(self) -> NDArray[np.float32]:
        """Return [items, EMBEDDING_DIM]. Unseen items are zero.

        Input vectors alone cluster substitutes. Adding output vectors also clusters complements.
        """
        sums = self._embed_inputs(torch.arange(len(self._counts))) + self._output.weight
        vectors: NDArray[np.float32] = sums.detach().numpy() * (self._counts > 0)[:, None]
        return vectors

    def _embed_inputs(self, items: Tensor) -> Tensor:
        inputs: Tensor = self._item_input(items) + self._category_input(self._categories[items])
        return inputs

    def _train_epoch(self, orders: NDArray[np.int64], items: NDArray[np.int64]) -> None:
        """`orders` and `items` have one entry per line. `orders` is sorted and starts at 0."""
        sizes = np.bincount(orders)
        chunk_counts = -(-sizes // MAX_ORDER_LINES)
        positions = np.arange(len(orders)) - (np.cumsum(sizes) - sizes)[orders]
        chunks = (np.cumsum(chunk_counts) - chunk_counts)[orders] + positions % chunk_counts[orders]
        chunks = self._rng.permutation(chunk_counts.sum())[chunks]
        by_chunk = np.argsort(chunks, kind="stable")
        items = items[np.argsort(orders + self._rng.random(len(orders)))][by_chunk]
        chunks = chunks[by_chunk]

        batch_count = max(len(items) // _BATCH_LINES, _MIN_BATCHES)
        starts = np.unique(np.searchsorted(chunks, chunks[:: -(-len(chunks) // batch_count)]))
        noise, shape = self._counts**0.75, (len(starts), _NEGATIVE_SAMPLES)
        samples = self._rng.choice(len(noise), shape, p=noise / noise.sum())
        for start, end, negatives in zip(starts, [*starts[1:], len(items)], samples, strict=True):
            batch = (chunks[start:end] - chunks[start], items[start:end], negatives)
            self._optimizer.zero_grad()
            self._compute_loss(*map(torch.from_numpy, batch)).backward()
            with torch.sparse.check_sparse_tensor_invariants(enable=False):
                self._optimizer.step()

    def _compute_loss(self, orders: Tensor, items: Tensor, negatives: Tensor) -> Tensor:
        """Return the sampled softmax loss of `items` against `negatives`, summed over lines."""
        inputs = self._embed_inputs(items)
        sizes = torch.bincount(orders)
        sums = torch.zeros(len(sizes), EMBEDDING_DIM).index_add(0, orders, inputs)
        contexts = (sums.index_select(0, orders) - inputs) / (sizes[orders, None] - 1)
        positive_logits = (contexts * self._output(items)).sum(1, keepdim=True)
        negative_logits = contexts @ self._output(negatives).T
        negative_logits = negative_logits.masked_fill(items[:, None] == negatives, -1e4)
        return -torch.hstack([positive_logits, negative_logits]).log_softmax(1)[:, 0].sum()


def index_categories(categories: pl.Series) -> Tensor:
    """Return an index from 1 for each of `categories`, and 0 for null."""
    return torch.tensor(categories.rank("dense").fill_null(0).cast(pl.Int64).to_numpy())


def _create_embedding(weights: Tensor, padding_index: int | None = None) -> nn.Embedding:
    table: nn.Embedding = nn.Embedding.from_pretrained(
        weights, freeze=False, padding_idx=padding_index, sparse=True
    )
    return table
