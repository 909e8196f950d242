"""Compares the model with the baselines. Field names are the keys of `canship evaluate --json`."""

from collections.abc import Callable
from datetime import date

from pydantic import BaseModel

from canship.core.dates import to_epoch_day
from canship.core.errors import InvalidInputError
from canship.core.features.demand import DemandHistory
from canship.core.features.order_timing import CustomerOrders, aggregate_orders
from canship.core.settings import Settings
from canship.trainer.data.splitting import build_temporal_split
from canship.trainer.data.training_data import TrainingData
from canship.trainer.evaluation.backtest import Backtest, RankingMethod
from canship.trainer.evaluation.baselines import BASELINES
from canship.trainer.evaluation.line_estimates import (
    QuantityComparison,
    compare_quantities,
    score_line_probabilities,
)
from canship.trainer.evaluation.predictions import (
    DemandComparison,
    ProbabilityScore,
    TimingComparison,
    compare_demand,
    compare_timing,
)
from canship.trainer.forecasting.training import load_sales, train_forecasting_models
from canship.trainer.metrics import AccuracySummary
from canship.trainer.trained_model import train_model


class TaskScore(AccuracySummary):
    coverage: float  # The share of the SKUs ordered before the cutoff that are in any top-10 list.


class PredictionComparison(BaseModel):
    timing: TimingComparison
    demand: DemandComparison | None
    lines: dict[str, ProbabilityScore]
    quantities: QuantityComparison | None


class BaselineComparison(BaseModel):
    cutoff: date
    model: str
    customers: dict[str, int]  # The number of test customers, by task.
    scores: dict[str, dict[str, TaskScore]]  # By method, then by task.
    predictions: PredictionComparison | None = None  # None in a leaderboard.


def compare_model_with_baselines(
    settings: Settings, cutoff: date | None, report_progress: Callable[[str], None]
) -> BaselineComparison:
    """Train `settings.model` before `cutoff`, and evaluate from it on. Nothing is published."""
    data = TrainingData.from_store(settings)
    backtest = build_backtest(data, cutoff)
    trained = train_model(backtest.training_data, settings, report_progress)
    predictor, sales = trained.build_predictor(), load_sales(settings)
    models = train_forecasting_models(load_sales(settings, backtest.cutoff), settings.seed)
    orders, first_day = CustomerOrders(aggregate_orders(sales)), to_epoch_day(backtest.cutoff)
    report_progress("Evaluating the model and the baselines.")
    methods: dict[str, RankingMethod] = {settings.model: predictor.rank_items, **BASELINES}
    return BaselineComparison(
        cutoff=backtest.cutoff,
        model=settings.model,
        customers=backtest.customer_counts,
        scores={name: score_method(backtest, method) for name, method in methods.items()},
        predictions=PredictionComparison(
            timing=compare_timing(orders, first_day, models),
            demand=compare_demand(DemandHistory(sales, orders), first_day, models),
            lines=score_line_probabilities(backtest, predictor),
            quantities=compare_quantities(
                backtest, data.interactions.purchases, trained.quantity_model
            ),
        ),
    )


def build_backtest(data: TrainingData, cutoff: date | None) -> Backtest:
    """Split `data` at `cutoff`, by default the validation cutoff. Raise if it has no test case."""
    backtest = Backtest(data, cutoff or build_temporal_split(data.interactions).validation.cutoff)
    if not backtest.cases:
        days = data.interactions.purchases["day"]
        period = f"run from {days.min()!s} to {days.max()!s}" if len(days) else "are empty"
        message = f"No customer ordered both before the cutoff {backtest.cutoff} and from it on."
        remedy = f"The stored orders {period}. Choose a cutoff within them."
        raise InvalidInputError(f"{message} {remedy}", field="cutoff")
    return backtest


def score_method(backtest: Backtest, method: RankingMethod) -> dict[str, TaskScore]:
    """Return the summary metrics of `method` on `backtest`, by task."""
    return {
        task: TaskScore.from_case_metrics(
            metrics, coverage=len(metrics.recommended_skus) / len(backtest.known_skus)
        )
        for task, metrics in backtest.evaluate_method(method).items()
    }
