"""DeepFM (Guo et al., 2017): a factorization machine and an MLP on the same fields."""

from torch import Tensor

from canship.trainer.models.dimensions import NetworkDimensions
from canship.trainer.models.fields import (
    FIELD_DIM,
    FieldEmbeddings,
    LinearTerms,
    sum_pairwise_products,
)
from canship.trainer.models.network import RankingNetwork, build_mlp
from canship.trainer.ranking.batch import CandidateBatch


class DeepFm(RankingNetwork):
    def __init__(self, dims: NetworkDimensions) -> None:
        super().__init__(dims)
        self.fields = FieldEmbeddings(dims)
        self.linear = LinearTerms(dims)
        self.deep = build_mlp(FieldEmbeddings.count * FIELD_DIM, 64, 32, 1)

    def forward(self, batch: CandidateBatch) -> Tensor:
        fields = self.fields(batch)
        scores: Tensor = self.linear(batch) + self.deep(fields.flatten(2)).squeeze(2)
        return scores + sum_pairwise_products(fields).sum(2)
