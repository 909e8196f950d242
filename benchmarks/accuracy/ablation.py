"""Ablation study: the default model with one component removed at a time.

    python -m benchmarks.accuracy.ablation --data DIR --cutoff DATE [--only NAME]...

Each variant is retrained. An ablated table is removed from the data. An ablated feature is set to
0, so the candidates do not change. Scoring time is the exported module's CPU time at batch size 64.
"""

from dataclasses import replace

import torch

from benchmarks.accuracy.harness import (
    create_parser,
    ignore_progress,
    load_training_data,
    print_header,
    print_row,
)
from canship.core.artifacts.signature import RANKER, build_warm_up_inputs
from canship.core.settings import load_settings
from canship.trainer.evaluation.backtest import Backtest
from canship.trainer.evaluation.leaderboard import measure_scoring_seconds
from canship.trainer.models import MODELS
from canship.trainer.models.dsc_ncf import DscNcf
from canship.trainer.models.separable import fold_convolutions
from canship.trainer.ranking.batch import CandidateFeatureBuilder
from canship.trainer.ranking.tensors import convert_to_tensors
from canship.trainer.trained_model import TrainedModel
from canship.trainer.training.dataset import prepare_data
from canship.trainer.training.loop import fit_scorer

FEATURE_GROUPS = {
    "habit": ("frequency", "habit", "pattern", "exposure"),
    "exposure": ("exposure",),
    "links": ("link",),
    "factors": ("factor",),
    "demand": ("new", "item"),
    "vectors": ("item2vec", "text"),
}
TABLE_ABLATIONS = {
    "events": lambda data: replace(
        data, interactions=replace(data.interactions, events=data.interactions.events.clear())
    ),
    "reviews": lambda data: replace(data, reviews=data.reviews.clear()),
    "plant": lambda data: replace(
        data,
        supply_history=replace(
            data.supply_history,
            stock=data.supply_history.stock.clear(),
            load=data.supply_history.load.clear(),
        ),
    ),
}
VARIANTS = ("full", "ids", "dense", "text", *FEATURE_GROUPS, *TABLE_ABLATIONS)


class DenseConvolutionDscNcf(DscNcf):
    def __init__(self, dimensions):
        super().__init__(dimensions)
        self.convolution = fold_convolutions(self.convolution)
        self.convolution.reset_parameters()


def list_feature_groups(tables):
    """Return the group name of each feature column."""
    builder = CandidateFeatureBuilder(tables)
    request, candidates, batch = builder(**convert_to_tensors(build_warm_up_inputs(RANKER)[0]))
    groups = builder.compute_pair_features(
        request, candidates, batch.user_embeddings, batch.item_embeddings
    )
    return [name for name, features in groups.items() for _ in features]


def zero_feature_group(prepared, group):
    """Zero `group` in the examples. The scaler then suppresses those columns at inference too."""
    dataset = prepared.dataset
    groups = list_feature_groups(prepared.latest_snapshot.tables)
    mask = torch.tensor([name not in FEATURE_GROUPS[group] for name in groups])
    keep_embeddings = group != "vectors"
    training, validation = (
        replace(
            examples,
            features=examples.features * mask,
            item_embeddings=examples.item_embeddings * keep_embeddings,
            user_embeddings=examples.user_embeddings * keep_embeddings,
        )
        for examples in (dataset.training, dataset.validation)
    )
    snapshot = prepared.latest_snapshot
    embeddings = snapshot.tables.item_embeddings * keep_embeddings
    tables = snapshot.tables._replace(item_embeddings=embeddings)
    return replace(
        prepared,
        dataset=replace(dataset, training=training, validation=validation),
        latest_snapshot=snapshot._replace(tables=tables),
    )


def bind_ranker_to_data(data, predictor):
    """Rank from `data`, so that a table ablated in training is also absent at inference."""
    return lambda _, cutoff, queries: predictor.rank_items(data, cutoff, queries)


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--only", action="append", choices=VARIANTS)
    options = parser.parse_args()
    backtest = Backtest(load_training_data(options.data), options.cutoff)
    MODELS["dense"] = DenseConvolutionDscNcf
    full_data = prepare_data(backtest.training_data, load_settings(), ignore_progress)
    print_header(backtest)
    for variant in options.only or VARIANTS:
        data, prepared = backtest.training_data, full_data
        settings = load_settings(
            model={"ids": "dsc-ncf-ids", "dense": "dense"}.get(variant),
            text_encoder="none" if variant == "text" else None,
        )
        if variant in FEATURE_GROUPS:
            prepared = zero_feature_group(full_data, variant)
        elif variant in TABLE_ABLATIONS or variant == "text":
            data = TABLE_ABLATIONS.get(variant, replace)(data)
            prepared = prepare_data(data, settings, ignore_progress)
        trained = TrainedModel(
            data, prepared, *fit_scorer(prepared.dataset, settings, ignore_progress)
        )
        if variant == "habit":
            trained.final_scorer.scorer.prior_weight = 0.0
        predictor = trained.build_predictor()
        microseconds = 1e6 * measure_scoring_seconds(predictor, backtest)
        note = f"{trained.parameter_count:,} parameters, {microseconds:.0f} µs"
        name = variant if variant in ("full", "ids", "dense") else f"without {variant}"
        print_row(name, backtest, bind_ranker_to_data(data, predictor), note=note)


if __name__ == "__main__":
    main()
