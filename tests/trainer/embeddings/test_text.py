import sys
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
import torch

from canship.core.dates import to_epoch_day
from canship.core.errors import InvalidInputError
from canship.core.settings import Settings
from canship.trainer.embeddings.text_embeddings import TextEmbeddings
from canship.trainer.embeddings.text_encoder import encode_texts
from canship.trainer.export import SimilarItems
from canship.trainer.item_features.tables import build_similarity_table
from tests.support.histories import (
    START,
    build_kit_orders,
    build_training_data,
    create_feature_builder,
    ignore_progress,
)

ITEMS = "sku,name\nP00,brass valve\nP01,zinc washer\nP02,oily cloth\nFRESH,brass valves"


@pytest.fixture
def settings(tmp_path, tiny_encoder):
    return Settings(home=tmp_path, text_encoder=tiny_encoder)


def test_encoder_caches_each_text(settings):
    messages = []
    first = encode_texts(
        pl.Series(["seal", "a long gasket", "seal"]),
        settings.text_encoder,
        settings.home,
        messages.append,
    )
    second = encode_texts(
        pl.Series(["a long gasket", "nut", "seal"]),
        settings.text_encoder,
        settings.home,
        messages.append,
    )
    assert [message.split()[1] for message in messages] == ["2", "1"]
    np.testing.assert_array_equal(first[[1, 0]], second[[0, 2]])


@pytest.mark.parametrize("directory_exists", [False, True])
def test_text_cache_has_private_permissions(settings, directory_exists):
    directory = settings.home / "cache"
    if directory_exists:
        directory.mkdir()
        directory.chmod(0o755)
    encode_texts(pl.Series(["seal"]), settings.text_encoder, settings.home, ignore_progress)
    assert {path.stat().st_mode & 0o777 for path in directory.iterdir()} == {0o600}
    assert directory.stat().st_mode & 0o777 == (0o755 if directory_exists else 0o700)


def test_encoder_reports_missing_optional_dependency(settings, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    messages = []
    assert (
        encode_texts(pl.Series(["seal"]), settings.text_encoder, settings.home, messages.append)
        is None
    )
    assert "Skipping text embeddings" in messages[0] and "[text]" in messages[0]


def test_encoder_rejects_directory_without_model(tmp_path):
    with pytest.raises(InvalidInputError, match="text_encoder"):
        encode_texts(pl.Series(["seal"]), str(tmp_path), tmp_path, ignore_progress)


def test_review_affects_embedding_from_next_day(settings):
    reviews = "sku,text,written_at\nP01,it broke,2025-01-20 10:00:00"
    data = build_training_data(orders=build_kit_orders(), items=ITEMS, reviews=reviews)
    embeddings = TextEmbeddings(data, settings.text_encoder, settings.home, ignore_progress)
    early, same_day, after = (
        embeddings.compute_vectors(to_epoch_day(date(2025, 1, day))) for day in (1, 20, 21)
    )
    np.testing.assert_array_equal(early, same_day)
    assert np.flatnonzero((after != early).any(axis=1)).tolist() == [data.id_maps.item_index["P01"]]


def test_unordered_sku_has_text_neighbors(settings):
    data = build_training_data(orders=build_kit_orders(), items=ITEMS)
    tables = create_feature_builder(data, 7, settings).build_tables(START + timedelta(60))
    unordered, valve = data.id_maps.item_index["FRESH"], data.id_maps.item_index["P00"]
    assert (
        SimilarItems(build_similarity_table(tables))(torch.tensor([[unordered]]))[0][0, 0] == valve
    )
    assert unordered in tables.neighbors[valve]


@pytest.mark.parametrize(("reviews", "has_text"), [("", False), ("P01,it broke", True)])
def test_item_embeddings_include_text_only_with_reviews(settings, reviews, has_text):
    data = build_training_data(
        orders=build_kit_orders(), items=ITEMS, reviews=f"sku,text\n{reviews}"
    )
    tables = create_feature_builder(data, 7, settings).build_tables(START + timedelta(60))
    assert tables.text_embeddings.any()
    assert (
        torch.equal(
            tables.item_embeddings[:, -tables.text_embeddings.size(1) :], tables.text_embeddings
        )
        == has_text
    )
