from dataclasses import fields
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
import torch

from canship.cli.sample_data import generate_sample_tables
from canship.core.features.encoding import encode_queries
from canship.core.features.histories import CustomerHistories
from canship.core.features.interactions import read_interactions
from canship.core.settings import Settings
from canship.trainer.data.splitting import (
    TimeWindow,
    build_temporal_split,
)
from canship.trainer.data.tasks import TASKS
from canship.trainer.ranking.batch import CandidateFeatureBuilder
from canship.trainer.ranking.tensors import convert_to_tensors
from canship.trainer.training.dataset import prepare_data
from canship.trainer.training.examples import build_examples, sample_cases
from tests.support.histories import (
    START,
    build_kit_orders,
    build_training_data,
    create_feature_builder,
    ignore_progress,
)
from tests.support.tables import put_tables

CUTOFF = START - timedelta(150)
DATE_COLUMNS = {
    "orders": "ordered_at",
    "events": "occurred_at",
    "reviews": "written_at",
    "stock_history": "day",
    "load_history": "day",
}


@pytest.fixture(scope="module")
def sample_tables():
    return generate_sample_tables(START, scale=0.2)


def shuffle_rows_from(tables, cutoff):
    """Reassign every row dated on or after `cutoff` to another SKU or work center."""
    changed = dict(tables)
    for name, column in DATE_COLUMNS.items():
        key = pl.col("work_center" if name == "load_history" else "sku")
        is_later = pl.col(column).cast(pl.Date) >= cutoff
        changed[name] = tables[name].with_columns(
            pl.when(is_later).then(key.reverse()).otherwise(key)
        )
        assert not changed[name].equals(tables[name])
    return changed


def assert_equal_tables(first, second):
    for name, table in first._asdict().items():
        assert torch.equal(torch.as_tensor(table), torch.as_tensor(getattr(second, name))), name


def test_training_features_ignore_rows_after_cutoff(sample_tables, tmp_path, tiny_encoder):
    settings = Settings(home=tmp_path, text_encoder=tiny_encoder)
    first, second = (
        prepare_data(build_training_data(**tables).select_before(CUTOFF), settings, ignore_progress)
        for tables in (sample_tables, shuffle_rows_from(sample_tables, CUTOFF))
    )
    for part in ("training", "validation"):
        actual, expected = getattr(first.dataset, part), getattr(second.dataset, part)
        for field in fields(actual):
            assert torch.equal(getattr(actual, field.name), getattr(expected, field.name)), (
                field.name
            )
    assert first.dataset.training.supply_signals.any(0).all()
    assert_equal_tables(first.latest_snapshot.tables, second.latest_snapshot.tables)


@pytest.mark.parametrize("embedding", ["item2vec", "autoencoder"])
def test_feature_tables_ignore_rows_after_cutoff(sample_tables, embedding):
    first, second = (
        create_feature_builder(
            build_training_data(**tables), 30, Settings(embedding=embedding)
        ).build_tables(CUTOFF)
        for tables in (sample_tables, shuffle_rows_from(sample_tables, CUTOFF))
    )
    assert_equal_tables(first, second)


def test_network_initialization_ignores_validation_orders():
    original = build_kit_orders()
    cutoff = build_temporal_split(
        build_training_data(orders=original).interactions
    ).validation.cutoff
    is_later, sku = pl.col("ordered_at").dt.date() >= cutoff, pl.col("sku")
    changed = original.with_columns(pl.when(is_later).then(sku.shuffle(0)).otherwise(sku))
    first, second = (
        prepare_data(
            build_training_data(orders=orders), Settings(model="nesvd"), ignore_progress
        ).dataset
        for orders in (original, changed)
    )
    assert torch.equal(first.dimensions.popularity, second.dimensions.popularity)
    assert [*map(torch.equal, first.pretrained_embeddings[0], second.pretrained_embeddings[0])] == [
        True,
        True,
    ]
    assert [*map(torch.equal, first.pretrained_embeddings[1], second.pretrained_embeddings[1])] == [
        False,
        False,
    ]


def test_training_and_serving_features_are_equal(sample_tables, store):
    data = build_training_data(**sample_tables)
    window = TimeWindow(CUTOFF, CUTOFF + timedelta(30))
    tables = create_feature_builder(data, 30, Settings()).build_tables(CUTOFF)
    cases = sample_cases(data, window, np.random.default_rng(0))
    earlier = {
        name: sample_tables[name].filter(pl.col(DATE_COLUMNS[name]).dt.date() < CUTOFF)
        for name in ("orders", "events")
    }
    put_tables(store, units=sample_tables["units"], **earlier)
    with store.begin_read() as transaction:
        stored = read_interactions(transaction)
    histories, served = (
        CustomerHistories(data.id_maps, stored),
        torch.jit.script(CandidateFeatureBuilder(tables)),
    )
    signals = np.zeros((len(data.id_maps.skus), 2), np.float32)
    for task in TASKS:
        task_case = next(entry for entry in cases if entry[0] == task)
        examples = build_examples(data, window, tables, signals, [task_case], with_history=True)
        inputs = encode_queries(histories, [task_case[1].query], stored.last_order_date)
        batch = served(**convert_to_tensors(inputs))[2]
        is_candidate = examples.items > 0
        assert is_candidate.sum() > 10 and torch.equal(
            examples.items[is_candidate], batch.items[is_candidate]
        )
        torch.testing.assert_close(examples.features, batch.features.half())
        torch.testing.assert_close(
            (examples.context, examples.user_embeddings), (batch.context, batch.user_embeddings)
        )
        stored_history = examples.get_batch(torch.tensor([0]), torch.device("cpu"))[0].history
        for name in ("items", "weights", "ratings", "basket"):
            padded, live = getattr(stored_history, name), getattr(batch.history, name)
            torch.testing.assert_close(padded[:, : live.size(1)], live, atol=1e-3, rtol=1e-3)
            assert not padded[:, live.size(1) :].any()
