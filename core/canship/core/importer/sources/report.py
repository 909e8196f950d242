"""The summary of an import that the command line prints."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from canship.core.importer.parsing.cells import format_count
from canship.core.importer.parsing.headers import Header
from canship.core.importer.parsing.rows import ParsedSheet
from canship.core.importer.validation.values import CANCELLED
from canship.core.tables import ORDERS

_MAX_STATUSES = 20


@dataclass(frozen=True)
class SourceReport:
    source: str
    table: str
    row_count: int
    skipped: dict[str, int]  # By reason.
    columns: dict[str, str]  # Header title by table column.
    ignored: list[str]
    notes: list[str]
    profile: str | None = None
    status_counts: dict[str | None, int] = field(default_factory=dict)  # Of order lines.

    @classmethod
    def from_parsed(cls, parsed: ParsedSheet) -> "SourceReport":
        header = parsed.header
        return cls(
            parsed.sheet.source,
            header.table.name,
            len(parsed.cells),
            dict(parsed.skipped),
            {name: _describe_column(header, name) for name in header.columns},
            header.ignored,
            parsed.notes,
            header.profile.name,
            count_statuses(parsed.cells) if header.table.name == ORDERS.name else {},
        )

    def format_lines(self) -> Iterator[str]:
        yield f"{self.source}: {format_count(self.row_count, 'row')} of {self.table} taken"
        columns = (n if n == title else f"{n} = {title}" for n, title in self.columns.items())
        parts = {
            "profile": [self.profile] if self.profile else [],
            "read as": self.notes,
            "columns": list(columns),
            "ignored columns": self.ignored,
            "rows left out": [f"{count:,} {reason}" for reason, count in self.skipped.items()],
            "counted as purchases": self._format_statuses(is_cancelled=False),
            "stored as cancelled": self._format_statuses(is_cancelled=True),
        }
        yield from (f"  {name}: {'; '.join(values)}" for name, values in parts.items() if values)

    def _format_statuses(self, is_cancelled: bool) -> list[str]:
        counts = [
            f"{count:,} with {f'status {status[:60]!r}' if status else 'no status'}"
            for status, count in self.status_counts.items()
            if ((status or "").lower() in CANCELLED) == is_cancelled
        ]
        return counts if len(counts) <= _MAX_STATUSES else [*counts[:_MAX_STATUSES], "…"]


def count_statuses(order_lines: pl.DataFrame) -> dict[str | None, int]:
    """Return the number of lines by status, most frequent first."""
    if "status" not in order_lines:
        return {}
    counts = order_lines.group_by("status", maintain_order=True).len()
    return dict(counts.sort("len", descending=True, maintain_order=True).iter_rows())


def _describe_column(header: Header, name: str) -> str:
    if name not in header.computed:
        return header.titles[header.positions[name]]
    bound = header.computed[name]
    is_own_title = bound.titles == [name]
    if bound.expression.is_column or is_own_title or not bound.titles:
        return next(iter(bound.titles), bound.expression.text)
    return f"computed from {', '.join(bound.titles)}"


@dataclass
class ImportReport:
    sources: list[SourceReport] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def format_lines(self) -> list[str]:
        return [*(line for source in self.sources for line in source.format_lines()), *self.remarks]
