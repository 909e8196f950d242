"""Turns the ranker's input tensors into the batch that a network scores."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from canship.core.artifacts.signature import CUSTOMER_FEATURES, INTERACTION_FEATURES
from canship.trainer.item_features.tables import NEIGHBOR_COUNT, NEIGHBOR_KINDS, ItemFeatureTables
from canship.trainer.ranking import pair_features
from canship.trainer.ranking.candidates import CandidateSelector, CandidateSet
from canship.trainer.ranking.recent_orders import RecentOrderFeatures
from canship.trainer.ranking.request import RankerRequest
from canship.trainer.ranking.tensors import compute_decay, lookup_rows, split_columns, trim_padding


class HistoryBatch(NamedTuple):
    """Each request's own items. In training L is 0, unless a network sets `uses_history`."""

    items: Tensor  # [B, L] item indexes, by descending weight, padded with 0.
    weights: Tensor  # [B, L]: the time-decayed weight of each item.
    ratings: Tensor  # [B, L]: 0 for none.
    basket: Tensor  # [B, lines]
    table: Tensor  # [rows, dim]: see `lookup_embeddings`.
    table_offsets: Tensor  # [B, 1]


def lookup_embeddings(history: HistoryBatch, items: Tensor) -> Tensor:
    """Return [B, n, dim]: the embeddings of `items` [B, n] as of each request's cutoff."""
    rows = (items + history.table_offsets).to(history.table.device)
    return lookup_rows(history.table, rows).to(items.device)


class CandidateBatch(NamedTuple):
    """The input of every network: B requests with C candidates each."""

    features: Tensor  # [B, C, features]. The first is the purchase frequency.
    context: Tensor  # [B, context features]
    item_embeddings: Tensor  # [B, C, dim]
    user_embeddings: Tensor  # [B, 2, dim]: the mean embedding of the history, and of the basket.
    items: Tensor  # [B, C] item indexes.
    customers: Tensor  # [B] customer indexes.
    history: HistoryBatch


def select_batch_rows(batch: CandidateBatch, rows: Tensor) -> CandidateBatch:
    items, weights, ratings, basket, table, table_offsets = batch.history
    return CandidateBatch(
        batch.features.index_select(0, rows),
        batch.context.index_select(0, rows),
        batch.item_embeddings.index_select(0, rows),
        batch.user_embeddings.index_select(0, rows),
        batch.items.index_select(0, rows),
        batch.customers.index_select(0, rows),
        HistoryBatch(
            items.index_select(0, rows),
            weights.index_select(0, rows),
            ratings.index_select(0, rows),
            basket.index_select(0, rows),
            table,
            table_offsets.index_select(0, rows),
        ),
    )


class CandidateFeatureBuilder(nn.Module):
    tables: ItemFeatureTables

    def __init__(self, tables: ItemFeatureTables, retriever: nn.Module | None = None) -> None:
        """`retriever` is the result of the network's `precompute_tables`."""
        super().__init__()
        self.tables = tables
        self.retriever = retriever
        self.selector = CandidateSelector(tables)
        self.recent_orders = RecentOrderFeatures(tables)
        self.customer_feature_names = list(CUSTOMER_FEATURES)
        self.interaction_names = list(INTERACTION_FEATURES)
        self.kind_count = len(NEIGHBOR_KINDS)
        self.neighbor_kinds = torch.arange(self.kind_count).repeat_interleave(NEIGHBOR_COUNT)

    def forward(
        self,
        customer: Tensor,
        history: Tensor,
        facts: Tensor,
        basket: Tensor,
        extra: Tensor,
        excluded: Tensor,
        preferred: Tensor | None = None,
        is_trimmed: bool = True,
    ) -> tuple[RankerRequest, CandidateSet, CandidateBatch]:
        """Select candidates and compute their features, from the ranker's six inputs.

        The `preferred` items [B, n] replace the candidates with the fewest votes. Unless
        `is_trimmed`, padding is kept, and no shape depends on the value of an input.
        """
        tables = self.tables
        if is_trimmed:
            history, basket, extra, excluded = [
                trim_padding(items) for items in [history, basket, extra, excluded]
            ]
            facts = facts.narrow(1, 0, history.size(1))
        count = len(self.customer_feature_names)
        columns = split_columns(
            customer.narrow(1, 0, count).unsqueeze(1), self.customer_feature_names
        )
        order_days = customer.narrow(1, count, customer.size(1) - count)
        request = RankerRequest(
            customer=columns,
            order_ages=torch.where(
                order_days.to(torch.bool), (columns["today"] - order_days).relu_(), -1.0
            ),
            history=history.long(),
            interactions=facts,
            history_weights=self._compute_history_weights(facts, order_days[:, :1]),
            basket=basket.long(),
            basket_weights=basket.sign().float(),
            excluded=excluded.long(),
        )
        user_embeddings = pair_features.pool_user_embeddings(tables.item_embeddings, request)
        customers, required = columns["index"].long().squeeze(1), extra.long()
        preferred = required[:, :0] if preferred is None else preferred.long()
        if self.retriever is not None:
            preferred = torch.cat([preferred, self.retriever(user_embeddings, customers)], 1)
        candidates = self.selector(request, self._get_column(facts, "orders"), required, preferred)
        item_embeddings = lookup_rows(tables.item_embeddings, candidates.items)
        groups = self.compute_pair_features(request, candidates, user_embeddings, item_embeddings)
        basket_orders = candidates.basket_interactions[self.interaction_names.index("orders")]
        batch = CandidateBatch(
            features=torch.cat(list(groups.values())).permute(1, 2, 0),
            context=pair_features.compute_context_features(request, basket_orders),
            item_embeddings=item_embeddings,
            user_embeddings=user_embeddings,
            items=candidates.items,
            customers=customers,
            history=HistoryBatch(
                items=request.history,
                weights=request.history_weights,
                ratings=self._get_column(facts, "rating"),
                basket=request.basket,
                table=tables.item_embeddings,
                table_offsets=customers.new_zeros([customers.size(0), 1]),
            ),
        )
        return request, candidates, batch

    def compute_pair_features(
        self,
        request: RankerRequest,
        candidates: CandidateSet,
        user_embeddings: Tensor,
        item_embeddings: Tensor,
    ) -> dict[str, Tensor]:
        """Return [features, B, C] by group. The last group depends on the item alone."""
        tables, items = self.tables, candidates.items
        interactions = candidates.interactions
        patterns, exposure = self.recent_orders(request, candidates)
        links = pair_features.compute_neighbor_features(
            candidates, self.neighbor_kinds, self.kind_count
        )
        # The item's share of the orders, smoothed by similar customers. It is 0 with a basket.
        factor_scores = pair_features.compute_factor_scores(tables, request, items)
        frequency = patterns[0].add(factor_scores[0], alpha=0.5).log_()
        last_order = request.customer["today"] - request.order_ages[:, :1]
        groups = {
            "frequency": frequency.mul_(1.0 - request.basket_weights[:, :1]).unsqueeze(0),
            "factor": factor_scores.log(),
            "habit": pair_features.compute_frequency_features(
                request, interactions, tables.span_days, tables.quantities.take(items)
            ),
            "pattern": patterns,
            "exposure": exposure,
            "event": pair_features.compute_event_features(request, interactions, tables.span_days),
            "link": links,
        }
        dim = item_embeddings.size(2) - tables.text_dim
        groups["item2vec"] = pair_features.compute_similarity_features(
            user_embeddings.narrow(2, 0, dim), item_embeddings.narrow(2, 0, dim)
        )
        if tables.text_embeddings.size(1) > 0:
            groups["text"] = pair_features.compute_similarity_features(
                pair_features.pool_user_embeddings(tables.text_embeddings, request),
                lookup_rows(tables.text_embeddings, items),
            )
        groups["new"] = tables.first_days.take(items).sub_(last_order).clamp_(0.0, 1.0).unsqueeze(0)
        groups["item"] = lookup_rows(tables.features, items).permute(2, 0, 1).contiguous()
        return groups

    def _get_column(self, facts: Tensor, name: str) -> Tensor:
        return facts.select(2, self.interaction_names.index(name))

    def _compute_history_weights(self, facts: Tensor, last_order: Tensor) -> Tensor:
        event_day, span_days = self._get_column(facts, "event_day"), self.tables.span_days
        last_active = torch.maximum(last_order, event_day.amax(1, keepdim=True))
        order_decay = compute_decay(last_active - last_order, 4 * span_days)
        event_decay = compute_decay(last_active - event_day, span_days)
        weights = self._get_column(facts, "decayed_count").sqrt().mul_(order_decay)
        return weights.addcmul_(event_decay, event_day.sign(), value=0.5)
