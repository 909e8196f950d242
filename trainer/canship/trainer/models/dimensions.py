"""The constructor argument of every ranking network."""

from typing import NamedTuple

from torch import Tensor


class NetworkDimensions(NamedTuple):
    """The dimensions of `CandidateBatch`, and two lookup tables."""

    feature_count: int
    item_feature_count: int  # The trailing features, which depend on the item alone.
    context_dim: int
    embedding_dim: int
    item_count: int
    customer_count: int
    domains: Tensor  # [customers]: the index of each one's segment or region, or 0 for none.
    popularity: Tensor  # [items]: the number of training examples with it as a positive label.
