"""Round-trip tests: random tables, written in random dialects by `csv`, are read back exactly."""

import csv
import gzip
import io
import tempfile
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from canship.core.errors import InvalidInputError
from canship.core.importer.formats.csv_export import write_csv
from canship.core.importer.sources.discovery import SourceFinder
from canship.core.importer.sources.loader import load_files
from canship.core.importer.sources.options import ImportOptions
from canship.core.quantity import format_quantity
from canship.core.settings import Settings
from canship.core.supply.site_clocks import SiteClocks
from canship.core.tables import TABLES, ColumnType, TableGroup
from tests.support.importing import NOW

SETTINGS = Settings(now=NOW)
LETTERS = "abXY019üßé€ .,;|\"'=+-@/"
IDS = st.text(LETTERS, max_size=6).map(lambda text: f"{text}k".strip())
STRATEGIES_BY_COLUMN = {
    "timezone": st.sampled_from(["UTC", "Europe/Berlin"]),
    "cutoff": st.sampled_from(["09:05", "14:00"]),
    "workdays": st.sampled_from(["Mon Tue Wed", "Sat Sun"]),
    "status": st.sampled_from(["open", "cancelled"]),
    "scrap_rate": st.integers(0, 999).map(lambda n: Decimal(n) / 1000),
    "valid_to": st.dates(date(2026, 1, 1), date(2030, 1, 1)),
    "to_day": st.dates(date(2026, 1, 1), date(2030, 1, 1)),
}
STRATEGIES_BY_TYPE = {
    ColumnType.ID: IDS,
    ColumnType.TEXT: st.text(LETTERS + "\n\t", max_size=10).map(lambda text: f"{text}t".strip()),
    ColumnType.DECIMAL: st.builds(
        lambda n, places: Decimal(n).scaleb(-places), st.integers(1, 10**8), st.integers(0, 4)
    ),
    ColumnType.INTEGER: st.integers(0, 3000),
    ColumnType.BOOLEAN: st.booleans(),
    ColumnType.DATE: st.dates(date(2000, 1, 1), date(2025, 12, 31)),
    ColumnType.TIMESTAMP: st.datetimes(datetime(2000, 1, 1), datetime(2025, 12, 31)).map(
        lambda timestamp: timestamp.replace(microsecond=0)
    ),
}
ONE_OF = {"allocations": "customer_id", "restrictions": "region", "closed_promises": "reference"}


@st.composite
def draw_rows(draw, table):
    rows = []
    for number in range(draw(st.integers(1, 5))):
        row = {}
        for index, column in enumerate(table.columns):
            values = (
                st.sampled_from(column.choices)
                if column.choices
                else STRATEGIES_BY_TYPE[column.type]
            )
            value = draw(STRATEGIES_BY_COLUMN.get(column.name, values))
            if column.type is ColumnType.ID:
                value += f"{number}{index}"  # Makes keys unique and prevents self-references.
            elif column.name == "day":
                value = value.replace(year=2000 + 4 * number)
            elif column.name == "on_hand" and draw(st.booleans()):
                value = -value
            if table.name in ONE_OF and column.optional:
                value = value if column.name == ONE_OF[table.name] else None
            elif column.nullable and draw(st.booleans()):
                value = None
            row[column.name] = value
        rows.append(row)
    return rows


@dataclass
class Dialect:
    separator: str
    encoding: str
    line_end: str
    quoting: int
    marks: tuple
    dates: tuple
    header_style: object
    padding: str
    has_trailing_minus: bool
    has_title: bool
    has_gaps: bool
    has_total: bool
    is_compressed: bool

    def format_cell(self, value):
        if isinstance(value, bool):
            return "Yes" if value else "No"
        if isinstance(value, Decimal | int):
            text = f"{Decimal(value):,f}".translate(dict(zip(b".,", self.marks, strict=True)))
            return f"{text[1:]}-" if value < 0 and self.has_trailing_minus else text
        if isinstance(value, date):
            return value.strftime(self.dates[1] + " %I:%M:%S %p" * isinstance(value, datetime))
        return value or ""

    def write_table(self, rows, names):
        text = io.StringIO()
        writer = csv.writer(
            text, delimiter=self.separator, lineterminator="\n", quoting=self.quoting
        )
        if self.has_title:
            writer.writerows([["List of entries, page 1"], []])
        writer.writerow(map(self.header_style, names))
        for row in rows:
            writer.writerow(
                self.padding + self.format_cell(row[name]) + self.padding for name in names
            )
            if self.has_gaps:
                writer.writerow([""] * len(names))
        if self.has_total:
            writer.writerow(["Sum of all rows"])
        data = text.getvalue().replace("\n", self.line_end).encode(self.encoding)
        return gzip.compress(data) if self.is_compressed else data


DIALECTS = st.builds(
    Dialect,
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    marks=st.sampled_from(
        [(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", "\xa0")]
    ),
    dates=st.sampled_from(
        [
            *(
                (None, date_format)
                for date_format in ("%Y-%m-%d", "%Y%m%d", "%d %b %Y", "%d.%m.%Y")
            ),
            *(("dmy", "%d/%m/%Y"), ("mdy", "%m/%d/%Y"), ("ymd", "%y-%m-%d"), ("dmy", "%d-%m-%y")),
        ]
    ),
    header_style=st.sampled_from([str, str.upper, lambda name: name.replace("_", " ").title()]),
    padding=st.sampled_from(["", " "]),
    **dict.fromkeys(
        ["has_trailing_minus", "has_title", "has_gaps", "has_total", "is_compressed"], st.booleans()
    ),
)


def load_rows(table, data, **options):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / table.name
        path.write_bytes(data)
        sources = SourceFinder(ImportOptions(**options), SETTINGS)
        loaded = load_files(sources, [path], SiteClocks(SETTINGS.clock(), {}), pl.Series(dtype=str))
    return loaded.batches[0].to_full_frame().to_dicts()


def to_stored_rows(rows):
    return [
        {name: format_quantity(v) if isinstance(v, Decimal) else v for name, v in row.items()}
        for row in rows
    ]


def strip_escape_prefixes(rows):
    """Other programs do not escape formulas, so a leading apostrophe would be unescaped."""
    return [
        {name: v.lstrip("'= \n\t") if isinstance(v, str) else v for name, v in row.items()}
        for row in rows
    ]


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
@settings(max_examples=8)
@given(data=st.data(), dialect=DIALECTS)
def test_random_dialect_round_trips_or_reports_ambiguity(table, data, dialect):
    rows = data.draw(draw_rows(table))
    names = data.draw(st.permutations(table.schema.names()))
    dialect.has_total &= table.group is TableGroup.HISTORY
    content = dialect.write_table(strip_escape_prefixes(rows), names)
    expected = to_stored_rows(strip_escape_prefixes(rows))
    try:
        actual = load_rows(table, content)
    except InvalidInputError as error:
        assert "is ambiguous" in str(error)
        actual = load_rows(table, content, decimal=dialect.marks[0], dates=dialect.dates[0])
    assert actual == expected


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
@settings(max_examples=3)
@given(data=st.data())
def test_csv_export_workbook_and_parquet_round_trip(table, data):
    rows = data.draw(draw_rows(table))
    exported = io.BytesIO()
    write_csv(pl.DataFrame(to_stored_rows(rows), schema=table.schema), exported)
    assert load_rows(table, exported.getvalue()) == to_stored_rows(rows)

    rows = strip_escape_prefixes(rows)
    parquet, workbook = io.BytesIO(), io.BytesIO()
    pl.DataFrame(rows).write_parquet(parquet)
    with xlsxwriter.Workbook(workbook, {"default_date_format": "d/m/yy"}) as writer:
        sheet = writer.add_worksheet()
        for index, row in enumerate([rows[0].keys(), *(row.values() for row in rows)]):
            sheet.write_row(index, 0, row)
    assert load_rows(table, parquet.getvalue()) == to_stored_rows(rows)
    assert load_rows(table, workbook.getvalue()) == to_stored_rows(rows)
