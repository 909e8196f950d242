"""Trains the main and cold-start models, and assembles them into a version's files."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import polars as pl

from canship.core.artifacts.cold_start import ColdStartMetadata
from canship.core.artifacts.id_maps import ID_MAPS_FILE
from canship.core.artifacts.signature import ITEM2VEC, RANKER
from canship.core.features.interactions import Interactions
from canship.core.features.quantities import QUANTITY_MODEL_FILE, QuantityModel
from canship.core.settings import Settings
from canship.trainer.calibration import ScoreCalibrator, fit_calibrator
from canship.trainer.cold_start.selection import ColdStartSelection, select_cold_start_method
from canship.trainer.data.training_data import TrainingData
from canship.trainer.distributed import broadcast_value
from canship.trainer.export import Ranker, SimilarItems, serialize_module
from canship.trainer.item_features.builder import count_orders
from canship.trainer.item_features.tables import FeatureSnapshot, build_similarity_table
from canship.trainer.models import get_network_class
from canship.trainer.models.scorer import SupplyAwareScorer
from canship.trainer.quantities import fit_quantity_model
from canship.trainer.ranking.predictor import Predictor
from canship.trainer.training.dataset import PreparedData, prepare_data
from canship.trainer.training.loop import fit_scorer


@dataclass(frozen=True)
class TrainedModel:
    data: TrainingData
    prepared: PreparedData
    validation_scorer: SupplyAwareScorer  # Not trained on the validation window.
    final_scorer: SupplyAwareScorer
    cold_start: ColdStartSelection | None = None  # None if no cold-start method was trained.

    def build_predictor(self) -> Predictor:
        """Return the predictor of the version to publish."""
        snapshot = self.prepared.latest_snapshot
        return self._assemble_predictor(self.final_scorer, snapshot, self.data.interactions)

    def build_validation_predictor(self, snapshot: FeatureSnapshot) -> Predictor:
        """Return a predictor for unbiased evaluation from `snapshot.cutoff` on.

        Its order counts are empty, so its reasons are not meaningful.
        """
        no_interactions = self.data.interactions.filter_rows(pl.lit(False))
        return self._assemble_predictor(self.validation_scorer, snapshot, no_interactions)

    def export_files(self) -> dict[str, bytes]:
        """Return the bundle's file contents, by MODEL/FILE."""
        predictor = self.build_predictor()
        vectors = build_similarity_table(self.prepared.latest_snapshot.tables)
        return {
            f"{RANKER}/model.pt": serialize_module(predictor.ranker),
            f"{ITEM2VEC}/model.pt": serialize_module(SimilarItems(vectors)),
            ID_MAPS_FILE: predictor.id_maps.to_json(),
            QUANTITY_MODEL_FILE: self.quantity_model.to_bytes(),
        }

    @cached_property
    def quantity_model(self) -> QuantityModel:
        return fit_quantity_model(self.data)

    @cached_property
    def calibrator(self) -> ScoreCalibrator:
        return fit_calibrator(self.validation_scorer, self.prepared.dataset.validation)

    @property
    def cold_start_record(self) -> ColdStartMetadata | None:
        return self.cold_start.record if self.cold_start else None

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.final_scorer.parameters())

    def _assemble_predictor(
        self, model: SupplyAwareScorer, snapshot: FeatureSnapshot, interactions: Interactions
    ) -> Predictor:
        id_maps = replace(
            self.data.id_maps,
            daily_demand=snapshot.daily_demand,
            plant_weights=(model.supply_weights * self.calibrator.slope).tolist(),
        )
        order_counts = count_orders(interactions, id_maps, snapshot.tables)
        scorer = model.scorer.prepare_for_export(snapshot.tables)
        cold_start = self.cold_start.prepare_for_export(snapshot) if self.cold_start else None
        customer_count = len(id_maps.customers)
        ranker = Ranker(
            snapshot.tables, order_counts, scorer, self.calibrator, customer_count, cold_start
        )
        return Predictor(ranker.eval(), id_maps)


def train_model(
    data: TrainingData,
    settings: Settings,
    report_progress: Callable[[str], None],
    comparison_cutoff: date | None = None,
) -> TrainedModel:
    """Train on `data`. `comparison_cutoff` is the first day that the live version has not seen."""
    get_network_class(settings.model)  # Fail fast on an unknown name.
    prepared = prepare_data(data, settings, report_progress, comparison_cutoff)
    best, final = fit_scorer(broadcast_value(prepared.dataset), settings, report_progress)
    cold_start = select_cold_start_method(data, prepared, best.scorer, settings, report_progress)
    return TrainedModel(data, prepared, best, final, cold_start)
