"""Popular SKUs by segment and region, for customers with no history."""

from collections.abc import Iterator
from itertools import chain

import polars as pl

from canship.core.store import ChangeSet, Transaction
from canship.core.tables import CUSTOMERS
from canship.server.recommendation.partial_updates import replace_entries

MIN_BUYERS = 2  # One buyer is no evidence of popularity, and would expose that buyer's orders.
_MAX_SKUS_PER_GROUP = 200

# A segment and a region. An empty string is a wildcard.
CustomerGroup = tuple[str, str]


class SegmentPopularity:
    """Safe for concurrent readers while one thread calls `apply_changes`."""

    def __init__(self) -> None:
        self._groups: dict[str, CustomerGroup] = {}
        self._top_skus: dict[CustomerGroup, list[str]] = {}
        self._counted_pairs: pl.DataFrame | None = None
        self._buyers: set[str] = set()

    def iter_popular_skus(self, customer_id: str) -> Iterator[str]:
        """Yield SKUs by buyer count: for the segment and region, the segment, then the region."""
        segment, region = self._groups.get(customer_id, ("", ""))
        groups = dict.fromkeys([(segment, region), (segment, ""), ("", region)])
        return chain.from_iterable(self._top_skus.get(group, ()) for group in groups)

    def apply_changes(
        self, transaction: Transaction, changes: ChangeSet, recent: pl.DataFrame
    ) -> None:
        """`recent` is `RecentDemand.recent_pairs`, whose identity changes only on a refresh."""
        changed = changes.get_keys(CUSTOMERS.name)
        if changed is None:
            self._groups = _read_groups(transaction, None)
        elif changed:
            replace_entries(self._groups, changed, _read_groups(transaction, changed))
        if recent is not self._counted_pairs or changed is None or changed & self._buyers:
            self._count_buyers(recent)

    def _count_buyers(self, recent: pl.DataFrame) -> None:
        self._counted_pairs, self._buyers = recent, set(recent["customer_id"].drop_nulls().unique())
        buyers = pl.DataFrame(
            [(buyer, *self._groups[buyer]) for buyer in self._buyers & self._groups.keys()],
            dict.fromkeys(["customer_id", "segment", "region"], pl.String),
            orient="row",
        )
        wildcards = (buyers.with_columns(pl.lit("").alias(name)) for name in ("segment", "region"))
        memberships = pl.concat([buyers, *wildcards]).unique()
        ranked = (
            memberships.filter((pl.col("segment") != "") | (pl.col("region") != ""))
            .join(recent, on="customer_id")
            .group_by("segment", "region", "sku")
            .len()
            .filter(pl.col("len") >= MIN_BUYERS)
            .sort("len", "sku", descending=[True, False])
            .group_by("segment", "region")
            .agg(pl.col("sku").head(_MAX_SKUS_PER_GROUP))
        )
        self._top_skus = {(segment, region): skus for segment, region, skus in ranked.iter_rows()}


def _read_groups(transaction: Transaction, customers: set[str] | None) -> dict[str, CustomerGroup]:
    key_filter = None if customers is None else ("customer_id", customers)
    rows = transaction.read_rows(CUSTOMERS, key_filter, ("customer_id", "segment", "region"))
    rows = rows.fill_null("")
    return {customer_id: (segment, region) for customer_id, segment, region in rows.iter_rows()}
