"""Resolves a source's queries, from its profile in `profiles/` and from its own configuration."""

import json
import tomllib
from dataclasses import dataclass
from importlib.resources import files
from string import Template

import msgspec
import polars as pl

from canship.core.errors import InvalidInputError
from canship.core.importer.pipeline import read_file
from canship.core.settings import Settings
from canship.core.settings.sources import SourceConfig
from canship.core.store.source_database import Query, list_parameters, normalize_query
from canship.core.tables import CLOSED_PROMISES, TABLES, Column, ColumnType, Table, TableGroup

SINCE = "since"  # The parameter for the watermark, less the overlap.
MACHINE_TIMES = Table(
    "machine_times",
    TableGroup.MASTER,
    ("operation", "sku"),
    (
        Column("operation"),
        Column("run_minutes", ColumnType.DECIMAL),
        Column("minutes_per_day", ColumnType.DECIMAL),
        Column("sku", optional=True, nullable=True),
        Column("setup_minutes", ColumnType.DECIMAL, optional=True, nullable=True),
    ),
)
_PROFILE_DIRECTORY = files(__package__) / "profiles"


class DatabaseProfile(msgspec.Struct, forbid_unknown_fields=True):
    dialects: list[str] = []
    parameters: dict[str, str | int] = {}  # Default values.
    fragments: dict[str, str] = {}  # SQL that replaces `$name` in later fragments and in queries.
    checks: dict[str, str] = {}  # Each row of these queries is an error message.
    queries: dict[str, str] = {}  # By table.

    def expand_fragments(self, text: str) -> str:
        expanded: dict[str, str] = {}
        for name, fragment in self.fragments.items():
            expanded[name] = Template(fragment).safe_substitute(expanded)
        return Template(text).safe_substitute(expanded) if expanded else text


@dataclass(frozen=True)
class SourceQueries:
    checks: dict[str, Query]
    tables: dict[str, Query]  # Without a value for SINCE.
    incremental_tables: set[str]  # Those whose query uses SINCE.
    remarks: list[str]


def list_profile_names() -> list[str]:
    return sorted(path.name.removesuffix(".toml") for path in _PROFILE_DIRECTORY.iterdir())


def load_profile(name: str) -> DatabaseProfile:
    if name not in (names := list_profile_names()):
        raise InvalidInputError(f"unknown `profile` {name!r}; expected one of {', '.join(names)}")
    text = (_PROFILE_DIRECTORY / f"{name}.toml").read_text("utf-8")
    return msgspec.convert(tomllib.loads(text), DatabaseProfile)


def resolve_queries(settings: Settings, source: SourceConfig, dialect_name: str) -> SourceQueries:
    profile = load_profile(source.profile) if source.profile else DatabaseProfile()
    if source.profile and dialect_name not in profile.dialects:
        raise InvalidInputError(
            f"`profile` {source.profile} is for {' or '.join(profile.dialects)}, but `url` is for "
            f"{dialect_name}"
        )
    if unknown := source.queries.keys() - TABLES.keys():
        raise InvalidInputError(
            f"`queries` has the unknown table {min(unknown)!r}; expected one of {', '.join(TABLES)}"
        )
    texts = {
        name: normalize_query(profile.expand_fragments(text))
        for name, text in (profile.queries | source.queries).items()
        if text.strip()
    }
    if not texts:
        raise InvalidInputError("set `profile`, or a SELECT statement for each table in `queries`")
    used = {name: list_parameters(text) for name, text in texts.items()}
    values: dict[str, object] = {**profile.parameters, **source.parameters}
    remarks, configured = [], set(source.parameters)
    if source.machine_times:
        values[MACHINE_TIMES.name] = _read_machine_times(settings, source)
        configured.add(MACHINE_TIMES.name)
    elif omitted := [name for name in texts if MACHINE_TIMES.name in used[name]]:
        texts = {name: text for name, text in texts.items() if name not in omitted}
        remarks.append(f"Without `machine_times`, these are not read: {', '.join(omitted)}.")
    if unused := configured - set(profile.parameters).union(*used.values()):
        raise InvalidInputError(f"`{min(unused)}` is set, but no query uses :{min(unused)}")

    def bind_parameters(name: str, text: str) -> Query:
        names = list_parameters(text) - {SINCE}
        if missing := names - values.keys():
            raise InvalidInputError(
                f"the query for {name} uses :{min(missing)}, which is not in `parameters`"
            )
        return Query(text, {each: values[each] for each in sorted(names)})

    incremental = {name for name in texts if SINCE in used[name]}
    for name in sorted(incremental - {CLOSED_PROMISES.name}):
        if TABLES[name].group is not TableGroup.HISTORY:
            raise InvalidInputError(
                f"the query for {name} uses :{SINCE}, but must return all rows: only history and "
                f"{CLOSED_PROMISES.name} are read incrementally"
            )
    return SourceQueries(
        {
            name: bind_parameters(name, profile.expand_fragments(text))
            for name, text in profile.checks.items()
        },
        {name: bind_parameters(name, text) for name, text in texts.items()},
        incremental,
        remarks,
    )


def _read_machine_times(settings: Settings, source: SourceConfig) -> str:
    """Return the file's rows as a JSON array of objects, which a query can join."""
    path = settings.home / (source.machine_times or "")
    if not path.is_file():
        raise InvalidInputError(f"`machine_times`: {path} does not exist")
    rows: pl.DataFrame = read_file(settings, path, MACHINE_TIMES)
    return json.dumps(rows.unique(maintain_order=True).to_dicts())
