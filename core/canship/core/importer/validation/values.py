"""Parses canonical text into each column type. Invalid values become null."""

from collections.abc import Callable
from functools import partial

import polars as pl

from canship.core.importer.parsing import calendars
from canship.core.importer.parsing.cells import VALUE, evaluate_expression, map_distinct
from canship.core.quantity import MAX_DECIMAL_PLACES, MAX_WHOLE_DIGITS
from canship.core.supply.site_clocks import SiteClocks
from canship.core.tables import Column, ColumnType

MAX_ID_CHARACTERS = 200
MAX_TEXT_CHARACTERS = 100_000
FIRST_YEAR = 1900
CANCELLED = ("cancelled", "canceled", "cancel")

_CONTROL = r"[\x00-\x1f\x7f]"
_DECIMAL = rf"^-?[0-9]{{1,{MAX_WHOLE_DIGITS}}}(\.[0-9]{{1,{MAX_DECIMAL_PLACES}}})?$"
_TIMESTAMP = (
    r"^[0-9]{4}-[0-9]{2}-[0-9]{2}"
    r"([T ][0-9]{2}:[0-9]{2}:[0-5][0-9](\.[0-9]{1,9})?(Z|[+-][0-9]{2}:[0-9]{2})?)?$"
)
_TIMESTAMP_FORMATS = {  # Text length by format; 20 means 20 or more.
    "%Y-%m-%d": 10,
    "%Y-%m-%d %H:%M:%S": 19,
    "%Y-%m-%d %H:%M:%S%.f": 20,
    "%Y-%m-%d %H:%M:%S%.f%#z": 20,
}

_CALENDAR_COLUMNS: dict[str, tuple[Callable[[str], str | None], str]] = {
    "timezone": (calendars.normalize_timezone, "an IANA time zone such as Europe/Berlin"),
    "cutoff": (calendars.normalize_cutoff, "a time of day such as 14:00"),
    "workdays": (calendars.normalize_workdays, "a list of days such as Mon Tue Wed, or Mon-Fri"),
}
_EXPECTED = {
    ColumnType.ID: f"at most {MAX_ID_CHARACTERS} characters on one line, and no control characters",
    ColumnType.TEXT: f"at most {MAX_TEXT_CHARACTERS:,} characters, none of them NUL",
    ColumnType.DECIMAL: f"a number such as 12 or 2.5, with at most {MAX_WHOLE_DIGITS} digits "
    f"before the point and {MAX_DECIMAL_PLACES} after it",
    ColumnType.INTEGER: "a whole number",
    ColumnType.BOOLEAN: "true or false",
    ColumnType.DATE: f"a date from {FIRST_YEAR} on, such as 2026-03-14",
    ColumnType.TIMESTAMP: f"a date or time from {FIRST_YEAR} on, such as 2026-03-14T09:30:00Z",
}


def describe_invalid_value(column: Column) -> tuple[str, str]:
    """Return the problem and the remedy for a value that `parse_column` rejects."""
    if column.choices:
        return "invalid value", f"expected one of {', '.join(column.choices)}"
    if column.name in _CALENDAR_COLUMNS:
        return "invalid value", f"expected {_CALENDAR_COLUMNS[column.name][1]}"
    return f"invalid {column.type.name.lower()}", f"expected {_EXPECTED[column.type]}"


def parse_column(column: Column, cells: pl.DataFrame, clocks: SiteClocks) -> pl.Series:
    values = cells[column.name]
    match column.type:
        case ColumnType.ID:
            return _parse_ids(values)
        case ColumnType.TEXT:
            return map_distinct(values, partial(_parse_texts, column))
        case ColumnType.DECIMAL:
            return map_distinct(values, _parse_decimals)
        case ColumnType.INTEGER:
            return values.cast(pl.Int64, strict=False)
        case ColumnType.BOOLEAN:
            booleans = {"true": True, "false": False}
            return values.str.to_lowercase().replace_strict(booleans, default=None)
        case ColumnType.DATE:
            return _parse_timestamps(values, cells, clocks).dt.date()
        case ColumnType.TIMESTAMP:
            return _parse_timestamps(values, cells, clocks)


def select_site(cells: pl.DataFrame) -> pl.Expr:
    return pl.col("site") if "site" in cells else pl.lit(None, pl.String)


def _parse_ids(values: pl.Series) -> pl.Series:
    is_long = VALUE.str.len_chars() > MAX_ID_CHARACTERS
    return _set_null(values, evaluate_expression(values, is_long | VALUE.str.contains(_CONTROL)))


def _parse_texts(column: Column, values: pl.Series) -> pl.Series:
    is_long = values.str.len_chars() > MAX_TEXT_CHARACTERS
    values = _set_null(values, is_long | values.str.contains("\0", literal=True))
    if column.choices:
        lower = values.str.to_lowercase()
        return _set_null(lower, ~lower.is_in(column.choices))
    if column.name == "status":
        return values.str.to_lowercase().replace(CANCELLED, "cancelled")
    if column.name in _CALENDAR_COLUMNS:
        normalize = _CALENDAR_COLUMNS[column.name][0]
        return pl.Series([text and normalize(text) for text in values], dtype=pl.String)
    return values.str.replace_all(r"\r\n?", "\n")


def _parse_decimals(values: pl.Series) -> pl.Series:
    plain = _set_null(values, ~values.str.contains(_DECIMAL))
    padded = plain.cast(pl.Decimal(38, MAX_DECIMAL_PLACES)).cast(pl.String)
    return padded.str.strip_chars_end("0").str.strip_chars_end(".")


def _parse_timestamps(values: pl.Series, cells: pl.DataFrame, clocks: SiteClocks) -> pl.Series:
    """Return naive local times. Values with a UTC offset are converted to their site's zone."""
    text = _set_null(values, evaluate_expression(values, ~VALUE.str.contains(_TIMESTAMP)))
    if evaluate_expression(text, VALUE.str.contains("T", literal=True)).any():
        text = text.str.replace("T", " ", literal=True)
    timestamps = pl.Series(values.name, dtype=pl.Datetime("us")).extend_constant(None, len(values))
    lengths = text.str.len_bytes().clip(upper_bound=20)
    for time_format, length in _TIMESTAMP_FORMATS.items():
        is_candidate = (lengths == length) & timestamps.is_null()
        if is_candidate.any():
            parse = VALUE.str.to_datetime(time_format, time_unit="us", strict=False)
            parsed = evaluate_expression(_set_null(text, ~is_candidate), parse)
            if time_format.endswith("z"):
                local_time = clocks.convert_to_local_time(pl.lit(parsed), select_site(cells))
                parsed = cells.select(local_time).to_series()
            timestamps = timestamps.fill_null(parsed)
    is_out_of_range = ~VALUE.dt.year().is_between(FIRST_YEAR, 9999)
    return _set_null(timestamps, evaluate_expression(timestamps, is_out_of_range))


def _set_null(values: pl.Series, mask: pl.Series) -> pl.Series:
    return values.set(mask.fill_null(False), None) if mask.any() else values
