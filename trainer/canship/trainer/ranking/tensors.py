"""Tensor operations that the ranking stages share."""

import torch
from torch import Tensor

from canship.core.artifacts.signature import NamedArrays


def convert_to_tensors(inputs: NamedArrays) -> dict[str, Tensor]:
    """Return the encoded `inputs` as keyword arguments of a ranker's `forward`, without copying."""
    return {name: torch.from_numpy(array) for name, array in inputs.items()}


def split_columns(table: Tensor, names: list[str], dim: int = -1) -> dict[str, Tensor]:
    """Return the slices of `table` along `dim`, keyed by `names`."""
    return {name: column for name, column in zip(names, table.unbind(dim))}  # noqa: B905, C416


def trim_padding(items: Tensor) -> Tensor:
    """Drop trailing columns of `items` [B, n] that are 0 in every row, but keep at least one."""
    if items.size(1) == 1:
        return items
    return items.narrow(1, 0, max(int(items.amax(0).count_nonzero()), 1))


def lookup_rows(table: Tensor, items: Tensor) -> Tensor:
    """Return `table[items]` for a 2-D `table`. On a CPU this is much faster than indexing."""
    return torch.embedding(table, items)


def pool_rows(table: Tensor, items: Tensor, weights: Tensor) -> Tensor:
    """Return [B, 1, dim]: the sum of `table`'s rows at `items` [B, n], times `weights` [B, n]."""
    return weights.unsqueeze(1).bmm(lookup_rows(table, items))


def normalize_weights(weights: Tensor) -> Tensor:
    """Scale `weights` to sum to 1 along the last dimension. An all-zero row stays zero."""
    return weights / weights.sum(-1, keepdim=True).clamp(min=1e-12)


def compute_decay(age: Tensor, half_life: float) -> Tensor:
    """Return a weight that halves for every `half_life` of `age`. Both are in days."""
    return torch.exp2((age / -half_life).clamp(-30.0, 0.0))
