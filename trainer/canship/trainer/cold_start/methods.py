"""The three methods: each a graph embedder, a sequence encoder, a prior and an adaptation layer."""

from collections.abc import Callable
from copy import deepcopy
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from canship.core.artifacts.signature import INTERACTION_FEATURES
from canship.trainer.cold_start.adaptation import AdaptationLayer
from canship.trainer.cold_start.graph import EMBEDDING_DIM, GraphColumns, GraphEmbedder
from canship.trainer.cold_start.sequence import (
    BEHAVIORS,
    MeanPoolingEncoder,
    MultiBehaviorEncoder,
    SupportSet,
)
from canship.trainer.item_features.tables import ItemFeatureTables
from canship.trainer.models.scorer import CandidateScorer, FeatureScaler
from canship.trainer.ranking.batch import CandidateBatch
from canship.trainer.ranking.request import RankerRequest
from canship.trainer.ranking.tensors import lookup_rows, normalize_weights, split_columns


class LinearPrior(nn.Module):
    """A linear model of the pair features, which hold what no item embedding can.

    These include demand, neighbors and the customer's own purchases. Their weights depend on the
    request's context, such as the size and age of the support set.
    """

    def __init__(self, sample: CandidateBatch) -> None:
        super().__init__()
        self.features = FeatureScaler(sample.features[sample.items > 0])
        self.context = FeatureScaler(sample.context)
        self.gating = nn.Linear(sample.context.size(1), sample.features.size(2))
        for parameter in self.gating.parameters():
            nn.init.zeros_(parameter)

    def forward(self, batch: CandidateBatch, items: Tensor, support: Tensor) -> Tensor:
        # The inputs are correlated, so their updates accumulate unless they are scaled down.
        weights = self.gating(self.context(batch.context) / 4) / 4
        scores: Tensor = self.features(batch.features) @ weights.unsqueeze(2)
        return scores.squeeze(2)


class RankerPrior(nn.Module):
    """A copy of any trained ranker, with the graph embeddings added to its input embeddings."""

    def __init__(self, ranker: CandidateScorer, sample: CandidateBatch) -> None:
        super().__init__()
        self.ranker = deepcopy(ranker)
        self.projection = nn.Linear(EMBEDDING_DIM, sample.item_embeddings.size(2), bias=False)
        nn.init.zeros_(self.projection.weight)  # It starts out equal to the ranker.

    def forward(self, batch: CandidateBatch, items: Tensor, support: Tensor) -> Tensor:
        features, context, item_embeddings, users, indexes, customers, history = batch
        item_embeddings = item_embeddings + self.projection(items)
        users = users + nn.functional.pad(self.projection(support).unsqueeze(1), [0, 0, 0, 1])
        scores: Tensor = self.ranker(
            CandidateBatch(features, context, item_embeddings, users, indexes, customers, history)
        )
        return scores

    def precompute_tables(self, tables: ItemFeatureTables, items: Tensor) -> None:
        """Export the ranker, with the graph embeddings `items` in its precomputed tables."""
        projected = tables._replace(item_embeddings=tables.item_embeddings + self.projection(items))
        self.ranker = self.ranker.prepare_for_export(projected)
        self.ranker.retriever = None  # Only the main model's retriever is used.


class ColdStartModel(nn.Module):
    """Returns scores [B, C] for cold-start customers."""

    def __init__(
        self,
        columns: range,
        customer: MeanPoolingEncoder | MultiBehaviorEncoder,
        prior: LinearPrior | RankerPrior,
    ) -> None:
        super().__init__()
        self.table = torch.empty(0)  # By item index: the embedder's input.
        self.popular_candidates = torch.empty(0)  # Set at export: preferred candidates.
        self.embedder: nn.Module = GraphEmbedder(columns)
        self.customer = customer
        self.prior = prior
        self.adaptation = AdaptationLayer(customer.output_dim)
        self.interaction_names, self.behaviors = list(INTERACTION_FEATURES), BEHAVIORS
        self.max_support = 32  # The history items with the highest weights. The rest are ignored.

    def forward(self, request: RankerRequest, batch: CandidateBatch) -> Tensor:
        support = self._build_support_set(request)
        mean_support = (support.weights.unsqueeze(1) @ support.vectors).squeeze(1)
        embedded = self.embedder(lookup_rows(self.table, batch.items))
        items, biases = embedded[:, :, :-1], embedded[:, :, -1]
        priors = self.prior(batch, items, mean_support) + biases
        priors = priors.masked_fill(batch.items == 0, -1e4)
        scores: Tensor = self.adaptation(self.customer(support), mean_support, items, priors)
        return scores

    def prepare_for_export(
        self, graph_features: Tensor, popular_candidates: Tensor, tables: ItemFeatureTables
    ) -> Self:
        """Return a frozen copy with every item's embedding precomputed from `graph_features`."""
        model = deepcopy(self).requires_grad_(False)
        model.table, model.embedder = model.embedder(graph_features), nn.Identity()
        model.popular_candidates = popular_candidates
        if isinstance(model.prior, RankerPrior):
            model.prior.precompute_tables(tables, model.table[:, :-1])
        return model

    def _build_support_set(self, request: RankerRequest) -> SupportSet:
        length = self.max_support
        interactions = split_columns(request.interactions[:, :length], self.interaction_names)
        counts = torch.stack([interactions[name] for name in self.behaviors], 2)
        last_days = torch.maximum(interactions["last_day"], interactions["event_day"])
        return SupportSet(
            self.embedder(lookup_rows(self.table, request.history[:, :length]))[:, :, :-1],
            counts.abs().log1p(),
            request.customer["today"] - last_days,
            normalize_weights(request.history_weights[:, :length]),
        )


class MethodInputs(NamedTuple):
    """The arguments from which each of METHODS builds its model."""

    columns: GraphColumns
    ranker: CandidateScorer  # The main model.
    sample: CandidateBatch  # From the training tasks, for fitting the scalers.


def build_meta_graph(inputs: MethodInputs) -> ColdStartModel:
    return ColdStartModel(inputs.columns.untyped, MeanPoolingEncoder(), LinearPrior(inputs.sample))


def build_meta_behavior(inputs: MethodInputs) -> ColdStartModel:
    return ColdStartModel(inputs.columns.typed, MultiBehaviorEncoder(), LinearPrior(inputs.sample))


def build_mcsr(inputs: MethodInputs) -> ColdStartModel:
    encoder, prior = MeanPoolingEncoder(), RankerPrior(inputs.ranker, inputs.sample)
    return ColdStartModel(inputs.columns.untyped, encoder, prior)


METHODS: dict[str, Callable[[MethodInputs], ColdStartModel]] = {
    "meta-graph": build_meta_graph,
    "meta-behavior": build_meta_behavior,
    "mcsr": build_mcsr,
}
