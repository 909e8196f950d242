"""The tables that an exported ranker contains. Rows are item indexes, and row 0 is padding."""

from datetime import date
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

# Each row of `neighbors` holds NEIGHBOR_COUNT items of each kind, in this order.
NEIGHBOR_KINDS = ("co_purchase", "embedding", "ease", "same_buyer", "lexical")
NEIGHBOR_COUNT = 16
POPULAR_COUNT = 192
PERIOD_COUNT = 25  # Half a span each, newest first. The last period includes all older days.

Matrix = NDArray[np.float32]


class ItemFeatureTables(NamedTuple):
    span_days: float  # The time scale of the decays.
    last_day: float  # The epoch day before the cutoff.
    features: Tensor  # [items, item features], with the SHORT_TERM_FEATURES last.
    # [items, dim]: behavior embeddings, then text embeddings if there are reviews. Text from names
    # alone would only help the network memorize items. Each part has norm 1 or 0.
    item_embeddings: Tensor
    text_dim: int  # The width of the text part of `item_embeddings`.
    text_embeddings: Tensor  # [items, dim]
    neighbors: Tensor  # [items, NEIGHBOR_KINDS × NEIGHBOR_COUNT]
    neighbor_weights: Tensor
    popular_items: Tensor  # [POPULAR_COUNT] item indexes, most popular first.
    popularity: Tensor  # [POPULAR_COUNT]: their shares of recent demand.
    history_factors: Tensor  # [items, rank]
    basket_factors: Tensor  # [items, rank]
    factor_weights: Tensor  # [items, 2 × rank]: for the history factors, then the basket factors.
    period_shares: Tensor  # [items, PERIOD_COUNT]: the item's share of each period's lines.
    quantities: Tensor  # [items]: the median line quantity.
    first_days: Tensor  # [items]: the epoch day of the first order, or 0.


class FeatureSnapshot(NamedTuple):
    cutoff: date
    tables: ItemFeatureTables
    daily_demand: list[float]  # By item index, in base units.


class OrderCounts(NamedTuple):
    """Exact counts of order ids, which the recommendation reasons report."""

    recent: Tensor  # [items]: in the last RECENT_DAYS.
    previous: Tensor  # [items]: in the RECENT_DAYS before those.
    co_purchases: Tensor  # [items, NEIGHBOR_COUNT]: with each co-purchase neighbor.


def find_seen_items(tables: ItemFeatureTables) -> Tensor:
    """Return [items]: whether the item had any interaction before the cutoff.

    An item with none may not have been on sale yet, and so is no valid negative sample.
    """
    return _get_behavior_embeddings(tables).any(1)


def build_similarity_table(tables: ItemFeatureTables) -> Tensor:
    """Return `combine_embeddings` of the behavior and text embeddings in `tables`."""
    behavior, text = _get_behavior_embeddings(tables).numpy(), tables.text_embeddings.numpy()
    return torch.from_numpy(combine_embeddings(behavior, text))


def combine_embeddings(behavior: Matrix, text: Matrix) -> Matrix:
    """Return [items, dim], such that the similarity of two items is their rows' dot product."""
    return normalize_rows(np.hstack([behavior, text]))


def normalize_rows(vectors: Matrix) -> Matrix:
    norms: Matrix = np.linalg.norm(vectors, axis=1, keepdims=True)
    return (vectors / np.maximum(norms, 1e-9)).astype(np.float32)


def _get_behavior_embeddings(tables: ItemFeatureTables) -> Tensor:
    return tables.item_embeddings[:, : tables.item_embeddings.size(1) - tables.text_dim]
