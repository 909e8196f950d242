"""Partial updates of long-lived frames and dictionaries."""

from collections.abc import Mapping
from typing import TypeVar

import polars as pl

Value = TypeVar("Value")


def compact_strings(frame: pl.DataFrame) -> pl.DataFrame:
    """Copy the string columns, since each row otherwise retains its source frame's buffers."""
    return frame.with_columns(pl.col(pl.String) + "")


def replace_entries(target: dict[str, Value], keys: set[str], entries: Mapping[str, Value]) -> None:
    """Store `entries` in `target`, and delete the `keys` that have no entry."""
    target.update(entries)
    for key in keys - entries.keys():
        target.pop(key, None)
