"""Finds the files of an import, and detects each sheet's table and header."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from canship.core.errors import InvalidInputError
from canship.core.importer.formats.files import read_sheets
from canship.core.importer.formats.sheet import Sheet
from canship.core.importer.parsing.binding import bind_header
from canship.core.importer.parsing.headers import Header
from canship.core.importer.profiles.catalog import ProfileCatalog
from canship.core.importer.profiles.normalization import normalize_title
from canship.core.importer.sources.column_mapping import ColumnMappings
from canship.core.importer.sources.options import ImportOptions
from canship.core.importer.sources.order_headers import ORDER_HEADERS
from canship.core.settings import Settings
from canship.core.tables import DEMAND, ORDERS, TABLES, Table

_DATA_FILE = re.compile(r"(?i)[^.~].*\.(csv|tsv|tab|txt|xlsx|xlsm|xls|parquet)(\.gz)?")
_NOT_DATA = re.compile(r"(?i)(readme|licen[cs]e|notice)\b")
# With --join, order lines may omit customer_id and ordered_at.
_ORDER_LINES = replace(
    ORDERS,
    columns=tuple(
        replace(column, optional=True) if column.name in ("customer_id", "ordered_at") else column
        for column in ORDERS.columns
    ),
)


def get_table(name: str) -> Table:
    if name not in TABLES:
        raise InvalidInputError(f"unknown table {name!r}; expected one of {', '.join(TABLES)}")
    return TABLES[name]


class SourceFinder:
    def __init__(self, options: ImportOptions, settings: Settings) -> None:
        self.options = options
        self.mappings = ColumnMappings(options, settings)
        self._catalog = ProfileCatalog(settings.home)
        self._known_titles = self._catalog.list_all_titles() | self.mappings.list_titles()
        self._max_megabytes = settings.import_max_megabytes
        self._table = None if options.table is None else get_table(options.table)
        self.skipped: list[str] = []

    def list_files(self, paths: Sequence[Path]) -> list[Path]:
        """Return the distinct files in `paths`. Directories are listed non-recursively."""
        files: dict[Path, Path] = {}
        for path in paths:
            if not path.exists():
                raise InvalidInputError(f"{path} does not exist")
            for file in self._list_directory(path) if path.is_dir() else [path]:
                files.setdefault(file.resolve(), file)
        if self.options.join:
            files.pop(self.options.join.resolve(), None)
        if not files:
            raise InvalidInputError(
                f"no CSV, TSV, Excel or Parquet file in {paths[0]}; expected a file, or a "
                "directory of files such as orders.csv and items.csv"
            )
        return list(files.values())

    def read_headers(
        self, path: Path, table: Table | None = None
    ) -> Iterator[tuple[Sheet, Header]]:
        """Yield each sheet of `path` that contains a table, and record the others as skipped."""
        sheets = read_sheets(path, self._max_megabytes, self.options.encoding, self._is_title)
        if (tab := self.options.sheet) and table is None and any(sheet.tab for sheet in sheets):
            tabs = ", ".join(str(sheet.tab) for sheet in sheets)
            if not (sheets := [sheet for sheet in sheets if sheet.tab == tab]):
                raise InvalidInputError(f"{path} has no sheet {tab!r}; expected one of {tabs}")
        if not sheets:
            raise InvalidInputError(f"{path} is empty: no visible sheet has a cell")
        detected = [(sheet, self._detect_header(sheet, table or self._table)) for sheet in sheets]
        has_match = any(not header.missing for _, header in detected)
        detected.sort(key=lambda pair: has_match or -len(pair[1].positions))
        for sheet, header in detected:
            if header.positions and not header.missing:
                self.mappings.record_usage(sheet.source, header)
                yield sheet, header
            elif has_match and len(detected) > 1 and not _infer_table(sheet.tab or "", strict=True):
                self.skipped.append(f"{sheet.source}: no table header found")
            else:
                self.mappings.reject_unmatched_mappings(header)
                raise InvalidInputError(self._describe_mismatch(sheet, header))

    def _is_title(self, text: str) -> bool:
        return normalize_title(text) in self._known_titles

    def _list_directory(self, directory: Path) -> list[Path]:
        entries = sorted(entry for entry in directory.iterdir() if not entry.name.startswith("."))
        files = [
            entry
            for entry in entries
            if entry.is_file()
            and _DATA_FILE.fullmatch(entry.name)
            and not _NOT_DATA.match(entry.name)
        ]
        named = [file for file in files if _infer_table(file.name, strict=False)]
        selected = named if named and self._table is None else files
        for entry in entries:
            if entry not in selected and entry != self.options.join:
                reason = "not named after a table" if entry in files else "not a data file"
                self.skipped.append(f"{entry}: {reason}")
        return selected

    def _detect_header(self, sheet: Sheet, table: Table | None) -> Header:
        names = (sheet.tab or "", sheet.path.name)
        table = table or _infer_table(names[0], strict=True) or _infer_table(names[1], strict=True)
        default = self._match_table(sheet, table or ORDERS)
        if table or not default.missing:
            return default
        for hint in filter(None, (_infer_table(name, strict=False) for name in names)):
            header = self._match_table(sheet, hint)
            has_own_names = all(map(header.find_position, hint.required))
            if header.profile.name and not header.missing:
                return header
            if has_own_names and len(header.positions) > len(default.positions):
                return header
        headers = [self._match_table(sheet, other) for other in TABLES.values()]
        complete = [header for header in headers if header.positions and not header.missing]
        # Sales lines are history or demand, and several ERPs give purchase lines their headers.
        may_be_sales = any(header.table is DEMAND and header.profile.name for header in headers)
        # Most tables require few columns, so match only a profile or a table's own column names.
        matches = [
            header
            for header in complete
            if (header.profile.name and not may_be_sales)
            or set(map(normalize_title, header.titles.values()))
            <= set(map(normalize_title, header.table.schema))
        ]
        hinted = [h for h in matches if h.table in (_infer_table(n, strict=False) for n in names)]
        if len(matches) > 1 and not hinted and sheet.tab is None:
            raise InvalidInputError(
                f"{sheet.source} matches {' or '.join(h.table.name for h in matches)}; pass "
                "--table, or name the file after its table"
            )
        return (hinted or (matches if len(matches) == 1 else [default]))[0]

    def _match_table(self, sheet: Sheet, table: Table) -> Header:
        if table is ORDERS and self.options.join:
            table = _ORDER_LINES
        return bind_header(sheet, table, self._catalog, self.mappings.get_rules(table))

    def _describe_mismatch(self, sheet: Sheet, header: Header) -> str:
        missing = header.missing or list(header.table.schema)
        titles = ", ".join(repr(title[:40]) for title in list(header.titles.values())[:50])
        example = " ".join(f"--map {name}=HEADER" for name in missing)
        problem = (
            f"{sheet.source}, row {header.index + sheet.first_row}: {header.table.name} has no "
            f"column for {', '.join(missing)}. The headers are {titles}."
        )
        if header.table.name not in (*TABLES, ORDER_HEADERS.name):
            return f"{problem} Rename them."
        message = f"{problem} Map them with {example}."
        if header.table is ORDERS and set(missing) <= {"customer_id", "ordered_at"}:
            return f"{message} If they are in a file of order headers, pass --join FILE."
        if self._table is None and header.table is ORDERS:
            return f"{message} If the file contains another table, pass --table."
        return message


def _infer_table(name: str, strict: bool) -> Table | None:
    """Return the table that `name` starts with. If `strict`, only a number or date may follow."""
    rest = r"([ _\-.(]+[0-9].*|\..*)?" if strict else r"([ _\-.(].*)?"
    for table_name in sorted(TABLES, key=len, reverse=True):
        if re.fullmatch(table_name.replace("_", "[ _-]?") + rest, name, re.IGNORECASE):
            return TABLES[table_name]
    return None
