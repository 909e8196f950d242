"""Binds the user's rules and a profile to the titles of a sheet."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from canship.core.errors import InvalidInputError
from canship.core.importer.formats.sheet import Sheet
from canship.core.importer.parsing.headers import (
    BoundExpression,
    Header,
    Operand,
    find_header_row,
)
from canship.core.importer.profiles.catalog import ProfileCatalog
from canship.core.importer.profiles.expressions import (
    Expression,
    Reference,
    ValueType,
    create_column_expression,
    parse_expression,
    quote_title,
)
from canship.core.importer.profiles.normalization import normalize_title, normalize_words
from canship.core.importer.profiles.profile import Guard, Profile
from canship.core.tables import BOM, Column, ColumnType, Table

_VALUE_TYPES = {
    ColumnType.ID: ValueType.TEXT,
    ColumnType.TEXT: ValueType.TEXT,
    ColumnType.DECIMAL: ValueType.NUMBER,
    ColumnType.INTEGER: ValueType.NUMBER,
    ColumnType.BOOLEAN: ValueType.FLAG,
    ColumnType.DATE: ValueType.DATE,
    ColumnType.TIMESTAMP: ValueType.TIMESTAMP,
}
_QUANTITY_COLUMNS = ("quantity", "on_hand")
_STATE_TERMS = ("flag", "status", "item_status", "bom_status")
_PROFILE_VALUE = "PROFILE_VALUE"  # In a user's mapping, the profile's mapping of that column.
_PROFILE_VALUE_TOKEN = re.compile(rf"""'[^']*'|"[^"]*"|`[^`]*`|\b({_PROFILE_VALUE})\b""")


@dataclass(frozen=True)
class UserRule:
    text: str  # A header or an SQL expression.
    origin: str  # The option or setting, for messages.


@dataclass(frozen=True)
class UserRules:
    """The options and settings for one table. Each applies if the sheet has its headers."""

    mappings: Mapping[str, Sequence[UserRule]] = field(default_factory=dict)  # By table column.
    where: Sequence[UserRule] = ()
    ignored_columns: Sequence[UserRule] = ()

    def list_titles(self) -> set[str]:
        """Return the normalized titles that the rules may refer to."""
        titles = set()
        for rule in (*self.where, *(rule for rules in self.mappings.values() for rule in rules)):
            titles.add(rule.text)
            with suppress(InvalidInputError):  # It may be a title with spaces or punctuation.
                titles.update(
                    r.name for r in parse_expression(rule.text, ValueType.TEXT).references
                )
        return set(map(normalize_title, titles)) - {""}


def bind_header(sheet: Sheet, table: Table, catalog: ProfileCatalog, rules: UserRules) -> Header:
    general = catalog.select_profile(table)
    values = {value for term in _STATE_TERMS for value in general.get_classes(term)}
    known_titles = catalog.list_titles(table) | rules.list_titles()
    index, titles = find_header_row(sheet, known_titles, values)
    profile = catalog.select_profile(table, titles.values())
    return _Binder(sheet, table, profile, index, titles).create_header(rules)


class _Binder:
    def __init__(
        self, sheet: Sheet, table: Table, profile: Profile, index: int, titles: Mapping[str, str]
    ) -> None:
        self._sheet, self._table, self._profile = sheet, table, profile
        self._index, self._titles = index, titles
        self._positions_by_title: dict[str, list[str]] = {}
        for position, title in titles.items():
            self._positions_by_title.setdefault(normalize_title(title), []).append(position)
        self._hidden: set[str] = set()  # Grid columns that the profile must not read.
        self._accounted: set[str] = set()  # Grid columns that no guard examines.
        self._user_terms: dict[str, str] = {}  # Grid column by term, from plain mappings.
        self._user_texts: dict[str, str] = {}  # The user's mapping by table column.
        self._omitted: set[str] = set()  # Table columns that must stay empty.
        self._filtered: set[str] = set()  # Grid columns that the user's conditions read.
        self._applied: set[str] = set()

    def create_header(self, rules: UserRules) -> Header:
        for rule in rules.ignored_columns:
            if matches := self._positions_by_title.get(normalize_title(rule.text)):
                self._hidden.update(matches)
                self._applied.add(rule.origin)
        self._hidden.update(self._find_all_positions(self._profile.ignore))
        where = list(self._bind_user_conditions(rules.where))
        user_columns = dict(self._bind_user_mappings(rules.mappings))
        # The user's condition decides on a column's unknown values.
        self._filtered = {position for bound in where for position in bound.positions}
        columns = self._bind_columns(user_columns)
        conditions = {k: self._bind_condition(sql) for k, sql in self._profile.leave_out.items()}
        leave_out = {reason: bound for reason, bound in conditions.items() if bound}
        returns = self._bind_condition(self._profile.returns)
        positions = {
            name: position
            for name, bound in columns.items()
            if (position := _get_main_position(self._table.get_column(name), bound))
        }
        level = self._find_level_position()
        if level and "parent_sku" not in columns and "component_sku" in positions:
            positions = {"parent_sku": level, **positions}
        expressions = filter(None, (*where, *leave_out.values(), returns, *columns.values()))
        used = {position for bound in expressions for position in bound.positions}
        return Header(
            self._table,
            self._profile,
            self._index,
            self._titles,
            positions,
            {name: bound for name, bound in columns.items() if not _is_plain(bound)},
            {name: self._format_mapping(name, bound) for name, bound in columns.items()},
            where,
            leave_out,
            returns,
            list(self._match_guards({*used, *filter(None, [level])}, user_columns)),
            self._find_document_positions(columns),
            level,
            self._applied,
        )

    def _bind_condition(self, sql: str) -> BoundExpression | None:
        return self._bind(parse_expression(sql, ValueType.FLAG), use_terms=True) if sql else None

    def _bind_user_conditions(self, rules: Sequence[UserRule]) -> Iterator[BoundExpression]:
        for rule in rules:
            if bound := self._bind(parse_expression(rule.text, ValueType.FLAG), use_terms=False):
                self._applied.add(rule.origin)
                yield bound

    def _bind_user_mappings(
        self, mappings: Mapping[str, Sequence[UserRule]]
    ) -> Iterator[tuple[str, BoundExpression | None]]:
        """Yield the first applicable mapping of each column. None omits the column."""
        for name, rules in mappings.items():
            for rule in rules:
                column = self._table.get_column(name)
                bound = self._bind_user_mapping(rule.text, column) if rule.text else None
                if bound or not rule.text:
                    self._applied.add(rule.origin)
                    self._user_texts[name] = rule.text
                    if bound and bound.expression.is_column:
                        self._user_terms[name] = min(bound.positions)
                    yield name, bound
                    break

    def _bind_user_mapping(self, text: str, column: Column) -> BoundExpression | None:
        if not any(_PROFILE_VALUE_TOKEN.findall(text)):
            return self._bind_text(text, column, use_terms=False)
        if not (bound := self._bind_candidates(column, ())[0]):
            return None
        sql = quote_title(bound.titles[0]) if _is_plain(bound) else f"({bound.expression.text})"
        expanded = _PROFILE_VALUE_TOKEN.sub(lambda match: sql if match[1] else match[0], text)
        return self._bind_text(expanded, column, use_terms=True)

    def _format_mapping(self, name: str, bound: BoundExpression) -> str:
        if bound.expression.is_column:
            return quote_title(bound.titles[0])
        return f"({self._user_texts[name]})" if name in self._user_texts else _PROFILE_VALUE

    def _bind_columns(
        self, user_columns: Mapping[str, BoundExpression | None]
    ) -> dict[str, BoundExpression]:
        columns: dict[str, BoundExpression] = {}
        # A grid column yields one table column: the user's choice, else the one of its own name.
        owners = {
            position: name
            for name in self._table.schema
            if name not in user_columns
            for position in self._positions_by_title.get(normalize_title(name), ())
        }
        owners.update((position, name) for name, position in self._user_terms.items())
        for column in self._table.columns:
            taken = {position for position, owner in owners.items() if owner != column.name}
            bound, alternatives = self._bind_candidates(column, taken)
            if column.name in user_columns:
                chosen = user_columns[column.name]
                # The user's choice overrides the profile's, but is no decision on its operands.
                if bound and chosen and not bound.positions <= chosen.positions:
                    alternatives = set()
                elif bound:
                    alternatives |= bound.positions
                is_coded = column.name in self._user_terms and self._profile.get_classes(
                    column.name
                )
                bound = bound if is_coded else chosen
            self._accounted |= alternatives
            if bound:
                columns[column.name] = bound
                if bound.expression.is_column:
                    owners.update(dict.fromkeys(bound.positions, column.name))
        in_base_units = self._find_all_positions(self._profile.in_base_units)
        for name in set(_QUANTITY_COLUMNS) & columns.keys():
            is_user_choice = name in user_columns and "unit" in user_columns
            if columns[name].positions & in_base_units and not is_user_choice:
                self._omitted.add("unit")
                self._accounted |= columns.pop("unit").positions if "unit" in columns else set()
        return columns

    def _bind_candidates(
        self, column: Column, taken: Collection[str]
    ) -> tuple[BoundExpression | None, set[str]]:
        """Return the first applicable candidate, and the grid columns that it supersedes."""
        chosen, is_decided, superseded = None, False, set()
        for text in self._profile.get_candidates(column.name):
            bound = self._bind_text(text, column, True, taken, is_decided) if text else None
            if not is_decided and (bound or not text):
                chosen, is_decided = bound, True
            elif bound and chosen and bound.expression.is_column and _reduces_to(chosen, bound):
                chosen = bound
            if bound:
                # Each flag or status says something of its own, so none supersedes another.
                pairs = zip(bound.expression.references, bound.operands, strict=True)
                names = (r.name for r, o in pairs if not o.classes or bound.expression.is_column)
                superseded |= self._find_all_positions(names)
        return chosen, superseded

    def _bind_text(
        self,
        text: str,
        column: Column,
        use_terms: bool,
        taken: Collection[str] = (),
        is_unused: bool = False,
    ) -> BoundExpression | None:
        """Bind a header or an expression. `-Qty` is an expression, unless it is a title."""
        value_type = _VALUE_TYPES[column.type]
        expressions = [create_column_expression(text, value_type)]
        is_title = text.casefold() in map(str.casefold, self._titles.values())
        if not is_title or (use_terms and self._profile.is_term(text)):
            with suppress(InvalidInputError):
                parsed = parse_expression(text, value_type)
                expressions = [parsed] if use_terms else [parsed, *expressions]
        for expression in expressions:
            excluded = taken if self._profile.is_term(text) else ()
            if bound := self._bind(expression, use_terms, excluded, is_unused):
                if not expression.is_column:
                    return bound
                # A plain column is parsed by its table column's rules, except for coded choices.
                classes = self._profile.get_classes(column.name) if column.choices else {}
                plain_type = ValueType.COMPARED_TEXT if classes else value_type
                operand = replace(bound.operands[0], type=plain_type, classes=classes)
                return BoundExpression(expression, [replace(operand, allows_other_values=True)])
        return None

    def _bind(
        self,
        expression: Expression,
        use_terms: bool,
        excluded: Collection[str] = (),
        is_unused: bool = False,
    ) -> BoundExpression | None:
        operands = []
        for reference in expression.references:
            term = reference.name if use_terms and not reference.is_quoted else None
            positions = [p for p in self._find_positions(reference, use_terms) if p not in excluded]
            if not positions and not reference.is_optional:
                return None
            position = next(iter(positions), None)
            if position and not is_unused:
                self._reject_duplicates(position)
            classes: Mapping[str, str] = {}
            if reference.type is ValueType.FLAG:
                classes = self._profile.get_classes("flag")
            elif term and reference.type is ValueType.COMPARED_TEXT:
                classes = self._profile.get_classes(term)
            title = self._titles[position] if position else reference.name
            is_open = not classes or term in self._profile.allow_other_values
            is_open |= position in self._filtered
            operands.append(
                Operand(position, title, reference.type, reference.is_optional, classes, is_open)
            )
        bound = BoundExpression(expression, operands)
        return bound if bound.positions or not operands else None

    def _find_positions(self, reference: Reference, use_terms: bool) -> list[str]:
        """Return the grid columns that `reference` may denote, in order of priority."""
        titles = [normalize_title(reference.name)]
        if use_terms and not reference.is_quoted:
            if position := self._user_terms.get(reference.name):
                return [position]
            titles = self._profile.get_titles(reference.name)
        positions = [p for title in titles for p in self._positions_by_title.get(title, ())]
        return [position for position in positions if not use_terms or position not in self._hidden]

    def _find_all_positions(self, names: Iterable[str]) -> set[str]:
        titles = (title for name in names for title in self._profile.get_titles(name))
        return {p for title in titles for p in self._positions_by_title.get(title, ())}

    def _reject_duplicates(self, position: str) -> None:
        positions = self._positions_by_title[normalize_title(self._titles[position])]
        first, *others = (self._sheet.grid[p].slice(self._index + 1) for p in positions)
        if not all(first.equals(other) for other in others):
            raise InvalidInputError(
                f"{self._sheet.source}, row {self._index + self._sheet.first_row}: "
                f"{len(positions)} columns are named {self._titles[positions[0]]!r} and have "
                "different values; rename or remove all but one"
            )

    def _find_level_position(self) -> str | None:
        positions = self._find_positions(Reference("level", ValueType.TEXT), use_terms=True)
        return positions[0] if positions and self._table is BOM else None

    def _find_document_positions(self, columns: Mapping[str, BoundExpression]) -> set[str]:
        if pattern := self._profile.line_pattern:
            return {p for p, title in self._titles.items() if not re.search(pattern, title)}
        names = self._profile.document_headers
        mapped = (columns[name].positions for name in names if name in columns)
        positions = self._find_all_positions([n for n in names if n not in self._table.schema])
        quantities = (columns[name].positions for name in _QUANTITY_COLUMNS if name in columns)
        return positions.union(*mapped).difference(*quantities)

    def _match_guards(
        self, used: set[str], user_columns: Collection[str]
    ) -> Iterator[tuple[str, Guard]]:
        def is_disabled(name: str) -> bool:
            if name in self._table.schema:
                return name in user_columns or name in self._omitted
            return bool(self._find_all_positions([name]) & used)

        used_words = [normalize_words(self._titles[position]) for position in used]
        guards = [
            guard
            for guard in self._profile.guards
            if not any(map(is_disabled, guard.unless))
            if not any(re.search(guard.unless_headers or "(?!)", words) for words in used_words)
        ]
        accounted = used | self._hidden | self._accounted
        for position, title in self._titles.items():
            if position not in accounted:
                words = normalize_words(title)
                yield from ((position, g) for g in guards if re.search(g.headers, words))


def _is_plain(bound: BoundExpression) -> bool:
    return bound.expression.is_column and not bound.operands[0].classes


def _reduces_to(bound: BoundExpression, column: BoundExpression) -> bool:
    """Whether `bound` has optional operands, all absent, and otherwise reads only `column`."""
    optional = [operand.position for operand in bound.operands if operand.is_optional]
    return bool(optional) and not any(optional) and bound.positions == column.positions


def _get_main_position(column: Column, bound: BoundExpression) -> str | None:
    if _is_plain(bound):
        return bound.operands[0].position
    value_type = _VALUE_TYPES[column.type]
    types = (value_type, ValueType.COMPARED_TEXT) if value_type is ValueType.TEXT else (value_type,)
    matches = (o.position for o in bound.operands if o.position and o.type in types)
    return None if column.optional else next(matches, None)
