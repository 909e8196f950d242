"""DSC-NCF as first published, on customer and item ids only. It serves as a reference."""

import torch
from torch import Tensor, nn

from canship.trainer.models.dimensions import NetworkDimensions
from canship.trainer.models.id_embeddings import IdEmbedding
from canship.trainer.models.network import RankingNetwork
from canship.trainer.models.separable import SeparableConvolution
from canship.trainer.ranking.batch import CandidateBatch

CHANNEL_LENGTH = 32


class DscNcfIds(RankingNetwork):
    uses_features = False

    def __init__(self, dims: NetworkDimensions) -> None:
        super().__init__(dims)
        self.customer = IdEmbedding(dims, "customers", CHANNEL_LENGTH)
        self.item = IdEmbedding(dims, "items", CHANNEL_LENGTH)
        self.layers = nn.Sequential(
            SeparableConvolution(3, 2, CHANNEL_LENGTH),
            nn.ReLU(),
            nn.Linear(2 * CHANNEL_LENGTH, 32),
            nn.ReLU(),
            nn.Linear(32, 1),
        )

    def forward(self, batch: CandidateBatch) -> Tensor:
        item = self.item(batch.items)
        customer = self.customer(batch.customers).unsqueeze(1).expand_as(item)
        product = customer * item
        deep: Tensor = self.layers(torch.cat([customer, item, product], 2))
        return deep.squeeze(2) + torch.sum(product, 2)
