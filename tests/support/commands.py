"""Runs commands in the test process, since process startup would dominate the test time."""

from subprocess import CompletedProcess

from typer.testing import CliRunner

from canship.cli.main import app, format_error
from canship.core.errors import CanshipError


def invoke_cli(arguments):
    try:
        result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    except (CanshipError, OSError) as error:
        return CompletedProcess(arguments, 1, "", f"{format_error(error)}\n")
    return CompletedProcess(arguments, result.exit_code, result.stdout, result.stderr)


def invoke_canship(home, *arguments, status=0):
    """The in-process equivalent of `run_canship`."""
    result = invoke_cli(["--home", home, *arguments])
    assert result.returncode == status, result.stderr
    return result
