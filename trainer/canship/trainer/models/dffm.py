"""DFFM (Guo et al., 2023): feature crossing and attention conditioned on the customer's domain."""

import torch
from torch import Tensor, nn

from canship.trainer.models.dimensions import NetworkDimensions
from canship.trainer.models.fields import FIELD_DIM, FieldEmbeddings, PairwiseDotProducts
from canship.trainer.models.network import RankingNetwork, build_mlp
from canship.trainer.ranking.batch import CandidateBatch, lookup_embeddings


class Dffm(RankingNetwork):
    uses_history = True

    def __init__(self, dims: NetworkDimensions) -> None:
        super().__init__(dims)
        self.max_history = 32  # The history is sorted by descending weight.
        self.fields = FieldEmbeddings(dims)
        self.domain_gains = nn.Linear(FIELD_DIM, FieldEmbeddings.count * FIELD_DIM)
        self.products = PairwiseDotProducts(FieldEmbeddings.count)
        self.enhanced = build_mlp(FieldEmbeddings.count * FIELD_DIM + self.products.count, 48)
        self.query = nn.Linear(2 * FIELD_DIM, FIELD_DIM)
        self.keys_and_values = nn.Linear(dims.embedding_dim, 2 * FIELD_DIM)
        self.output = build_mlp(48 + FIELD_DIM, 32, 1)

    def forward(self, batch: CandidateBatch) -> Tensor:
        fields = self.fields(batch)
        domain, item = fields[:, :, -2:].unbind(2)
        crosses = self.cross_fields(fields, domain)
        enhanced = self.enhanced(torch.cat([fields.flatten(2), crosses], 2))
        behavior = self.attend_to_history(batch, domain, item) * item
        scores: Tensor = self.output(torch.cat([torch.relu(enhanced), behavior], 2))
        return scores.squeeze(2)

    def cross_fields(self, fields: Tensor, domain: Tensor) -> Tensor:
        """Return pairwise dot products of `fields`, after `domain` rescales their dimensions."""
        gains = torch.unflatten(self.domain_gains(domain[:, :1]), 2, fields.shape[2:])
        products: Tensor = self.products(fields * (1 + gains))
        return products

    def attend_to_history(self, batch: CandidateBatch, domain: Tensor, item: Tensor) -> Tensor:
        """Return [B, C, FIELD_DIM]: attention over the history, queried by `domain` and `item`."""
        history = batch.history.items[:, : self.max_history]
        keys, values = self.keys_and_values(lookup_embeddings(batch.history, history)).chunk(2, 2)
        is_item = (history > 0).unsqueeze(1)
        logits = self.query(torch.cat([domain, item], 2)) @ keys.transpose(1, 2)
        attended: Tensor = (logits - 1e4 * ~is_item).softmax(2) @ (values * is_item.mT)
        return attended
