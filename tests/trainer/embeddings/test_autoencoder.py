from datetime import timedelta

import numpy as np
import pytest
import torch
from scipy import sparse

from canship.core.dates import to_epoch_day
from canship.core.settings import Settings
from canship.trainer.embeddings.autoencoder import CoOccurrenceOperator
from canship.trainer.embeddings.feedback import FeedbackMatrixBuilder
from canship.trainer.embeddings.pretraining import pretrain_embeddings
from canship.trainer.training.dataset import prepare_data
from canship.trainer.training.loop import Trainer
from tests.support.histories import (
    PARTS,
    START,
    build_kit_orders,
    build_orders,
    build_training_data,
    get_kit_skus,
    ignore_progress,
)

DAY = to_epoch_day(START)


def test_co_occurrence_operator_equals_explicit_sum():
    feedback = sparse.random(7, 5, 0.6, "csr", np.float32, np.random.default_rng(0))
    explicit = sum(np.outer(row, row) / row.sum() for row in feedback.toarray() if row.any())
    np.fill_diagonal(explicit, 0)
    assert (CoOccurrenceOperator(feedback) @ torch.eye(5)).numpy() == pytest.approx(
        explicit, abs=1e-6
    )


def test_pretraining_clusters_kit_parts_with_their_buyers():
    data = build_training_data(orders=build_kit_orders(), items="sku\nnever ordered")
    id_maps, feedback = data.id_maps, FeedbackMatrixBuilder(data).build_matrix(DAY + 100)
    ((customers, items),) = pretrain_embeddings([feedback], seed=0)
    for customer in ("C0", "C1", "C13"):
        kit = sorted(id_maps.item_index[sku] for sku in get_kit_skus(customer))
        for embedding in (items[kit[0]], customers[id_maps.customer_index[customer]]):
            assert sorted((items @ embedding).topk(PARTS)[1].tolist()) == kit
    assert not items[[0, id_maps.item_index["never ordered"]]].any() and not customers[0].any()
    assert torch.equal(pretrain_embeddings([feedback], seed=0)[0].items, items)


def test_pretraining_returns_zeros_without_co_occurrences():
    (embeddings,) = pretrain_embeddings([sparse.identity(5, np.float32, "csr")], seed=0)
    assert not embeddings.items.any() and not embeddings.customers.any()


def test_feedback_prefers_ratings_and_excludes_rows_after_cutoff():
    data = build_training_data(
        orders=build_orders(
            [("C", "A", 0, 1), ("C", "A", 1, 9), ("C", "B", 0, 1), ("C", "D", 5, 1)]
        ),
        events=f"customer_id,sku,kind,occurred_at,value\nC,B,rate,{START},10\n"
        f"C,A,rate,{START + timedelta(5)},0",
        reviews=f"sku,text,customer_id,rating,written_at\nD,good,C,90,{START}",
    )
    assert FeedbackMatrixBuilder(data).build_matrix(DAY + 5).toarray().tolist() == [
        [0, 0, 0, 0],
        [0, 1, 0.5, 1.5],
    ]


def test_autoencoder_setting_initializes_any_network():
    data = build_training_data(orders=build_kit_orders())
    settings = Settings(model="dlrm", embedding="autoencoder")
    prepared = prepare_data(data, settings, ignore_progress)
    network = Trainer(
        prepared.dataset, settings, high_regularization=False
    ).best_model.scorer.network
    kit = sorted(data.id_maps.item_index[sku] for sku in get_kit_skus("C0"))
    for table in (network.fields.item_id.weight, prepared.latest_snapshot.tables.item_embeddings):
        assert sorted((table @ table[kit[0]]).topk(PARTS)[1].tolist()) == kit
    default = prepare_data(data, Settings(), ignore_progress)
    assert not torch.equal(
        default.latest_snapshot.tables.item_embeddings,
        prepared.latest_snapshot.tables.item_embeddings,
    )
    assert (
        not default.dataset.pretrained_embeddings and not default.dataset.training.history.numel()
    )
