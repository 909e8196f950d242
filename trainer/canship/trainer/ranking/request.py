"""The ranker's inputs, unpacked by name."""

from typing import NamedTuple

from torch import Tensor


class RankerRequest(NamedTuple):
    customer: dict[str, Tensor]  # [B, 1] for each customer feature.
    order_ages: Tensor  # [B, RECENT_ORDERS] in days, newest first, padded with -1.
    history: Tensor  # [B, L] item indexes.
    interactions: Tensor  # [B, L, interaction features]
    history_weights: Tensor  # [B, L]: the time-decayed weight of each history item.
    basket: Tensor  # [B, n] item indexes, as is `excluded`.
    basket_weights: Tensor  # [B, n]: 1 for an item, and 0 for padding.
    excluded: Tensor


def select_request_rows(request: RankerRequest, rows: Tensor) -> RankerRequest:
    return RankerRequest(
        {name: column.index_select(0, rows) for name, column in request.customer.items()},
        request.order_ages.index_select(0, rows),
        request.history.index_select(0, rows),
        request.interactions.index_select(0, rows),
        request.history_weights.index_select(0, rows),
        request.basket.index_select(0, rows),
        request.basket_weights.index_select(0, rows),
        request.excluded.index_select(0, rows),
    )
