"""The schema of a profile file, and the combination of the files that apply to one sheet."""

from collections.abc import Iterable, Mapping, Sequence

import msgspec

from canship.core.importer.profiles.normalization import normalize_title, normalize_value


class Guard(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Stops an import at a column that nothing reads, if its values could change the result."""

    problem: str
    headers: str  # A regular expression, searched in the title's normalized words.
    condition: str  # SQL over `value`, the table's columns, and their source text `raw_COLUMN`.
    # The option to add. Placeholders: {table}, {column}, a {value} that does not match, the
    # {matching} values, the {mode} of all values, the header of a table column, such as {sku}, and
    # the {current} mapping of the column that the option maps.
    option: str
    unless: tuple[str, ...] = ()  # Terms in use, or columns that the user maps.
    unless_headers: str = ""  # Like `headers`, for a column in use that disables the guard.


class ProfileFile(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """One TOML file. A *term* is a name for all the headers that have one meaning."""

    name: str
    tables: tuple[str, ...] = ()  # Empty means all.
    identify: tuple[str, ...] = ()  # Terms or headers that a sheet must have. Empty matches all.
    priority: int = 0  # Among built-in files, a higher one precedes those with fewer tables.
    headers: dict[str, tuple[str, ...]] = {}  # By term, in order of priority.
    values: dict[str, str | dict[str, tuple[str, ...]]] = {}  # By term and class, or another term.
    map: dict[str, str | tuple[str, ...]] = {}  # By column, candidates in order of priority.
    leave_out: dict[str, str] = {}  # SQL conditions, by the reason to report.
    returns: str = ""  # An SQL condition on order lines, whose quantities become negative.
    ignore: tuple[str, ...] = ()
    allow_other_values: tuple[str, ...] = ()
    in_base_units: tuple[str, ...] = ()  # A quantity that uses one of these has no unit.
    document_headers: tuple[str, ...] = ()  # A row with all these empty continues the one above.
    line_pattern: str = ""  # If set, all headers that do not match it are document headers.
    guards: tuple[Guard, ...] = ()


class Profile:
    """The `files` that apply to a sheet, highest priority first."""

    def __init__(self, files: Sequence[ProfileFile], columns: Iterable[str]) -> None:
        self.files = files
        self.name = next((file.name for file in files if file.identify), None)
        self._columns = set(columns)
        self._titles: dict[str, list[str]] = {}
        self._classes: dict[str, dict[str, str]] = {}
        self.ignore = [name for file in files for name in file.ignore]
        self.allow_other_values = {term for file in files for term in file.allow_other_values}
        self.in_base_units = [name for file in files for name in file.in_base_units]
        self.document_headers = [name for file in files for name in file.document_headers]
        self.line_pattern = next((file.line_pattern for file in files if file.line_pattern), "")
        self.returns = next((file.returns for file in files if file.returns), "")
        self.guards = [guard for file in files for guard in file.guards]
        self.leave_out = {
            reason: sql for file in reversed(files) for reason, sql in file.leave_out.items()
        }

    def is_term(self, name: str) -> bool:
        return name in self._columns or any(name in file.headers for file in self.files)

    def get_titles(self, name: str) -> list[str]:
        """Return the normalized titles of the term `name`, or else `name` as a title."""
        if name not in self._titles:
            titles = [title for file in self.files for title in file.headers.get(name, ())]
            own_titles = [name] if name in self._columns or not titles else []
            self._titles[name] = list(map(normalize_title, (*own_titles, *titles)))
        return self._titles[name]

    def get_candidates(self, column: str) -> list[str]:
        entries = (file.map.get(column, ()) for file in self.files)
        lists = ((entry,) if isinstance(entry, str) else entry for entry in entries)
        return list(dict.fromkeys([*(text for texts in lists for text in texts), column]))

    def get_classes(self, term: str) -> Mapping[str, str]:
        """Return the class of each normalized value of `term`. Empty if its values are free."""
        if term in self._classes:
            return self._classes[term]
        classes = self._classes[term] = {}
        for entry in (file.values[term] for file in reversed(self.files) if term in file.values):
            if isinstance(entry, str):
                classes.update(self.get_classes(entry))
            else:
                classes.update(
                    (normalize_value(value), name)
                    for name, values in entry.items()
                    for value in values
                )
        return classes
