from copy import deepcopy

import numpy as np
import polars as pl

from canship.trainer.embeddings.sku2vec import SKU2Vec

FAMILIES, MEMBERS = 6, 5
ITEMS = FAMILIES * MEMBERS + 2  # One occurs only in a single-line order, and one in none.
UNPAIRED, UNSOLD = ITEMS - 2, ITEMS - 1


def build_family_lines():
    rng = np.random.default_rng(0)
    rows = [
        (order, order // 60, order % FAMILIES * MEMBERS + member)
        for order in range(600)
        for member in rng.choice(MEMBERS, 3, replace=False)
    ]
    return pl.DataFrame([*rows, (600, 0, UNPAIRED)], ["order", "day", "item"], orient="row")


LINES = build_family_lines()
EVENTS = LINES.rename({"order": "customer"})


def train_sku2vec(lines=LINES, events=None, categories=(None,) * ITEMS, cutoff=10):
    model = SKU2Vec(pl.Series(categories, dtype=pl.String), len(LINES), 0)
    model.fit_until(lines, EVENTS.clear() if events is None else events, cutoff)
    return model


def find_nearest_families(vectors):
    unit = vectors[:UNSOLD] / np.linalg.norm(vectors[:UNSOLD], axis=1, keepdims=True)
    return ((unit @ unit.T - 2 * np.eye(UNSOLD)).argmax(axis=1) // MEMBERS).tolist()


def test_sku2vec_clusters_items_ordered_or_viewed_together():
    for model in (train_sku2vec(), train_sku2vec(LINES.clear(), EVENTS)):
        assert find_nearest_families(model.get_vectors())[:UNPAIRED] == [
            n // MEMBERS for n in range(UNPAIRED)
        ]
        assert not model.get_vectors()[UNSOLD].any()


def test_sku2vec_embeds_unpaired_item_by_category():
    for family in (1, 4):
        categories = [*(str(item // MEMBERS) for item in range(UNPAIRED)), str(family), None]
        assert (
            find_nearest_families(train_sku2vec(categories=categories).get_vectors())[UNPAIRED]
            == family
        )


def test_sku2vec_ignores_rows_after_cutoff_and_copies_train_independently():
    model = train_sku2vec(cutoff=5)
    before = model.get_vectors()
    assert np.array_equal(
        before, train_sku2vec(LINES.filter(pl.col("day") < 5), cutoff=5).get_vectors()
    )
    copy = deepcopy(model)
    copy.fit_until(LINES, EVENTS.clear(), 10)
    assert not np.allclose(copy.get_vectors(), before)
    assert np.array_equal(model.get_vectors(), before)
