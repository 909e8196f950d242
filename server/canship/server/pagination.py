"""Keyset pagination. A page token is the JSON sort key of the page's last row.

A row inserted or deleted between two calls therefore causes no duplicate and no gap.
"""

import heapq
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Annotated, Any, Protocol, TypeVar

import msgspec

from canship.core.errors import InvalidInputError

DEFAULT_PAGE_SIZE = 100
MAX_PAGE_SIZE = 1_000

RowIndex = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]  # The sort key of a list ordered by rank.
_Item = TypeVar("_Item")


class PagedRequest(Protocol):
    page_size: int
    page_token: str


def get_page_size(request: PagedRequest) -> int:
    return min(request.page_size or DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)


def parse_page_token(request: PagedRequest, key_type: Any) -> Any:
    """Return the previous page's last key as `key_type`, or None for the first page."""
    token = request.page_token
    try:
        return msgspec.json.decode(token, type=key_type) if token else None
    except msgspec.DecodeError:
        raise InvalidInputError("Invalid page_token. Restart from the first page.") from None


def select_rows_after_token(
    rows: Iterable[tuple[Any, _Item]], request: PagedRequest, key_type: Any
) -> list[tuple[Any, _Item]]:
    """Return the requested page plus one row, sorted, from unordered (key, item) `rows`."""
    last_key = parse_page_token(request, key_type)
    later_rows = (row for row in rows if last_key is None or row[0] > last_key)
    return heapq.nsmallest(get_page_size(request) + 1, later_rows, itemgetter(0))


def split_page(rows: Sequence[tuple[Any, _Item]], size: int) -> tuple[list[_Item], str]:
    """Return the first `size` items of (key, item) `rows`, and the next page token or ""."""
    token = msgspec.json.encode(rows[size - 1][0]).decode() if len(rows) > size else ""
    return [item for _, item in rows[:size]], token
