"""Normalizes localized dates and times to ISO 8601. A file has a single day/month order."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date

import polars as pl

from canship.core.errors import InvalidInputError
from canship.core.importer.parsing.cells import (
    VALUE,
    Rule,
    apply_rules,
    evaluate_expression,
    format_first_match,
)
from canship.core.tables import Column, ColumnType

ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}

_NULL_DATES = ("1900-01-01", "1899-12-30", "1899-12-31", "1753-01-01", "0001-01-01", "0000-00-00")
_ISO = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}( [0-9]{2}:[0-9]{2}:[0-9]{2})?$"
_PARTS = (
    r"(?i)^(?P<day>.+?)(?:(?:T|,? +)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})"
    r"(?::(?P<second>[0-9]{2})(?P<fraction>[.,][0-9]{1,9})?)?\s?(?:(?P<meridiem>[ap])\.?m\.?)? ?"
    r"(?:(?P<utc>Z|UTC|GMT)|(?P<offset>[+-][0-9]{2})(?::?(?P<minutes>[0-9]{2}))?)?)?$"
)
_NUMERIC_DATE = re.compile(r"([0-9]{1,4})([-/.]) ?([0-9]{1,2})\2 ?([0-9]{1,4})\.?")
_MONTHS = (
    *("january januar", "february februar", "march märz mrz", "april", "may mai", "june juni"),
    *("july juli", "august", "september", "october oktober", "november", "december dezember"),
)
_SERIAL_DAY_ZERO = date(1899, 12, 30)


def normalize_dates(
    source: str, cells: pl.DataFrame, columns: Sequence[Column], order: str | None
) -> tuple[pl.DataFrame, str | None]:
    """Return `cells` with `columns` in ISO form, and `order`, inferred if None and needed."""
    parts = {column.name: _split_datetimes(cells[column.name]) for column in columns}
    days = {day for split in parts.values() for day in split["day"].unique().drop_nulls()}
    candidates = {day: _parse_day(day) for day in days}
    order = order or _infer_date_order(source, cells, parts, candidates)
    iso_days = {day: dates.get(order or "", dates.get("any")) for day, dates in candidates.items()}
    remedy = "expected a date " + (f"with the {ORDER_NAMES[order]}" if order else "like 2026-03-14")
    for column in columns:
        name, split = column.name, parts[column.name]
        if not split.is_empty():
            iso = split.select(_format_iso(iso_days)).to_series()
            values = cells[name].replace(split["text"], iso)
            rule = Rule(name, pl.col(name).is_not_null() & values.is_null(), "invalid date", remedy)
            cells = apply_rules(cells, [rule]).with_columns(values)
        value = pl.col(name)
        if column.type is ColumnType.DATE:
            # Keep the time only with a UTC offset, since the site's local date may then differ.
            value = value.str.replace(r" (00:00:00(\.0*)?(Z|[+-].*)|[0-9:.]*)$", "")
        cells = cells.with_columns(clear_placeholder_dates(value))
    return cells, order


def clear_placeholder_dates(iso_dates: pl.Expr) -> pl.Expr:
    """Return null for the dates that ERPs store in place of no date."""
    return pl.when(~iso_dates.str.head(10).is_in(_NULL_DATES)).then(iso_dates)


def _split_datetimes(values: pl.Series) -> pl.DataFrame:
    """Return the distinct non-ISO `values`, each split into a day and time fields."""
    non_iso = (
        evaluate_expression(values, VALUE.filter(~VALUE.str.contains(_ISO)))
        .unique()
        .to_frame("text")
    )
    text = pl.col("text")
    number = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    seconds = pl.duration(seconds=(number * 86_400).round().cast(pl.Int64, strict=False))
    serial = pl.lit(_SERIAL_DAY_ZERO).cast(pl.Datetime) + seconds
    milliseconds = text.str.pad_end(13, "0").cast(pl.Int64, strict=False)
    is_serial = text.str.contains(r"^[2-7][0-9]{4}([.,][0-9]+)?$")
    is_unix = text.str.contains(r"^1[0-9]{9}([0-9]{3})?$")
    from_serial = pl.when(is_serial).then(serial).dt.to_string("%Y-%m-%d %H:%M:%S")
    from_unix = pl.when(is_unix).then(milliseconds).cast(pl.Datetime("ms"))
    compact = text.str.replace(r"^([0-9]{8})T?([0-9]{2})([0-9]{2})([0-9]{2})(Z?)$", "$1 $2:$3:$4$5")
    expanded = pl.coalesce(from_serial, from_unix.dt.to_string("%F %T%.3fZ"), compact)
    return non_iso.with_columns(parts=expanded.str.extract_groups(_PARTS)).unnest("parts")


def _format_iso(days: Mapping[str, str | None]) -> pl.Expr:
    hour, meridiem = pl.col("hour").cast(pl.Int32), pl.col("meridiem").str.to_lowercase()
    hour = (
        pl.when(meridiem.is_null() | (hour > 12))
        .then(hour)
        .otherwise(hour % 12 + 12 * (meridiem == "p"))
    )
    offset = pl.format("{}:{}", "offset", pl.col("minutes").fill_null("00"))
    time = pl.format(
        " {}:{}:{}{}{}",
        hour.cast(pl.String).str.zfill(2),
        "minute",
        pl.col("second").fill_null("00"),
        pl.col("fraction").str.replace(",", ".", literal=True).fill_null(""),
        pl.when(pl.col("utc").is_not_null()).then(pl.lit("Z")).otherwise(offset.fill_null("")),
    )
    day = pl.col("day").replace_strict(days, default=None, return_dtype=pl.String)
    return day + time.fill_null("")


def _parse_day(text: str) -> dict[str, str]:
    """Return the ISO dates that `text` can denote, keyed by date order or by "any"."""
    layouts: dict[str, Sequence[str]] = {}
    if re.fullmatch(r"0[-0/.]*", text):
        return {"any": "0000-00-00"}
    if re.fullmatch(r"[0-9]{8}", text):
        layouts = {"any": (text[:4], text[4:6], text[6:])}
    elif match := _NUMERIC_DATE.fullmatch(text):
        first, _, second, third = match.groups()
        if len(first) == 4:
            layouts = {"any": (first, second, third)}
        else:
            layouts = {"dmy": (third, second, first), "mdy": (third, first, second)}
            if len(first) == len(third) == 2:
                layouts["ymd"] = (first, second, third)
    elif month := _parse_month_name(text):
        numbers = re.findall(r"[0-9]+", text)
        if len(numbers) == 2:
            day, year = numbers[::-1] if len(numbers[0]) == 4 else numbers
            layouts = {"any": (year, str(month), day)}
    return {order: iso for order, fields in layouts.items() if (iso := _format_date(*fields))}


def _parse_month_name(text: str) -> int | None:
    words = re.findall(r"[^\W\d]{3,}", text[:50].lower())
    months = {
        number
        for number, names in enumerate(_MONTHS, 1)
        for name in names.split()
        if any(map(name.startswith, words))
    }
    return months.pop() if len(months) == 1 else None


def _format_date(year: str, month: str, day: str) -> str | None:
    if len(year) not in (2, 4) or len(day) > 2:
        return None
    century = 0 if len(year) == 4 else 2000 if int(year) < 70 else 1900
    try:
        return date(century + int(year), int(month), int(day)).isoformat()
    except ValueError:
        return None


def _infer_date_order(
    source: str,
    cells: pl.DataFrame,
    parts: Mapping[str, pl.DataFrame],
    candidates: Mapping[str, Mapping[str, str]],
) -> str | None:
    def format_example(days: Iterable[str]) -> str:
        is_listed = pl.col("day").is_in(list(days))
        texts = {name: split.filter(is_listed)["text"] for name, split in parts.items()}
        return format_first_match(cells, texts)

    undecided = {day: dates for day, dates in candidates.items() if dates and "any" not in dates}
    if not undecided:
        return None
    orders = [order for order in ORDER_NAMES if all(order in dates for dates in undecided.values())]
    if not orders:
        not_dmy, not_mdy = (
            format_example(day for day, dates in undecided.items() if order not in dates)
            for order in ("dmy", "mdy")
        )
        raise InvalidInputError(
            f"{source}, {not_dmy} cannot have the day first, but {not_mdy} cannot have the month "
            "first; correct the invalid date, or pass --dates dmy or --dates mdy"
        )
    # By convention, dotted dates are day-first, and dates with slashes end in the year.
    if "dmy" in orders and all("." in day for day in undecided):
        return "dmy"
    if len(orders) > 1 and not any("-" in day for day in undecided):
        orders = [order for order in orders if order != "ymd"]
    if ambiguous := [day for day in undecided if len({undecided[day][o] for o in orders}) > 1]:
        options = " or ".join(f"--dates {order} ({ORDER_NAMES[order]})" for order in orders)
        raise InvalidInputError(
            f"{source}, {format_example(ambiguous)} is ambiguous, and no other date in the file "
            f"determines the day/month order; pass {options}"
        )
    return orders[0]
