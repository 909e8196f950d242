"""Reader for Excel workbooks: each visible worksheet becomes a `Sheet` of text cells."""

import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

import fastexcel

from canship.core.errors import InvalidInputError
from canship.core.importer.formats.sheet import FileLimits, Sheet

ERROR_VALUE = "#ERROR!"
_CHUNK_BYTES = 1 << 20
_OVERLAP_BYTES = 1 << 10
_CELL = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]+)([0-9]{1,20})""")
_ERROR_CELL = re.compile(rb'<(?:\w+:)?c(?=[^<>]* t="e")[^<>]* r="([A-Z]+)([0-9]{1,20})"')
_SHARED_STRING = re.compile(rb't="s"[^<>]*><(?:\w+:)?v>([0-9]{1,20})<')
_CORRUPTION_ERRORS = (
    BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    ElementTree.ParseError,
    RuntimeError,
)

CellIndex = tuple[int, int]  # Zero-based column and row.


def read_workbook(path: Path, data: bytes, limits: FileLimits) -> list[Sheet]:
    try:
        errors = _inspect_archive(data, limits) if data.startswith(b"PK") else {}
        reader = fastexcel.read_excel(data)
        sheets = [_read_sheet(path, reader, n, errors.get(n, set())) for n in reader.sheet_names]
    except (fastexcel.FastExcelError, *_CORRUPTION_ERRORS) as error:
        cause = str(error).partition("\n")[0]
        raise InvalidInputError(
            f"{path}: invalid Excel workbook ({cause}); save it as .xlsx without a password, or "
            "as CSV. If it is a zip archive, extract it"
        ) from error
    return [sheet for sheet in sheets if sheet is not None]


def _read_sheet(
    path: Path, reader: fastexcel.ExcelReader, name: str, errors: set[CellIndex]
) -> Sheet | None:
    loaded = reader.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
    if loaded.visible != "visible" or not loaded.height:
        return None
    grid = loaded.to_polars()
    for column in loaded.selected_columns:
        # fastexcel reads #N/A as null, which would clear a stored value.
        if rows := sorted(row for index, row in errors if index == column.absolute_index):
            grid = grid.with_columns(grid[column.name].scatter(rows, ERROR_VALUE))
    # With dtypes="boolean", fastexcel returns a value for numeric cells and null for text.
    numbers = reader.load_sheet(name, header_row=None, skip_rows=0, dtypes="boolean").to_polars()
    is_number = {column.name: column.is_not_null() for column in numbers}
    return Sheet(path, grid, tab=name, is_number=is_number)


def _inspect_archive(data: bytes, limits: FileLimits) -> dict[str, set[CellIndex]]:
    """Enforce `limits`, and return the indexes of error cells by worksheet name."""
    with ZipFile(io.BytesIO(data)) as archive:
        # A part that exceeds its declared size fails its checksum when read below.
        limits.check_bytes(sum(part.file_size for part in archive.infolist()), len(data))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        errors = {
            PurePosixPath(name).name: _inspect_part(archive, name, limits)
            for name in archive.namelist()
        }
        limits.check_bytes(_count_shared_string_bytes(archive), len(data))
        workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    parts = {link.get("Id"): PurePosixPath(link.get("Target", "")).name for link in links}
    return {
        sheet.attrib["name"]: errors[parts[value]]
        for sheet in workbook.iterfind("{*}sheets/{*}sheet")
        for attribute, value in sheet.items()
        if attribute.endswith("}id")
    }


def _inspect_part(archive: ZipFile, name: str, limits: FileLimits) -> set[CellIndex]:
    """Also check the shape: fastexcel allocates a dense grid up to the last cell."""
    errors: set[CellIndex] = set()
    height = width = 0
    for chunk in _read_chunks(archive, name):
        if "calcChain" not in name and (cells := _CELL.findall(chunk)):
            letters, rows = zip(*cells, strict=True)
            height = max(height, *map(int, set(rows)))
            width = max(width, *map(_parse_column, set(letters)))
            limits.check_shape(height, width)
        if b't="e"' in chunk:
            matches = _ERROR_CELL.findall(chunk)
            errors.update((_parse_column(letters) - 1, int(row) - 1) for letters, row in matches)
    return errors


def _count_shared_string_bytes(archive: ZipFile) -> int:
    """A shared string is stored once, but is allocated once per referencing cell."""
    names = archive.namelist()
    strings = b"".join(archive.read(name) for name in names if "sharedstrings" in name.lower())
    lengths = dict(enumerate(map(len, re.split(rb"<(?:\w+:)?si\b", strings)[1:])))
    return sum(
        lengths.get(int(index), 0)
        for name in names
        for chunk in _read_chunks(archive, name)
        for index in _SHARED_STRING.findall(chunk)
    )


def _read_chunks(archive: ZipFile, name: str) -> Iterator[bytes]:
    """Yield chunks that overlap by `_OVERLAP_BYTES`, so that no cell tag is split."""
    chunk = b""
    with archive.open(name) as part:
        while block := part.read(_CHUNK_BYTES):
            chunk = chunk[-_OVERLAP_BYTES:] + block
            yield chunk


def _parse_column(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(letters.upper()[:-5:-1]))
