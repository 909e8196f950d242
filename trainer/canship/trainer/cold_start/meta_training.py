"""The outer loop of meta-learning, which differentiates through the inner steps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from canship.trainer.cold_start.graph import GraphColumns
from canship.trainer.cold_start.methods import METHODS, ColdStartModel, MethodInputs
from canship.trainer.cold_start.tasks import TaskSampler
from canship.trainer.distributed import use_seed
from canship.trainer.metrics import compute_gains
from canship.trainer.models.scorer import CandidateScorer

BATCH_SIZE = 32
LEARNING_RATE = 0.01
RANKER_LEARNING_RATE = 0.001  # Lower, because the wrapped ranker is already trained.
WEIGHT_DECAY = 0.05
_SAMPLED_TASKS = 256


class TaskSet(NamedTuple):
    """The tasks at one cutoff, and the graph features as of that cutoff."""

    sampler: TaskSampler
    graph_features: Tensor


def meta_train_models(
    names: Sequence[str],
    task_sets: Sequence[TaskSet],
    columns: GraphColumns,
    ranker: CandidateScorer,
    seed: int,
) -> dict[str, ColdStartModel]:
    """Train the METHODS in `names` for one epoch over `task_sets`, and return them by name.

    They train in the same loop, so each batch is built only once.
    """
    sample = task_sets[-1].sampler.build_batch(0, _SAMPLED_TASKS).batch
    inputs, models = MethodInputs(columns, ranker, sample), {}
    for name in names:
        with use_seed(seed):
            models[name] = METHODS[name](inputs).eval()
    batches = [
        (tasks, start) for tasks in task_sets for start in range(0, len(tasks.sampler), BATCH_SIZE)
    ]
    optimizer = _create_optimizer(nn.ModuleDict(models))
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(batches))
    for index in torch.randperm(len(batches), generator=torch.Generator().manual_seed(seed)):
        task_set, start = batches[index]
        request, batch, labels, label_counts = task_set.sampler.build_batch(start, BATCH_SIZE)
        gains = compute_gains(labels, label_counts)
        optimizer.zero_grad()
        for model in models.values():
            model.table = task_set.graph_features
            nn.functional.cross_entropy(model(request, batch), gains).backward()
        optimizer.step()
        schedule.step()
    return models


def _create_optimizer(models: nn.Module) -> torch.optim.Optimizer:
    rankers = nn.ModuleList(part for part in models.modules() if isinstance(part, CandidateScorer))
    pretrained = set(rankers.parameters())
    new_parameters = [parameter for parameter in models.parameters() if parameter not in pretrained]
    groups: list[dict[str, Any]] = [
        {"params": new_parameters},
        {"params": rankers.parameters(), "lr": RANKER_LEARNING_RATE},
    ]
    return torch.optim.AdamW(groups, LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
