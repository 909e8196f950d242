"""The common result of every file reader, and the limits on its size."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from canship.core.errors import InvalidInputError

MAX_COLUMNS = 1_000
MAX_COMPRESSION_RATIO = 200  # Real exports compress by 5 to 50, a decompression bomb by 1,000.
HEAD_ROWS = 100  # Number of leading rows searched for the header.
_RATIO_EXEMPT_BYTES = 32 << 20
_BYTES_PER_CELL = 4


@dataclass(frozen=True)
class Sheet:
    path: Path
    grid: pl.DataFrame  # Every cell as text, titles and header included.
    tab: str | None = None  # Worksheet name, if the file is a workbook.
    first_row: int = 1
    notes: tuple[str, ...] = ()
    separator: str | None = None
    field_counts: pl.Series | None = None  # For each row of delimited text.
    # By grid column, a mask of the cells stored as numbers, which are locale-independent.
    is_number: Mapping[str, pl.Series] = field(default_factory=dict)

    @property
    def source(self) -> str:
        return str(self.path) if self.tab is None else f"{self.path}, sheet {self.tab}"

    def get_rows(self, row_numbers: pl.Series) -> pl.DataFrame:
        return self.grid[row_numbers - self.first_row]


@dataclass(frozen=True)
class FileLimits:
    path: Path
    megabytes: int

    def check_bytes(self, size: int, compressed_size: int) -> None:
        if size > self.megabytes << 20:
            self._raise_too_large(f"exceeds {self.megabytes:,} MB")
        if size > max(_RATIO_EXEMPT_BYTES, MAX_COMPRESSION_RATIO * compressed_size):
            raise InvalidInputError(
                f"{self.path} decompresses to more than {MAX_COMPRESSION_RATIO} times its size, "
                "which is the limit; if it is a valid export, save it as uncompressed CSV"
            )

    def check_shape(self, row_count: int, column_count: int) -> None:
        if column_count > MAX_COLUMNS:
            raise InvalidInputError(
                f"{self.path} has {column_count:,} columns; expected at most {MAX_COLUMNS:,}. "
                "Export only the columns that canship reads"
            )
        # Each row has a fixed memory overhead, counted as 10 cells.
        max_cells = (self.megabytes << 20) // _BYTES_PER_CELL
        if row_count * max(column_count, 10) > max_cells:
            self._raise_too_large(f"exceeds {max_cells:,} cells: {row_count:,} × {column_count:,}")

    def _raise_too_large(self, cause: str) -> None:
        raise InvalidInputError(
            f"{self.path} {cause}; split it between orders, or raise the setting "
            "import_max_megabytes"
        )
