"""DSSM (Huang et al., 2013): the cosine of a customer tower and an item tower."""

import torch
from torch import Tensor, nn

from canship.trainer.models.dimensions import NetworkDimensions
from canship.trainer.models.fields import FIELD_DIM, DomainEmbedding, join_dense_features
from canship.trainer.models.id_embeddings import IdEmbedding
from canship.trainer.models.network import RankingNetwork, build_mlp
from canship.trainer.ranking.batch import CandidateBatch
from canship.trainer.ranking.tensors import lookup_rows

TOWER_DIM = 32
RETRIEVED_COUNT = 8
_RETRIEVAL_POSITIVES = 4  # Per request, for the retrieval loss.
_INVERSE_TEMPERATURE = 8.0  # Of the softmax over cosines.


class CustomerTower(nn.Module):
    def __init__(self, dims: NetworkDimensions) -> None:
        super().__init__()
        self.domain = DomainEmbedding(dims)
        self.layers = build_mlp(2 * dims.embedding_dim + FIELD_DIM, 64, TOWER_DIM)

    def forward(self, user_embeddings: Tensor, customers: Tensor) -> Tensor:
        inputs = torch.cat([user_embeddings.flatten(1), self.domain(customers)], 1)
        return nn.functional.normalize(self.layers(inputs), dim=1)


class NearestItemRetriever(nn.Module):
    """Retrieves the items nearest to each customer from the whole catalogue."""

    def __init__(self, tower: CustomerTower, table: Tensor, is_known: Tensor) -> None:
        super().__init__()
        self.tower = tower
        self.items = is_known.nonzero()[:, 0]
        self.table = table[self.items]
        self.count = min(RETRIEVED_COUNT, len(self.items))

    def forward(self, user_embeddings: Tensor, customers: Tensor) -> Tensor:
        cosines = self.tower(user_embeddings, customers) @ self.table.T
        return self.items[cosines.topk(self.count)[1]]


class Dssm(RankingNetwork):
    """The towers cannot model customer-item interaction features, so a small MLP adds them."""

    def __init__(self, dims: NetworkDimensions) -> None:
        super().__init__(dims)
        self.item_feature_count = dims.item_feature_count
        self.popularity = nn.Buffer(dims.popularity.float())
        self.customer = CustomerTower(dims)
        self.item_id = IdEmbedding(dims, "items", FIELD_DIM)
        input_dim = FIELD_DIM + dims.embedding_dim + dims.item_feature_count
        self.item = build_mlp(input_dim, 48, TOWER_DIM)
        self.table: Tensor = nn.Buffer(torch.zeros(0, TOWER_DIM))  # Set by `precompute_tables`.
        self.cosine_weight = nn.Parameter(torch.tensor(2.0))
        self.pair_mlp = build_mlp(dims.feature_count + dims.context_dim, 32, 1)

    def forward(self, batch: CandidateBatch) -> Tensor:
        customer = self.customer(batch.user_embeddings, batch.customers).unsqueeze(2)
        cosines = self.embed_candidates(batch) @ (self.cosine_weight * customer)
        scores: Tensor = cosines + self.pair_mlp(join_dense_features(batch))
        return scores.squeeze(2)

    def embed_candidates(self, batch: CandidateBatch) -> Tensor:
        if self.table.size(0) > 0:
            return lookup_rows(self.table, batch.items)
        item_features = batch.features[:, :, -self.item_feature_count :]
        return self.run_item_tower(batch.items, batch.item_embeddings, item_features)

    def run_item_tower(self, items: Tensor, embeddings: Tensor, features: Tensor) -> Tensor:
        inputs = torch.cat([self.item_id(items), embeddings, features], -1)
        return nn.functional.normalize(self.item(inputs), dim=-1)

    def compute_loss(self, batch: CandidateBatch, scores: Tensor, gains: Tensor) -> Tensor:
        """Add a retrieval loss with in-batch negatives.

        To retrieve candidates, the cosine must rank on its own, across all requests' items.
        """
        targets, columns = gains.topk(_RETRIEVAL_POSITIVES)
        positives = torch.arange(len(gains), device=gains.device).unsqueeze(1), columns
        items = batch.items[positives]
        item_features = batch.features[positives][:, :, -self.item_feature_count :]
        vectors = self.run_item_tower(items, batch.item_embeddings[positives], item_features)
        cosines = self.customer(batch.user_embeddings, batch.customers) @ vectors.flatten(0, 1).T
        # LogQ correction: popular items are sampled as negatives more often.
        logits = _INVERSE_TEMPERATURE * cosines - self.popularity[items.flatten()].log1p()
        retrieval = nn.functional.cross_entropy(logits, torch.block_diag(*targets))
        return super().compute_loss(batch, scores, gains) + retrieval

    def precompute_tables(self, item_embeddings: Tensor, item_features: Tensor) -> nn.Module:
        items = torch.arange(len(item_embeddings))
        self.table = self.run_item_tower(items, item_embeddings, item_features)
        return NearestItemRetriever(self.customer, self.table, self.popularity > 0)
