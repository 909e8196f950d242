"""The probabilistic auto-encoder: it predicts a buyer's other items from one item's embedding."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

EMBEDDING_DIM = 32
_NEGATIVE_SAMPLES = 128  # The minimum per softmax denominator, if there are that many columns.
_PRIOR_PRECISION = 1.0  # Of the Gaussian prior on the weights, relative to one pair per row.
_LEARNING_RATE = 0.1


class AutoEncoder:
    """p(j | i) ∝ popularity(j) × exp(encoder[i] · decoder[j]), over the columns of a matrix.

    Given [customers, items] it embeds items, and given the transpose, customers. Every step uses
    all co-occurring pairs without enumerating them, so its cost is linear in the nonzeros.
    """

    def __init__(self, column_count: int, seed: int) -> None:
        self._generator = torch.Generator().manual_seed(seed)
        # Each row holds the encoder's weights, then the decoder's.
        weights = 0.1 * torch.randn(column_count, 2 * EMBEDDING_DIM, generator=self._generator)
        self._weights = weights.requires_grad_()
        self._optimizer = torch.optim.Adam([self._weights], _LEARNING_RATE, fused=True)
        self._is_seen = torch.zeros(column_count, 1, dtype=torch.bool)

    def fit(self, feedback: sparse.csr_matrix, step_count: int) -> None:
        """Train on `feedback` [rows, columns]. A warm start keeps the axes stable as data grows."""
        co_occurrence = CoOccurrenceOperator(feedback)
        counts = (co_occurrence @ torch.ones(len(self._weights), 1))[:, 0]
        self._is_seen = counts.unsqueeze(1) > 1e-4
        seen = self._is_seen.nonzero()[:, 0]
        for step in range(step_count):
            self._optimizer.param_groups[0]["lr"] = _LEARNING_RATE * (1 - step / step_count)
            # By symmetry, this has the gradient of Σ co_occurrence × encoder · decoder.
            neighbor_sums = (co_occurrence @ self._weights.detach()).roll(EMBEDDING_DIM, 1)
            numerators = (self._weights * neighbor_sums).sum()
            prior = _PRIOR_PRECISION / 2 * self._weights.square().sum()
            loss = self._estimate_log_partition(seen, counts) - numerators + prior
            self._optimizer.zero_grad()
            loss.backward()
            self._optimizer.step()

    def get_embeddings(self) -> Tensor:
        """Return [columns, EMBEDDING_DIM]: encoder plus decoder. A column in no pair is zero."""
        encoder, decoder = self._weights.detach().chunk(2, 1)
        return (encoder + decoder) * self._is_seen

    def _estimate_log_partition(self, seen: Tensor, counts: Tensor) -> Tensor:
        """Return the logarithms of the softmax denominators, summed over all pairs.

        The `seen` columns are split into random groups, and each column's negatives are its own
        group. One shared sample of negatives would have a much higher variance.
        """
        group_count = max(len(seen) // _NEGATIVE_SAMPLES, 1)
        group_size = len(seen) // group_count
        order = torch.randperm(len(seen), generator=self._generator)
        groups = seen[order[: group_count * group_size]].view(group_count, group_size)
        encoder, decoder = torch.embedding(self._weights, groups).chunk(2, 2)
        biases = counts[groups].log().unsqueeze(1) - 1e4 * torch.eye(group_size)
        logits = encoder @ decoder.mT + biases
        return (counts[groups] * logits.logsumexp(2)).sum()


class CoOccurrenceOperator:
    """The implicit [columns, columns] co-occurrence matrix, with a zero diagonal.

    Each feedback row is divided by its sum. Otherwise the largest customers would contribute nearly
    all pairs.
    """

    def __init__(self, feedback: sparse.csr_matrix) -> None:
        totals = np.asarray(feedback.sum(axis=1)).ravel()
        self._feedback = feedback
        self._scaled = sparse.diags(1 / np.maximum(totals, 1e-9)) @ feedback
        self._diagonal = np.asarray(feedback.multiply(self._scaled).sum(axis=0)).T

    def __matmul__(self, table: Tensor) -> Tensor:
        rows = table.numpy()
        return torch.from_numpy(self._scaled.T @ (self._feedback @ rows) - self._diagonal * rows)
