"""Conversions between dates, day numbers, instants and text.

Two day numberings are stored. Promises use ordinal days (`date.toordinal()`), in which 0 can mean
"no date". Model bundles use epoch days (days since `EPOCH`), as Polars' `Date` does.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import SupportsInt

import polars as pl

from canship.core.errors import InvalidInputError

Clock = Callable[[], datetime]  # Returns the current time in UTC.

EPOCH = date(1970, 1, 1)


def to_epoch_day(day: date) -> int:
    return (day - EPOCH).days


def from_epoch_day(epoch_day: SupportsInt) -> date:
    return EPOCH + timedelta(int(epoch_day))


def to_ordinal_days(dates: pl.Expr) -> pl.Expr:
    return dates.cast(pl.Int32) + EPOCH.toordinal()


@lru_cache(4096)
def format_day(ordinal_day: int) -> str:
    """A day after 9999-12-31, which ERPs use for "undated", is formatted as that date."""
    return date.fromordinal(min(ordinal_day, date.max.toordinal())).isoformat()


def parse_day(text: str, field: str) -> int:
    """Parse YYYY-MM-DD to an ordinal day. `field` is the location for the error message."""
    with suppress(ValueError):
        if (day := date.fromisoformat(text)).isoformat() == text:
            return day.toordinal()
    raise InvalidInputError(f"{field}: {text[:40]!r} is not a date. Use a date such as 2027-03-31.")


def format_instant(instant: datetime) -> str:
    """Format `instant` as RFC 3339 in UTC, such as 2026-03-14T09:30:00Z."""
    return instant.astimezone(UTC).isoformat().replace("+00:00", "Z")


def parse_instant(text: str, field: str) -> datetime:
    """Parse ISO 8601 with a UTC offset. `field` is the location for the error message."""
    with suppress(ValueError, OverflowError):
        if (instant := datetime.fromisoformat(text)).tzinfo:
            return instant.astimezone(UTC)
    raise InvalidInputError(
        f"{field}: {text[:40]!r} is not a time with a zone. Use one such as 2026-03-14T09:30:00Z."
    )
