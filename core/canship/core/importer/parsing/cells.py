"""Frames of text cells, with each row's source row number and first error."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

ROW = "_row"  # One-based row number in the source file.
ERROR = "_error"  # The row's first error message, or null.
VALUE = pl.first()  # The input column in `evaluate_expression`.
NULL_TOKENS = ("NULL", "null", "\\N", "N/A", "n/a", "NA", "-")
_MAX_VALUE_CHARACTERS = 60

SkipConditions = dict[str, pl.Expr]  # Conditions for skipping rows, by the reason to report.


@dataclass(frozen=True)
class Rule:
    column: str
    is_violated: pl.Expr
    problem: str  # The message is "{problem} 'value'; {remedy}".
    remedy: str


def apply_rules(cells: pl.DataFrame, rules: Sequence[Rule]) -> pl.DataFrame:
    """Set ERROR from the first violated rule, in each row that has no error yet."""
    violations = cells.select(rule.is_violated.alias(str(i)) for i, rule in enumerate(rules))
    for rule, is_violated in zip(rules, violations, strict=True):
        if is_violated.any():
            value = pl.col(rule.column) if rule.column in cells else pl.lit(None)
            text = value.cast(pl.String).str.head(_MAX_VALUE_CHARACTERS)
            if cells.schema.get(rule.column) == pl.Datetime:
                text = text.str.strip_suffix(".000000").str.strip_suffix(" 00:00:00")
            quoted = pl.format(" '{}'", text.str.replace_all(r"\p{Cc}", "?")).fill_null("")
            error = f"column {rule.column}: {rule.problem}" + quoted + f"; {rule.remedy}"
            cells = cells.with_columns(pl.col(ERROR).fill_null(pl.when(is_violated).then(error)))
    return cells


def format_errors(source: str, cells: pl.DataFrame, max_rows: int = 5) -> str:
    invalid = cells.select(ROW, ERROR).drop_nulls(ERROR)
    lines = [f"{source}, row {row}, {error}" for row, error in invalid.head(max_rows).iter_rows()]
    if len(invalid) > max_rows:
        lines.append(f"{len(invalid):,} rows are invalid in total.")
    return "\n".join(lines)


def format_first_match(cells: pl.DataFrame, values: Mapping[str, pl.Series]) -> str:
    """Return the location and text of the first cell in `values`, which is keyed by column."""
    name = next(name for name in values if len(values[name]))
    row = cells.filter(pl.col(name).is_in(values[name].implode())).row(0, named=True)
    return f"row {row[ROW]}, column {name}: {row[name]!r}"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_option(option: str, argument: str) -> str:
    """Return the option as it is typed in a shell."""
    if re.fullmatch(r"[\w.=:-]+", argument):
        return f"{option} {argument}"
    escaped = re.sub(r'["$`\\]', r"\\\g<0>", argument)
    return f'{option} "{escaped}"'


def quote_text(text: str) -> str:
    """Return `text` as an SQL literal."""
    return "'" + text.replace("'", "''") + "'"


def evaluate_expression(values: pl.Series, expression: pl.Expr) -> pl.Series:
    """Evaluate an `expression` of VALUE on all cores. Series methods are single-threaded."""
    return values.to_frame().lazy().select(expression).collect().to_series()


def map_distinct(values: pl.Series, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Apply `convert` once per distinct value: quantities and dates have low cardinality."""
    distinct = values.unique()
    converted = convert(distinct)
    if converted.dtype == values.dtype and converted.equals(distinct):
        return values
    return values.replace_strict(distinct, converted, return_dtype=converted.dtype)
