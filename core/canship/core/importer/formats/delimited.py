"""Reader for delimited text: CSV, TSV and ERP lists."""

import codecs
import csv
import io
import re
from collections.abc import Callable
from pathlib import Path

import polars as pl
from charset_normalizer import from_bytes

from canship.core.errors import InvalidInputError
from canship.core.importer.formats.sheet import HEAD_ROWS, FileLimits, Sheet

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SEPARATORS = "\t;|,"
_HEAD_CHARACTERS = 1 << 17
_QUOTED = r'"(?:[^"]|"")*"'


def read_delimited_file(
    path: Path,
    data: bytes,
    limits: FileLimits,
    encoding: str | None,
    is_header: Callable[[str], bool],
) -> Sheet:
    text, encoding = _decode_text(path, data, encoding)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not text or text.isspace():
        raise InvalidInputError(f"{path} is empty; to clear a table, import only a header")
    limits.check_shape(text.count("\n"), 1)
    head = text[:_HEAD_CHARACTERS].split("\n")[:HEAD_ROWS]
    if "\0" in head[0]:
        raise InvalidInputError(
            f"{path}: NUL in the first line when decoded as {encoding}; pass the encoding, such "
            "as --encoding utf-16-le, or save the file as CSV, Excel or Parquet"
        )
    separator = max(_SEPARATORS, key=lambda candidate: _score_separator(head, candidate, is_header))
    if '"' in text and not _is_well_quoted(text, separator):
        text = _normalize_quotes(path, text, separator)
    utf8 = text.encode()
    counts = _count_fields(utf8, separator)
    width: int = counts.max()  # type: ignore[assignment]
    limits.check_shape(len(counts), width)
    grid = pl.read_csv(
        utf8,
        has_header=False,
        separator=separator,
        schema={str(index): pl.String for index in range(width)},
        missing_columns="insert",
    )
    name = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}[separator]
    notes = (f"text in {encoding}, separated by {name}",)
    return Sheet(path, grid, notes=notes, separator=separator, field_counts=counts)


def _decode_text(path: Path, data: bytes, encoding: str | None) -> tuple[str, str]:
    if encoding:
        try:
            return data.decode(encoding).removeprefix("\ufeff"), encoding
        except (LookupError, ValueError) as error:
            raise InvalidInputError(f"{path}: invalid --encoding {encoding}: {error}") from None
    # charset_normalizer scores part numbers as noise, so valid UTF-8 always takes precedence.
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
    match = min(matches, key=lambda candidate: candidate.encoding != "utf_8", default=None)
    if match is None:
        raise InvalidInputError(
            f"{path}: unknown encoding; expected UTF-8, UTF-16 or Windows-1252. Pass --encoding, "
            "or save the file as UTF-8 CSV, Excel or Parquet"
        )
    return str(match), codecs.lookup(match.encoding).name


def _score_separator(
    lines: list[str], separator: str, is_header: Callable[[str], bool]
) -> tuple[int, int]:
    rows = [line.split(separator) for line in lines]
    rows = [row for row in rows if len(row) > 1]
    title_count = max((sum(map(is_header, row)) for row in rows), default=0)
    # A single-column file has no separator, so default to CSV's comma.
    return title_count, len(rows) or -(separator != ",")


def _is_well_quoted(text: str, separator: str) -> bool:
    escaped = f"\\x{ord(separator):02x}"
    cell = rf'(?:{_QUOTED}|[^"{escaped}\n]*)'
    return bool(pl.Series([text]).str.contains(rf"\A{cell}(?:[{escaped}\n]{cell})*\z")[0])


def _normalize_quotes(path: Path, text: str, separator: str) -> str:
    """Rewrite `text` as strict CSV: Polars merges rows at an unescaped quote, as in 12" pipe."""
    escaped = re.escape(separator)
    quoted = re.compile(rf'(?:^|(?<={escaped})) *("(?:[^"]|"")*+") *(?={escaped}|$)', re.MULTILINE)
    reader = csv.reader(
        io.StringIO(quoted.sub(r"\1", text)),
        delimiter=separator,
        skipinitialspace=True,
        strict=True,
    )
    output = io.StringIO()
    writer = csv.writer(output, delimiter=separator, lineterminator="\n")
    rows_read = 0
    try:
        for row in reader:
            writer.writerow(row)
            rows_read += 1
    except csv.Error as error:
        raise InvalidInputError(
            f"{path}, row {rows_read + 1}: unterminated quoted cell; quote the whole cell and "
            'double each quote inside it, as in "a ""b"" c"'
        ) from error
    return output.getvalue()


def _count_fields(utf8: bytes, separator: str) -> pl.Series:
    """Return each row's field count, since Polars reads empty and missing fields alike."""
    if b'"' not in utf8:
        counts = pl.first().str.count_matches(separator, literal=True) + 1
        return pl.scan_lines(utf8).select(counts).collect().to_series()
    lines = pl.read_lines(utf8).to_series()
    # A line that starts inside a quoted cell continues the row above it.
    quotes = lines.str.count_matches('"', literal=True)
    is_continuation = (quotes.cum_sum() - quotes) % 2 == 1
    reopened = pl.when(is_continuation).then('"' + pl.lit(lines)).otherwise(lines)
    unquoted = reopened.str.replace_all(r'"[^"]*(?:"|$)', "")
    separators = unquoted.str.count_matches(separator, literal=True)
    rows = pl.select(row=(~is_continuation).cum_sum(), count=separators)
    return rows.group_by("row", maintain_order=True).sum()["count"] + 1
