"""The options of one import."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class ImportOptions:
    table: str | None = None
    mapping: Mapping[str, str] = field(default_factory=dict)  # By COLUMN or TABLE.COLUMN.
    where: Sequence[str] = ()  # CONDITION or TABLE:CONDITION, in SQL.
    ignored_columns: Sequence[str] = ()  # HEADER or TABLE:HEADER.
    sheet: str | None = None
    encoding: str | None = None
    decimal: str | None = None  # "." or ","
    dates: str | None = None  # dmy, mdy or ymd
    join: Path | None = None  # A file of order headers, for files of order lines.
    set_aside: Path | None = None
    total_rows: Literal["keep", "drop"] | None = None  # For total rows that no rule classifies.
    replace: bool = False
    dry_run: bool = False
    # For a supply snapshot.
    as_of: datetime | None = None  # If naive, in the sites' local time.
    keep: Collection[str] = ()
    sites: Collection[str] = ()
    force: bool = False
