"""Rejects snapshots that would store incorrect supply."""

from collections.abc import Collection, Mapping
from datetime import datetime, timedelta

import polars as pl

from canship.core.dates import format_instant
from canship.core.errors import FailedPreconditionError, InvalidInputError
from canship.core.store.snapshots import SiteName, SnapshotMetadata
from canship.core.supply.row_changes import LAYOUTS
from canship.core.supply.sites import format_names
from canship.core.tables import CLOSED_PROMISES

LARGE_TABLE_ROW_COUNT = 100
MAX_CLOCK_SKEW = timedelta(minutes=5)  # How far the ERP's clock may be ahead of ours.

_SNAPSHOT_TABLES = {*LAYOUTS, CLOSED_PROMISES.name}


def reject_future_instant(instant: datetime, now: datetime, field: str) -> None:
    """A future snapshot would block the later valid ones, and a future movement counts twice."""
    if instant > now + MAX_CLOCK_SKEW:
        raise InvalidInputError(
            f"`{field}` is {format_instant(instant)}, in the future: it is now "
            f"{format_instant(now)}. Check its time zone, and the source system's clock.",
            field=field,
        )


def validate_keep(table_names: Collection[str], keep: Collection[str]) -> None:
    for name in keep:
        if name not in _SNAPSHOT_TABLES:
            expected = format_names(_SNAPSHOT_TABLES)
            message = f"`keep` names the unknown table {name[:40]!r}; expected one of {expected}."
            raise InvalidInputError(message, field="keep")
        if name in table_names and name in LAYOUTS:
            message = f"{name} is both in the snapshot and in `keep`. Remove it from one of them."
            raise InvalidInputError(message, field="keep")


def reject_older_snapshot(
    as_of: datetime,
    metadata: Mapping[SiteName, SnapshotMetadata],
    sites: Collection[SiteName],
    is_backdated: bool,
) -> None:
    predicate = "has the same rows as an earlier import, so it is" if is_backdated else "is"
    for site in sites:
        if site in metadata and as_of < metadata[site].as_of:
            raise FailedPreconditionError(
                f"The snapshot {predicate} as of {format_instant(as_of)}, older than the stored one"
                f"{_format_location(site)}, of {format_instant(metadata[site].as_of)}. Export a "
                "new one or, if that time is wrong, set `as_of`.",
                field="as_of",
            )


def validate_no_omissions(stored: Mapping[str, pl.DataFrame], table_names: Collection[str]) -> None:
    """New stock combined with old receipts would count the received quantity twice."""
    if omitted := [name for name, rows in stored.items() if len(rows) and name not in table_names]:
        counts = ", ".join(f"{name} ({len(stored[name]):,} stored rows)" for name in omitted)
        raise FailedPreconditionError(
            f"The snapshot omits {counts}, so goods could count twice. Send all supply tables "
            "together; one with only a header is emptied. If the stored rows are still valid, "
            f"pass {' and '.join(f'`keep` {name}' for name in omitted)}.",
            field="keep",
        )


def validate_row_counts(name: str, old_rows: pl.DataFrame, new_rows: pl.DataFrame) -> None:
    """Detect a truncated or wrongly filtered export, in total and for each site."""
    counts = [("", len(old_rows), len(new_rows))] + [
        (_format_location(site), old_count, new_rows["site"].eq_missing(site).sum())
        for site, old_count in old_rows["site"].value_counts().sort("site").iter_rows()
    ]
    for location, old_count, new_count in counts:
        if old_count >= LARGE_TABLE_ROW_COUNT and 2 * new_count < old_count:
            raise FailedPreconditionError(
                f"{name} would shrink from {old_count:,} rows to {new_count:,}{location}, so the "
                "export may be truncated. Export it again or, if it is complete, pass `force`.",
                field="force",
            )


def _format_location(site: SiteName) -> str:
    return "" if site is None else f" at site {site!r}"
