"""The training loop, in a single process or as one rank under torchrun."""

from collections.abc import Callable
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from canship.core.settings.training import TrainingSettings
from canship.trainer.data.splitting import YEAR_DAYS
from canship.trainer.data.tasks import TASKS
from canship.trainer.distributed import broadcast_value, use_seed, use_single_thread
from canship.trainer.item_features.demand import SHORT_TERM_FEATURES
from canship.trainer.metrics import TOP_K, compute_gains, evaluate_scores
from canship.trainer.models import get_network_class, id_embeddings
from canship.trainer.models.scorer import CandidateScorer, SupplyAwareScorer, TrainingLoss
from canship.trainer.training.dataset import TrainingDataset
from canship.trainer.training.examples import TrainingExamples

BATCH_SIZE = 64
LEARNING_RATE = 0.004
WEIGHT_DECAY, HIGH_WEIGHT_DECAY = 0.05, 3.0
HIGH_PRIOR_WEIGHT = 0.3
OVERFITTING_EPOCH = 2  # A best epoch no later than this one indicates overfitting.
MIN_IMPROVEMENT = 0.0005  # In validation NDCG, for early stopping.
SEASON_DAYS = 35
SEASON_REPEATS = 3
_MIN_STEPS = 60  # Per epoch, so a small dataset gets several passes.


@use_single_thread()
def fit_scorer(
    dataset: TrainingDataset, settings: TrainingSettings, report_progress: Callable[[str], None]
) -> tuple[SupplyAwareScorer, SupplyAwareScorer]:
    """Return the scorer at its best epoch, and after refitting with the validation window."""
    trainer = Trainer(dataset, settings, high_regularization=False)
    score, epoch = trainer.fit(report_progress)
    is_overfitting = epoch <= OVERFITTING_EPOCH < settings.max_epochs
    if is_overfitting and get_network_class(settings.model).uses_features:
        report_progress("Validation peaked early. Retraining with high regularization.")
        regularized = Trainer(dataset, settings, high_regularization=True)
        if regularized.fit(report_progress)[0] > score:
            trainer = regularized
    return trainer.best_model, trainer.refit_with_validation()


class Trainer:
    """Evaluates and keeps an exponential moving average of the weights, which has less variance."""

    def __init__(
        self, dataset: TrainingDataset, settings: TrainingSettings, high_regularization: bool
    ) -> None:
        """If `high_regularization`, use HIGH_WEIGHT_DECAY, zero the SHORT_TERM_FEATURES, and add
        HIGH_PRIOR_WEIGHT × the purchase-frequency feature to the scores.
        """
        self._dataset, examples = dataset, dataset.training
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._max_epochs = settings.max_epochs
        self._generator = torch.Generator().manual_seed(settings.seed)
        with use_seed(settings.seed):
            network = get_network_class(settings.model)(dataset.dimensions)
        is_pretrained = network.is_pretrained(settings.embedding)
        self._pretrained = dataset.pretrained_embeddings if is_pretrained else ()
        if self._pretrained:
            id_embeddings.initialize_id_embeddings(network, self._pretrained[0])
        scorer = CandidateScorer(network, examples.features, examples.context, examples.items)
        self._model = SupplyAwareScorer(scorer).to(self._device)
        if high_regularization:
            scorer.features.zero_last_columns(len(SHORT_TERM_FEATURES))
            scorer.prior_weight = HIGH_PRIOR_WEIGHT
        self._loss: nn.Module = TrainingLoss(self._model)
        if distributed.is_initialized():
            self._loss = DistributedDataParallel(self._loss, forward_sync_buffers=False)
        ema_decay = 1 - 4 / max(len(examples) / BATCH_SIZE, _MIN_STEPS)
        decay = HIGH_WEIGHT_DECAY if high_regularization else WEIGHT_DECAY
        self._optimizer = torch.optim.AdamW(
            self._model.parameters(), LEARNING_RATE, weight_decay=decay, fused=True
        )
        self._ema = AveragedModel(self._model, multi_avg_fn=get_ema_multi_avg_fn(ema_decay))
        self._ema.eval()
        self.best_model = _copy_model_to_cpu(self._model)
        self._checkpoint = self.best_model, deepcopy(self._optimizer.state_dict())

    def fit(self, report_progress: Callable[[str], None]) -> tuple[float, int]:
        """Train with early stopping. Return the best mean validation NDCG, and its epoch."""
        examples, validation = self._dataset.training, self._dataset.validation
        best = -1.0, 0
        for epoch in range(1, self._max_epochs + 1):
            optimizer_state = deepcopy(self._optimizer.state_dict())
            self._train_epoch(examples, int(validation.cutoffs[0]))
            scores = self.compute_validation_ndcg(validation)
            summary = ", ".join(f"{task} {score:.3f}" for task, score in scores.items())
            report_progress(f"Epoch {epoch}: validation NDCG@{TOP_K} {summary}")
            mean = broadcast_value(sum(scores.values()) / len(scores))  # All ranks stop together.
            if mean < best[0] + MIN_IMPROVEMENT:
                break
            best = mean, epoch
            self._checkpoint = self.best_model, optimizer_state
            self.best_model = _copy_model_to_cpu(self._ema.module)
        return best

    def refit_with_validation(self) -> SupplyAwareScorer:
        """Repeat the best epoch from its checkpoint, with the validation examples added."""
        checkpoint, optimizer_state = self._checkpoint
        for model in (self._model, self._ema.module):
            model.load_state_dict(checkpoint.state_dict())
        # The moment estimates of a later epoch would change the effective learning rate.
        self._optimizer.load_state_dict(optimizer_state)
        examples = TrainingExamples.from_parts([self._dataset.training, self._dataset.validation])
        self._train_epoch(examples, self._dataset.today)
        model = _copy_model_to_cpu(self._ema.module)
        if self._pretrained:
            id_embeddings.update_id_embeddings(model, *self._pretrained)
        return model

    @torch.no_grad()
    def compute_validation_ndcg(self, examples: TrainingExamples) -> dict[str, float]:
        """Return the averaged model's mean NDCG on `examples`, by task."""
        ndcg = np.zeros(len(examples))
        for rows in torch.arange(len(examples)).split(BATCH_SIZE):
            scores = self._ema(*examples.get_batch(rows, self._device))
            labels, label_counts = examples.labels[rows], examples.label_counts[rows]
            ndcg[rows.numpy()] = evaluate_scores(scores, labels, label_counts)
        by_task = {task: ndcg[examples.tasks.numpy() == index] for index, task in enumerate(TASKS)}
        return {task: float(scores.mean()) for task, scores in by_task.items() if len(scores)}

    def _train_epoch(self, examples: TrainingExamples, today: int) -> None:
        rows = _select_training_rows(examples, today)
        rank, world_size = 0, 1
        if distributed.is_initialized():
            rank, world_size = distributed.get_rank(), distributed.get_world_size()
        batch_size = -(-BATCH_SIZE // world_size) * world_size
        step_count = max(len(rows) // batch_size, _MIN_STEPS)
        passes = range(step_count * batch_size // len(rows) + 1)
        order = torch.cat([torch.randperm(len(rows), generator=self._generator) for _ in passes])
        batches = rows[order[: step_count * batch_size]].view(step_count, batch_size)
        for batch in batches[:, rank::world_size]:
            gains = compute_gains(examples.labels[batch], examples.label_counts[batch])
            self._optimizer.zero_grad()
            self._loss(*examples.get_batch(batch, self._device), gains.to(self._device)).backward()
            self._optimizer.step()
            self._ema.update_parameters(self._model)


def _copy_model_to_cpu(model: nn.Module) -> SupplyAwareScorer:
    assert isinstance(model, SupplyAwareScorer)
    return deepcopy(model).cpu().eval()


def _select_training_rows(examples: TrainingExamples, today: int) -> Tensor:
    """Skip examples with no positive label, and oversample those from this season a year ago."""
    has_label = examples.labels.any(1)
    in_season = (today - YEAR_DAYS - examples.cutoffs).abs() <= SEASON_DAYS
    repeats = (has_label | ~has_label.any()) * torch.where(in_season, SEASON_REPEATS, 1)
    return torch.arange(len(examples)).repeat_interleave(repeats)
