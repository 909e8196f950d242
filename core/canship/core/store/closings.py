"""The rows of `closed_promises`: one for each pair of `reference` and `promise_id`."""

from collections.abc import Collection, Iterable, Mapping
from datetime import date
from typing import NamedTuple

import polars as pl
import sqlalchemy as sa

from canship.core.dates import to_ordinal_days
from canship.core.promising.delivery import ClosingResult
from canship.core.promising.promise import Promise
from canship.core.store import Transaction
from canship.core.store.schema import SQL_TABLES
from canship.core.store.snapshots import ErpTags
from canship.core.tables import CLOSED_PROMISES

CLOSING_TAGS = ("reference", "promise_id")  # In the order of `ErpTags`.


class Closing(NamedTuple):
    """A row of `closed_promises`."""

    reference: str | None
    promise_id: str | None
    outcome: str | None = None
    shipped_on: date | None = None


class ClosingResults:
    """The outcomes and ship days of some rows, by either tag."""

    def __init__(self, rows: pl.DataFrame) -> None:
        self._by_tag: dict[str, dict[str, ClosingResult]] = {}
        days = rows.with_columns(to_ordinal_days(pl.col("shipped_on")))
        for tag in CLOSING_TAGS:
            values = pl.col("outcome", "shipped_on").drop_nulls().last()
            self._by_tag[tag] = {
                key: ClosingResult(outcome or "", day)
                for key, outcome, day in days.drop_nulls(tag).group_by(tag).agg(values).iter_rows()
                if outcome or day
            }

    def find_result(self, promise: Promise) -> ClosingResult:
        """A row with the promise's id takes precedence over one with its reference."""
        if promise.state != "closed":
            return ClosingResult()
        by_reference = self._by_tag["reference"].get(promise.reference, ClosingResult())
        return self._by_tag["promise_id"].get(promise.promise_id, by_reference)


def read_closing_results(
    transaction: Transaction, promises: Collection[Promise] | None = None
) -> ClosingResults:
    """Read the rows of `promises`, by default all."""
    if promises is None:
        return ClosingResults(transaction.read_rows(CLOSED_PROMISES))
    tags = {tag: [getattr(promise, tag) for promise in promises] for tag in CLOSING_TAGS}
    return ClosingResults(_read_rows(transaction, tags))


def save_closings(transaction: Transaction, rows: pl.DataFrame) -> list[ErpTags]:
    """Merge `rows` into the table, and return the tags that are new.

    A later value of `outcome` or `shipped_on` replaces an earlier one, and a null keeps it.
    """
    tags = {tag: rows[tag].drop_nulls().to_list() for tag in CLOSING_TAGS}
    stored = _read_rows(transaction, tags)
    merged = pl.concat([stored, rows], how="diagonal").group_by(CLOSING_TAGS, maintain_order=True)
    changed = merged.agg(pl.all().drop_nulls().last()).join(
        stored, on=stored.columns, how="anti", nulls_equal=True, maintain_order="left"
    )
    if changed.is_empty():
        return []
    new = changed.join(stored, on=CLOSING_TAGS, how="anti", nulls_equal=True, maintain_order="left")
    corrected = changed.join(stored, on=CLOSING_TAGS, how="semi", nulls_equal=True)
    table = SQL_TABLES[CLOSED_PROMISES.name]
    for reference, promise_id, outcome, shipped_on in corrected.cast(pl.String).iter_rows():
        is_match = sa.and_(table.c.reference == reference, table.c.promise_id == promise_id)
        values = {"outcome": outcome, "shipped_on": shipped_on}
        transaction.connection.execute(table.update().where(is_match), values)
    transaction.insert_rows(CLOSED_PROMISES, new)
    transaction.record_change(CLOSED_PROMISES.name)
    return new.select(CLOSING_TAGS).rows()


def _read_rows(transaction: Transaction, tags: Mapping[str, Iterable[str]]) -> pl.DataFrame:
    """Return the rows that have any of `tags`, which holds values by column name."""
    frames = (transaction.read_rows(CLOSED_PROMISES, (tag, set(tags[tag]))) for tag in tags)
    return pl.concat(frames).unique(maintain_order=True)
