"""DSC-NCF: neural collaborative filtering with depthwise separable convolutions."""

import torch
from torch import Tensor, nn

from canship.trainer.models.dimensions import NetworkDimensions
from canship.trainer.models.network import RankingNetwork
from canship.trainer.models.separable import SeparableConvolution
from canship.trainer.ranking.batch import CandidateBatch

CHANNEL_LENGTH = 16
FEATURE_CHANNELS = 3
OUTPUT_CHANNELS = 2


class DscNcf(RankingNetwork):
    """The channels are the user embedding, the item embedding, their product and the features."""

    def __init__(self, dims: NetworkDimensions) -> None:
        super().__init__(dims)
        hidden = FEATURE_CHANNELS * CHANNEL_LENGTH
        self.customer = nn.Linear(2 * dims.embedding_dim, CHANNEL_LENGTH)
        self.item = nn.Linear(dims.embedding_dim, CHANNEL_LENGTH)
        self.features = nn.Linear(dims.feature_count, hidden)
        self.context = nn.Sequential(
            nn.Linear(dims.context_dim, 32), nn.ReLU(), nn.Linear(32, 2 * hidden)
        )
        self.convolution: nn.Module = SeparableConvolution(
            3 + FEATURE_CHANNELS, OUTPUT_CHANNELS, CHANNEL_LENGTH
        )
        self.output = nn.Sequential(
            nn.Linear(OUTPUT_CHANNELS * CHANNEL_LENGTH, 32), nn.ReLU(), nn.Linear(32, 1)
        )
        self.direct = nn.Linear(dims.feature_count, 1, bias=False)

    def forward(self, batch: CandidateBatch) -> Tensor:
        item = self.item(batch.item_embeddings)
        customer = self.customer(batch.user_embeddings.flatten(1)).unsqueeze(1).expand_as(item)
        shift, gain = self.context(batch.context).unsqueeze(1).chunk(2, 2)
        features = self.features(batch.features).add_(shift).relu_() * (1 + gain)
        channels = torch.cat([customer, item, customer * item, features], 2)
        deep = self.output(self.convolution(channels).relu_())
        scores: Tensor = deep + self.direct(batch.features)
        return scores.squeeze(2)
