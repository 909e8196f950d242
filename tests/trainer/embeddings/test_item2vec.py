import numpy as np
import pytest

from canship.trainer.data.indexing import NO_NEXT_ORDER, index_interactions
from canship.trainer.embeddings.item2vec import EMBEDDING_DIM, Item2Vec
from canship.trainer.item_features import neighbors
from tests.support.histories import (
    KITS,
    PARTS,
    build_kit_orders,
    build_orders,
    build_training_data,
    get_part_sku,
)


def train_item2vec(orders, vector_mode="center"):
    data = build_training_data(orders=orders)
    lines, events = index_interactions(data.interactions, data.id_maps)
    model = Item2Vec(len(data.id_maps.skus), len(lines), vector_mode, 0)
    model.fit_until(lines, events, NO_NEXT_ORDER)
    return data.id_maps.item_index, model.get_vectors()


def build_single_line_orders():
    lines = build_kit_orders().select("customer_id", "sku").rows()
    return build_orders((customer, sku, day, 1) for day, (customer, sku) in enumerate(lines))


@pytest.mark.parametrize(
    "orders",
    [
        build_single_line_orders(),
        build_kit_orders().with_columns(customer_id=None).cast({"customer_id": str}),
    ],
    ids=["sequences only", "orders only"],
)
def test_item2vec_clusters_parts_of_a_kit(orders):
    index, vectors = train_item2vec(orders)
    unit = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    nearest = neighbors.find_nearest_neighbors(unit, PARTS - 1).items
    for kit in range(KITS):
        first, *others = (index[get_part_sku(kit, number)] for number in range(PARTS))
        assert set(nearest[first]) == set(others)


def test_vector_mode_sums_or_concatenates_context_vector():
    center, summed, concatenated = (
        train_item2vec(build_kit_orders(), mode)[1] for mode in ("center", "sum", "concat")
    )
    np.testing.assert_array_equal(concatenated[:, :EMBEDDING_DIM], center)
    np.testing.assert_allclose(summed, center + concatenated[:, EMBEDDING_DIM:])
    assert concatenated[1:, EMBEDDING_DIM:].all() and not concatenated[0].any()
