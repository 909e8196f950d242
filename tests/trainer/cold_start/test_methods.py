"""The contract of every cold-start method, and the selection among them."""

import io
from copy import deepcopy
from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
import torch

from canship.core.artifacts.signature import RANKER, build_warm_up_inputs
from canship.core.features.encoding import RankerQuery, encode_queries
from canship.core.features.histories import CustomerHistories
from canship.core.settings import Settings
from canship.trainer.cold_start import selection
from canship.trainer.cold_start.graph import POPULAR_CANDIDATE_COUNT
from canship.trainer.cold_start.meta_training import TaskSet
from canship.trainer.cold_start.methods import METHODS, MethodInputs, build_mcsr
from canship.trainer.cold_start.tasks import OrderTransitions, TaskSampler
from canship.trainer.distributed import use_seed
from canship.trainer.models import MODELS
from canship.trainer.models.scorer import CandidateScorer
from canship.trainer.ranking.tensors import convert_to_tensors
from canship.trainer.trained_model import train_model
from tests.support.histories import (
    KITS,
    PARTS,
    START,
    build_kit_orders,
    build_orders,
    build_training_data,
    get_kit_skus,
    ignore_progress,
)

# New customer N3 has ordered one part of kit 3, and V3 has viewed three.
BUYERS, VIEWERS = ([f"{letter}{kit}" for kit in range(KITS)] for letter in "NV")


@pytest.fixture(scope="module")
def main_model():
    settings = Settings(max_epochs=1, cold_start="main")
    return train_model(build_training_data(orders=build_kit_orders()), settings, ignore_progress)


@pytest.fixture(scope="module")
def selection_result(main_model):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(selection, "MIN_CUSTOMERS", 50)
        return run_selection(main_model, "auto")


@pytest.fixture(scope="module", params=METHODS)
def trained_model(request, main_model, selection_result):
    return replace(main_model, cold_start=replace(selection_result, selected_method=request.param))


@pytest.fixture(scope="module")
def serving_data():
    lines = [(entry, get_kit_skus(entry)[0], 39, 1) for entry in BUYERS]
    lines += [(f"of-{n}", f"P0{sku}", 39, 1) for n in (5, 6) for sku in range(n)]
    lines += [("twice", "P00", day, 1) for day in (30, 39)]
    views = [
        f"{entry},{sku},view,{START + timedelta(39)}"
        for entry in VIEWERS
        for sku in get_kit_skus(entry)[:3]
    ]
    return build_training_data(
        orders=pl.concat([build_kit_orders(), build_orders(lines)]),
        events="\n".join(["customer_id,sku,kind,occurred_at", *views]),
    )


def run_selection(main_model, choice, report_progress=ignore_progress):
    settings = Settings(cold_start=choice)
    return selection.select_cold_start_method(
        main_model.data,
        main_model.prepared,
        main_model.validation_scorer.scorer,
        settings,
        report_progress,
    )


def build_validation_tasks(main_model, selection_result):
    """Return eight validation tasks."""
    snapshot, steps = main_model.prepared.validation_snapshot, OrderTransitions(main_model.data)
    rows = steps.select_across_cutoff(snapshot, main_model.prepared.latest_snapshot.cutoff)
    popular_candidates = selection_result.graph.select_popular_candidates(snapshot.cutoff)
    tasks = TaskSampler(steps, snapshot, popular_candidates, rows, 8, np.random.default_rng(0))
    return TaskSet(tasks, selection_result.graph.compute_features(snapshot.cutoff, snapshot.tables))


def encode_inputs(trained_model, serving_data, queries):
    histories = CustomerHistories(trained_model.data.id_maps, serving_data.interactions)
    return encode_queries(histories, queries, serving_data.interactions.last_order_date)


def compute_item_scores(ranker, inputs):
    """Return [queries, items], by item index."""
    items, scores, *_ = ranker(**convert_to_tensors(inputs))
    return torch.zeros(len(items), KITS * PARTS + 1).scatter(1, items.long(), scores)[:, 1:]


@pytest.mark.parametrize("customer_ids", [BUYERS, VIEWERS])
def test_method_infers_kit_from_one_line_or_three_views(trained_model, serving_data, customer_ids):
    ranked = trained_model.build_predictor().rank_items(
        serving_data, START, [RankerQuery(entry) for entry in customer_ids]
    )
    found = [
        {*skus[:PARTS]} & {*get_kit_skus(entry)}
        for entry, skus in zip(customer_ids, ranked, strict=True)
    ]
    assert sum(map(len, found)) >= 0.9 * PARTS * KITS


def test_ranker_routing_matches_manifest_and_preserves_main_scores(
    main_model, trained_model, serving_data
):
    queries = [
        *map(RankerQuery, ["N1", "V1", "of-5", "of-6", "twice", "C1"]),
        RankerQuery("N1", basket=["P00"]),
    ]
    inputs = encode_inputs(trained_model, serving_data, queries)
    scores, main_scores = (
        compute_item_scores(entry.build_predictor().ranker, inputs)
        for entry in (trained_model, main_model)
    )
    # The order of the candidates changes float32 rounding.
    differs = ((scores - main_scores).abs() > 1e-5).any(1).tolist()
    assert (
        differs
        == trained_model.cold_start_record.select_cold_start_rows(inputs).tolist()
        == [True] * 3 + [False] * 4
    )


def test_exported_scores_are_independent_of_batch(trained_model, serving_data):
    scripted = torch.jit.load(io.BytesIO(trained_model.export_files()[f"{RANKER}/model.pt"]))
    eager = trained_model.build_predictor().ranker
    queries = [
        *map(RankerQuery, ["N1", "V2", "nobody", "C1", "of-5"]),
        RankerQuery("N2", only_new=True),
    ]
    for inputs in build_warm_up_inputs(RANKER)[:2]:
        assert compute_item_scores(scripted, inputs).isfinite().all()
    batched = compute_item_scores(scripted, encode_inputs(trained_model, serving_data, queries))
    for query, scores in zip(queries, batched, strict=True):
        (unbatched,) = compute_item_scores(
            eager, encode_inputs(trained_model, serving_data, [query])
        )
        torch.testing.assert_close(scores, unbatched, atol=1e-3, rtol=1e-3)


def test_popular_items_are_candidates_only_of_unrestricted_cold_requests(
    main_model, selection_result, serving_data
):
    ranker = (
        replace(main_model, cold_start=replace(selection_result, selected_method="mcsr"))
        .build_predictor()
        .ranker
    )
    # Otherwise every SKU of this small catalogue is a candidate.
    ranker.feature_builder.selector.candidate_count = POPULAR_CANDIDATE_COUNT + 1
    queries = [
        RankerQuery("N1"),
        RankerQuery("C1"),
        RankerQuery("N1", candidates=["P00"], only_candidates=True),
    ]
    items = ranker(**convert_to_tensors(encode_inputs(main_model, serving_data, queries)))[0]
    cold, warm, restricted = ({*row} - {0} for row in items.tolist())
    popular = {*ranker.cold_start.popular_candidates.tolist()}
    assert cold > popular and not warm >= popular
    assert (len(cold), len(warm), len(restricted)) == (len(popular) + 1, len(popular) + 1, 1)


def test_selection_returns_best_validation_score_including_main_model(main_model, selection_result):
    assert list(selection_result.scores) == ["main", *METHODS]
    assert (
        selection_result.scores[selection_result.selected_method]
        == max(selection_result.scores.values())
        > 0.5
    )
    main_selected = replace(
        main_model, cold_start=replace(selection_result, selected_method="main")
    )
    assert (
        main_selected.cold_start_record is None
        and main_selected.build_predictor().ranker.cold_start is None
    )


def test_selection_is_skipped_with_few_customers_unless_forced(main_model, selection_result):
    messages = []
    assert (
        run_selection(main_model, "auto", messages.append) is None
        and "a cold-start method needs 150" in messages[0]
    )
    forced = run_selection(main_model, "meta-graph")
    assert forced.record.method == "meta-graph" and list(forced.models) == ["meta-graph"]
    assert forced.scores["meta-graph"] == pytest.approx(selection_result.scores["meta-graph"])


def test_training_targets_exclude_validation_window(main_model):
    sources = selection._generate_task_sources(
        OrderTransitions(main_model.data), main_model.prepared
    )
    targets = pl.concat(rows["target"] for _, rows, _ in sources)
    assert targets.max() < main_model.prepared.validation_snapshot.cutoff


def test_main_model_is_validated_on_its_serving_candidates(
    main_model, selection_result, monkeypatch
):
    monkeypatch.setattr(
        "canship.trainer.ranking.candidates.MIN_RANKED_ITEMS", POPULAR_CANDIDATE_COUNT
    )
    task_set, candidates = build_validation_tasks(main_model, selection_result), []
    scorer = deepcopy(main_model.validation_scorer.scorer)
    scorer.register_forward_pre_hook(lambda _, arguments: candidates.extend(arguments[0].items))
    selection._compute_validation_ndcg(scorer, {}, task_set)
    cutoff = main_model.prepared.validation_snapshot.cutoff
    popular = {*selection_result.graph.select_popular_candidates(cutoff).tolist()}
    assert [{*row.tolist()} == popular for row in candidates] == [False] * 8
    request, batch, *_ = task_set.sampler.build_batch(0, 8)
    unrestricted = batch.items[request.customer["new"][:, 0] == 0].tolist()
    assert {frozenset(row) for row in unrestricted} == {frozenset(popular)}


@pytest.mark.parametrize("name", MODELS)
def test_mcsr_wraps_every_network_without_modifying_it(main_model, selection_result, name):
    dataset, snapshot = main_model.prepared.dataset, main_model.prepared.validation_snapshot
    tasks, graph_features = build_validation_tasks(main_model, selection_result)
    request, batch, labels, _ = tasks.build_batch(0, 8)
    ranker = CandidateScorer(
        MODELS[name](dataset.dimensions),
        dataset.training.features,
        dataset.training.context,
        dataset.training.items,
    ).eval()
    model = build_mcsr(
        MethodInputs(selection_result.graph.get_columns(snapshot.tables), ranker, batch)
    ).eval()
    model.table = graph_features
    with use_seed(0):  # With the initial zero weights, graph embeddings would have no effect.
        torch.nn.init.normal_(model.prior.projection.weight, std=0.3)
    scores = model(request, batch)
    torch.nn.functional.cross_entropy(scores, labels.float()).backward()
    assert any(
        entry.grad is not None and entry.grad.any() for entry in model.prior.ranker.parameters()
    )
    assert all(entry.grad is None for entry in ranker.parameters())
    popular_candidates = selection_result.graph.select_popular_candidates(snapshot.cutoff)
    scripted = torch.jit.script(
        model.prepare_for_export(graph_features, popular_candidates, snapshot.tables)
    )
    torch.testing.assert_close(scripted(request, batch), scores, atol=1e-3, rtol=1e-3)
