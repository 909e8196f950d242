"""Reader for Parquet files, which converts every value to text like the other formats."""

import io
from pathlib import Path

import polars as pl

from canship.core.errors import InvalidInputError
from canship.core.importer.formats.sheet import FileLimits, Sheet

_BYTES_PER_ROW = 10  # Minimum size charged per row, even if all cells are null.


def read_parquet(path: Path, data: bytes, limits: FileLimits) -> Sheet:
    try:
        scan = pl.scan_parquet(io.BytesIO(data))
        schema = scan.collect_schema()
        height = scan.select(pl.len()).collect().item()
        limits.check_shape(height, len(schema))
        limits.check_bytes(byte_count := height * _BYTES_PER_ROW, len(data))
        scalars = {
            name: dtype
            for name, dtype in schema.items()
            if not (dtype.is_nested() or dtype == pl.Binary)
        }
        text_scan = scan.select(
            _cast_values_to_text(pl.nth(schema.names().index(name)), dtype).alias(str(index))
            for index, (name, dtype) in enumerate(scalars.items())
        )
        batches = [pl.DataFrame({str(index): [name] for index, name in enumerate(scalars)})]
        for batch in text_scan.collect_batches():
            byte_count += sum(int(column.str.len_bytes().cast(pl.Int64).sum()) for column in batch)
            limits.check_bytes(byte_count, len(data))
            batches.append(batch)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise InvalidInputError(f"{path}: invalid Parquet ({cause}); export it again") from error
    grid = pl.concat(batches)
    is_number = {
        str(index): pl.repeat(True, len(grid), eager=True)
        for index, dtype in enumerate(scalars.values())
        if dtype.is_numeric()
    }
    skipped = ", ".join(name for name in schema if name not in scalars)
    notes = (f"columns of lists or bytes are not read: {skipped}",) if skipped else ()
    return Sheet(path, grid, first_row=0, notes=notes, is_number=is_number)


def _cast_values_to_text(values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype.is_float():
        # pandas stores an integer column with nulls as floats, and its nulls as NaN.
        return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if dtype == pl.Duration:
        return values.dt.to_string("iso")
    return values.cast(pl.String)
