"""Compares text encoders on their task: embedding an SKU that has no orders yet.

    python -m benchmarks.accuracy.encoders --data DIR --cutoff DATE ENCODER...

For each top-selling SKU, it measures the share of its ten nearest neighbors by name that are among
its most frequent co-purchases before the cutoff.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.accuracy.harness import create_parser, ignore_progress, load_training_data
from canship.core.dates import to_epoch_day
from canship.trainer.data.indexing import index_interactions
from canship.trainer.embeddings.text_embeddings import TextEmbeddings
from canship.trainer.item_features import neighbors

TOP_ITEM_COUNT = 1000


def main():
    parser = create_parser(__doc__)
    parser.add_argument("encoders", nargs="+")
    options = parser.parse_args()
    data, cutoff = (
        load_training_data(options.data).select_before(options.cutoff),
        to_epoch_day(options.cutoff),
    )
    top_items = (
        data.interactions.purchases["sku"].value_counts().top_k(TOP_ITEM_COUNT, by=["count", "sku"])
    )
    is_top_item = pl.col("sku").is_in(top_items["sku"].implode())
    data = replace(
        data,
        interactions=data.interactions.filter_rows(is_top_item),
        items=data.items.filter(is_top_item),
    )
    lines = index_interactions(data.interactions, data.id_maps)[0]
    co_purchases = neighbors.find_co_purchase_neighbors(
        lines, len(data.indexed_items), cutoff, 365, 20
    ).items
    for name in options.encoders:
        start = time.process_time()
        with tempfile.TemporaryDirectory() as home:
            vectors = TextEmbeddings(data, name, Path(home), ignore_progress).compute_vectors(
                cutoff
            )
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
        nearest = neighbors.find_nearest_neighbors(vectors, 10).items
        precision = (nearest[1:, :, None] == co_purchases[1:, None, :]).any(axis=2).mean()
        print(f"{name:<62}{precision:.3f}   {time.process_time() - start:.0f} s of CPU", flush=True)


if __name__ == "__main__":
    main()
