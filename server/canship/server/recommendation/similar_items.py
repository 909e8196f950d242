"""Nearest neighbors of an item, filtered by what the customer may order."""

from typing import NamedTuple

import numpy as np

from canship.core.artifacts.signature import ITEM2VEC
from canship.core.errors import FailedPreconditionError, NotFoundError
from canship.server.promises import Ledger
from canship.server.recommendation.availability_filter import AvailabilityFilter
from canship.server.recommendation.model_registry import LoadedModel


class SimilarItemsResult(NamedTuple):
    scores: dict[str, float]  # By SKU, in descending order.
    is_failover: bool  # Whether in-process inference replaced Triton.
    is_customer_unknown: bool


async def find_similar_items(
    model: LoadedModel, ledger: Ledger, sku: str, customer_id: str, k: int
) -> SimilarItemsResult:
    """Return at most `k` neighbors of `sku`, or none if `sku` is newer than `model`."""
    if not model.features.has_sku(sku):
        raise NotFoundError(f"SKU {sku!r} is in no order and not in `items`. Check its id.")
    if not model.scorer:
        raise FailedPreconditionError("Similar items need a trained model. Run `canship train`.")
    id_maps, neighbors, is_failover = model.features.id_maps, [], False
    if item := id_maps.item_index.get(sku):
        inputs = {"item": np.array([[item]], np.int32)}
        (items, similarities), is_failover = await model.scorer.score_batch(ITEM2VEC, inputs)
        neighbors = list(zip(items[0].tolist(), similarities[0].tolist(), strict=True))
    scores: dict[str, float] = {}
    with ledger.begin_read() as cache:
        supply = AvailabilityFilter(cache, customer_id)
        for item_index, score in neighbors:
            if not item_index or len(scores) == k:
                break
            neighbor = supply.successors.get(id_maps.skus[item_index], id_maps.skus[item_index])
            if neighbor != sku and supply.is_allowed(neighbor):
                scores.setdefault(neighbor, score)
    return SimilarItemsResult(scores, is_failover, supply.is_customer_unknown)
