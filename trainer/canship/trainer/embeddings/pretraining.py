"""The auto-encoder's embeddings, used to initialize id embeddings and as item vectors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from canship.trainer.data.training_data import TrainingData
from canship.trainer.distributed import use_single_thread
from canship.trainer.embeddings.autoencoder import EMBEDDING_DIM, AutoEncoder
from canship.trainer.embeddings.feedback import FeedbackMatrixBuilder

_INITIAL_STEPS, _UPDATE_STEPS = 120, 30


class PretrainedEmbeddings(NamedTuple):
    """Both tables share one basis, sorted by how much of the feedback each axis explains."""

    customers: Tensor
    items: Tensor


@use_single_thread()
def pretrain_embeddings(
    matrices: Sequence[sparse.csr_matrix], seed: int
) -> list[PretrainedEmbeddings]:
    """Fit each of `matrices` [customers, items] in turn, and return the embeddings after each.

    All results use the basis of the first.
    """
    first = matrices[0]
    customer_model, item_model = (AutoEncoder(size, seed) for size in first.shape)
    embeddings = []
    for feedback in matrices:
        step_count = _INITIAL_STEPS if feedback is first else _UPDATE_STEPS
        customer_model.fit(feedback.T.tocsr(), step_count)
        item_model.fit(feedback, step_count)
        embeddings.append((customer_model.get_embeddings(), item_model.get_embeddings()))
    # The two models are independent. This rotation aligns customers with their items.
    customers, items = embeddings[0]
    left, _, right = torch.linalg.svd(customers.T @ torch.from_numpy(first @ items.numpy()))
    return [PretrainedEmbeddings(users @ left, items @ right.T) for users, items in embeddings]


class AutoEncoderItemEmbeddings:
    """Trains incrementally in time order, and has the same interface as Item2Vec."""

    def __init__(self, data: TrainingData, seed: int) -> None:
        self._feedback = FeedbackMatrixBuilder(data)
        item_count = len(data.id_maps.skus)
        self._encoder = AutoEncoder(item_count, seed)
        self._is_seen = np.zeros((item_count, 1), np.bool_)
        rng = np.random.default_rng(seed)
        self._random_vectors = rng.standard_normal((item_count, EMBEDDING_DIM), np.float32)

    def fit_until(self, lines: pl.DataFrame, events: pl.DataFrame, cutoff: int) -> None:
        step_count = _UPDATE_STEPS if self._encoder.get_embeddings().any() else _INITIAL_STEPS
        self._encoder.fit(self._feedback.build_matrix(cutoff), step_count)
        for rows in (lines, events):
            self._is_seen[rows.filter(pl.col("day") < cutoff)["item"].to_numpy()] = True

    def get_vectors(self) -> NDArray[np.float32]:
        """Return [items, EMBEDDING_DIM]. Only unseen items are zero.

        An item in no pair has no embedding, so it gets a random vector, dissimilar to all others.
        """
        vectors = self._encoder.get_embeddings().numpy()
        is_paired = vectors.any(axis=1, keepdims=True)
        return np.where(is_paired, vectors, self._random_vectors * self._is_seen)
