"""The neural-embedding factorization machine, with pretrained id embeddings."""

import torch
from torch import Tensor

from canship.trainer.models.dimensions import NetworkDimensions
from canship.trainer.models.fields import (
    FIELD_DIM,
    FieldEmbeddings,
    LinearTerms,
    expand_to_candidates,
    sum_pairwise_products,
)
from canship.trainer.models.id_embeddings import IdEmbedding
from canship.trainer.models.network import RankingNetwork, build_mlp
from canship.trainer.ranking.batch import CandidateBatch


class Nefm(RankingNetwork):
    """The FM's second-order terms are summed directly, and are also the input of an MLP."""

    requires_pretraining = True

    def __init__(self, dims: NetworkDimensions) -> None:
        super().__init__(dims)
        self.fields = FieldEmbeddings(dims)
        self.customer = IdEmbedding(dims, "customers", FIELD_DIM)
        self.linear = LinearTerms(dims)
        self.deep = build_mlp(FIELD_DIM, 32, 1)

    def forward(self, batch: CandidateBatch) -> Tensor:
        customer = expand_to_candidates(self.customer(batch.customers), batch).unsqueeze(2)
        second_order = sum_pairwise_products(torch.cat([self.fields(batch), customer], 2))
        scores: Tensor = self.linear(batch) + self.deep(second_order).squeeze(2)
        return scores + second_order.sum(2)
