"""CSV export that escapes spreadsheet formulas and round-trips through the importer."""

from typing import IO

import polars as pl

from canship.core.importer.formats.formulas import escape_formulas

_BATCH_ROW_COUNT = 100_000


def write_csv(rows: pl.DataFrame, file: IO[bytes]) -> None:
    """Write `rows` to `file` as UTF-8. A timestamp at midnight is written as a date."""
    times = pl.col(pl.Datetime).dt.to_string("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00")
    file.write(rows.clear().write_csv().encode())
    for batch in rows.iter_slices(_BATCH_ROW_COUNT):
        text = batch.with_columns(escape_formulas(pl.col(pl.String)), times)
        file.write(text.write_csv(include_header=False).encode())
