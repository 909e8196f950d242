"""The live version's forecasting models, and what a prediction says about their absence."""

from dataclasses import dataclass
from datetime import date

from canship.core.artifacts.forecasting import ForecastingModels
from canship.core.artifacts.repository import ModelRepository
from canship.core.errors import FailedPreconditionError, NotFoundError

STALE_HISTORY_DAYS = 7  # A prediction reports a newest order that is older than this.


@dataclass(frozen=True)
class LiveModels:
    version: int  # 0 if there is none.
    models: ForecastingModels
    unavailable_cause: str = ""  # Why `models` are the defaults, if they are.


@dataclass(frozen=True)
class PredictionBasis:
    model_version: int
    is_baseline: bool
    method: str
    first_day: date
    days: int
    newest_order: date | None
    notes: list[str]


class LiveModelLoader:
    def __init__(self, repository: ModelRepository) -> None:
        self._repository = repository
        self._loaded: LiveModels | None = None

    def get_live_models(self) -> LiveModels:
        """A version that fails to load is tried again on the next call."""
        if not (version := self._repository.get_live_version()):
            return LiveModels(0, ForecastingModels(), "No model is live. Run `canship train`.")
        if not self._loaded or self._loaded.version != version:
            try:
                models = ForecastingModels.from_bundle(self._repository.open_bundle(version))
            except (FailedPreconditionError, NotFoundError) as error:
                return LiveModels(0, ForecastingModels(), str(error))
            cause = f"Model version {version} predates these predictions. Run `canship train`."
            self._loaded = LiveModels(
                version, models or ForecastingModels(), "" if models else cause
            )
        return self._loaded
