"""Stops an import at columns that nothing reads and whose values could change the result."""

from statistics import mode

import polars as pl

from canship.core.errors import InvalidInputError
from canship.core.importer.formats.sheet import Sheet
from canship.core.importer.parsing.cells import ERROR, ROW, format_option, quote_text
from canship.core.importer.parsing.continuation import read_source_column
from canship.core.importer.parsing.headers import Header
from canship.core.importer.profiles.expressions import ValueType, parse_expression, quote_title
from canship.core.importer.profiles.profile import Guard

_MAX_EXAMPLES = 5
_MAX_OPTION_VALUES = 200


def check_unread_columns(sheet: Sheet, header: Header, cells: pl.DataFrame) -> None:
    """Raise one error that names each column whose guard matches a valid row."""
    if not header.guards:
        return
    cells = cells.filter(pl.col(ERROR).is_null())
    problems: dict[str, str] = {}
    for position, guard in header.guards:
        if position not in problems:
            values = read_source_column(sheet, header, cells, position)
            matches = _evaluate_guard(sheet, header, cells, guard, values)
            if matches.any():
                location = f"{sheet.source}, row {cells[ROW].filter(matches)[0]}"
                description = _describe_problem(header, position, guard, values, matches)
                problems[position] = f"{location}, {description}"
    if problems:
        raise InvalidInputError("\n".join([*problems.values(), "Nothing was imported."]))


def _evaluate_guard(
    sheet: Sheet, header: Header, cells: pl.DataFrame, guard: Guard, values: pl.Series
) -> pl.Series:
    def read_input(name: str) -> pl.Series:
        if name == "value":
            return values
        if name.startswith("raw_") and (position := header.positions.get(name[4:])):
            return read_source_column(sheet, header, cells, position)
        return cells[name] if name in cells else values.clear(len(values))

    expression = parse_expression(guard.condition, ValueType.FLAG)
    inputs = pl.DataFrame(
        read_input(reference.name).fill_null("").alias(str(index))
        for index, reference in enumerate(expression.references)
    )
    try:
        return inputs.lazy().select(expression.compiled.fill_null(False)).collect().to_series()
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0]
        raise InvalidInputError(f"cannot evaluate guard {guard.condition!r}: {cause}") from error


def _describe_problem(
    header: Header, position: str, guard: Guard, values: pl.Series, matches: pl.Series
) -> str:
    title = header.titles[position]
    matching, others = (
        values.filter(mask)
        .drop_nulls()
        .unique(maintain_order=True)
        .head(_MAX_OPTION_VALUES)
        .to_list()
        for mask in (matches, ~matches)
    )
    shown = dict.fromkeys([*matching[:_MAX_EXAMPLES], *others[:_MAX_EXAMPLES]])
    examples = ", ".join(repr(value[:40]) for value in shown)
    option, _, argument = guard.option.partition(" ")
    # A mapping replaces the previous one, so the printed mapping must contain it.
    current = header.mapping_texts.get(argument.partition("=")[0].rpartition(".")[2])
    argument = argument if current else argument.replace("{current} AND ", "")
    for placeholder, text in {
        "{table}": header.table.name,
        "{value}": quote_text(others[0][:200] if others else "VALUE"),
        "{mode}": quote_text(mode(values.fill_null(""))[:200]),
        "{matching}": ", ".join(quote_text(value[:200]) for value in matching),
        "{column}": quote_title(title),
        "{current}": current or "0",
        **{f"{{{n}}}": quote_title(header.titles[p]) for n, p in header.positions.items()},
    }.items():
        argument = argument.replace(placeholder, text)
    return (
        f"column {title} ({examples}): {guard.problem}. Add {format_option(option, argument)} or, "
        f"if the column does not matter, {format_option('--ignore-column', title)}."
    )
