"""Reads a file as text sheets. The format is detected from magic bytes, not the extension."""

import gzip
import io
import zlib
from collections.abc import Callable
from pathlib import Path

from canship.core.errors import InvalidInputError
from canship.core.importer.formats.delimited import read_delimited_file
from canship.core.importer.formats.excel import read_workbook
from canship.core.importer.formats.parquet import read_parquet
from canship.core.importer.formats.sheet import FileLimits, Sheet

_CHUNK_BYTES = 1 << 20


def read_sheets(
    path: Path, max_megabytes: int, encoding: str | None, is_header: Callable[[str], bool]
) -> list[Sheet]:
    """Read `path`. `is_header` recognizes column titles, for detecting the separator."""
    limits = FileLimits(path, max_megabytes)
    data = _read_bytes(path, limits)
    if data.startswith(b"\x1f\x8b"):
        data = _decompress_gzip(path, data, limits)
    if data.startswith(b"PAR1"):
        return [read_parquet(path, data, limits)]
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_workbook(path, data, limits)
    return [read_delimited_file(path, data, limits, encoding, is_header)]


def _read_bytes(path: Path, limits: FileLimits) -> bytes:
    size = path.stat().st_size
    limits.check_bytes(size, size)
    chunks, length = [], 0
    with path.open("rb") as file:  # A pipe's size is unknown until it is read.
        while chunk := file.read(max(size, _CHUNK_BYTES)):
            chunks.append(chunk)
            length += len(chunk)
            limits.check_bytes(length, length)
    return b"".join(chunks)


def _decompress_gzip(path: Path, data: bytes, limits: FileLimits) -> bytes:
    try:
        # Measure the size in a first pass, so that rejection allocates no memory.
        with gzip.open(stream := io.BytesIO(data)) as archive:
            while archive.read(_CHUNK_BYTES):
                limits.check_bytes(archive.tell(), stream.tell())
            archive.rewind()
            return archive.read()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InvalidInputError(f"{path}: corrupt gzip ({error}); export it again") from error
