"""The contract of every ranking network."""

import asyncio
import io
import re
from dataclasses import replace
from datetime import datetime
from functools import cache
from pathlib import Path

import pytest
import torch
from typer.testing import CliRunner

from canship.cli.main import app
from canship.core.artifacts.bundle import TrainingRecord
from canship.core.artifacts.repository import ModelRepository
from canship.core.artifacts.signature import RANKER, build_warm_up_inputs
from canship.core.features.encoding import RankerQuery, encode_queries
from canship.core.features.histories import CustomerHistories
from canship.core.settings import Settings
from canship.server.inference.cuda_graphs import (
    GRAPH_SHAPES,
    copy_padded_inputs,
    copy_unpadded_outputs,
    create_padded_inputs,
)
from canship.server.inference.triton_client import TritonClient
from canship.trainer.models import MODELS
from canship.trainer.ranking.batch import CandidateFeatureBuilder
from canship.trainer.trained_model import TrainedModel
from canship.trainer.training.dataset import prepare_data
from canship.trainer.training.loop import fit_scorer
from tests.support.histories import (
    PARTS,
    START,
    build_kit_orders,
    build_training_data,
    get_kit_skus,
    ignore_progress,
)
from tests.support.tables import parse_frame
from tests.support.triton import start_triton

QUERIES = [
    RankerQuery("C1"),
    RankerQuery("C2", only_new=True),
    RankerQuery("nobody"),
    RankerQuery("nobody", basket=["P00", "unknown"], excluded=["P01"]),
    RankerQuery("C3", candidates=["unknown"], only_candidates=True),
    RankerQuery("C4", candidates=["never ordered"], only_candidates=True),
]
MODEL_FILE = f"{RANKER}/model.pt"

every_model = pytest.mark.parametrize("name", MODELS)


@cache
def prepare_shared_data():
    data = replace(
        build_training_data(orders=build_kit_orders(), items="sku\nnever ordered"),
        customers=parse_frame("customers", "customer_id,segment,region\nC1,trade,\nC2,,north"),
    )
    return data, prepare_data(data, Settings(), ignore_progress, models=list(MODELS))


@cache
def train_network(name):
    data, prepared = prepare_shared_data()
    return TrainedModel(
        data,
        prepared,
        *fit_scorer(prepared.dataset, Settings(model=name, max_epochs=1), ignore_progress),
    )


@cache
def export_network(name):
    return train_network(name).export_files()


def load_scripted_ranker(name, device="cpu"):
    return torch.jit.load(io.BytesIO(export_network(name)[MODEL_FILE]), device)


def encode_inputs(queries):
    data = prepare_shared_data()[0]
    return encode_queries(
        CustomerHistories(data.id_maps, data.interactions),
        queries,
        data.interactions.last_order_date,
    )


@torch.inference_mode()
def run_module(module, inputs, device="cpu"):
    return module(**{name: torch.as_tensor(array, device=device) for name, array in inputs.items()})


def map_scores_by_item(items, scores, *_):
    """Return {item: score} for each row, since items with nearly equal scores may swap ranks."""
    rows = zip(items.tolist(), scores.tolist(), strict=True)
    return [dict(zip(*row, strict=True)) for row in rows]


def approximate_rows(rows, device="cpu"):
    # Features relative to the best candidate magnify a GPU's rounding when all are near zero.
    return [pytest.approx(row, abs=1e-4 if device == "cpu" else 0.02) for row in rows]


@every_model
def test_network_learns_synthetic_pattern(name):
    customers, model = [f"C{number}" for number in range(24)], train_network(name)
    cutoff = model.prepared.latest_snapshot.cutoff
    ranked = model.build_predictor().rank_items(
        model.data, cutoff, [RankerQuery(entry) for entry in customers]
    )
    found = [
        len({*skus[:PARTS]} & {*get_kit_skus(entry)})
        for entry, skus in zip(customers, ranked, strict=True)
    ]
    assert sum(found) >= 0.9 * PARTS * len(customers)


@every_model
def test_ranker_handles_unknown_customers_and_items(name):
    items, scores, *_ = run_module(
        train_network(name).build_predictor().ranker, encode_inputs(QUERIES)
    )
    index = prepare_shared_data()[0].id_maps.item_index
    assert scores.isfinite().all() and (items[:4, :10] > 0).all()
    purchased = prepare_shared_data()[0].interactions.purchases.filter(customer_id="C2")["sku"]
    assert len(purchased) and not {index[sku] for sku in purchased} & {*items[1].tolist()}
    assert not {index["P00"], index["P01"]} & {*items[3].tolist()}
    assert not items[4].any()
    assert items[5][items[5] > 0].tolist() == [index["never ordered"]]


@every_model
@pytest.mark.parametrize("device", ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def test_scores_are_independent_of_batch_and_device(name, device):
    eager = train_network(name).build_predictor().ranker
    unbatched = [
        map_scores_by_item(*run_module(eager, encode_inputs([query])))[0] for query in QUERIES
    ]
    batched = map_scores_by_item(
        *run_module(load_scripted_ranker(name, device), encode_inputs(QUERIES), device)
    )
    assert batched == approximate_rows(unbatched, device)


@every_model
def test_torchscript_scores_match_eager_module(name):
    module, eager = load_scripted_ranker(name), train_network(name).build_predictor().ranker
    for inputs in (build_warm_up_inputs(RANKER)[0], encode_inputs(QUERIES)):
        torch.testing.assert_close(run_module(module, inputs), run_module(eager, inputs))


@every_model
def test_gpu_path_reads_no_tensor_value_on_host(name):
    """A meta tensor has only a shape, so any operation that depends on its values raises."""
    inputs = create_padded_inputs(*GRAPH_SHAPES[0], "meta")
    with torch.inference_mode(), torch.jit.optimized_execution(False):
        outputs = load_scripted_ranker(name, "meta")(*inputs)
    assert [output.shape[:2] for output in outputs] == [(8, 143)] * 4


@every_model
def test_gpu_path_ranks_padded_inputs_like_cpu_path(name):
    ranker = train_network(name).build_predictor().ranker
    inputs = list(map(torch.from_numpy, encode_inputs(QUERIES).values()))
    padded = [tensor + 1 for tensor in create_padded_inputs(*GRAPH_SHAPES[0], "cpu")]
    copy_padded_inputs(inputs, padded)
    with torch.inference_mode():
        expected = ranker(*inputs)
        actual = copy_unpadded_outputs(inputs, padded, ranker.rank_with_fixed_shapes(padded))
    assert [output.shape for output in actual] == [output.shape for output in expected]
    assert map_scores_by_item(*actual) == approximate_rows(map_scores_by_item(*expected))


class CombinedRanker(torch.nn.Module):
    """All exported rankers as one version, since Triton starts a process for each version."""

    def __init__(self):
        super().__init__()
        self.rankers = torch.nn.ModuleList(map(load_scripted_ranker, MODELS))

    def forward(self, customer, history, facts, basket, extra, excluded):
        ranked = [
            entry(customer, history, facts, basket, extra, excluded) for entry in self.rankers
        ]
        return (
            torch.cat([entry[0] for entry in ranked], 1),
            torch.cat([entry[1] for entry in ranked], 1),
            torch.cat([entry[2] for entry in ranked], 1),
            torch.cat([entry[3] for entry in ranked], 1),
        )


@pytest.fixture(scope="module")
def triton_outputs(tmp_path_factory):
    """The outputs for QUERIES, by model."""
    home = tmp_path_factory.mktemp("rankers")
    repository = ModelRepository(home / "model_repository")
    torch.jit.save(torch.jit.script(CombinedRanker()), content := io.BytesIO())
    record = TrainingRecord(
        model="all",
        trained_at=datetime(2026, 3, 1),
        newest_order=START,
        parameters=0,
        settings={},
        scores={},
    )
    repository.activate_version(
        repository.publish_version(
            export_network("dsc-ncf") | {MODEL_FILE: content.getvalue()}, record
        )
    )

    async def request_scores(address):
        client = TritonClient(Settings(home=home, triton=address, triton_timeout_seconds=60))
        try:
            return await client.score_batch(RANKER, 1, encode_inputs(QUERIES))
        finally:
            await client.close()

    with start_triton(home) as address:
        outputs = asyncio.run(request_scores(address))
    parts = (torch.tensor(output).chunk(len(MODELS), 1) for output in outputs)
    return dict(zip(MODELS, zip(*parts, strict=True), strict=True))


@every_model
def test_triton_scores_match_eager_module(name, triton_outputs):
    eager = run_module(train_network(name).build_predictor().ranker, encode_inputs(QUERIES))
    assert map_scores_by_item(*triton_outputs[name]) == approximate_rows(map_scores_by_item(*eager))


def test_retrieved_items_are_candidates_unless_excluded():
    tables, index = (
        prepare_shared_data()[1].latest_snapshot.tables,
        prepare_shared_data()[0].id_maps.item_index,
    )
    retrieved = [index["never ordered"], index["P01"]]
    builder = CandidateFeatureBuilder(
        tables, lambda user_embeddings, _: torch.tensor(retrieved).expand(len(user_embeddings), -1)
    )
    builder.selector.candidate_count = 5
    candidates = run_module(builder, encode_inputs(QUERIES[2:5]))[1]
    items = candidates.items.tolist()
    assert [[item in row for item in retrieved] for row in items] == [[1, 1], [1, 0], [1, 1]]
    assert not candidates.is_required.any()  # So a request for only its candidates omits them.
    assert len({*items[0]} - {0}) == 5
    assert train_network("dssm").build_predictor().ranker.feature_builder.retriever is not None


@every_model
def test_network_name_is_in_docs_and_help(name):
    assert f"`{name}`" in (Path(__file__).parents[3] / "docs" / "rankers.md").read_text()
    assert name in re.findall(r"[\w-]+", CliRunner().invoke(app, ["train", "--help"]).stdout)
