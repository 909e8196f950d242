"""DLRM (Naumov et al., 2019): dot products of the embeddings and the dense features' vector."""

import torch
from torch import Tensor

from canship.trainer.models.dimensions import NetworkDimensions
from canship.trainer.models.fields import (
    FIELD_DIM,
    PairwiseDotProducts,
    SparseFieldEmbeddings,
    join_dense_features,
)
from canship.trainer.models.network import RankingNetwork, build_mlp
from canship.trainer.ranking.batch import CandidateBatch


class Dlrm(RankingNetwork):
    def __init__(self, dims: NetworkDimensions) -> None:
        super().__init__(dims)
        self.fields = SparseFieldEmbeddings(dims)
        self.bottom = build_mlp(dims.feature_count + dims.context_dim, 64, FIELD_DIM)
        self.products = PairwiseDotProducts(SparseFieldEmbeddings.count + 1)
        self.top = build_mlp(FIELD_DIM + self.products.count, 32, 1)

    def forward(self, batch: CandidateBatch) -> Tensor:
        dense = self.bottom(join_dense_features(batch))
        products = self.products(torch.cat([self.fields(batch), dense.unsqueeze(2)], 2))
        scores: Tensor = self.top(torch.cat([dense, products], 2))
        return scores.squeeze(2)
