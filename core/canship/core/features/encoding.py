"""Queries for the ranker, and their encoding as its input tensors."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from canship.core.artifacts.signature import (
    CUSTOMER_FEATURES,
    INTERACTION_FEATURES,
    MAX_BASKET,
    MAX_CANDIDATES,
    MAX_HISTORY,
    RECENT_ORDERS,
    NamedArrays,
    create_zero_inputs,
)
from canship.core.dates import to_epoch_day
from canship.core.features.histories import LINE_ESTIMATE_DTYPE, CustomerHistories, CustomerHistory

_TODAY, _NEW, _ONLY_CANDIDATES = map(CUSTOMER_FEATURES.index, ("today", "new", "only_candidates"))
_ORDERS, _RETURNS = map(INTERACTION_FEATURES.index, ("orders", "returns"))
_NO_HISTORY = CustomerHistory(
    np.zeros(len(CUSTOMER_FEATURES) + RECENT_ORDERS, np.float32),
    np.zeros(0, np.int32),
    np.zeros((0, len(INTERACTION_FEATURES)), np.float32),
    np.zeros(0, LINE_ESTIMATE_DTYPE),
)


class RankerQuery(NamedTuple):
    """SKUs and customers that are not in the model version's id maps are ignored."""

    customer_id: str
    only_new: bool = False  # Exclude every SKU that the customer has purchased or returned.
    basket: Sequence[str] = ()  # The order in progress. Its SKUs are never returned.
    candidates: Sequence[str] = ()  # Additional SKUs to score; the first MAX_CANDIDATES.
    only_candidates: bool = False
    excluded: Sequence[str] = ()


def encode_queries(
    histories: CustomerHistories, queries: Sequence[RankerQuery], today: date
) -> NamedArrays:
    """Return the ranker's inputs, one row per query. `today` is the newest order's date."""
    item_index, batch_size = histories.id_maps.item_index, len(queries)
    selected = [histories.get_history(query.customer_id) or _NO_HISTORY for query in queries]
    max_length = min(max(len(history.items) for history in selected), MAX_HISTORY)
    inputs = create_zero_inputs(batch_size, _get_padded_length(max_length))
    customer, items, features = inputs["customer"], inputs["history"], inputs["facts"]
    lists: dict[str, dict[int, list[int]]] = {"basket": {}, "extra": {}, "excluded": {}}

    def encode_skus(skus: Sequence[str]) -> list[int]:
        return [item_index[sku] for sku in dict.fromkeys(skus) if sku in item_index]

    for row, (query, history) in enumerate(zip(queries, selected, strict=True)):
        length = min(len(history.items), MAX_HISTORY)
        customer[row] = history.customer
        items[row, :length] = history.items[:length]
        features[row, :length] = history.features[:length]
        if any(query[1:]):  # Any field other than customer_id.
            customer[row, _NEW] = query.only_new
            customer[row, _ONLY_CANDIDATES] = query.only_candidates
            basket = encode_skus(query.basket)
            excluded = encode_skus(query.excluded) + basket[:-MAX_BASKET]
            if query.only_new:
                orders, returns = history.features[:, _ORDERS], history.features[:, _RETURNS]
                excluded += history.items[length:][orders[length:] > 0].tolist()
                excluded += history.items[(returns > 0) & (orders == 0)].tolist()
            lists["basket"][row] = basket[-MAX_BASKET:]
            lists["extra"][row] = encode_skus(query.candidates)[:MAX_CANDIDATES]
            lists["excluded"][row] = excluded
    customer[:, _TODAY] = to_epoch_day(today)
    return inputs | {name: _pad_rows(rows, batch_size) for name, rows in lists.items() if rows}


def _pad_rows(rows: dict[int, list[int]], batch_size: int) -> NDArray[np.int32]:
    padded = np.zeros((batch_size, _get_padded_length(max(map(len, rows.values())))), np.int32)
    for row, items in rows.items():
        padded[row, : len(items)] = items
    return padded


def _get_padded_length(length: int) -> int:
    """Round up to 1, 16, 64, 256 or a multiple of 512: Triton batches only equal shapes."""
    return next((size for size in (1, 16, 64, 256) if length <= size), -(-length // 512) * 512)
