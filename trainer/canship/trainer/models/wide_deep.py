"""Wide & Deep (Cheng et al., 2016): a linear model of crosses, plus an MLP on embeddings."""

import torch
from torch import Tensor, nn

from canship.trainer.models.dimensions import NetworkDimensions
from canship.trainer.models.fields import FIELD_DIM, SparseFieldEmbeddings, expand_to_candidates
from canship.trainer.models.network import RankingNetwork, build_mlp
from canship.trainer.ranking.batch import CandidateBatch

_MAX_CROSSES = 2**18 - 5  # A prime. Beyond it, crosses are hashed to shared weights.


class WideDeep(RankingNetwork):
    def __init__(self, dims: NetworkDimensions) -> None:
        super().__init__(dims)
        self.domains, self.item_count = nn.Buffer(dims.domains), dims.item_count
        crosses = min((int(dims.domains.max()) + 1) * dims.item_count, _MAX_CROSSES)
        self.domain_item_weights = nn.Parameter(torch.zeros(crosses))
        self.context_feature_weights = nn.Linear(dims.context_dim, dims.feature_count)
        for weights in self.context_feature_weights.parameters():
            nn.init.zeros_(weights)
        self.fields = SparseFieldEmbeddings(dims)
        inputs = SparseFieldEmbeddings.count * FIELD_DIM + dims.context_dim + dims.feature_count
        self.deep = build_mlp(inputs, 64, 32, 1)

    def forward(self, batch: CandidateBatch) -> Tensor:
        context = expand_to_candidates(batch.context, batch)
        inputs = torch.cat([self.fields(batch).flatten(2), context, batch.features], 2)
        deep: Tensor = self.deep(inputs)
        return self.score_wide_part(batch) + deep.squeeze(2)

    def score_wide_part(self, batch: CandidateBatch) -> Tensor:
        """Return [B, C]: a weight per domain × item, feature, and feature × context feature."""
        crosses = self.domains[batch.customers].unsqueeze(1) * self.item_count + batch.items
        weights: Tensor = self.context_feature_weights(batch.context).unsqueeze(2)
        memorized = self.domain_item_weights[crosses % self.domain_item_weights.size(0)]
        return memorized + (batch.features @ weights).squeeze(2)
