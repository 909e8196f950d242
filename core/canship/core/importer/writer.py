"""Writes validated history and master data within the caller's transaction."""

from collections.abc import Sequence
from datetime import datetime

from canship.core.importer.merge import merge_rows
from canship.core.importer.validation.base_units import protect_base_units
from canship.core.importer.validation.batches import ValidatedBatch
from canship.core.importer.validation.consistency import check_consistency
from canship.core.store import Transaction
from canship.core.tables import TableGroup


def store_batches(
    transaction: Transaction,
    batches: Sequence[ValidatedBatch],
    now: datetime,
    replace: bool = False,
) -> None:
    """Merge `batches` in order. If `replace`, clear their tables first.

    Supply batches are only checked against master data; the snapshot workflow writes them. If this
    raises, the caller must roll back `transaction`.
    """
    merged = [batch for batch in batches if batch.table.group is not TableGroup.SUPPLY]
    with protect_base_units(transaction, merged, replace, now):
        if replace:
            for table in dict.fromkeys(batch.table for batch in merged):
                transaction.delete_rows(table)
                transaction.record_change(table.name)
        for batch in merged:
            merge_rows(transaction, batch.table, batch.frame)
    check_consistency(transaction, batches, replace)
