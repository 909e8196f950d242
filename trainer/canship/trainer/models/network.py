"""The base class of the ranking networks."""

from itertools import pairwise

from torch import Tensor, nn

from canship.trainer.models.dimensions import NetworkDimensions
from canship.trainer.ranking.batch import CandidateBatch


class RankingNetwork(nn.Module):
    """`forward` maps a `CandidateBatch` to scores [B, C] in TorchScript. The rest is optional."""

    uses_features = True  # If false, the high-regularization fit, which needs one, is skipped.
    uses_history = False  # Whether training examples must store `CandidateBatch.history`.
    requires_pretraining = False  # Whether id embeddings are pretrained whatever the settings.

    def __init__(self, dims: NetworkDimensions) -> None:
        super().__init__()

    @classmethod
    def is_pretrained(cls, embedding: str) -> bool:
        """`embedding` is the value of the setting of that name."""
        return cls.requires_pretraining or embedding == "autoencoder"

    def compute_loss(self, batch: CandidateBatch, scores: Tensor, gains: Tensor) -> Tensor:
        """Return the loss of `scores` [B, C]. `gains` [B, C] is above 0 for positive labels."""
        # NDCG counts at most ten lines, so a long order must not outweigh many short ones.
        damped = gains / (gains.sum(1, keepdim=True) + 1e-9).sqrt()
        return nn.functional.cross_entropy(scores, damped)

    def precompute_tables(self, item_embeddings: Tensor, item_features: Tensor) -> nn.Module | None:
        """Cache request-independent values for all items. It is called once, at export.

        It may return a retriever: a module that maps `user_embeddings` and `customers` to
        additional candidates [B, n].
        """
        return None


def build_mlp(*widths: int) -> nn.Sequential:
    """Return linear layers through `widths`, with a ReLU between each pair."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += nn.Linear(inputs, outputs), nn.ReLU()
    return nn.Sequential(*layers[:-1])
