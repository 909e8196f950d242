"""Compares the cold-start methods with the main model and the baselines.

Field names are the keys of `canship evaluate --cold --json`.
"""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace

import numpy as np
import polars as pl
from pydantic import BaseModel

from canship.core.errors import FailedPreconditionError
from canship.core.features.interactions import Interactions
from canship.core.settings import Settings
from canship.core.store import Store
from canship.core.tables import EVENTS, ORDERS
from canship.trainer.cold_start.selection import MAIN_MODEL, select_cold_start_method
from canship.trainer.data.training_data import TrainingData
from canship.trainer.distributed import use_single_thread
from canship.trainer.evaluation.backtest import Queries
from canship.trainer.evaluation.cold_start_baselines import OWN_THEN_POPULAR, build_baselines
from canship.trainer.evaluation.cold_start_split import ColdStartRanker, ColdStartSplit
from canship.trainer.metrics import AccuracySummary, RankedLists, compute_confidence_interval
from canship.trainer.trained_model import TrainedModel, train_model


class ColdStartScore(AccuracySummary):
    gain_low: float  # The 95% interval of the paired NDCG difference from own-then-popular.
    gain_high: float


ColdStartScores = dict[str, dict[int, ColdStartScore]]  # By method, then by support size.


class ColdStartComparison(BaseModel):
    model: str  # The main model.
    serves: str  # The method that `canship train` would select.
    customers: int  # The number of test customers.
    validation: dict[str, float]  # The scores by which `serves` was selected.
    scores: ColdStartScores


def compare_cold_start_methods(
    settings: Settings, report_progress: Callable[[str], None]
) -> ColdStartComparison:
    """Train without the held-out customers, and evaluate on them. Nothing is published."""
    with Store(settings) as store, store.begin_read() as transaction:
        orders = transaction.read_rows(ORDERS, columns=("order_id", "sku", "ordered_at"))
        events = transaction.read_rows(EVENTS)
    split = ColdStartSplit(TrainingData.from_store(settings), orders, events)
    del orders, events
    if not split.cases:
        raise FailedPreconditionError(
            "Cold-start evaluation holds out 20% of the customers, and none of those has ordered "
            "on two days. Import a longer history."
        )
    main_settings = settings.model_copy(update={"cold_start": MAIN_MODEL})
    trained = train_model(split.training_data, main_settings, report_progress)
    scorer = trained.validation_scorer.scorer
    selection = select_cold_start_method(
        trained.data, trained.prepared, scorer, settings, report_progress, train_all=True
    )
    assert selection
    report_progress("Evaluating the methods and the baselines.")
    rankers = dict(_build_model_rankers(replace(trained, cold_start=selection)))
    return ColdStartComparison(
        model=settings.model,
        serves=selection.selected_method,
        customers=len(split.cases),
        validation=selection.scores,
        scores=_score_rankers(split, rankers | build_baselines(split)),
    )


@use_single_thread()
def _score_rankers(split: ColdStartSplit, rankers: dict[str, ColdStartRanker]) -> ColdStartScores:
    scores: ColdStartScores = {name: {} for name in rankers}
    for size in split.SUPPORT_SIZES:
        support = split.select_support(size)
        results = {name: split.evaluate_method(ranker, support) for name, ranker in rankers.items()}
        for name, metrics in results.items():
            gains = metrics.ndcg - results[OWN_THEN_POPULAR].ndcg
            low, high = np.clip(compute_confidence_interval(gains), -1, 1)
            score = ColdStartScore.from_case_metrics(metrics, gain_low=low, gain_high=high)
            scores[name][size] = score
    return scores


def _build_model_rankers(trained: TrainedModel) -> Iterator[tuple[str, ColdStartRanker]]:
    """Yield each method as exported and with no inner-loop step, and then the main model."""
    selection = trained.cold_start
    assert selection
    for name, model in selection.models.items():
        unadapted = deepcopy(model)
        unadapted.adaptation.step_count = 0
        for label, variant in ((name, model), (f"{name}, unadapted", unadapted)):
            forced = replace(selection, models={name: variant}, selected_method=name)
            yield label, _build_ranker(replace(trained, cold_start=forced))
    yield MAIN_MODEL, _build_ranker(replace(trained, cold_start=None))


def _build_ranker(trained: TrainedModel) -> ColdStartRanker:
    """Rank as a gateway would whose store contains the training purchases and the support set."""
    predictor, data = trained.build_predictor(), trained.data
    purchases, cutoff = data.interactions.purchases, trained.prepared.latest_snapshot.cutoff

    def rank_items(support: Interactions, queries: Queries) -> RankedLists:
        interactions = Interactions(pl.concat([purchases, support.purchases]), support.events)
        return predictor.rank_items(replace(data, interactions=interactions), cutoff, queries)

    return rank_items
