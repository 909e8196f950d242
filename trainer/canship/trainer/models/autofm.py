"""AutoFM: a factorization machine with the auto-encoder's embeddings among its fields."""

import torch
from torch import Tensor, nn

from canship.trainer.embeddings.autoencoder import EMBEDDING_DIM
from canship.trainer.models.dimensions import NetworkDimensions
from canship.trainer.models.fields import (
    FIELD_DIM,
    FieldEmbeddings,
    LinearTerms,
    expand_to_candidates,
    sum_pairwise_products,
)
from canship.trainer.models.id_embeddings import IdEmbedding
from canship.trainer.models.network import RankingNetwork
from canship.trainer.ranking.batch import CandidateBatch


class AutoFm(RankingNetwork):
    """The frozen embeddings preserve local structure, and the FM learns global structure."""

    requires_pretraining = True

    def __init__(self, dims: NetworkDimensions) -> None:
        super().__init__(dims)
        self.fields = FieldEmbeddings(dims)
        self.linear = LinearTerms(dims)
        self.customer_embedding = IdEmbedding(dims, "customers", EMBEDDING_DIM).requires_grad_(
            False
        )
        self.item_embedding = IdEmbedding(dims, "items", EMBEDDING_DIM).requires_grad_(False)
        # Shared by customers and items, whose embeddings have the same basis.
        self.factors = nn.Linear(EMBEDDING_DIM, FIELD_DIM, bias=False)

    def forward(self, batch: CandidateBatch) -> Tensor:
        customer = self.factors(self.customer_embedding(batch.customers))
        item = self.factors(self.item_embedding(batch.items))
        embedded = torch.stack([expand_to_candidates(customer, batch), item], 2)
        linear: Tensor = self.linear(batch)
        return linear + sum_pairwise_products(torch.cat([self.fields(batch), embedded], 2)).sum(2)
