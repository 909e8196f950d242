"""The trainer's entry point: train on the store, publish a version, and promote it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta

from canship.core.artifacts.bundle import Bundle, TrainingRecord
from canship.core.artifacts.repository import ModelRepository
from canship.core.errors import CanshipError
from canship.core.settings import Settings
from canship.core.settings.training import TrainingSettings
from canship.trainer.data.splitting import InsufficientHistoryError
from canship.trainer.data.training_data import TrainingData
from canship.trainer.distributed import broadcast_value, join_process_group
from canship.trainer.evaluation.promotion import evaluate_for_promotion
from canship.trainer.forecasting.training import (
    export_forecasting_files,
    load_sales,
    train_forecasting_models,
)
from canship.trainer.trained_model import train_model
from canship.trainer.training.loop import fit_scorer


@dataclass(frozen=True)
class TrainingResult:
    version: int | None  # None if nothing was published.
    is_live: bool
    message: str


def train_and_publish(
    settings: Settings,
    until: date | None = None,
    force: bool = False,
    report_progress: Callable[[str], None] = lambda _: None,
) -> TrainingResult:
    """Train on the days before `until` (default: all days), and publish a version.

    The version is activated if it passes the promotion gate, or if `force` is set. Under torchrun
    only rank 0 publishes, and the other ranks return an empty result.
    """
    with join_process_group() as is_leader:
        if not is_leader:
            if dataset := broadcast_value(None):
                fit_scorer(dataset, settings, lambda _: None)
            return TrainingResult(None, False, "")
        try:
            return _run_pipeline(settings, until, force, report_progress)
        except InsufficientHistoryError as error:
            broadcast_value(None)  # The other ranks are waiting for the dataset.
            return TrainingResult(None, False, f"Nothing was published. {error}")


def _run_pipeline(
    settings: Settings, until: date | None, force: bool, report_progress: Callable[[str], None]
) -> TrainingResult:
    data = TrainingData.from_store(settings)
    if until:
        data = data.select_before(until)
    repository = ModelRepository(settings.model_repository)
    live = _open_live_bundle(repository, report_progress)
    comparison_cutoff = live.manifest.newest_order + timedelta(1) if live else None
    trained = train_model(data, settings, report_progress, comparison_cutoff)
    decision = evaluate_for_promotion(trained, settings.model, live, report_progress)
    record = TrainingRecord(
        model=settings.model,
        trained_at=settings.clock(),
        newest_order=trained.prepared.latest_snapshot.cutoff - timedelta(1),
        parameters=trained.parameter_count,
        settings=settings.model_dump(include=set(TrainingSettings.model_fields)),
        scores=decision.scores,
        comparison=decision.comparison,
        cold_start=trained.cold_start_record,
        is_calibrated=True,
    )
    files = trained.export_files()
    report_progress("Training the order-timing and demand models.")
    models = train_forecasting_models(load_sales(settings, until), settings.seed)
    version = repository.publish_version(files | export_forecasting_files(models), record)
    regressions = " ".join(decision.regressions)
    if regressions and not force:
        return TrainingResult(version, False, f"Version {version} is not live. {regressions}")
    repository.activate_version(version)
    message = f"Version {version} is live. It covers the orders up to {record.newest_order}."
    return TrainingResult(version, True, f"{message} {regressions}".strip())


def _open_live_bundle(
    repository: ModelRepository, report_progress: Callable[[str], None]
) -> Bundle | None:
    """Return None for a corrupt live version: retraining is its remedy, so it must not fail."""
    if (version := repository.get_live_version()) is None:
        return None
    try:
        live = repository.open_bundle(version)
        live.verify_checksums()
    except CanshipError as error:
        report_progress(f"Not comparing with the live version. {error}")
        return None
    return live
