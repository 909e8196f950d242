"""Neural-embedding matrix factorization: frozen item embeddings, per-request ridge regression."""

import torch
from torch import Tensor, nn

from canship.trainer.embeddings.autoencoder import EMBEDDING_DIM
from canship.trainer.models.dimensions import NetworkDimensions
from canship.trainer.models.id_embeddings import INITIAL_RMS, IdEmbedding
from canship.trainer.models.network import RankingNetwork
from canship.trainer.ranking.batch import CandidateBatch, HistoryBatch
from canship.trainer.ranking.tensors import normalize_weights


class Nemf(RankingNetwork):
    """The user embedding is solved from the request's history, so it needs no retraining."""

    uses_features = False
    uses_history = True
    requires_pretraining = True

    def __init__(self, dims: NetworkDimensions) -> None:
        super().__init__(dims)
        self.item = IdEmbedding(dims, "items", EMBEDDING_DIM).requires_grad_(False)
        self.unit_scale: float = 1 / (INITIAL_RMS * EMBEDDING_DIM**0.5)
        self.bias = nn.Parameter(dims.popularity.log1p() / 2)
        self.demand = nn.Buffer(normalize_weights(dims.popularity.float().unsqueeze(0)))
        self.cached_negative: Tensor = nn.Buffer(torch.zeros(0, EMBEDDING_DIM))  # Set at export.
        self.rating_target = nn.Linear(2, 1)  # From (has a rating, the rating).
        nn.init.zeros_(self.rating_target.weight)
        nn.init.ones_(self.rating_target.bias)
        # The penalty, the basket's weight relative to the history's, and the score scale.
        self.log_hyperparameters = nn.Parameter(torch.tensor([1.0, 3.0, 8.0]).log())

    def forward(self, batch: CandidateBatch) -> Tensor:
        penalty, basket_weight, scale = self.log_hyperparameters.exp().unbind()
        points, targets, weights = self.build_regression_data(batch.history, basket_weight)
        customer = solve_ridge(points, targets, weights, penalty)
        products = (self.embed_items(batch.items) @ customer).squeeze(2)
        return scale * products + self.bias[batch.items]

    def build_regression_data(
        self, history: HistoryBatch, basket_weight: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return points, targets and weights for the history, basket and one negative sample."""
        batch_size = history.items.size(0)
        rating_inputs = torch.stack([(history.ratings != 0).float(), history.ratings.asinh()], 2)
        in_basket, ones = (history.basket > 0).float(), history.weights.new_ones([batch_size, 1])
        embeddings = self.embed_items(torch.cat([history.items, history.basket], 1))
        basket_weights = basket_weight * normalize_weights(in_basket)
        return (
            torch.cat([embeddings, self.compute_mean_item().expand(batch_size, 1, -1)], 1),
            torch.cat([self.rating_target(rating_inputs).squeeze(2), in_basket, 0 * ones], 1),
            torch.cat([normalize_weights(history.weights), basket_weights, ones], 1),
        )

    def embed_items(self, items: Tensor) -> Tensor:
        embeddings: Tensor = self.item(items) * self.unit_scale
        return embeddings

    def compute_mean_item(self) -> Tensor:
        """Return [1, EMBEDDING_DIM]: the popularity-weighted mean item, the negative sample."""
        if self.cached_negative.size(0) > 0:
            return self.cached_negative
        return self.demand @ self.item.weight * self.unit_scale

    def precompute_tables(self, item_embeddings: Tensor, item_features: Tensor) -> None:
        self.cached_negative = self.compute_mean_item()


def solve_ridge(points: Tensor, targets: Tensor, weights: Tensor, penalty: Tensor) -> Tensor:
    """Return u [B, dim, 1] that minimizes Σ weight × (target − u · point)² + penalty × |u|².

    `points` is [B, n, dim], and `targets` and `weights` are [B, n].
    """
    weighted = (points * weights.unsqueeze(2)).mT
    gram = weighted @ points + penalty * torch.eye(points.size(2), device=points.device)
    # Unlike `solve`, this does not wait for a GPU to report a singular matrix. `gram` is never one.
    solution: Tensor = torch.linalg.solve_ex(gram, weighted @ targets.unsqueeze(2))[0]
    return solution
