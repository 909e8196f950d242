"""A sheet's header row, and how its columns yield those of a table."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from canship.core.importer.formats.sheet import HEAD_ROWS, Sheet
from canship.core.importer.profiles.expressions import Expression, ValueType
from canship.core.importer.profiles.normalization import normalize_title
from canship.core.importer.profiles.profile import Guard, Profile
from canship.core.tables import ColumnType, Table

DATE_TYPES = (ColumnType.DATE, ColumnType.TIMESTAMP)
NUMBER_TYPES = (ColumnType.DECIMAL, ColumnType.INTEGER)


@dataclass(frozen=True)
class Operand:
    """A grid column that an expression reads."""

    position: str | None  # None if it is optional and absent.
    title: str
    type: ValueType
    is_optional: bool = False
    classes: Mapping[str, str] = field(default_factory=dict)  # By normalized value.
    allows_other_values: bool = True

    @property
    def key(self) -> str:
        """The name of its column among the cells, which errors show."""
        quotes = {ValueType.NUMBER: '"', ValueType.DATE: "'", ValueType.TIMESTAMP: "'"}
        quote = quotes.get(self.type, "`")
        return f"{quote}{self.title}{quote}"


@dataclass(frozen=True)
class BoundExpression:
    expression: Expression
    operands: Sequence[Operand]  # One for each of the expression's references.

    @property
    def titles(self) -> list[str]:
        return list(dict.fromkeys(o.title for o in self.operands if o.position is not None))

    @property
    def positions(self) -> set[str]:
        return {operand.position for operand in self.operands if operand.position is not None}


@dataclass(frozen=True)
class Header:
    table: Table
    profile: Profile
    index: int  # Row index in the grid.
    titles: Mapping[str, str]  # Title by grid column, for titled columns.
    # Grid column by table column. For a computed column, its main operand, if it has one: layout
    # and total rows are detected before expressions are evaluated.
    positions: Mapping[str, str]
    computed: Mapping[str, BoundExpression]  # By table column.
    mapping_texts: Mapping[str, str]  # By table column, the `--map` expression that yields it.
    where: Sequence[BoundExpression]  # The user's conditions, which keep rows.
    leave_out: Mapping[str, BoundExpression]  # The profile's conditions, by reason.
    returns: BoundExpression | None  # The condition that marks an order line as a return.
    guards: Sequence[tuple[str, Guard]]  # For each grid column that nothing accounts for.
    document_positions: Collection[str]  # Grid columns that a continuation row leaves empty.
    level_position: str | None  # Of an indented BOM.
    applied_options: Collection[str]  # The command-line rules that match this sheet.

    @property
    def columns(self) -> list[str]:
        return [n for n in self.table.schema if n in self.positions or n in self.computed]

    @property
    def missing(self) -> list[str]:
        return [name for name in self.table.required if name not in self.columns]

    @property
    def operands(self) -> list[Operand]:
        conditions = filter(None, (*self.where, *self.leave_out.values(), self.returns))
        bound = (*conditions, *self.computed.values())
        return [o for expression in bound for o in expression.operands if o.position is not None]

    @property
    def ignored(self) -> list[str]:
        used = {*self.positions.values(), *(o.position for o in self.operands), self.level_position}
        return [title for position, title in self.titles.items() if position not in used]

    @property
    def number_columns(self) -> list[str]:
        return [name for name in self.positions if self.table.get_column(name).type in NUMBER_TYPES]

    def find_position(self, title: str) -> str | None:
        normalized = normalize_title(title)
        matches = (key for key, text in self.titles.items() if normalize_title(text) == normalized)
        return next(matches, None)


def find_header_row(
    sheet: Sheet, known_titles: set[str], known_values: Collection[str]
) -> tuple[int, dict[str, str]]:
    """Return the index and the titles of the leading row that has the most `known_titles`.

    Titles that are also `known_values`, such as "No" and "Obsolete", only break a tie.
    """
    rows = [
        {position: cell.strip() for position, cell in row.items() if cell and not cell.isspace()}
        for row in sheet.grid.head(HEAD_ROWS).iter_rows(named=True)
    ] or [{}]
    matches = [known_titles.intersection(map(normalize_title, row.values())) for row in rows]
    scores = [
        2 * len(titles.difference(known_values)) + (not titles.isdisjoint(known_values))
        for titles in matches
    ]
    if not any(scores):
        scores = list(map(len, rows))
    index = scores.index(max(scores))
    return index, rows[index]
