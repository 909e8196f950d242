"""The user's mappings, row conditions and ignored columns: from options, then from settings."""

from collections.abc import Iterable, Iterator, Mapping

from canship.core.errors import InvalidInputError
from canship.core.importer.parsing.binding import UserRule, UserRules
from canship.core.importer.parsing.cells import format_option
from canship.core.importer.parsing.headers import Header
from canship.core.importer.profiles.expressions import ValueType, parse_expression
from canship.core.importer.sources.options import ImportOptions
from canship.core.importer.sources.order_headers import ORDER_HEADERS
from canship.core.settings.importing import ImportSettings
from canship.core.tables import ORDERS, TABLES, Table

_TABLES = {**TABLES, ORDER_HEADERS.name: ORDER_HEADERS}

# The name of the table that a rule is for, or "" for every table.
_ScopedRule = tuple[str, UserRule]


class ColumnMappings:
    def __init__(self, options: ImportOptions, settings: ImportSettings) -> None:
        saved_mappings = {
            f"{table}.{column}": text
            for table, mapping in settings.import_map.items()
            for column, text in mapping.items()
        }
        self._mappings = [
            _create_mapping_rules("--map", options.mapping),
            _create_mapping_rules("Setting import_map", saved_mappings),
        ]
        self._where = [_parse_scoped_option("--where", text) for text in options.where]
        self._ignored = [
            _parse_scoped_option("--ignore-column", t) for t in options.ignored_columns
        ]
        rules = [*self._mappings[0].values(), *(r for _, r in (*self._where, *self._ignored))]
        self._unused = {rule.origin: rule for rule in rules if rule.text}
        self._saved_where = dict(_create_saved_rules("import_where", settings.import_where))
        self._ignored += _create_saved_rules(
            "import_ignore_columns", settings.import_ignore_columns
        )
        for _, rule in (*self._where, *self._saved_where.items()):
            try:
                parse_expression(rule.text, ValueType.FLAG)
            except InvalidInputError as error:
                raise InvalidInputError(f"{rule.origin[:200]}: {error}") from error
        self._seen_titles: dict[str, None] = {}

    def get_rules(self, table: Table) -> UserRules:
        mappings = {
            column: [
                mapping[key]
                for mapping in self._mappings
                for key in _get_mapping_keys(table, column)
                if key in mapping
            ]
            for column in table.schema
        }
        where, ignored = (
            [rule for scope, rule in rules if scope in ("", table.name)]
            for rules in ([*self._where, *self._saved_where.items()], self._ignored)
        )
        return UserRules(mappings, where, ignored)

    def list_titles(self) -> set[str]:
        return set().union(*(self.get_rules(table).list_titles() for table in _TABLES.values()))

    def record_usage(self, source: str, header: Header) -> None:
        """Raise if a condition for the header's table refers to a column that it lacks."""
        self._seen_titles.update(dict.fromkeys(header.titles.values()))
        for origin in header.applied_options:
            self._unused.pop(origin, None)
        # A file with canship's own column names, such as an export, is already filtered.
        if set(header.titles.values()) <= set(header.table.schema):
            return
        for scope, rule in (*self._where, *self._saved_where.items()):
            if scope == header.table.name and rule.origin not in header.applied_options:
                raise InvalidInputError(
                    f"{rule.origin}: {source} lacks a column of the condition. "
                    f"{_describe_titles(header.titles.values())}"
                )

    def reject_unused_rules(self) -> None:
        """Raise for an unmatched option, so that a misspelling never falls back to a profile."""
        for rule in self._unused.values():
            raise _create_unmatched_error(rule, self._seen_titles)

    def reject_unmatched_mappings(self, header: Header) -> None:
        """Raise if `header` lacks a required column although --map gives it."""
        for column in header.missing:
            for key in _get_mapping_keys(header.table, column):
                if (rule := self._mappings[0].get(key)) and rule.text:
                    raise _create_unmatched_error(rule, header.titles.values())


def _create_unmatched_error(rule: UserRule, titles: Iterable[str]) -> InvalidInputError:
    message = f"{rule.origin}: no file that it applies to has "
    try:
        references = parse_expression(rule.text, ValueType.TEXT).references
        message += " and ".join(dict.fromkeys(repr(r.name) for r in references)) or "been imported"
    except InvalidInputError as error:
        is_mapping = rule.origin.startswith("--map")
        message += f"that header, and it is an {error}" if is_mapping else "that header"
    return InvalidInputError(f"{message}. {_describe_titles(titles)}")


def _describe_titles(titles: Iterable[str]) -> str:
    return f"The headers are {', '.join(map(repr, list(titles)[:50]))}."


def _parse_scoped_option(option: str, text: str) -> _ScopedRule:
    scope, _, rest = text.partition(":")
    is_scoped = scope in _TABLES and rest.strip() and not rest.startswith(":")
    rule = UserRule((rest if is_scoped else text).strip(), format_option(option, text))
    return scope if is_scoped else "", rule


def _create_saved_rules(
    setting: str, entries: Mapping[str, str | list[str]]
) -> Iterator[_ScopedRule]:
    for table, entry in entries.items():
        _check_table(f"Setting {setting}", table)
        for text in [entry] if isinstance(entry, str) else entry:
            yield table, UserRule(text, f"Setting {setting}.{table}")


def _create_mapping_rules(origin: str, mapping: Mapping[str, str]) -> dict[str, UserRule]:
    for key in mapping:
        _check_key(origin, key)
    return {
        key: UserRule(text, format_option(origin, f"{key}={text}")) for key, text in mapping.items()
    }


def _get_mapping_keys(table: Table, column: str) -> list[str]:
    inherited = [f"{ORDERS.name}.{column}"] if table is ORDER_HEADERS else []
    return [f"{table.name}.{column}", *inherited, column]


def _check_table(origin: str, name: str) -> None:
    if name not in _TABLES:
        raise InvalidInputError(f"{origin}: unknown table {name!r}; expected {', '.join(_TABLES)}")


def _check_key(origin: str, key: str) -> None:
    name, _, column = key.rpartition(".")
    if name:
        _check_table(origin, name)
    tables = [_TABLES[name]] if name else _TABLES.values()
    if not any(column in table.schema for table in tables):
        example = _TABLES[name or ORDERS.name]
        raise InvalidInputError(
            f"{origin}: {name or 'canship'} has no column {column!r}; expected COLUMN=HEADER, "
            f"where the columns of {example.name} are {', '.join(example.schema)}"
        )
