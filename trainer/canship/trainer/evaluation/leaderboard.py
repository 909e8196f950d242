"""Compares the accuracy and cost of several rankers that are trained on the same examples."""

import time
from collections.abc import Callable
from datetime import date

import torch
from pydantic import BaseModel

from canship.core.settings import Settings
from canship.trainer.data.training_data import TrainingData
from canship.trainer.distributed import use_single_thread
from canship.trainer.evaluation.backtest import Backtest
from canship.trainer.evaluation.baselines import BASELINES
from canship.trainer.evaluation.comparison import BaselineComparison, build_backtest, score_method
from canship.trainer.models import MODELS, get_network_class
from canship.trainer.ranking.predictor import Predictor
from canship.trainer.ranking.tensors import convert_to_tensors
from canship.trainer.trained_model import TrainedModel
from canship.trainer.training.dataset import prepare_data
from canship.trainer.training.loop import fit_scorer

_TIMING_BATCH_SIZE, _TIMING_CUSTOMER_COUNT = 64, 512
_TIMING_ROUNDS = 3  # TorchScript compiles a module during its first few calls.


class ModelCost(BaseModel):
    """All times are CPU times."""

    parameters: int
    training_seconds: float
    scoring_milliseconds: float  # Per customer, in batches.


class Leaderboard(BaselineComparison):
    """Rankers are sorted by descending NDCG summed over the tasks, and `model` is the first."""

    preparing_seconds: float
    costs: dict[str, ModelCost]


def build_leaderboard(
    settings: Settings, cutoff: date | None, models: str, report_progress: Callable[[str], None]
) -> Leaderboard:
    """Train `models` (`all`, or comma-separated names) before `cutoff`. Nothing is published."""
    names = [*(MODELS if models == "all" else dict.fromkeys(map(str.strip, models.split(","))))]
    for name in names:
        get_network_class(name)  # Reject an unknown name before any training.
    backtest = build_backtest(TrainingData.from_store(settings), cutoff)
    start = time.process_time()
    prepared = prepare_data(backtest.training_data, settings, report_progress, models=names)
    preparing_seconds = time.process_time() - start

    scores, costs = {}, {}
    for number, name in enumerate(names, 1):
        report_progress(f"Training ranker {number} of {len(names)}: {name}")
        start, model_settings = time.process_time(), settings.model_copy(update={"model": name})
        fitted = fit_scorer(prepared.dataset, model_settings, report_progress)
        training_seconds = time.process_time() - start
        trained = TrainedModel(backtest.training_data, prepared, *fitted)
        predictor = trained.build_predictor()
        scores[name] = score_method(backtest, predictor.rank_items)
        costs[name] = ModelCost(
            parameters=trained.parameter_count,
            training_seconds=training_seconds,
            scoring_milliseconds=1000 * measure_scoring_seconds(predictor, backtest),
        )
    names.sort(key=lambda name: -sum(score.ndcg for score in scores[name].values()))
    report_progress("Evaluating the baselines.")
    return Leaderboard(
        cutoff=backtest.cutoff,
        model=names[0],
        customers=backtest.customer_counts,
        scores={name: scores[name] for name in names}
        | {name: score_method(backtest, method) for name, method in BASELINES.items()},
        preparing_seconds=preparing_seconds,
        costs={name: costs[name] for name in names},
    )


@use_single_thread()
def measure_scoring_seconds(predictor: Predictor, backtest: Backtest) -> float:
    """Return the CPU seconds per `next` query of `backtest` in the scripted `predictor.ranker`."""
    module = torch.jit.script(predictor.ranker)
    queries = [case.query for case in backtest.cases["next"][:_TIMING_CUSTOMER_COUNT]]
    batches = list(predictor.encode_batches(backtest.training_data, queries, _TIMING_BATCH_SIZE))
    durations = []
    with torch.inference_mode():
        for _ in range(_TIMING_ROUNDS):
            start = time.process_time()
            for inputs in batches:
                module(**convert_to_tensors(inputs))
            durations.append(time.process_time() - start)
    return min(durations) / len(queries)
