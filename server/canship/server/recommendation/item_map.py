"""A 2-D t-SNE projection of a model version's item embeddings."""

import numpy as np
import polars as pl

from canship.core.artifacts.bundle import Bundle
from canship.core.artifacts.id_maps import IdMaps
from canship.core.artifacts.signature import ITEM2VEC

MAX_ITEMS = 500
MIN_ITEMS = 5
_SCHEMA = pl.Schema({"sku": pl.String, "x": pl.Float32, "y": pl.Float32})


class ItemMapCache:
    """Never evicts: a map takes seconds to compute and only a few kilobytes to store."""

    def __init__(self) -> None:
        self._by_checksums: dict[tuple[str, ...], pl.DataFrame] = {}

    def get_item_map(self, bundle: Bundle) -> pl.DataFrame:
        """Return the columns sku, x and y, with coordinates in [0, 1], by descending demand."""
        key = tuple(bundle.manifest.checksums.values())
        if key not in self._by_checksums:
            self._by_checksums[key] = _project_embeddings(bundle)
        return self._by_checksums[key]


def _project_embeddings(bundle: Bundle) -> pl.DataFrame:
    from sklearn.manifold import TSNE  # Deferred: the import takes a second.
    from sklearn.preprocessing import minmax_scale

    id_maps = IdMaps.from_bundle(bundle)
    vectors = bundle.load_module(ITEM2VEC).vectors.numpy()  # [items, width]; 0 if untrained.
    by_demand = np.argsort(np.negative(id_maps.daily_demand), kind="stable")
    items = by_demand[vectors.any(axis=1)[by_demand]][:MAX_ITEMS]
    if len(items) < MIN_ITEMS:
        return pl.DataFrame(schema=_SCHEMA)
    layout = TSNE(perplexity=min(30, len(items) / 5), max_iter=500, random_state=0)
    x, y = minmax_scale(layout.fit_transform(vectors[items])).clip(0, 1).T
    return pl.DataFrame([[id_maps.skus[item] for item in items], x, y], _SCHEMA, orient="col")
