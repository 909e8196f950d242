"""A ranking network, wrapped with input scaling and the supply-signal adjustment."""

from typing import Self, cast

import torch
from torch import Tensor, nn

from canship.core.features.supply_signals import SIGNAL_NAMES
from canship.trainer.item_features.tables import ItemFeatureTables
from canship.trainer.models.network import RankingNetwork
from canship.trainer.models.separable import fold_convolutions
from canship.trainer.ranking.batch import CandidateBatch

_SAMPLED_EXAMPLES = 2000


class FeatureScaler(nn.Module):
    """Clamps columns to the range of `sample` [rows, columns], then standardizes them.

    The network is untrained outside that range, so an input that was constant has no effect.
    """

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        low, high = sample.aminmax(dim=0)
        # The lower bound keeps a rarely nonzero input from getting a huge scale.
        scale = 1 / torch.maximum(sample.std(0, correction=0), (high - low) / 10).clamp(min=1e-2)
        self.low, self.high = nn.Buffer(low), nn.Buffer(high)
        self.scale, self.shift = nn.Buffer(scale), nn.Buffer(-sample.mean(0) * scale)

    def zero_last_columns(self, count: int) -> None:
        self.scale[-count:] = self.shift[-count:] = 0

    def scale_last_columns(self, columns: Tensor) -> Tensor:
        """Apply `forward` to `columns` [rows, n], which are the last n columns."""
        last = slice(-columns.size(1), None)
        return columns.clamp(self.low[last], self.high[last]) * self.scale[last] + self.shift[last]

    def forward(self, columns: Tensor) -> Tensor:
        return columns.maximum(self.low).clamp_max_(self.high).mul_(self.scale).add_(self.shift)


class CandidateScorer(nn.Module):
    def __init__(
        self, network: RankingNetwork, features: Tensor, context: Tensor, items: Tensor
    ) -> None:
        """Fit the scalers to the training examples' `features`, `context` and `items`."""
        super().__init__()
        sampled = slice(None, None, 1 + len(items) // _SAMPLED_EXAMPLES)
        self.features = FeatureScaler(features[sampled][items[sampled] > 0].float())
        self.context = FeatureScaler(context)
        self.network = network
        self.prior_weight = 0.0  # Of the purchase-frequency feature, added to the scores.
        self.retriever: nn.Module | None = None  # For `CandidateFeatureBuilder`.

    def forward(self, batch: CandidateBatch) -> Tensor:
        scores: Tensor = self.network(self.scale_inputs(batch))
        return scores + self.prior_weight * batch.features[:, :, 0]

    def scale_inputs(self, batch: CandidateBatch) -> CandidateBatch:
        features, context, item_embeddings, users, items, customers, history = batch
        features, context = self.features(features), self.context(context)
        return CandidateBatch(features, context, item_embeddings, users, items, customers, history)

    def prepare_for_export(self, tables: ItemFeatureTables) -> Self:
        """Return a frozen copy with all request-independent values precomputed from `tables`."""
        scorer = cast(Self, fold_convolutions(self)).requires_grad_(False)
        item_features = scorer.features.scale_last_columns(tables.features)
        scorer.retriever = scorer.network.precompute_tables(tables.item_embeddings, item_features)
        return scorer


class SupplyAwareScorer(nn.Module):
    """The trained module. Only `scorer` is exported: the gateway applies `supply_weights`."""

    def __init__(self, scorer: CandidateScorer) -> None:
        super().__init__()
        self.scorer = scorer
        self.supply_weights = nn.Parameter(torch.zeros(len(SIGNAL_NAMES)))

    def forward(self, batch: CandidateBatch, supply_signals: Tensor) -> Tensor:
        return self.adjust_scores(self.scorer(batch), batch, supply_signals)

    def adjust_scores(self, scores: Tensor, batch: CandidateBatch, signals: Tensor) -> Tensor:
        return (scores + signals @ self.supply_weights).masked_fill(batch.items == 0, -1e4)


class TrainingLoss(nn.Module):
    """The loss as a module, since DistributedDataParallel synchronizes one `forward` call."""

    def __init__(self, model: SupplyAwareScorer) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: CandidateBatch, supply_signals: Tensor, gains: Tensor) -> Tensor:
        """Omit the `prior_weight` term, which the network would learn to cancel."""
        network, batch = self.model.scorer.network, self.model.scorer.scale_inputs(batch)
        scores = self.model.adjust_scores(network(batch), batch, supply_signals)
        return network.compute_loss(batch, scores, gains)
