"""The fields that the feature-crossing networks share, and two ways to cross them."""

import torch
from torch import Tensor, nn

from canship.trainer.models.dimensions import NetworkDimensions
from canship.trainer.models.id_embeddings import INITIAL_RMS, IdEmbedding
from canship.trainer.ranking.batch import CandidateBatch

FIELD_DIM = 16
_FEATURE_FIELDS = 3


class DomainEmbedding(nn.Module):
    """Maps customer indexes [B] to the embeddings of their domains, [B, FIELD_DIM]."""

    def __init__(self, dims: NetworkDimensions) -> None:
        super().__init__()
        self.domains = nn.Buffer(dims.domains)
        self.embedding = nn.Embedding(int(dims.domains.max()) + 1, FIELD_DIM)
        nn.init.normal_(self.embedding.weight, std=INITIAL_RMS)

    def forward(self, customers: Tensor) -> Tensor:
        embedded: Tensor = self.embedding(self.domains[customers])
        return embedded


class SparseFieldEmbeddings(nn.Module):
    """Returns [B, C, count, FIELD_DIM]: the history, the basket, the domain and the item."""

    count = 4

    def __init__(self, dims: NetworkDimensions) -> None:
        super().__init__()
        self.domain = DomainEmbedding(dims)
        self.user_embeddings = nn.Linear(dims.embedding_dim, FIELD_DIM)
        self.item_id = IdEmbedding(dims, "items", FIELD_DIM)
        self.item_vector = nn.Linear(dims.embedding_dim, FIELD_DIM)

    def forward(self, batch: CandidateBatch) -> Tensor:
        item = self.item_id(batch.items) + self.item_vector(batch.item_embeddings)
        domain = self.domain(batch.customers).unsqueeze(1)
        request_values = torch.cat([self.user_embeddings(batch.user_embeddings), domain], 1)
        return torch.cat([expand_to_candidates(request_values, batch), item.unsqueeze(2)], 2)


class FieldEmbeddings(nn.Module):
    """Returns [B, C, count, FIELD_DIM]: the context, projected features and the sparse fields."""

    count = SparseFieldEmbeddings.count + 1 + _FEATURE_FIELDS

    def __init__(self, dims: NetworkDimensions) -> None:
        super().__init__()
        self.sparse = SparseFieldEmbeddings(dims)
        self.context = nn.Linear(dims.context_dim, FIELD_DIM)
        self.features = nn.Linear(dims.feature_count, _FEATURE_FIELDS * FIELD_DIM)
        with torch.no_grad():  # Otherwise the initial products would dominate the linear terms.
            for layer in (self.context, self.features):
                layer.weight *= 0.3

    def forward(self, batch: CandidateBatch) -> Tensor:
        context = expand_to_candidates(self.context(batch.context), batch).unsqueeze(2)
        features = torch.unflatten(self.features(batch.features), 2, [-1, context.size(3)])
        return torch.cat([context, features, self.sparse(batch)], 2)


class LinearTerms(nn.Module):
    """Returns [B, C]: a factorization machine's first-order term.

    The customer bias does not affect a ranking, but it does affect a predicted rating.
    """

    def __init__(self, dims: NetworkDimensions) -> None:
        super().__init__()
        self.features = nn.Linear(dims.feature_count, 1)
        self.customer = nn.Parameter(torch.zeros(dims.customer_count))
        self.item = nn.Parameter(torch.zeros(dims.item_count))

    def forward(self, batch: CandidateBatch) -> Tensor:
        features: Tensor = self.features(batch.features).squeeze(2)
        return features + self.item[batch.items] + self.customer[batch.customers].unsqueeze(1)


class PairwiseDotProducts(nn.Module):
    """Maps [B, C, fields, FIELD_DIM] to [B, C, count]: one dot product per pair of fields."""

    def __init__(self, field_count: int) -> None:
        super().__init__()
        first, second = torch.triu_indices(field_count, field_count, 1)
        self.pair_indexes = nn.Buffer(first * field_count + second)
        self.count = len(first)

    def forward(self, fields: Tensor) -> Tensor:
        products = (fields @ fields.transpose(2, 3)).flatten(2)
        return products.gather(2, self.pair_indexes.expand(fields.size(0), fields.size(1), -1))


def sum_pairwise_products(fields: Tensor) -> Tensor:
    """Return [B, C, FIELD_DIM]: the elementwise products of all pairs of `fields`, summed.

    Summing the result over its last dimension gives the FM's second-order term.
    """
    total = fields.sum(2)
    return (total * total - (fields * fields).sum(2)) / 2


def expand_to_candidates(values: Tensor, batch: CandidateBatch) -> Tensor:
    """Broadcast per-request `values` [B, ...] to [B, C, ...]."""
    return values.unsqueeze(1).expand(list(batch.items.shape) + list(values.shape[1:]))


def join_dense_features(batch: CandidateBatch) -> Tensor:
    """Return [B, C, features + context features]."""
    return torch.cat([batch.features, expand_to_candidates(batch.context, batch)], 2)
