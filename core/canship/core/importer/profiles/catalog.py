"""Loads the built-in profiles and the user's, and selects those that apply to a sheet."""

import re
import tomllib
from collections.abc import Collection
from functools import cache
from pathlib import Path

import msgspec

from canship.core.errors import InvalidInputError
from canship.core.importer.profiles.expressions import ValueType, parse_expression
from canship.core.importer.profiles.normalization import normalize_title
from canship.core.importer.profiles.profile import Profile, ProfileFile
from canship.core.tables import TABLES, Table

USER_DIRECTORY = "import_profiles"  # In the home.
_BUILT_IN_DIRECTORY = Path(__file__).with_name("data")


class ProfileCatalog:
    def __init__(self, home: Path) -> None:
        self._user_files = _read_directory(home / USER_DIRECTORY)
        for file in self._user_files:
            _validate_file(file, home / USER_DIRECTORY / f"{file.name}.toml")
        # The user's files precede the built-in ones, and specific files precede general ones.
        self.files = [*self._user_files, *_read_built_in_files()]

    def select_profile(self, table: Table, titles: Collection[str] = ()) -> Profile:
        """Combine the general files of `table` with the one that `titles` identifies best."""
        files = [file for file in self.files if not file.tables or table.name in file.tables]
        general = [file for file in files if not file.identify]
        present = set(map(normalize_title, titles))

        def is_identified(file: ProfileFile) -> bool:
            profile = Profile([file, *general], table.schema)
            return all(present.intersection(profile.get_titles(name)) for name in file.identify)

        best = max(
            (file for file in files if file.identify and present and is_identified(file)),
            key=lambda file: (file in self._user_files, len(file.identify)),
            default=None,
        )
        return Profile([file for file in files if file is best or not file.identify], table.schema)

    def list_titles(self, table: Table) -> set[str]:
        """Return every normalized title that a profile may read for a column of `table`."""
        files = [file for file in self.files if not file.tables or table.name in file.tables]
        profile = Profile(files, table.schema)
        texts = {text for column in table.schema for text in profile.get_candidates(column)}
        # Term names and quoted titles; keywords among them are harmless.
        names = {
            n.strip('"') for text in texts for n in re.findall(r'"[^"]+"|\b[a-z_]+\b(?!\')', text)
        }
        return {title for name in names | texts for title in profile.get_titles(name) if title}

    def list_all_titles(self) -> set[str]:
        titles = [
            title for file in self.files for group in file.headers.values() for title in group
        ]
        titles += [name for file in self.files for name in file.identify]
        titles += [name for table in TABLES.values() for name in table.schema]
        return set(map(normalize_title, titles))


@cache
def _read_built_in_files() -> list[ProfileFile]:
    def get_rank(file: ProfileFile) -> tuple[bool, bool, int, int, bool]:
        is_generic = file.name.startswith("generic/")
        return not file.identify, not file.tables, -file.priority, len(file.tables), is_generic

    return sorted(_read_directory(_BUILT_IN_DIRECTORY), key=get_rank)


def _read_directory(directory: Path) -> list[ProfileFile]:
    files = []
    for path in sorted(directory.rglob("[!.]*.toml")):
        name = path.relative_to(directory).with_suffix("").as_posix()
        try:
            content = tomllib.loads(path.read_text("utf-8-sig"))
            files.append(msgspec.convert({**content, "name": name}, ProfileFile))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError, msgspec.ValidationError) as error:
            raise InvalidInputError(f"{path} is not a valid profile: {error}") from error
    return files


def _validate_file(file: ProfileFile, path: Path) -> None:
    try:
        for name in set(file.tables) - {*TABLES, "order_headers"}:
            raise InvalidInputError(f"unknown table {name!r}; expected {', '.join(TABLES)}")
        tables = [TABLES[name] for name in file.tables if name in TABLES] or TABLES.values()
        for column in set(file.map) - {name for table in tables for name in table.schema}:
            raise InvalidInputError(f"[map] has the unknown column {column!r}")
        conditions = (file.returns, *file.leave_out.values(), *(g.condition for g in file.guards))
        for sql in filter(None, conditions):
            parse_expression(sql, ValueType.FLAG)
        for pattern in (file.line_pattern, *(guard.headers for guard in file.guards)):
            re.compile(pattern)
    except (InvalidInputError, re.error) as error:
        raise InvalidInputError(f"{path} is not a valid profile: {error}") from error
