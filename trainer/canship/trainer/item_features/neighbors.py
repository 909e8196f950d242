"""Item-to-item neighbor lists under several measures. No dense matrix covers all item pairs."""

from typing import NamedTuple

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from scipy import linalg, sparse
from sparse_dot_topn import sp_matmul_topn

from canship.trainer.data.indexing import build_item_matrix, compute_decay_weights

_MAX_ROW_LENGTH = 300  # A longer row is weak evidence for each pair, and has quadratic cost.
_MAX_COUNTED_ORDER_LINES = 3000
_MAX_TERM_ITEMS = 500
_EXACT_SEARCH_ITEMS = 4096
_EASE_ITEMS = 2000
_CHUNK_ROWS = 1024


class ItemNeighbors(NamedTuple):
    items: NDArray[np.int64]  # [items, count], by descending weight, padded with 0.
    weights: NDArray[np.float32]


def find_co_purchase_neighbors(
    lines: pl.DataFrame, item_count: int, today: int, span_days: int, count: int
) -> ItemNeighbors:
    """Return `count` neighbors by cosine over orders, weighting recent and short orders more."""
    lines = lines.filter(pl.col("size").is_between(2, _MAX_ROW_LENGTH))
    decay = compute_decay_weights(lines, today, 3 * span_days)
    weights = decay / np.sqrt(lines["size"].to_numpy(), dtype=np.float32)
    orders = build_item_matrix(lines, "order", np.sqrt(weights), item_count)
    orders = _damp_columns(orders, prior=0.5)
    return _find_top_products(orders.T, orders, count)


def find_ease_neighbors(orders: sparse.csr_matrix, count: int) -> ItemNeighbors:
    """Return the `count` largest EASE weights among the best sellers of `orders` [orders, items].

    These are the associations that no third item explains.
    """
    squares = np.asarray(orders.power(2).sum(axis=0)).ravel()
    top = np.argsort(-squares, kind="stable")[: min(_EASE_ITEMS, np.count_nonzero(squares))]
    neighbors = _create_empty_neighbors(len(squares), count)
    if len(top):
        weights = compute_ease_weights(orders[:, top], 4 * squares[top].mean())
        _store_top_neighbors(neighbors, top, weights)
    return neighbors


def compute_ease_weights(matrix: sparse.csr_matrix, penalty: float) -> NDArray[np.float32]:
    """Regress each item of `matrix` [rows, items] on all others, with L2 `penalty` (Steck, 2019).

    Return [items, items], with a zero diagonal.
    """
    gram = (matrix.T @ matrix).toarray()
    gram[np.diag_indices_from(gram)] += penalty
    weights: NDArray[np.float32] = linalg.inv(gram, overwrite_a=True, assume_a="pos")
    weights /= -np.diag(weights)
    np.fill_diagonal(weights, 0)
    return np.ascontiguousarray(weights)


def find_same_buyer_neighbors(
    history: sparse.csr_matrix, recent: sparse.csr_matrix, count: int
) -> ItemNeighbors:
    """Return `count` items that each item's buyers bought recently.

    `history` and `recent` are both [customers, items].
    """
    is_short = np.diff(history.indptr) <= 2 * _MAX_ROW_LENGTH
    buyers = _damp_columns(history[is_short], 0.1).T
    return _find_top_products(buyers, _damp_columns(recent[is_short], 0.1, 0.3), count)


def find_lexical_neighbors(items: pl.DataFrame, count: int) -> ItemNeighbors:
    """Return `count` neighbors of `items`, by IDF-weighted name words, category and SKU prefix."""
    sku = pl.col("sku")
    words = pl.col("name").fill_null("").str.to_lowercase().str.extract_all(r"\w+")
    prefixes = [pl.format("^{}", sku.str.head(-length)) for length in (1, 2, 3)]
    terms = (
        items.with_row_index("item")
        .slice(1)
        .select("item", term=pl.concat_list(words, pl.format("/{}", "category"), *prefixes))
        .explode("term")
        .drop_nulls()
        .unique()
        .with_columns(items=pl.len().over("term"), term_index=pl.col("term").rank("dense"))
        .filter(pl.col("items") <= _MAX_TERM_ITEMS)
        .sort("item", "term_index")
    )
    idf = np.log1p(len(items) / terms["items"].to_numpy()).astype(np.float32)
    matrix = _damp_columns(build_item_matrix(terms, "term_index", idf, len(items)), prior=1e-9)
    return _find_top_products(matrix.T, matrix, count)


def find_nearest_neighbors(vectors: NDArray[np.float32], count: int) -> ItemNeighbors:
    """Return `count` neighbors by the dot product of `vectors` [items, dim].

    The search is exact up to _EXACT_SEARCH_ITEMS. A larger set is split recursively at the median
    of its first principal component. The cost is then near linear, not quadratic.
    """
    neighbors = _create_empty_neighbors(len(vectors), count)
    groups = [np.flatnonzero(vectors.any(axis=1))]
    while groups:
        members = groups.pop()
        chunk = vectors[members]
        if len(members) > _EXACT_SEARCH_ITEMS:
            axis = np.linalg.eigh(np.cov(chunk.T))[1][:, -1]
            groups += np.array_split(members[np.argsort(chunk @ axis)], 2)
        elif len(members) > 1:
            _store_top_neighbors(neighbors, members, chunk @ chunk.T)
    return neighbors


def count_co_purchases(orders: pl.DataFrame, neighbors: NDArray[np.int64]) -> NDArray[np.int32]:
    """Count the `orders` (order, item) that contain both an item and each of its `neighbors`."""
    orders = orders.filter(pl.len().over("order") <= _MAX_COUNTED_ORDER_LINES)
    ones = np.ones(len(orders), np.float32)
    order_items = build_item_matrix(orders, "order", ones, len(neighbors)).sign()
    item_orders = order_items.T.tocsr()
    counts = []
    for start in range(0, len(neighbors), _CHUNK_ROWS):
        chunk = neighbors[start : start + _CHUNK_ROWS]
        co_counts = item_orders[start : start + _CHUNK_ROWS] @ order_items
        counts.append(co_counts[np.arange(len(chunk))[:, None], chunk].toarray())
    return np.vstack(counts).astype(np.int32)


def _store_top_neighbors(
    neighbors: ItemNeighbors, members: NDArray[np.int64], weights: NDArray[np.float32]
) -> None:
    """`weights` is [members, members]. Only positive off-diagonal entries become neighbors."""
    count = min(neighbors.items.shape[1], len(members))
    top, columns = map(torch.Tensor.numpy, torch.from_numpy(weights).fill_diagonal_(0).topk(count))
    neighbors.items[members, :count] = members[columns] * (top > 0)
    neighbors.weights[members, :count] = top.clip(0)


def _damp_columns(matrix: sparse.csr_matrix, prior: float, power: float = 0.5) -> sparse.csr_matrix:
    """Divide each column by about its norm, so best sellers are not every item's neighbor."""
    squares = np.asarray(matrix.power(2).sum(axis=0)).ravel()
    return matrix @ sparse.diags((squares + prior) ** -power, dtype=np.float32)


def _find_top_products(
    left: sparse.spmatrix, right: sparse.csr_matrix, count: int
) -> ItemNeighbors:
    """Return the `count` largest off-diagonal entries of each row of `left @ right`."""
    neighbors = _create_empty_neighbors(left.shape[0], count)
    top = sp_matmul_topn(left.tocsr(), right.tocsr(), top_n=count + 1, sort=True).tocoo()
    row, item, weight = (array[top.row != top.col] for array in (top.row, top.col, top.data))
    rank = np.arange(len(row)) - np.searchsorted(row, row)
    is_kept = rank < count
    neighbors.items[row[is_kept], rank[is_kept]] = item[is_kept]
    neighbors.weights[row[is_kept], rank[is_kept]] = weight[is_kept]
    return neighbors


def _create_empty_neighbors(item_count: int, count: int) -> ItemNeighbors:
    shape = item_count, count
    return ItemNeighbors(np.zeros(shape, np.int64), np.zeros(shape, np.float32))
