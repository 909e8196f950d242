"""The promotion gate: a new version must be no worse than the count baseline or the live one."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from canship.core.artifacts.bundle import Bundle, VersionComparison
from canship.core.artifacts.id_maps import IdMaps
from canship.core.artifacts.signature import RANKER
from canship.trainer.evaluation.backtest import Backtest
from canship.trainer.evaluation.baselines import rank_gp_top_freq, rank_popular_items
from canship.trainer.metrics import CaseMetrics, compute_confidence_interval
from canship.trainer.ranking.predictor import Predictor
from canship.trainer.trained_model import TrainedModel

COUNT_BASELINE = "gp-topfreq"
# In NDCG. The live version was trained on part of the validation window, and the new one was not.
LIVE_TOLERANCE = 0.01

MetricsByTask = dict[str, CaseMetrics]


@dataclass(frozen=True)
class PromotionDecision:
    scores: dict[str, dict[str, float]]  # Validation NDCG@10, by ranker and then by task.
    regressions: list[str]  # One message for each failed comparison. Empty means promote.
    comparison: VersionComparison | None = None


def evaluate_for_promotion(
    trained: TrainedModel,
    model_name: str,
    live: Bundle | None,
    report_progress: Callable[[str], None],
) -> PromotionDecision:
    """Compare `trained`, scored as `model_name`, with the baselines and with the `live` bundle.

    Only a statistically significant regression counts. Otherwise noise would reject every second
    retraining.
    """
    validation = trained.prepared.validation_snapshot
    comparison = trained.prepared.comparison_snapshot
    backtest = Backtest(trained.data, validation.cutoff)
    metrics = backtest.evaluate_method(trained.build_validation_predictor(validation).rank_items)
    baseline_metrics = backtest.evaluate_method(rank_gp_top_freq)
    scores = {
        model_name: _compute_mean_ndcg(metrics),
        COUNT_BASELINE: _compute_mean_ndcg(baseline_metrics),
        "popular": _compute_mean_ndcg(backtest.evaluate_method(rank_popular_items)),
    }
    regressions = _find_regressions(backtest, metrics, baseline_metrics, "ranking by counts")
    if live is None:
        return PromotionDecision(scores, regressions)

    live_name = f"the live version {live.version}"
    if comparison:
        if comparison is not validation:
            backtest = Backtest(trained.data, comparison.cutoff)
            predictor = trained.build_validation_predictor(comparison)
            metrics = backtest.evaluate_method(predictor.rank_items)
        live_predictor = Predictor(live.load_module(RANKER), IdMaps.from_bundle(live))
        live_metrics = backtest.evaluate_method(live_predictor.rank_items)
    elif live.manifest.scores.get(COUNT_BASELINE) == scores[COUNT_BASELINE]:
        # The live version was trained on every order, but its recorded validation scores are for
        # the same cases.
        recorded = live.manifest.scores[live.manifest.model]
        live_metrics = {
            task: task_metrics._replace(ndcg=np.full_like(task_metrics.ndcg, recorded[task]))
            for task, task_metrics in metrics.items()
        }
    else:
        report_progress(f"Not comparing with {live_name}: it was trained on all of these orders.")
        return PromotionDecision(scores, regressions)
    regressions += _find_regressions(backtest, metrics, live_metrics, live_name, LIVE_TOLERANCE)
    version_comparison = VersionComparison(
        other_version=live.version,
        first_day=backtest.cutoff,
        scores=_compute_mean_ndcg(metrics),
        other_scores=_compute_mean_ndcg(live_metrics),
    )
    return PromotionDecision(scores, regressions, version_comparison)


def _find_regressions(
    backtest: Backtest,
    metrics: MetricsByTask,
    reference: MetricsByTask,
    reference_name: str,
    tolerance: float = 0,
) -> list[str]:
    """A customer's tasks are not independent, so each customer is one observation."""
    differences: dict[str, float] = defaultdict(float)
    for task, cases in backtest.cases.items():
        for case, difference in zip(cases, metrics[task].ndcg - reference[task].ndcg, strict=True):
            differences[case.query.customer_id] += difference
    if compute_confidence_interval(np.array(list(differences.values())))[1] >= -tolerance:
        return []
    summary = ", ".join(
        f"{task} {score:.3f} against {reference[task].ndcg.mean():.3f}"
        for task, score in _compute_mean_ndcg(metrics).items()
    )
    return [
        f"It scores worse than {reference_name} for the {len(differences):,} customers who ordered "
        f"from {backtest.cutoff} on (NDCG@10: {summary})."
    ]


def _compute_mean_ndcg(metrics: MetricsByTask) -> dict[str, float]:
    return {task: float(task_metrics.ndcg.mean()) for task, task_metrics in metrics.items()}
