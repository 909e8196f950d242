"""A recommendation query, and the ranker query that is derived from it."""

from collections.abc import Mapping, Sequence
from itertools import islice

from msgspec import Struct

from canship.core.errors import NotFoundError
from canship.core.features.encoding import RankerQuery
from canship.server.promises.order_parsing import OrderLineInput
from canship.server.recommendation.feature_store import OnlineFeatureStore

_CATEGORY_CANDIDATE_COUNT = 256


class RecommendationQuery(Struct, gc=False):
    ranker_query: RankerQuery
    k: int
    site: str = ""
    requested_date: str = ""
    max_per_category: int = 0  # 0 is unlimited.
    region: str = ""
    split_sites: bool = False
    order_lines: Sequence[OrderLineInput] = ()  # The order in progress.
    categories: frozenset[str] = frozenset()
    unknown_skus: Sequence[str] = ()  # Set by `resolve_skus`.

    def resolve_skus(self, features: OnlineFeatureStore) -> None:
        """Separate the unknown SKUs, and set the basket and candidates of `ranker_query`."""
        skus, candidates = [line.sku for line in self.order_lines], self.ranker_query.candidates
        if not (skus or candidates or self.categories):
            return
        if unknown := self.categories - features.popularity.ranks_by_category.keys():
            raise NotFoundError(f"No row of `items` has the category {min(unknown)!r}.")
        requested_skus = dict.fromkeys([*skus, *candidates])
        self.unknown_skus = [sku for sku in requested_skus if not features.has_sku(sku)]
        self.order_lines = [line for line in self.order_lines if features.has_sku(line.sku)]
        if self.categories and not candidates:
            popular = features.popularity.iter_popular_items(self.categories)
            candidates = [item.sku for item in islice(popular, _CATEGORY_CANDIDATE_COUNT)]
        basket = [line.sku for line in self.order_lines]
        self.ranker_query = self.ranker_query._replace(basket=basket, candidates=candidates)

    def add_predecessors(self, features: OnlineFeatureStore, successors: Mapping[str, str]) -> None:
        """Add the customer's purchased SKUs that a candidate supersedes to the candidates."""
        query, listed = self.ranker_query, set(self.ranker_query.candidates)
        purchased = features.list_purchased_skus(query.customer_id)
        superseded = [
            sku for sku in purchased if sku not in listed and successors.get(sku) in listed
        ]
        self.ranker_query = query._replace(candidates=[*query.candidates, *superseded])
