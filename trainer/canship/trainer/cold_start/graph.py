"""Item embeddings from the bipartite customer-item graph.

The graph convolution has no weights between hops. So the hops are precomputed once per cutoff, a
training step reads only its own items' rows, and weights learned at past cutoffs apply to the
current graph.
"""

from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor, nn

from canship.trainer.data.indexing import build_item_matrix
from canship.trainer.data.training_data import TrainingData
from canship.trainer.item_features.tables import ItemFeatureTables

EMBEDDING_DIM = 16  # For both items and customers.
POPULAR_CANDIDATE_COUNT = 32
_FEATURE_NORM = 3.0  # The norm of a hop's vectors, to match the scale of the degree column.


class GraphColumns(NamedTuple):
    """The columns of `InteractionGraph.compute_features` that each type of embedder reads."""

    untyped: range  # Two hops over all edges, and the item's own embedding.
    typed: range  # The item's own embedding, and one hop over each edge type.


class InteractionGraph:
    """An edge connects a customer to an item that they ordered or had an event on."""

    def __init__(self, data: TrainingData) -> None:
        purchases, events = data.interactions.purchases, data.interactions.events
        ordered = purchases.drop_nulls("customer_id").with_columns(kind=pl.lit("order"))
        self._edges = (
            pl.concat(
                rows.lazy().select("customer_id", "sku", "kind", "day")
                for rows in (ordered, events)
            )
            .join(data.id_maps.frame.lazy(), on="sku")
            .select("item", "day", pl.col("customer_id", "kind").rank("dense"))
            .collect()
        )
        self._kinds = self._edges["kind"].unique().sort().to_list()
        self._item_count = len(data.id_maps.skus)

    def get_columns(self, tables: ItemFeatureTables) -> GraphColumns:
        dim = tables.item_embeddings.size(1)
        hop_dim = dim + 1
        end = (2 + len(self._kinds)) * hop_dim + dim
        return GraphColumns(range(2 * hop_dim + dim), range(2 * hop_dim, end))

    def compute_features(self, cutoff: date, tables: ItemFeatureTables) -> Tensor:
        """Return [items, columns] in half precision, from the edges before `cutoff`."""
        edges = self._edges.filter(pl.col("day") < cutoff)
        adjacency, embeddings = self._build_adjacency(edges), tables.item_embeddings.numpy()
        first_hop = _propagate_vectors(adjacency, embeddings)
        second_hop = _propagate_vectors(adjacency, first_hop[:, :-1])
        parts = [first_hop, second_hop, embeddings * _FEATURE_NORM]
        for kind in self._kinds:
            adjacency = self._build_adjacency(edges.filter(kind=kind))
            parts.append(_propagate_vectors(adjacency, embeddings))
        return torch.from_numpy(np.hstack(parts, dtype=np.float16))

    def select_popular_candidates(self, cutoff: date) -> Tensor:
        """Return int32 [POPULAR_CANDIDATE_COUNT]: the highest-degree items, padded with 0.

        A history of one or two lines yields few candidates beyond the current best sellers.
        """
        items = self._edges.filter(pl.col("day") < cutoff)["item"]
        counts = np.bincount(items, minlength=POPULAR_CANDIDATE_COUNT)
        top_items = np.argsort(-counts, kind="stable")[:POPULAR_CANDIDATE_COUNT]
        return torch.from_numpy(top_items * (counts[top_items] > 0)).int()

    def _build_adjacency(self, edges: pl.DataFrame) -> sparse.csr_matrix:
        ones = np.ones(len(edges), np.float32)
        return build_item_matrix(edges, "customer_id", ones, self._item_count).sign()


class GraphEmbedder(nn.Module):
    """Maps graph features to [..., EMBEDDING_DIM + 1]: an embedding, then a bias."""

    def __init__(self, columns: range) -> None:
        super().__init__()
        self.columns = slice(columns.start, columns.stop)
        self.linear = nn.Linear(len(columns), EMBEDDING_DIM + 1)

    def forward(self, graph_features: Tensor) -> Tensor:
        return torch.tanh(self.linear(graph_features[..., self.columns].float()))


def _propagate_vectors(
    adjacency: sparse.csr_matrix, vectors: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Propagate `vectors` from items to customers and back, and center the result.

    An added last column holds the item's log degree relative to the mean degree.
    """
    degrees = adjacency.getnnz(axis=0)[:, None]
    customers = adjacency @ (vectors / np.sqrt(degrees + 1, dtype=np.float32))
    customers /= np.linalg.norm(customers, axis=1, keepdims=True) + 1e-9
    sums = adjacency.T @ customers
    sums -= degrees * sums.sum(axis=0) / max(adjacency.nnz, 1)
    sums *= _FEATURE_NORM / (np.linalg.norm(sums, axis=1, keepdims=True) + 1e-3)
    mean_degree = adjacency.nnz / max(np.count_nonzero(degrees), 1)
    return np.hstack([sums, np.log((degrees + 1) / (mean_degree + 1)) / 2], dtype=np.float32)
