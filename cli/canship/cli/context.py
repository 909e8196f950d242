"""Settings and terminal output for all commands."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import typer

from canship.core.errors import CanshipError, NotFoundError

if TYPE_CHECKING:
    from canship.core.settings import Settings

# Any other command would create an empty store in a mistyped home, and query it.
_HOME_OPTIONAL = {"demo", "sample", "import", "serve", "grant", "loadtest"}


def get_settings(context: typer.Context, **options: Any) -> "Settings":
    """Load the settings, overridden by the global options and the command's `options`."""
    from canship.core.settings import load_settings

    settings = load_settings(**context.obj, **options)
    is_remote = settings.store_url or context.params.get("server")
    if not (settings.home.is_dir() or is_remote or context.command.name in _HOME_OPTIONAL):
        raise NotFoundError(
            f"Directory {settings.home} does not exist. Check --home or CANSHIP_HOME, "
            "or create the home with `canship import`."
        )
    return settings


def report_progress(message: str) -> None:
    """Print to standard error, so that results can be piped."""
    typer.echo(message, err=True)


def format_error(error: Exception) -> str:
    """Return the message of `error`, with the option for its `field` substituted or prefixed."""
    if not (isinstance(error, CanshipError) and (field := error.field)):
        return f"error: {error}"
    option = "--site" if field == "sites" else f"--{field.replace('_', '-')}"
    message = str(error).replace(f"`{field}`", option)
    return f"error: {option}: {message}" if message == str(error) else f"error: {message}"


def print_line(text: str) -> None:
    """Print one line of a result. `text` may contain untrusted data."""
    typer.echo(_sanitize_text(text))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    # A narrow terminal must not truncate an id or a quantity.
    columns = (Column(header, overflow="fold") for header in headers)
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(_sanitize_text(cell)) for cell in row))  # Rich parses a str.
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)


def _sanitize_text(text: str) -> str:
    """Replace control characters and bidirectional overrides, which a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]", " ", text)
