"""The ranking of SKUs by recent demand, which is the fallback after the model's candidates."""

import math
import time
from collections.abc import Collection
from datetime import date, timedelta

import polars as pl

from canship.core.dates import EPOCH
from canship.core.features.counts import RECENT_DAYS, rank_recent_demand
from canship.server.recommendation.partial_updates import compact_strings

_MIN_REFRESH_SECONDS = 2  # Live orders arrive faster than the ranking can usefully change.
_SKUS_PER_SECOND = 2_000  # A refresh rebuilds PopularityIndex, so its interval grows with it.
_LINES_PER_SECOND = 200_000  # A refresh also scans every purchase line.


class RecentDemand:
    """Keeps every purchase, since a return may change a line of any age and so its SKU's median."""

    ranking: pl.DataFrame  # From `rank_recent_demand`.
    recent_pairs: pl.DataFrame  # The distinct customer_id and sku of the last RECENT_DAYS.
    newest_day: date  # The last of those days.

    def __init__(self, purchases: pl.DataFrame) -> None:
        self._count_purchases(_encode_ids(purchases))
        self._refresh_time = -math.inf
        self._pending: list[tuple[Collection[str], pl.DataFrame]] = []

    def replace_purchases(self, customers: Collection[str], purchases: pl.DataFrame) -> None:
        """Queue the complete `purchases` of `customers` for the next `refresh_ranking`."""
        self._pending.append((customers, _encode_ids(purchases)))

    def refresh_ranking(self) -> bool:
        """Apply the queued purchases if the interval has elapsed. Return whether it did."""
        interval = max(
            _MIN_REFRESH_SECONDS,
            len(self.ranking) / _SKUS_PER_SECOND,
            len(self._purchases) / _LINES_PER_SECOND,
        )
        if not self._pending or time.monotonic() < self._refresh_time + interval:
            return False
        self._count_purchases(self._merge_pending_rows())
        self._pending, self._refresh_time = [], time.monotonic()
        return True

    def _count_purchases(self, purchases: pl.DataFrame) -> None:
        self._purchases = purchases
        self.ranking = compact_strings(rank_recent_demand(purchases))
        self.newest_day = purchases.select(pl.col("day").max()).item() or EPOCH
        recent = purchases.filter(pl.col("day") > self.newest_day - timedelta(RECENT_DAYS))
        pairs = recent.select("customer_id", "sku").unique().cast(pl.String)
        self.recent_pairs = compact_strings(pairs)

    def _merge_pending_rows(self) -> pl.DataFrame:
        last_indexes = {id_: index for index, (ids, _) in enumerate(self._pending) for id_ in ids}
        customer_id = pl.col("customer_id")
        stacked = pl.concat(
            frame.with_columns(index=index) for index, (_, frame) in enumerate(self._pending)
        )
        last_index = customer_id.cast(pl.String).replace_strict(last_indexes, return_dtype=pl.Int32)
        is_replaced = customer_id.is_in(list(last_indexes)).fill_null(False)
        parts = [
            self._purchases.filter(~is_replaced),
            stacked.filter(pl.col("index") == last_index).drop("index"),
        ]
        return pl.concat(parts, rechunk=True)


def _encode_ids(purchases: pl.DataFrame) -> pl.DataFrame:
    """Replace the strings by integer codes, which leaves 28 bytes per line."""
    return purchases.select(pl.exclude("unit_price")).with_columns(
        pl.col("order_id").hash(), pl.col("customer_id", "sku").cast(pl.Categorical)
    )
