"""Converts the ranker's encoded reasons to reasons that are relative to the clock."""

from datetime import date
from functools import lru_cache, partial

import polars as pl
from msgspec import Struct, structs

from canship.core.artifacts.id_maps import IdMaps
from canship.core.dates import to_epoch_day
from canship.core.features.histories import CustomerHistory
from canship.core.features.reasons import Reason, ReasonCode, build_reason

# Module constants avoid an enum attribute lookup per line.
_DUE, _ORDERED = ReasonCode.DUE_FOR_REORDER, ReasonCode.ORDERED_BEFORE
_LOOKED_AT = ReasonCode.LOOKED_AT
_WINDOW_CODES = frozenset((ReasonCode.POPULAR, ReasonCode.RISING_DEMAND))
_MAX_DUE_GAPS = 3  # As in the ranker: after this many usual gaps, an SKU is no longer due.


class ReasonContext(Struct, gc=False):
    """The reference dates of one ranking's reasons."""

    today: date  # The clock's date.
    window_end: date  # The last day in the ranking's counts of recent orders.
    lag_days: int = 0  # From the reference date of the ranking's ages to `today`.
    history: CustomerHistory | None = None  # The customer's, if a model ranked.


class ReasonDecoder:
    def __init__(self, items: pl.DataFrame, id_maps: IdMaps) -> None:
        """`items` has the columns sku and name."""
        named = items.drop_nulls("name")
        self.item_names = dict(zip(named["sku"].to_list(), named["name"].to_list(), strict=True))
        self._item_index = id_maps.item_index
        # Many lines have the same reason, such as "Ordered once, 7 days ago."
        self._build_reason = lru_cache(maxsize=8192)(
            partial(build_reason, skus=id_maps.skus, names=self.item_names)
        )

    def decode_reason(
        self, sku: str, ranked_sku: str, encoded: list[int], context: ReasonContext
    ) -> Reason:
        """`encoded` is the ranker's reason for `ranked_sku`, which `sku` equals or supersedes."""
        code, first, second = encoded
        as_of, history = context.today, context.history
        if code in (_ORDERED, _DUE):
            second += context.lag_days
            if code == _DUE and history and not first <= second <= _MAX_DUE_GAPS * first:
                code, first = _ORDERED, history.get_feature(self._item_index[ranked_sku], "orders")
        elif code == _LOOKED_AT and history:
            # The ranker reports age 0 for every event that is later than the newest order.
            event_day = history.get_feature(self._item_index[ranked_sku], "event_day")
            second = to_epoch_day(as_of) - event_day
        elif code in _WINDOW_CODES:
            as_of = context.window_end
        reason = self._build_reason(code, first, second, as_of=as_of)
        if sku == ranked_sku:
            return reason
        name = self.item_names.get(ranked_sku, ranked_sku)
        return structs.replace(reason, sentence=f"Replaces {name}. {reason.sentence}")
