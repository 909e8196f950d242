"""Encodes a customer's support set as the input of the adaptation layer."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from canship.trainer.cold_start.graph import EMBEDDING_DIM
from canship.trainer.ranking.tensors import compute_decay, normalize_weights

BEHAVIORS = ["orders", "views", "carts", "returns", "rating"]


class SupportSet(NamedTuple):
    """The items that a customer interacted with. Padding has zero counts."""

    vectors: Tensor  # [B, L, EMBEDDING_DIM]
    counts: Tensor  # [B, L, BEHAVIORS], log-scaled.
    ages: Tensor  # [B, L]: days since the last interaction; negative after the newest order.
    weights: Tensor  # [B, L]: each row sums to 1, or to 0.


class SequenceEncoder(nn.Module):
    """One self-attention layer with a relative-order bias. Returns [B, L, EMBEDDING_DIM]."""

    def __init__(self) -> None:
        super().__init__()
        self.side_features = nn.Linear(len(BEHAVIORS) + 3, EMBEDDING_DIM)
        self.projection = nn.Linear(EMBEDDING_DIM, 3 * EMBEDDING_DIM)
        self.order_bias = nn.Parameter(torch.zeros(1))

    def forward(self, support: SupportSet) -> Tensor:
        ages, is_item = support.ages, support.counts.sum(2) > 0
        relative_ages = ages - ages.masked_fill(~is_item, 1e5).amin(1, keepdim=True)
        decays = [compute_decay(relative_ages, half_life) for half_life in [1.0, 14.0]]
        times = torch.stack([decays[0], decays[1], compute_decay(ages, 60.0)], 2)
        tokens = support.vectors + self.side_features(torch.cat([support.counts, times], 2))
        queries, keys, values = self.projection(tokens).chunk(3, 2)
        is_earlier = (ages.unsqueeze(1) - ages.unsqueeze(2)).sign()
        logits = queries @ keys.transpose(1, 2) / keys.size(2) ** 0.5 + self.order_bias * is_earlier
        states: Tensor = tokens + _compute_attention(logits, is_item.unsqueeze(1)) @ values
        return states


class MeanPoolingEncoder(nn.Module):
    """Returns [B, output_dim]: the weighted mean state of the sequence, and a constant."""

    def __init__(self) -> None:
        super().__init__()
        self.output_dim = EMBEDDING_DIM + 1
        self.encoder = SequenceEncoder()

    def forward(self, support: SupportSet) -> Tensor:
        return _normalize_states(support.weights.unsqueeze(1) @ self.encoder(support))[:, 0]


class MultiBehaviorEncoder(nn.Module):
    """Pools the sequence per behavior, weighted by attention over the behaviors that occur.

    The results are concatenated, so the following linear layer has separate weights for each.
    """

    def __init__(self) -> None:
        super().__init__()
        self.output_dim = len(BEHAVIORS) * (EMBEDDING_DIM + 1)
        self.encoder = SequenceEncoder()
        self.queries = nn.Parameter(torch.zeros(len(BEHAVIORS), EMBEDDING_DIM + 1))

    def forward(self, support: SupportSet) -> Tensor:
        counts = support.counts.transpose(1, 2)
        weights = normalize_weights(counts.flatten(0, 1)).view_as(counts)
        user_embeddings = _normalize_states(weights @ self.encoder(support))
        attention = _compute_attention((user_embeddings * self.queries).sum(2), counts.sum(2) > 0)
        return (attention.unsqueeze(2) * user_embeddings).flatten(1)


def _compute_attention(logits: Tensor, mask: Tensor) -> Tensor:
    return logits.masked_fill(~mask, -1e4).softmax(-1) * mask


def _normalize_states(states: Tensor) -> Tensor:
    """Scale `states` to norm 1, so every customer has the same inner step size, and append a 1."""
    return nn.functional.pad(nn.functional.normalize(states, dim=2), [0, 1], value=1.0)
