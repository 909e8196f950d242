"""Features of customer-candidate pairs. Each function returns [features, B, C].

A lone request's time is proportional to the number of tensor operations, so features that share
an operation are stacked before it.
"""

import torch
from torch import Tensor

from canship.trainer.item_features.tables import ItemFeatureTables
from canship.trainer.ranking.candidates import CandidateSet
from canship.trainer.ranking.request import RankerRequest
from canship.trainer.ranking.tensors import compute_decay, lookup_rows, normalize_weights, pool_rows


def compute_frequency_features(
    request: RankerRequest, interactions: dict[str, Tensor], span_days: float, medians: Tensor
) -> Tensor:
    """Return the frequency, recency and regularity of the customer's orders of each candidate.

    `interactions` holds [B, C] by interaction feature, and `medians` the median quantities.
    """
    orders, median_gap = interactions["orders"], interactions["usual_gap"]
    is_purchased, is_repeated = orders.sign(), median_gap.sign()
    days_since = (request.customer["today"] - interactions["last_day"]).relu_().mul_(is_purchased)
    counts = torch.stack([median_gap, orders, interactions["decayed_count"], days_since])
    log_counts = counts.add_(1.0).log_()
    overdue = (days_since + span_days / 4).log_().sub_(log_counts[0]).mul_(is_repeated)
    on_time = (overdue * overdue).mul_(-4.0).clamp_(min=-20.0).exp_().mul_(is_repeated)
    order_share = orders / (request.customer["orders"] + 1.0)
    recency = compute_decay(days_since, span_days).mul_(is_purchased)
    quantity = (
        (interactions["usual_quantity"] / medians).clamp_(0.05, 20.0).log_().mul_(is_purchased)
    )
    others = torch.stack([is_purchased, order_share, recency, overdue, on_time, quantity])
    return torch.cat([log_counts, others])


def compute_event_features(
    request: RankerRequest, interactions: dict[str, Tensor], span_days: float
) -> Tensor:
    """Return the counts and recency of the customer's events on each candidate."""
    day, rating = interactions["event_day"], interactions["rating"]
    counts = [interactions["views"], interactions["carts"], interactions["returns"], rating.abs()]
    log_counts = torch.stack(counts).add_(1.0).log_()
    log_counts[-1].copysign_(rating)
    recency = compute_decay(request.customer["today"] - day, span_days / 4)
    is_since_order = (day - interactions["last_day"]).clamp_(0.0, 1.0)
    return torch.cat([log_counts, torch.stack([recency, is_since_order])])


def compute_neighbor_features(candidates: CandidateSet, kinds: Tensor, kind_count: int) -> Tensor:
    """Return the total vote, and the mean, approximate peak and relative neighbor weights.

    Each weight is by source and kind. `kinds` [neighbors] is the kind of each neighbor column.
    """
    seeds, sources, weights, columns = candidates.neighbors
    batch_size, width = candidates.items.size(0), candidates.items.size(1)
    indexes = (columns + kinds.add(sources, alpha=kind_count) * (width + 1)).flatten(1)
    totals = weights.new_zeros([2, batch_size, 2 * kind_count * (width + 1)])
    totals[0].scatter_add_(1, indexes, weights.flatten(1))
    # The sum of squares, times the square of the source's seed count.
    seed_counts = seeds.sign().float().mm((sources == sources.T).float())
    totals[1].scatter_add_(1, indexes, (weights * seed_counts.unsqueeze(2)).square_().flatten(1))
    sums, squares = (
        totals.view(2, batch_size, -1, width + 1).narrow(3, 0, width).transpose(1, 2).unbind()
    )
    relative = sums / sums.amax(2, keepdim=True).clamp_(min=1e-9)
    votes = candidates.votes.clamp(min=1e-5).log_().unsqueeze(0)
    # These are the square root and the fourth root. On zeros, `sqrt` is several times slower.
    return torch.cat([votes, sums.rsqrt().reciprocal_(), squares.rsqrt().rsqrt_(), relative])


def compute_factor_scores(
    tables: ItemFeatureTables, request: RankerRequest, items: Tensor
) -> Tensor:
    """Return the low-rank models' scores of `items`, relative to the best one's, plus a floor."""
    history = pool_rows(tables.history_factors, request.history, request.history_weights.sqrt())
    basket = pool_rows(tables.basket_factors, request.basket, request.basket_weights)
    zeros = torch.zeros_like(basket)
    queries = torch.cat([history, zeros, zeros, basket], 1).view(items.size(0), 2, -1)
    scores = queries.bmm(lookup_rows(tables.factor_weights, items).transpose(1, 2)).relu_()
    return (scores / scores.amax(2, keepdim=True).clamp_(min=1e-9)).add_(0.05).transpose(0, 1)


def compute_similarity_features(user_embeddings: Tensor, item_embeddings: Tensor) -> Tensor:
    """Return the cosines of `item_embeddings` [B, C, dim] with `user_embeddings` [B, 2, dim]."""
    norms = torch.linalg.vector_norm(user_embeddings, 2, [2], True).clamp_(min=1e-9)
    return torch.div(user_embeddings, norms).bmm(item_embeddings.transpose(1, 2)).transpose(0, 1)


def pool_user_embeddings(table: Tensor, request: RankerRequest) -> Tensor:
    """Return [B, 2, dim]: the mean row of `table` over the history, and over the basket."""
    history = pool_rows(table, request.history, normalize_weights(request.history_weights))
    basket = pool_rows(table, request.basket, normalize_weights(request.basket_weights))
    return torch.cat([history, basket], 1)


def compute_context_features(request: RankerRequest, basket_orders: Tensor) -> Tensor:
    """Return [B, features]. `basket_orders` [B, n] counts the past orders of each basket item."""
    customer = request.customer
    orders, lines, skus = customer["orders"], customer["lines"], customer["skus"]
    basket_size, recency = (
        request.basket_weights.sum(1, keepdim=True),
        request.order_ages[:, :1].relu(),
    )
    has_basket = basket_size.sign()
    tenure = (customer["today"] - customer["first_day"]).mul_(orders.sign())
    order_size = lines / orders.clamp(min=1.0)
    order_gap = (tenure - recency).relu_() / (orders - 1.0).clamp_(min=1.0)
    counts = torch.cat([basket_size, orders, skus, order_size, recency, order_gap], 1)
    is_new_only = (customer["new"] - has_basket).relu_()
    known_share = basket_orders.sign().sum(1, keepdim=True) / (basket_size + 1.0)
    repeat_rate = (lines - skus) / (lines - order_size).add_(1.0)
    return torch.cat([is_new_only, has_basket, known_share, repeat_rate, counts.log1p_()], 1)
