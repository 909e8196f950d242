"""Evaluates a header's SQL conditions and mappings on the cells of a sheet."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import polars as pl

from canship.core.errors import InvalidInputError
from canship.core.importer.parsing.cells import (
    ERROR,
    NULL_TOKENS,
    Rule,
    apply_rules,
    format_option,
    map_distinct,
    quote_text,
)
from canship.core.importer.parsing.headers import BoundExpression, Header, Operand
from canship.core.importer.profiles.expressions import ValueType, quote_title
from canship.core.importer.profiles.normalization import normalize_value
from canship.core.quantity import MAX_DECIMAL_PLACES
from canship.core.tables import ITEMS

_DECIMAL = pl.Decimal(38, MAX_DECIMAL_PLACES)
_MAX_LISTED_VALUES = 20


def evaluate_condition(source: str, cells: pl.DataFrame, bound: BoundExpression) -> pl.Series:
    """Return where `bound` is true, or null in the rows in which one of its operands is invalid."""
    result = _evaluate(source, cells, bound)
    if result.dtype not in (pl.Boolean, pl.Null):
        raise InvalidInputError(
            f"{source}: {bound.expression.text!r} is not a condition; expected a comparison such "
            "as Warehouse = 'Main'"
        )
    prefixes = [f"column {operand.key}:" for operand in bound.operands]
    is_invalid = pl.any_horizontal(False, *(pl.col(ERROR).str.starts_with(p) for p in prefixes))
    for operand in bound.operands:
        if operand.position and operand.type is ValueType.FLAG and not operand.allows_other_values:
            flags = classify_flags(cells[operand.key], operand.classes)
            is_invalid |= ~flags.is_in(["true", "false"])
    is_true = result.cast(pl.Boolean).fill_null(False)
    return cells.select(pl.when(~is_invalid.fill_null(False)).then(is_true)).to_series()


def evaluate_mapping(source: str, cells: pl.DataFrame, bound: BoundExpression) -> pl.Series:
    result = _evaluate(source, cells, bound)
    if result.dtype.is_nested() or result.dtype == pl.Duration:
        raise InvalidInputError(f"{source}: {bound.expression.text!r} yields {result.dtype}")
    return result


def format_result(result: pl.Series) -> pl.Series:
    """Return `result` as text, with numbers as plain decimals and dates in ISO form."""
    text = result.cast(pl.String)
    if result.dtype.is_numeric():
        # An infinite result stays as text, which validation rejects.
        rounded = result.cast(_DECIMAL, strict=False).cast(pl.String)
        return rounded.str.strip_chars_end("0").str.strip_chars_end(".").fill_null(text)
    return text.set(text == "", None)


def flag_unknown_values(header: Header, cells: pl.DataFrame) -> pl.DataFrame:
    """Set ERROR where a coded column has a value that the profile does not classify."""
    operands = {o.key: o for o in header.operands if not o.allows_other_values}
    return apply_rules(cells, list(_build_value_rules(header, cells, operands)))


def classify_flags(values: pl.Series, flags: Mapping[str, str]) -> pl.Series:
    """Return "true", "false", null, or an unknown value unchanged."""
    classes = _classify_values(values.replace(NULL_TOKENS, None), flags)
    # In a column of only "X" and blanks, as SAP exports, blank means false.
    is_checkbox = values.count() > 0 and (values.str.to_lowercase() == "x").all()
    return classes.fill_null("false") if is_checkbox else classes


def _build_value_rules(
    header: Header, cells: pl.DataFrame, operands: Mapping[str, Operand]
) -> Iterator[Rule]:
    for key, operand in operands.items():
        distinct = cells[key].unique(maintain_order=True).drop_nulls().to_list()
        known = [v for v in distinct if v in NULL_TOKENS or normalize_value(v) in operand.classes]
        # One value in every row selects nothing: the user has filtered the export.
        is_uniform = len(distinct) == 1 and not cells[key].has_nulls()
        if len(known) < len(distinct) and (operand.type is ValueType.FLAG or not is_uniform):
            column, table = quote_title(operand.title), header.table.name
            if operand.type is ValueType.FLAG:
                problem = "invalid flag"
                remedy = "expected yes or no. Map the column with an expression"
            else:
                example = ", ".join(map(quote_text, known[:_MAX_LISTED_VALUES] or distinct[:1]))
                condition = f"{column} IN ({example})"
                # An SKU with no row in `items` is sellable, so a filter would not block it.
                option = (
                    format_option("--map", f"{table}.sellable={condition}")
                    if header.table is ITEMS
                    else format_option("--where", f"{table}:{condition}")
                )
                problem, remedy = "unknown value", f"list the values that count, as in {option}"
            remedy += f", or add {format_option('--ignore-column', operand.title)}"
            yield Rule(key, ~pl.col(key).is_in(known), problem, remedy)


def _evaluate(source: str, cells: pl.DataFrame, bound: BoundExpression) -> pl.Series:
    converted: dict[tuple[str, ValueType, bool], pl.Series] = {}
    inputs = [pl.repeat(None, len(cells), eager=True).alias("row_count")]
    for index, operand in enumerate(bound.operands):
        key = operand.key, operand.type, operand.position is None
        if key not in converted:
            converted[key] = _convert_operand(cells, operand)
        inputs.append(converted[key].alias(str(index)))
    try:
        return pl.DataFrame(inputs).with_columns(result=bound.expression.compiled)["result"]
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise InvalidInputError(
            f"{source}: cannot evaluate {bound.expression.text!r}: {cause}"
        ) from error


def _convert_operand(cells: pl.DataFrame, operand: Operand) -> pl.Series:
    if operand.position is None:
        values = pl.repeat(None, len(cells), dtype=pl.String, eager=True)
        operand = replace(operand, classes={})
    else:
        values = cells[operand.key]
    match operand.type:
        case ValueType.NUMBER:
            return values.cast(_DECIMAL, strict=False)
        case ValueType.DATE:
            return values.str.head(10).str.to_date("%Y-%m-%d", strict=False)
        case ValueType.FLAG:
            is_true = classify_flags(values, operand.classes) == "true"
            # An optional column with no value at all is the same as an absent one.
            return (
                is_true if operand.is_optional and not values.count() else is_true.fill_null(False)
            )
        case ValueType.COMPARED_TEXT:
            return _classify_values(values, operand.classes).fill_null("")
        case _:
            return values


def _classify_values(values: pl.Series, classes: Mapping[str, str]) -> pl.Series:
    def classify_distinct(distinct: pl.Series) -> pl.Series:
        names = [value and classes.get(normalize_value(value), value) for value in distinct]
        return pl.Series(names, dtype=pl.String)

    return map_distinct(values, classify_distinct) if classes else values
