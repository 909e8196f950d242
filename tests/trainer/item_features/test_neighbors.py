import numpy as np

from canship.trainer.item_features import neighbors


def test_partitioned_search_finds_near_duplicates(monkeypatch):
    monkeypatch.setattr(neighbors, "_EXACT_SEARCH_ITEMS", 50)
    rng = np.random.default_rng(0)
    near_duplicates = rng.normal(size=(200, 16)).repeat(2, axis=0) + rng.normal(0, 0.01, (400, 16))
    unit = (near_duplicates / np.linalg.norm(near_duplicates, axis=1, keepdims=True)).astype(
        np.float32
    )
    assert (
        np.mean(neighbors.find_nearest_neighbors(unit, 1).items[:, 0] == np.arange(400) ^ 1) > 0.9
    )
