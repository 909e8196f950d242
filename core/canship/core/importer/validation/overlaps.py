"""Detects conflicting files of the same table within one import."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import polars as pl

from canship.core.errors import InvalidInputError
from canship.core.importer.validation.batches import ValidatedBatch
from canship.core.tables import CLOSED_PROMISES, ColumnType, TableGroup


def check_duplicate_supply(batches: Sequence[ValidatedBatch]) -> None:
    """Reject two exports of the same supply: files are summed, so it would count twice."""
    for first, second in _pair_batches(batches, TableGroup.SUPPLY):
        if first.table is CLOSED_PROMISES:
            continue
        names = [c.name for c in first.table.columns if c.type is not ColumnType.DECIMAL]
        left, right = (batch.to_full_frame().select(names).unique() for batch in (first, second))
        shared = left.join(right, names, "semi", nulls_equal=True)
        if 2 * len(shared) > min(len(left), len(right)):
            raise InvalidInputError(
                f"{first.source} and {second.source} appear to be duplicate exports of "
                f"{first.table.name} and would count twice: most rows match except in amounts; "
                "import one of them or, if both are valid, merge them into one file"
            )


def check_master_data_conflicts(batches: Sequence[ValidatedBatch]) -> None:
    """Reject files that differ on a key: a directory's file order is arbitrary."""
    for first, second in _pair_batches(batches, TableGroup.MASTER):
        key = first.table.key
        names = [name for name in first.frame.columns if name in second.frame and name not in key]
        left, right = (b.to_full_frame().select(*key, *names).unique() for b in (first, second))
        shared = pl.concat(
            rows.join(other_rows, key, "semi", nulls_equal=True)
            for rows, other_rows in ((left, right), (right, left))
        )
        if len(differing := shared.filter(shared.is_unique())):
            raise InvalidInputError(
                f"{first.source} and {second.source} differ on {key[0]} "
                f"'{differing[key[0]].sort()[0]}' of {first.table.name}; keep its rows in one "
                "file, or list the files explicitly, with the one that takes precedence last"
            )


def _pair_batches(
    batches: Sequence[ValidatedBatch], group: TableGroup
) -> Iterator[tuple[ValidatedBatch, ValidatedBatch]]:
    members = [batch for batch in batches if batch.table.group is group]
    return (pair for pair in combinations(members, 2) if pair[0].table is pair[1].table)
