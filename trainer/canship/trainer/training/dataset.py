"""Builds the training dataset and the feature snapshots, one cutoff at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl
import torch

from canship.core.dates import to_epoch_day
from canship.core.settings import Settings
from canship.trainer.data.domains import index_domains
from canship.trainer.data.splitting import build_temporal_split
from canship.trainer.data.training_data import TrainingData
from canship.trainer.embeddings.feedback import FeedbackMatrixBuilder
from canship.trainer.embeddings.pretraining import PretrainedEmbeddings, pretrain_embeddings
from canship.trainer.embeddings.text_embeddings import TextEmbeddings
from canship.trainer.item_features.builder import PointInTimeFeatureBuilder
from canship.trainer.item_features.tables import FeatureSnapshot
from canship.trainer.models import get_network_class
from canship.trainer.models.dimensions import NetworkDimensions
from canship.trainer.training.examples import TrainingExamples, build_examples, sample_cases

_MAX_RETAINED_ITEMS = 100_000  # Summed over the retained training snapshots, to bound memory use.


@dataclass(frozen=True)
class TrainingDataset:
    """The input of the training loop."""

    training: TrainingExamples
    validation: TrainingExamples
    dimensions: NetworkDimensions
    today: int  # The epoch day after the newest order.
    # As of the validation cutoff and of today; empty if no network uses them.
    pretrained_embeddings: Sequence[PretrainedEmbeddings] = ()


@dataclass(frozen=True)
class PreparedData:
    dataset: TrainingDataset
    validation_snapshot: FeatureSnapshot
    comparison_snapshot: FeatureSnapshot | None  # For the comparison with the live version.
    latest_snapshot: FeatureSnapshot
    training_snapshots: Sequence[FeatureSnapshot] = ()  # A subset of the cutoffs, oldest first.


def prepare_data(
    data: TrainingData,
    settings: Settings,
    report_progress: Callable[[str], None],
    comparison_cutoff: date | None = None,
    models: Sequence[str] = (),
) -> PreparedData:
    """Build a dataset that suits every network named in `models` (default: `settings.model`).

    `comparison_cutoff` is the first day that the live version was not trained on.
    """
    networks = [get_network_class(name) for name in models or [settings.model]]
    with_history = any(network.uses_history for network in networks)
    split = build_temporal_split(data.interactions)
    text = TextEmbeddings(data, settings.text_encoder, settings.home, report_progress)
    builder = PointInTimeFeatureBuilder(data, split.span_days, settings, text)
    rng, skus = np.random.default_rng(settings.seed), pl.Series(data.id_maps.skus)
    windows, parts, snapshots = [*split.training, split.validation], [], []
    retained = np.linspace(0, len(split.training) - 1, max(_MAX_RETAINED_ITEMS // len(skus), 2))
    for index, window in enumerate(windows):
        report_progress(f"Replaying cutoff {index + 1} of {len(windows)}: {window.cutoff}")
        snapshot = builder.build_snapshot(window.cutoff)
        if index in retained.round():
            snapshots.append(snapshot)
        supply = data.supply_history.build_supply_signals(window.cutoff)
        signals = supply.compute_signals(skus, pl.Series(snapshot.daily_demand), window.cutoff)
        cases = sample_cases(data, window, rng)
        parts.append(build_examples(data, window, snapshot.tables, signals, cases, with_history))
    validation, training = parts.pop(), TrainingExamples.from_parts(parts)
    parts.clear()

    comparison, end = None, split.validation.end
    if comparison_cutoff and comparison_cutoff <= snapshot.cutoff:
        comparison = snapshot
    elif comparison_cutoff and comparison_cutoff < end:
        comparison = builder.create_fork().build_snapshot(comparison_cutoff)
    dimensions = NetworkDimensions(
        feature_count=validation.features.size(2),
        item_feature_count=snapshot.tables.features.size(1),
        context_dim=validation.context.size(1),
        embedding_dim=validation.item_embeddings.size(1),
        item_count=len(skus),
        customer_count=len(data.id_maps.customers),
        domains=index_domains(data),
        popularity=torch.bincount(training.items[training.labels], minlength=len(skus)),
    )
    embeddings = []
    if any(network.is_pretrained(settings.embedding) for network in networks):
        report_progress("Pre-training the auto-encoder.")
        feedback = FeedbackMatrixBuilder(data)
        matrices = [feedback.build_matrix(to_epoch_day(day)) for day in (snapshot.cutoff, end)]
        embeddings = pretrain_embeddings(matrices, settings.seed)
    dataset = TrainingDataset(training, validation, dimensions, to_epoch_day(end), embeddings)
    return PreparedData(dataset, snapshot, comparison, builder.build_snapshot(end), snapshots)
