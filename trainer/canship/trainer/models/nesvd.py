"""NESVD: biased matrix factorization, initialized from the auto-encoder's embeddings."""

import torch
from torch import Tensor, nn

from canship.trainer.embeddings.autoencoder import EMBEDDING_DIM
from canship.trainer.models.dimensions import NetworkDimensions
from canship.trainer.models.id_embeddings import IdEmbedding
from canship.trainer.models.network import RankingNetwork
from canship.trainer.ranking.batch import CandidateBatch

POPULARITY_POWER = 0.25


class Nesvd(RankingNetwork):
    uses_features = False
    requires_pretraining = True

    def __init__(self, dims: NetworkDimensions) -> None:
        super().__init__(dims)
        self.customer = IdEmbedding(dims, "customers", EMBEDDING_DIM)
        self.item = IdEmbedding(dims, "items", EMBEDDING_DIM)
        self.customer_bias = nn.Parameter(torch.zeros(dims.customer_count))
        self.item_bias = nn.Parameter(torch.zeros(dims.item_count))
        self.log_weights = nn.Buffer(POPULARITY_POWER * dims.popularity.log1p())

    def forward(self, batch: CandidateBatch) -> Tensor:
        products: Tensor = self.item(batch.items) @ self.customer(batch.customers).unsqueeze(2)
        biases = self.item_bias[batch.items] + self.customer_bias[batch.customers].unsqueeze(1)
        return products.squeeze(2) + biases

    def compute_loss(self, batch: CandidateBatch, scores: Tensor, gains: Tensor) -> Tensor:
        """Weight each negative in the softmax by a power of its popularity.

        Skipping a best seller is stronger evidence than skipping an item that may never have been
        seen.
        """
        weights = self.log_weights[batch.items]
        weights = weights - weights.mean(1, keepdim=True)
        return super().compute_loss(batch, scores + weights * (gains == 0), gains)
