"""Ranking metrics, and their confidence intervals."""

from collections.abc import Container, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import stats
from torch import Tensor

TOP_K = 10
_DISCOUNTS = 1 / np.log2(np.arange(TOP_K) + 2)
_IDEAL_DCG: NDArray[np.float64] = _DISCOUNTS.cumsum()  # With 1, 2, … TOP_K relevant items.

RankedLists = Sequence[Sequence[str]]  # For each case, SKUs in descending order of score.


class CaseMetrics(NamedTuple):
    ndcg: NDArray[np.float64]  # [cases]
    recall: NDArray[np.float64]  # [cases]
    recommended_skus: set[str]


class AccuracySummary(BaseModel):
    ndcg: float  # At TOP_K, as is recall.
    ndcg_low: float  # The bounds of its 95% confidence interval.
    ndcg_high: float
    recall: float

    @classmethod
    def from_case_metrics(cls, metrics: CaseMetrics, **extra_fields: float) -> Self:
        """Average `metrics` over the cases. `extra_fields` are those of a subclass."""
        low, high = np.clip(compute_confidence_interval(metrics.ndcg), 0, 1)
        ndcg, recall = float(metrics.ndcg.mean()), float(metrics.recall.mean())
        return cls(ndcg=ndcg, ndcg_low=low, ndcg_high=high, recall=recall, **extra_fields)


def evaluate_rankings(
    labels: Sequence[Sequence[str]], rankings: RankedLists, known_skus: Container[str]
) -> CaseMetrics:
    """Score each case's list in `rankings` against its relevant SKUs in `labels`.

    An SKU outside `known_skus`, those ordered before the cutoff, counts as a miss.
    """
    hits = np.zeros((len(labels), TOP_K))
    for row, (relevant, skus) in enumerate(zip(map(set, labels), rankings, strict=True)):
        hits[row, : len(skus)] = [sku in relevant and sku in known_skus for sku in skus[:TOP_K]]
    counts = np.array([len(relevant) for relevant in labels], np.int64)
    recommended = {sku for skus in rankings for sku in skus[:TOP_K] if sku in known_skus}
    return CaseMetrics(compute_ndcg(hits, counts), hits.sum(axis=1) / counts, recommended)


def evaluate_scores(scores: Tensor, labels: Tensor, label_counts: Tensor) -> NDArray[np.float64]:
    """Return NDCG [B] for candidates with `scores` [B, C] and boolean `labels` [B, C]."""
    hits = labels.gather(1, scores.topk(TOP_K).indices.cpu())
    return compute_ndcg(hits.double().numpy(), label_counts.numpy())


def compute_ndcg(hits: NDArray[np.float64], label_counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """Return NDCG [cases] from `hits` [cases, TOP_K], which is 1 at each relevant rank.

    `label_counts` [cases] counts all relevant items, including those that were not candidates.
    """
    return hits @ _DISCOUNTS / _get_ideal_dcg(label_counts)


def compute_gains(labels: Tensor, label_counts: Tensor) -> Tensor:
    """Return [B, C]: the NDCG that each candidate adds at rank 1. These are the softmax targets."""
    return labels / torch.from_numpy(_get_ideal_dcg(label_counts.numpy())).float().unsqueeze(1)


def compute_confidence_interval(values: NDArray[np.float64]) -> tuple[float, float]:
    """Return the 95% Student's t interval of the mean of `values`; unbounded for a single value."""
    if len(values) < 2:
        return -np.inf, np.inf
    margin = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return float(values.mean() - margin), float(values.mean() + margin)


def _get_ideal_dcg(label_counts: NDArray[np.int64]) -> NDArray[np.float64]:
    return _IDEAL_DCG.take(np.minimum(label_counts, TOP_K) - 1)
