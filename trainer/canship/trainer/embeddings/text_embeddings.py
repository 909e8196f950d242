"""One text embedding per item, from its name, category and reviews."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from canship.trainer.data.training_data import TrainingData
from canship.trainer.embeddings.text_encoder import encode_texts

EMBEDDING_DIM = 32
MAX_REVIEWS = 100  # Per SKU, newest first.


class TextEmbeddings:
    """Reduced to EMBEDDING_DIM by PCA. With no text or no encoder, every vector is a single 0."""

    def __init__(
        self,
        data: TrainingData,
        encoder_name: str,
        home: Path,
        report_progress: Callable[[str], None],
    ) -> None:
        self._item_count = len(data.indexed_items)
        title = pl.concat_str("name", "category", separator=", ", ignore_nulls=True)
        titles = data.indexed_items.select(item=pl.int_range(pl.len(), dtype=pl.Int32), text=title)
        review_day = pl.col("written_at").dt.date().cast(pl.Int32)
        reviews = (
            data.reviews.join(data.id_maps.frame, on="sku")
            .sort("written_at", "item", "text")
            .filter(pl.int_range(pl.len()).reverse().over("item") < MAX_REVIEWS)
            .select("item", "text", day=review_day, is_review=True)
        )
        self._texts = pl.concat([titles, reviews], how="diagonal").filter(pl.col("text") != "")
        vectors = encode_texts(self._texts["text"], encoder_name, home, report_progress)
        self._vectors = np.zeros((len(self._texts), 1), np.float32)
        self.has_reviews = vectors is not None and self._texts["is_review"].any()
        if vectors is not None:
            centered = vectors - vectors.mean(axis=0)
            components = np.linalg.eigh(centered.T @ centered)[1]
            self._vectors = centered @ components[:, -EMBEDDING_DIM:]

    def compute_vectors(self, cutoff: int) -> NDArray[np.float32]:
        """Return [items, dim]: the title's vector plus the mean of the reviews before `cutoff`."""
        is_visible = (pl.col("day") < cutoff).fill_null(True)
        weight = is_visible / is_visible.sum().over("item", "is_review").clip(1)
        weights = self._texts.select(weight).to_numpy().astype(np.float32)
        sums = np.zeros((self._item_count, self._vectors.shape[1]), np.float32)
        np.add.at(sums, self._texts["item"].to_numpy(), self._vectors * weights)
        return sums
