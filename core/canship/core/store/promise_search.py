"""Queries over all listed promises: pages, counts, text search and closed orders."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import groupby
from typing import Any, NamedTuple

import sqlalchemy as sa

from canship.core.promising.promise import OPEN_STATES, Promise
from canship.core.store import Transaction
from canship.core.store.promise_schema import promises
from canship.core.store.promises import IS_LISTED, SELECT_BODIES, decode_promise
from canship.core.store.schema import SQL_TABLES
from canship.core.store.transaction import split_into_chunks

_FETCH_ROW_COUNT = 2_000
# Letters that the upper case of their folded form does not give, with that form.
_IRREGULAR_FOLDS = {"ß": "ss", "ẞ": "ss", "İ": "i", "ı": "i", "ς": "σ", "µ": "μ"}  # noqa: RUF001
_MAX_NESTED_LETTERS = 8  # Each is one nested call, and SQLite's parser overflows at about 30.


class StoredFilter(NamedTuple):
    """An empty field selects every promise."""

    states: Collection[str] = ()
    customer_id: str = ""
    reference: str = ""
    search: str = ""  # Part of the id, the reference, or the customer's id or name, in any case.


def read_promise_page(
    transaction: Transaction, selection: StoredFilter, before: int | None, size: int
) -> list[tuple[int, Promise]]:
    """Return up to `size` (row id, promise) pairs below row id `before`, newest first."""
    select = SELECT_BODIES.add_columns(promises.c.row_id).where(*_build_conditions(selection))
    if before is not None:
        select = select.where(promises.c.row_id < before)
    rows = transaction.connection.execute(select.order_by(promises.c.row_id.desc()).limit(size))
    return [(row_id, decode_promise(state, body)) for state, body, row_id in rows]


def count_promises(
    transaction: Transaction, selection: StoredFilter, promise_ids: Collection[str] | None = None
) -> int:
    """Count the promises of `selection`, among `promise_ids` if that is given."""
    select = sa.select(sa.func.count()).select_from(promises).where(*_build_conditions(selection))
    if promise_ids is None:
        return transaction.connection.execute(select).scalar_one()
    selects = (select.where(promises.c.promise_id.in_(c)) for c in split_into_chunks(promise_ids))
    return sum(transaction.connection.execute(each).scalar_one() for each in selects)


def search_open_promises(transaction: Transaction, text: str) -> set[str]:
    """Return the ids of the open promises that `StoredFilter.search` selects for `text`."""
    conditions = _build_conditions(StoredFilter(OPEN_STATES, search=text))
    return set(transaction.connection.scalars(sa.select(promises.c.promise_id).where(*conditions)))


def iterate_listed_promises(transaction: Transaction) -> Iterator[Promise]:
    return _stream_promises(transaction, SELECT_BODIES.where(IS_LISTED).order_by(promises.c.row_id))


def iterate_closed_orders(transaction: Transaction, customer_id: str) -> Iterator[list[Promise]]:
    """Yield the closed promises by order number, unless that number still has an open one."""
    other = promises.alias()
    is_open = sa.exists().where(
        other.c.reference == promises.c.reference,
        # A positive test would let SQLite prefer the index on `state`.
        other.c.state.not_in(("closed", "released", "expired")),
        other.c.origin.is_distinct_from("backlog"),
    )
    conditions = _build_conditions(StoredFilter(["closed"], customer_id))
    select = SELECT_BODIES.where(*conditions, ~is_open)
    closed = _stream_promises(transaction, select.order_by(promises.c.reference, promises.c.row_id))
    for _, order in groupby(closed, lambda promise: promise.reference or (promise.promise_id,)):
        yield list(order)


def _stream_promises(transaction: Transaction, select: sa.Select[str, bytes]) -> Iterator[Promise]:
    with transaction.connection.execute(
        select, execution_options={"yield_per": _FETCH_ROW_COUNT}
    ) as rows:
        for state, body in rows:
            yield decode_promise(state, body)


def _build_conditions(selection: StoredFilter) -> Iterator[sa.ColumnElement[bool]]:
    yield IS_LISTED
    if selection.states:
        yield promises.c.state.in_(selection.states)
    if selection.customer_id:
        yield promises.c.customer_id == selection.customer_id
    if selection.reference:
        yield promises.c.reference == selection.reference
    if text := selection.search:
        customers = SQL_TABLES["customers"].c
        named = sa.select(customers.customer_id).where(_contains_text(customers.name, text))
        columns = (promises.c.reference, promises.c.customer_id)
        yield sa.or_(
            *(_contains_text(column, text) for column in columns),
            promises.c.customer_id.in_(named),
            # Ids are random, so a part in the middle of one would match by chance.
            sa.func.lower(promises.c.promise_id).startswith(text.lower(), autoescape=True)
            & sa.literal(len(text) > 3),
        )


def _contains_text(column: sa.ColumnElement[Any], text: str) -> sa.ColumnElement[bool]:
    """SQL's `lower` may cover only ASCII, so the other capitals of `text` are replaced first.

    Many capitals take several conditions, each with wildcards for the letters of the others.
    """
    folded = "".join(map(_fold_letter, text))
    for letter, fold in _IRREGULAR_FOLDS.items():
        if fold[0] in folded:
            column = sa.func.replace(column, letter, fold)
    capitals = defaultdict[str, list[str]](list)  # By their folded form.
    for letter in sorted({*text, *folded.upper()} - _IRREGULAR_FOLDS.keys()):
        if not letter.isascii() and (fold := _fold_letter(letter)) != letter:
            capitals[fold].append(letter)
    folds, conditions = list(capitals), []
    for start in range(0, max(len(folds), 1), _MAX_NESTED_LETTERS):
        compared, replaced = folds[start : start + _MAX_NESTED_LETTERS], column
        for fold in compared:
            for letter in capitals[fold]:
                replaced = sa.func.replace(replaced, letter, fold)
        wildcards = dict.fromkeys(capitals.keys() - compared, "_")
        pattern = folded.translate(str.maketrans({"/": "//", "%": "/%", "_": "/_"} | wildcards))
        conditions.append(sa.func.lower(replaced, type_=sa.Text).like(f"%{pattern}%", escape="/"))
    return sa.and_(*conditions)


def _fold_letter(letter: str) -> str:
    """Case folding that keeps a letter one letter, except for those of `_IRREGULAR_FOLDS`."""
    folds = (fold for fold in (letter.casefold(), letter.lower()) if len(fold) == 1)
    return _IRREGULAR_FOLDS.get(letter) or next(folds, letter)
