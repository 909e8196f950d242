"""Selects the reason for each candidate, from exact counts.

Each applicable reason is packed into one integer key, so the best one is the maximum. From the
highest bits down, a key holds the priority, the strength, the ReasonCode and its two arguments.
"""

import torch
from torch import Tensor, nn

from canship.core.features.reasons import ReasonCode
from canship.trainer.item_features.tables import (
    NEIGHBOR_COUNT,
    NEIGHBOR_KINDS,
    ItemFeatureTables,
    OrderCounts,
)
from canship.trainer.ranking.candidates import CandidateSet
from canship.trainer.ranking.tensors import lookup_rows

MIN_CO_PURCHASES = 3
_PRIORITY_SHIFT, _STRENGTH_SHIFT, _CODE_SHIFT, _FIRST_SHIFT = 59, 51, 48, 24
_MAX_STRENGTH, _MAX_CODE, _MAX_ARGUMENT = 2**8 - 1, 2**3 - 1, 2**24 - 1
# In ascending priority.
_DEMAND, _SIMILAR, _BASKET_SIMILAR, _PAIRED, _VIEWED, _ORDERED, _DUE, _BASKET_PAIRED = range(1, 9)


class ReasonSelector(nn.Module):
    def __init__(self, tables: ItemFeatureTables, counts: OrderCounts) -> None:
        super().__init__()
        recent, previous = counts.recent, counts.previous
        is_rising = (recent >= 1.5 * previous) & (recent >= previous + 3)
        code = torch.where(recent > 0, ReasonCode.POPULAR, ReasonCode.IN_CATALOGUE)
        code = torch.where(is_rising, ReasonCode.RISING_DEMAND, code)
        self.demand_keys = _pack_keys(_DEMAND, code, recent, previous * is_rising)

        assert NEIGHBOR_KINDS[:2] == ("co_purchase", "embedding")
        weights = tables.neighbor_weights[:, : 2 * NEIGHBOR_COUNT]
        seeds = torch.arange(len(weights))[:, None].expand(-1, NEIGHBOR_COUNT)
        paired = _pack_keys(_PAIRED, ReasonCode.ORDERED_WITH, seeds, counts.co_purchases)
        paired *= counts.co_purchases >= MIN_CO_PURCHASES
        keys = torch.cat([paired, _pack_keys(_SIMILAR, ReasonCode.SIMILAR_TO, seeds)], 1)
        strengths = (weights.clamp(max=1) * _MAX_STRENGTH).long() << _STRENGTH_SHIFT
        # A negative key is no reason, even with the basket's priority added.
        self.neighbor_keys = torch.where((keys > 0) & (weights > 0), keys + strengths, -(2**62))
        increments = torch.tensor([_BASKET_PAIRED - _PAIRED, _BASKET_SIMILAR - _SIMILAR])
        self.basket_increments = increments.repeat_interleave(NEIGHBOR_COUNT) << _PRIORITY_SHIFT

        self.viewed_key = _pack_keys(_VIEWED, ReasonCode.LOOKED_AT)
        self.ordered_key = _pack_keys(_ORDERED, ReasonCode.ORDERED_BEFORE)
        self.due_key = _pack_keys(_DUE, ReasonCode.DUE_FOR_REORDER)
        self.first_unit, self.max_argument = 1 << _FIRST_SHIFT, float(_MAX_ARGUMENT)
        self.shifts = torch.tensor([_CODE_SHIFT, _FIRST_SHIFT, 0]).view(3, 1, 1)
        self.masks = torch.tensor([_MAX_CODE, _MAX_ARGUMENT, _MAX_ARGUMENT]).view(3, 1, 1)

    def forward(self, candidates: CandidateSet, today: Tensor, order: Tensor) -> Tensor:
        """Return [B, C, 3]: a code and two arguments, for the candidate columns in `order`."""
        keys = torch.maximum(
            self.demand_keys.take(candidates.items),
            self._pack_own_keys(candidates.interactions, today),
        )
        seeds, sources, _, columns = candidates.neighbors
        neighbor_keys = lookup_rows(self.neighbor_keys, seeds).add_(
            sources * self.basket_increments
        )
        columns = columns.narrow(2, 0, neighbor_keys.size(2))
        keys = torch.constant_pad_nd(keys, [0, 1])  # For the neighbors that are not candidates.
        keys.scatter_reduce_(1, columns.flatten(1), neighbor_keys.flatten(1), "amax")
        return ((keys.gather(1, order) >> self.shifts) & self.masks).int().permute(1, 2, 0)

    def _pack_own_keys(self, interactions: dict[str, Tensor], today: Tensor) -> Tensor:
        """Return the keys from the customer's orders and events. With none, the priority is 0."""
        orders, gap = interactions["orders"], interactions["usual_gap"].round()
        views, is_purchased = interactions["views"] + interactions["carts"], orders.to(torch.bool)
        day = torch.where(is_purchased, interactions["last_day"], interactions["event_day"])
        age = (today - day).relu_()
        is_due = (orders >= 3.0) & (age >= gap) & (age <= 3.0 * gap)
        count = torch.where(is_due, gap, torch.where(is_purchased, orders, views))
        keys = torch.where(is_purchased, self.ordered_key, self.viewed_key * views.to(torch.bool))
        keys = torch.where(is_due, self.due_key, keys).add_(age.long())
        return keys.add_(count.clamp_(max=self.max_argument).long(), alpha=self.first_unit)


def _pack_keys(
    priority: int, code: Tensor | int, first: Tensor | int = 0, second: Tensor | int = 0
) -> Tensor:
    code, first, second = (
        torch.as_tensor(field).long().clamp(max=_MAX_ARGUMENT) for field in (code, first, second)
    )
    return (priority << _PRIORITY_SHIFT) + (code << _CODE_SHIFT) + (first << _FIRST_SHIFT) + second
