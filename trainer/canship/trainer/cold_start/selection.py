"""Trains the cold-start methods, and selects among them and the main model by validation NDCG."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl
import torch
from torch import Tensor

from canship.core.artifacts.cold_start import ColdStartMetadata
from canship.core.settings.training import TrainingSettings
from canship.trainer.cold_start.graph import InteractionGraph
from canship.trainer.cold_start.meta_training import BATCH_SIZE, TaskSet, meta_train_models
from canship.trainer.cold_start.methods import METHODS, ColdStartModel
from canship.trainer.cold_start.tasks import MAX_LINES, OrderTransitions, TaskBatch, TaskSampler
from canship.trainer.data.training_data import TrainingData
from canship.trainer.distributed import use_single_thread
from canship.trainer.item_features.tables import FeatureSnapshot
from canship.trainer.metrics import TOP_K, evaluate_scores
from canship.trainer.models.scorer import CandidateScorer
from canship.trainer.training.dataset import PreparedData

MAIN_MODEL = "main"
MIN_CUSTOMERS = 150  # In the validation window. With fewer, the selection would be noise.
# Proportional to the main model's examples, so selection is a small part of training time.
_TASKS_PER_EXAMPLE = 0.3
_MIN_TASKS, _MAX_TASKS = 1_500, 12_000
_VALIDATION_RATIO = 0.3  # Validation tasks per training task.


@dataclass(frozen=True)
class ColdStartSelection:
    graph: InteractionGraph
    models: dict[str, ColdStartModel]
    scores: dict[str, float]  # Validation NDCG@10, by method and for MAIN_MODEL.
    selected_method: str

    @property
    def record(self) -> ColdStartMetadata | None:
        if self.selected_method == MAIN_MODEL:
            return None
        return ColdStartMetadata(
            method=self.selected_method, max_lines=MAX_LINES, scores=self.scores
        )

    def prepare_for_export(self, snapshot: FeatureSnapshot) -> ColdStartModel | None:
        """Return the selected model on the graph of `snapshot`, or None for the main model."""
        if self.selected_method == MAIN_MODEL:
            return None
        cutoff, tables, _ = snapshot
        features = self.graph.compute_features(cutoff, tables)
        candidates = self.graph.select_popular_candidates(cutoff)
        return self.models[self.selected_method].prepare_for_export(features, candidates, tables)


@use_single_thread()
def select_cold_start_method(
    data: TrainingData,
    prepared: PreparedData,
    main_scorer: CandidateScorer,
    settings: TrainingSettings,
    report_progress: Callable[[str], None],
    train_all: bool = False,
) -> ColdStartSelection | None:
    """Train and validate the methods that `settings.cold_start` allows. Return None if none runs.

    `main_scorer` must not have been trained on the validation window. `train_all` trains every
    method, even if that cannot change the selection.
    """
    choice: str = settings.cold_start
    if choice == MAIN_MODEL and not train_all:
        return None
    transitions, validation = OrderTransitions(data), prepared.validation_snapshot
    validation_rows = transitions.select_across_cutoff(validation, date.max)
    customer_count = validation_rows["customer_id"].n_unique()
    if choice == "auto" and customer_count < MIN_CUSTOMERS:
        report_progress(
            f"The main model will also serve new customers: the validation window has "
            f"{customer_count} returning customers, and a cold-start method needs {MIN_CUSTOMERS}."
        )
        choice = MAIN_MODEL
    names = list(METHODS) if train_all or choice == "auto" else [choice]
    if names == [MAIN_MODEL]:
        return None

    report_progress(f"Meta-training for new customers: {', '.join(names)}.")
    graph, rng = InteractionGraph(data), np.random.default_rng(settings.seed)

    example_count = len(prepared.dataset.training)
    task_count = np.clip(_TASKS_PER_EXAMPLE * example_count, _MIN_TASKS, _MAX_TASKS)

    def build_task_set(snapshot: FeatureSnapshot, rows: pl.DataFrame, share: float) -> TaskSet:
        batch_count = math.ceil(share * task_count / BATCH_SIZE)
        candidates = graph.select_popular_candidates(snapshot.cutoff)
        tasks = TaskSampler(transitions, snapshot, candidates, rows, BATCH_SIZE * batch_count, rng)
        return TaskSet(tasks, graph.compute_features(snapshot.cutoff, snapshot.tables))

    sources = _generate_task_sources(transitions, prepared)
    task_sets = [build_task_set(state, rows, share) for state, rows, share in sources if len(rows)]
    columns = graph.get_columns(validation.tables)
    models = meta_train_models(names, task_sets, columns, main_scorer, settings.seed)
    validation_tasks = build_task_set(validation, validation_rows, _VALIDATION_RATIO)
    scores = _compute_validation_ndcg(main_scorer, models, validation_tasks)
    selected = max(scores, key=scores.__getitem__) if choice == "auto" else choice
    summary = ", ".join(f"{name} {score:.3f}" for name, score in scores.items())
    report_progress(f"New customers: validation NDCG@{TOP_K} {summary}. Selected: {selected}.")
    return ColdStartSelection(graph, models, scores, selected)


def _generate_task_sources(
    transitions: OrderTransitions, prepared: PreparedData
) -> Iterator[tuple[FeatureSnapshot, pl.DataFrame, float]]:
    """Yield (snapshot, transitions, share of the tasks). No target is in the validation window.

    Half of the tasks predict forward from a past cutoff, as in serving. The others are real first
    orders with the latest tables, and teach season-independent patterns. Their lines predate the
    validation window, which lets a model distinguish them from recent lines.
    """
    end, snapshots = prepared.validation_snapshot.cutoff, prepared.training_snapshots
    for snapshot in snapshots:
        yield snapshot, transitions.select_across_cutoff(snapshot, end), 0.5 / len(snapshots)
    yield prepared.latest_snapshot, transitions.select_first_orders(end), 0.5


@torch.no_grad()
def _compute_validation_ndcg(
    main_scorer: CandidateScorer, models: dict[str, ColdStartModel], task_set: TaskSet
) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for model in models.values():
        model.table = task_set.graph_features
    main_sampler = task_set.sampler.copy_for_main_model(main_scorer)
    for start in range(0, len(task_set.sampler), BATCH_SIZE):
        tasks = main_sampler.build_batch(start, BATCH_SIZE)
        totals[MAIN_MODEL] += _sum_ndcg(main_scorer(tasks.batch), tasks)
        tasks = task_set.sampler.build_batch(start, BATCH_SIZE)
        for name, model in models.items():
            totals[name] += _sum_ndcg(model(tasks.request, tasks.batch), tasks)
    return {name: total / len(task_set.sampler) for name, total in totals.items()}


def _sum_ndcg(scores: Tensor, tasks: TaskBatch) -> float:
    scores = scores.masked_fill(tasks.batch.items == 0, -torch.inf)
    return float(evaluate_scores(scores, tasks.labels, tasks.label_counts).sum())
