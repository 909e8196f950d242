"""Candidate generation: cheap sources vote for items, and the top ones go to the network.

All work is on the items that a request references, so it does not grow with the catalogue.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from canship.core.artifacts.signature import (
    INTERACTION_FEATURES,
    MAX_BASKET,
    MAX_HISTORY,
    MIN_RANKED_ITEMS,
)
from canship.trainer.item_features.tables import ItemFeatureTables
from canship.trainer.ranking.request import RankerRequest
from canship.trainer.ranking.tensors import lookup_rows, normalize_weights, split_columns

HISTORY_SEED_COUNT = 32


class SeedNeighbors(NamedTuple):
    """The seeds are the history's first items, then the basket."""

    seeds: Tensor  # [B, seeds] item indexes.
    sources: Tensor  # [seeds, 1]: 0 for the history, and 1 for the basket.
    weights: Tensor  # [B, seeds, neighbors]: the neighbor's weight times the seed's.
    candidate_indexes: Tensor  # [B, seeds, neighbors]: the neighbor's candidate column, or C.


class CandidateSet(NamedTuple):
    items: Tensor  # [B, C], padded with 0.
    votes: Tensor  # [B, C]
    is_required: Tensor  # [B, C]
    interactions: dict[str, Tensor]  # [B, C] by feature: zero for an item outside the history.
    basket_interactions: Tensor  # [interaction features, B, basket]
    neighbors: SeedNeighbors


class CandidateSelector(nn.Module):
    def __init__(self, tables: ItemFeatureTables) -> None:
        super().__init__()
        self.neighbors, self.neighbor_weights = tables.neighbors, tables.neighbor_weights
        self.popular_items, self.popular_votes = tables.popular_items, 1.5 * tables.popularity
        self.candidate_count, self.seed_count = MIN_RANKED_ITEMS, HISTORY_SEED_COUNT
        self.interaction_names = list(INTERACTION_FEATURES)
        self.history_votes = 0.003 - 1e-6 * torch.arange(MAX_HISTORY)
        # By seed, for a full history and a full basket.
        self.sources = (torch.arange(self.seed_count + MAX_BASKET) >= self.seed_count).long()[
            :, None
        ]
        self.is_same_source = (self.sources == self.sources.T).float()
        self.source_votes = 1.0 + 2.0 * self.sources[:, 0]

    def forward(
        self, request: RankerRequest, is_purchased: Tensor, required: Tensor, preferred: Tensor
    ) -> CandidateSet:
        """Return the `required` items [B, n], and the items with the most votes.

        A row has `candidate_count` items, and one more for each required item after its first. The
        `preferred` items [B, m] replace those with the fewest votes. Basket and excluded items are
        never candidates. In a request for new items, neither are the history items marked in
        `is_purchased` [B, L]. A row's candidates do not depend on the rest of the batch.
        """
        history, basket = request.history, request.basket
        batch_size, length = history.size(0), history.size(1)
        seeds, sources, weights, neighbor_votes = self._weight_neighbors(request)
        parts = [  # The first three have votes.
            history,
            lookup_rows(self.neighbors, seeds).flatten(1),
            self.popular_items.expand(batch_size, -1),
            required,
            preferred,
            history.new_zeros([batch_size, 1]),
            basket,
            request.excluded,
        ]
        items = torch.cat(parts, 1)
        history_votes = normalize_weights(request.history_weights) + self.history_votes[:length]
        cast_votes = torch.cat(
            [history_votes, neighbor_votes, self.popular_votes.expand(batch_size, -1)], 1
        )
        positions = torch.arange(items.size(1), device=items.device).expand_as(items)
        slots = _assign_slots(items, self.neighbors.size(0))
        (
            history_slots,
            neighbor_slots,
            _,
            required_slots,
            preferred_slots,
            padding_slot,
            basket_slots,
            excluded_slots,
        ) = slots.split([part.size(1) for part in parts], 1)
        votes = cast_votes.new_zeros(items.shape)
        votes.scatter_add_(1, slots.narrow(1, 0, cast_votes.size(1)), cast_votes)

        is_repeat = torch.logical_and(is_purchased, request.customer["new"])
        repeats = torch.where(is_repeat, history_slots, padding_slot)
        blocked = torch.cat([repeats, padding_slot, basket_slots, excluded_slots], 1)
        priorities = votes.scatter(1, preferred_slots, 1e9).scatter_(1, required_slots, torch.inf)
        width = self.candidate_count + required.size(1) - 1
        has_limits = width > self.candidate_count
        priorities, selected = priorities.scatter_(1, blocked, 0.0).topk(width, sorted=has_limits)
        columns, is_kept = positions.narrow(1, 0, width), priorities.to(torch.bool)
        if has_limits:
            is_kept &= columns < self.candidate_count + required[:, 1:].count_nonzero(1)[:, None]

        column_by_slot = torch.full_like(slots, width)
        column_by_slot.scatter_(1, selected, torch.where(is_kept, columns, width))
        neighbor_columns = column_by_slot.gather(1, neighbor_slots).view_as(weights)
        # Each slot's row in `interactions`. Items outside the history get an all-zero row.
        rows = torch.full_like(slots, length)
        rows.scatter_(1, history_slots, positions.narrow(1, 0, length))
        rows = rows.gather(1, torch.cat([selected, basket_slots], 1))
        rows += torch.arange(0, batch_size * (length + 1), length + 1, device=rows.device)[:, None]
        interactions = torch.constant_pad_nd(request.interactions, [0, 0, 0, 1]).flatten(0, 1)
        by_feature = lookup_rows(interactions, rows).permute(2, 0, 1)
        return CandidateSet(
            items=items.gather(1, selected) * is_kept,
            votes=votes.gather(1, selected),
            is_required=priorities == torch.inf,
            interactions=split_columns(
                by_feature.narrow(2, 0, width).contiguous(), self.interaction_names, 0
            ),
            basket_interactions=by_feature.narrow(2, width, basket.size(1)),
            neighbors=SeedNeighbors(seeds, sources, weights, neighbor_columns),
        )

    def _weight_neighbors(self, request: RankerRequest) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the first three fields of SeedNeighbors, and votes [B, seeds × neighbors].

        Each source's seed weights sum to 1, and its votes to its `source_votes`.
        """
        seeds = torch.cat([request.history[:, : self.seed_count], request.basket], 1)
        shares = torch.cat(
            [request.history_weights[:, : self.seed_count], request.basket_weights], 1
        )
        count = seeds.size(1)
        start = self.seed_count + request.basket.size(1) - count
        is_same_source = self.is_same_source.narrow(0, start, count).narrow(1, start, count)
        shares = shares / shares.mm(is_same_source).clamp_(min=1e-12)
        weights = lookup_rows(self.neighbor_weights, seeds).mul_(shares.unsqueeze(2))
        totals = weights.sum(2).mm(is_same_source).clamp_(min=1e-12)
        votes = weights * (self.source_votes.narrow(0, start, count) / totals).unsqueeze(2)
        return seeds, self.sources.narrow(0, start, count), weights, votes.flatten(1)


def _assign_slots(items: Tensor, item_count: int) -> Tensor:
    """Map each column of `items` [B, n] to one representative column with the same item."""
    columns = torch.arange(items.size(1), dtype=torch.int32, device=items.device)
    # Only the cells just written are read, so the table needs no initialization.
    table = columns.new_empty([items.size(0), item_count])
    return table.scatter_(1, items, columns.expand_as(items)).gather(1, items).long()
