"""Search of customers and items by id or name. Loaded lazily, and refreshed on each search."""

import threading
from collections.abc import Collection

import polars as pl

from canship.core.errors import InvalidInputError
from canship.core.store import ChangeLogReader, Store, Transaction
from canship.core.store.summaries import read_distinct_values
from canship.core.tables import EVENTS, ORDERS, Table

MAX_QUERY_LENGTH = 200


class SearchIndex:
    """The rows of a master table, plus the ids that occur only in orders and events."""

    def __init__(self, store: Store, table: Table) -> None:
        self._store = store
        self._table = table
        self._key = table.key[0]
        self._lock = threading.Lock()
        self._change_log = ChangeLogReader()
        self._history_ids: set[str] = set()
        self._rows = pl.DataFrame()

    def search_rows(
        self, query: str, ids: Collection[str], after: str | None, ignore_case: bool = False
    ) -> pl.DataFrame:
        """Return the rows that contain every word of `query`, by id, with an equal id first.

        `ids`, if not empty, restricts the rows, in any letter case if `ignore_case`. `after` is the
        last id of the previous page.
        """
        if len(query) > MAX_QUERY_LENGTH:
            raise InvalidInputError(f"query has over {MAX_QUERY_LENGTH} characters. Shorten it.")
        rows = self._refresh_rows()
        if ids and ignore_case:
            rows = rows.filter(pl.col("lowercase_id").is_in([id_.lower() for id_ in ids]))
        elif ids:
            rows = rows.filter(pl.col(self._key).is_in(list(ids)))
        for word in query.lower().split():
            rows = rows.filter(pl.col("words").str.contains(word, literal=True))
        id_, exact = pl.col(self._key), query.strip()
        equal_ids = rows.filter(pl.col("lowercase_id") == exact.lower())[self._key].to_list()
        if equal_ids and exact not in equal_ids:
            exact = equal_ids[0]
        if after is not None:
            return rows.filter(id_ != exact, id_ > ("" if after == exact else after))
        return rows.sort(id_ != exact, maintain_order=True) if exact else rows

    def _refresh_rows(self) -> pl.DataFrame:
        with (
            self._lock,
            self._store.begin_read() as transaction,
            self._change_log.consume_changes(transaction) as changes,
        ):
            customers = changes.get_keys(ORDERS.name, EVENTS.name)
            ids = self._read_history_ids(transaction, customers)
            new_ids = ids - self._history_ids
            if customers is None:
                self._history_ids = ids
            else:
                self._history_ids |= new_ids
            # An id that is new to the history is usually a row of the master table already.
            if (
                customers is None
                or changes.has_changes(self._table.name)
                or not self._has_rows(new_ids)
            ):
                self._rows = self._read_rows(transaction)
            return self._rows

    def _has_rows(self, ids: set[str]) -> bool:
        return not ids or self._rows[self._key].is_in(list(ids)).sum() == len(ids)

    def _read_history_ids(self, transaction: Transaction, customers: set[str] | None) -> set[str]:
        ids: set[str] = set()
        for table in (ORDERS, EVENTS):
            if customers is None:
                rows = read_distinct_values(transaction, table, [self._key])
            else:
                rows = transaction.read_rows(table, ("customer_id", customers), [self._key])
            ids.update(rows[self._key])
        return set(filter(None, ids))

    def _read_rows(self, transaction: Transaction) -> pl.DataFrame:
        history_ids = pl.DataFrame({self._key: list(self._history_ids)}, {self._key: pl.String})
        words = pl.concat_str(self._key, "name", separator=" ", ignore_nulls=True)
        return (
            transaction.read_rows(self._table)
            .join(history_ids, on=self._key, how="full", coalesce=True)
            .with_columns(
                words=words.str.to_lowercase(), lowercase_id=pl.col(self._key).str.to_lowercase()
            )
            .sort(self._key)
        )
