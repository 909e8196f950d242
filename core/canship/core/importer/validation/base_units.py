"""Keeps an item's base unit while promises, whose quantities are stored in it, require the item."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

import polars as pl

from canship.core.errors import FailedPreconditionError
from canship.core.importer.validation.batches import ValidatedBatch
from canship.core.promising.promise import Promise
from canship.core.store import Transaction
from canship.core.store.promises import read_live_promises
from canship.core.tables import ITEMS


@contextmanager
def protect_base_units(
    transaction: Transaction, batches: Sequence[ValidatedBatch], replace: bool, now: datetime
) -> Iterator[None]:
    """Raise if the block, which stores `batches`, changes a base unit that a promise depends on.

    Removing a unit is a change too, since a later import could then set any other.
    """
    frames = [b.frame for b in batches if b.table is ITEMS and (replace or "unit" in b.frame)]
    if not frames:
        yield
        return
    key_filter = None if replace else ("sku", pl.concat(f["sku"] for f in frames).to_list())
    old = transaction.read_rows(ITEMS, key_filter, ["sku", "unit"]).drop_nulls()
    yield
    new = transaction.read_rows(ITEMS, key_filter, ["sku", "unit"])
    pairs = old.join(new, "sku", "left", suffix="_new")
    changed = pairs.filter(pl.col("unit").ne_missing(pl.col("unit_new")))
    units_by_sku = {sku: units for sku, *units in changed.iter_rows()}
    for promise in read_live_promises(transaction) if units_by_sku else ():
        # The ERP's own orders are read again from `demand`, in the new unit.
        if promise.origin != "canship" or promise.is_past_expiry(now):
            continue
        if skus := _list_required_skus(promise) & units_by_sku.keys():
            old_unit, new_unit = units_by_sku[sku := min(skus)]
            change = f"change to {new_unit!r}" if new_unit else "be removed"
            raise FailedPreconditionError(
                f"items: the base unit {old_unit!r} of SKU {sku!r} cannot {change} while "
                f"promise {promise.promise_id} requires the SKU. Keep the item and its unit "
                "until its promises are closed or released."
            )


def _list_required_skus(promise: Promise) -> set[str]:
    components = (sku for line in promise.get_demand() for sku, _ in promise.get_components(line))
    return {sku for _, sku in promise.list_positions()}.union(components)
