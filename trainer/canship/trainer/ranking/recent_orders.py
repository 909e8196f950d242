"""Features from which of the customer's recent orders contained each candidate."""

import torch
from torch import Tensor, nn

from canship.core.artifacts.signature import INTERACTION_FEATURES, RECENT_ORDERS
from canship.trainer.item_features.tables import PERIOD_COUNT, ItemFeatureTables
from canship.trainer.ranking.candidates import CandidateSet
from canship.trainer.ranking.request import RankerRequest
from canship.trainer.ranking.tensors import compute_decay, lookup_rows, normalize_weights

PATTERN_FEATURES = (
    *("long_decay", "short_decay", "in_large_orders", "in_small_orders"),
    *("in_last", "in_second_last", "in_third_last", "in_year_ago", "in_similar", "in_most_similar"),
)
EXPOSURE_FEATURES = (
    *("expected", "expected_recent", "missed_exposure"),
    *("lift", "lift_recent", "demand_ratio"),
)


class RecentOrderFeatures(nn.Module):
    """In shapes, R is RECENT_ORDERS, newest first."""

    def __init__(self, tables: ItemFeatureTables) -> None:
        super().__init__()
        self.period_shares = tables.period_shares
        self.span_days, self.last_day = tables.span_days, tables.last_day
        self.pattern_column = INTERACTION_FEATURES.index("pattern")
        lag = torch.arange(RECENT_ORDERS)
        self.bits = (1 << lag).int()[:, None]
        self.decays = torch.tensor([[0.9], [0.65], [0.85], [0.85]]) ** lag
        self.last_orders = torch.eye(3, RECENT_ORDERS)
        self.exposure_decays = torch.tensor([[0.93], [0.6]]) ** lag
        self.exposure_floors = torch.tensor([0.01, 0.01, 0.02]).view(3, 1, 1)
        self.period_selectors = torch.eye(PERIOD_COUNT)

    def forward(self, request: RankerRequest, candidates: CandidateSet) -> tuple[Tensor, Tensor]:
        """Return [PATTERN_FEATURES, B, C] and [EXPOSURE_FEATURES, B, C]."""
        column = self.pattern_column
        patterns = candidates.interactions["pattern"].int()
        parts = [
            patterns,
            ~patterns & (patterns - 1),  # The orders since the last one with the item.
            request.interactions.select(2, column).int(),
            candidates.basket_interactions[column].int(),
        ]
        bits = (torch.cat(parts, 1).unsqueeze(1) & self.bits).clamp_(max=1).float()
        in_order, is_missed, history, basket = bits.split([part.size(1) for part in parts], 2)
        sizes = history.sum(2)
        return (
            self._compute_pattern_features(request, in_order, sizes, basket.sum(2)),
            self._compute_exposure_features(request, candidates.items, in_order, is_missed, sizes),
        )

    def _compute_pattern_features(
        self, request: RankerRequest, in_order: Tensor, sizes: Tensor, basket_overlap: Tensor
    ) -> Tensor:
        """Return weighted sums over the orders marked in `in_order` [B, R, C].

        `sizes` [B, R] counts each order's lines, and `basket_overlap` those also in the basket.
        """
        is_order, padded_sizes = (request.order_ages >= 0.0).float(), sizes + 1.0
        basket_size = request.basket_weights.sum(1, keepdim=True).clamp_(min=1.0)
        similarity = basket_overlap * torch.rsqrt(padded_sizes * basket_size)
        squared = similarity * similarity
        decayed = torch.stack([is_order, is_order, sizes, is_order / padded_sizes], 1) * self.decays
        others = [
            compute_decay((request.order_ages - 350.0).abs_(), 30.0),
            similarity,
            squared / squared.sum(1, keepdim=True).add_(0.01),
        ]
        last_orders = self.last_orders.expand(sizes.size(0), -1, -1)
        weights = torch.cat([normalize_weights(decayed), last_orders, torch.stack(others, 1)], 1)
        return weights.bmm(in_order).transpose(0, 1)

    def _compute_exposure_features(
        self,
        request: RankerRequest,
        items: Tensor,
        in_order: Tensor,
        is_missed: Tensor,
        sizes: Tensor,
    ) -> Tensor:
        """Compare the purchases of `items` with those expected from orders of those days and sizes.

        A best seller that was skipped ten times is less likely than an item launched since.
        """
        by_period = lookup_rows(self.period_shares, items).transpose(1, 2)
        # Periods count back from the training cutoff, however long the version has been serving.
        ages = request.order_ages - (request.customer["today"] - self.last_day).relu_()
        periods = ages.mul_(2 / self.span_days).clamp_(0, by_period.size(1) - 1).long()
        shares = lookup_rows(self.period_selectors, periods).bmm(by_period)
        probabilities = 1.0 - (shares * -sizes.unsqueeze(2)).exp_()
        decays = self.exposure_decays.expand(sizes.size(0), -1, -1)
        expected, observed = [
            decays.bmm(values).transpose(0, 1) for values in [probabilities, in_order]
        ]
        missed = probabilities.mul_(is_missed).sum(1).unsqueeze(0)
        order_count = in_order.sum(1)
        mean_share = shares.mul_(in_order).sum(1) / order_count.clamp(min=1.0)
        share_ratio = mean_share.add_(1e-5) / (by_period.select(1, 0) + 1e-5)
        return torch.cat(
            [
                torch.cat([expected, missed]).add_(self.exposure_floors),
                (observed + 0.3) / (expected + 0.3),
                torch.where(order_count.to(torch.bool), share_ratio, 1.0).unsqueeze(0),
            ]
        ).log_()
