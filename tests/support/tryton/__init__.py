"""A real Tryton on PostgreSQL, in the environment that `.ci/install-tryton` creates."""

import json
import os
import subprocess
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from tests.support.processes import report_missing_program, start_process

ROOT = Path(__file__).parents[3]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "canship" / "tryton"


class TrytonError(Exception):
    """The name and the text of an exception in Tryton."""


class TrytonProcess:
    """Each attribute calls the method of that name of `driver.Erp`. Dates are ISO 8601 text."""

    def __init__(self, process, url):
        self._process = process
        self.url = url

    def __getattr__(self, name):
        return partial(self._call_method, name)

    def _call_method(self, name, *arguments, **keywords):
        print(json.dumps([name, arguments, keywords]), file=self._process.stdin, flush=True)
        reply = json.loads(self._process.stdout.readline())
        if "error" in reply:
            raise TrytonError(reply["error"])
        return reply["result"]


def restore_database(url, psql="psql"):
    """Fill the empty database at `url` with the tables of a new Tryton."""
    if not (CACHE / "digest").exists():
        report_missing_program("Tryton is not installed: run .ci/install-tryton")
    command = [psql, "--no-psqlrc", "--single-transaction", "--set=ON_ERROR_STOP=1", url]
    subprocess.run([*command, "--file", CACHE / "erp.sql"], check=True, stdout=subprocess.DEVNULL)


@contextmanager
def start_tryton(url):
    """Run Tryton, with this checkout's module, on the restored database at `url`."""
    paths = [str(ROOT / name) for name in ("clients/tryton", "clients", "protos")]
    with start_process(
        [CACHE / "env" / "bin" / "python", Path(__file__).with_name("driver.py"), url],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(paths)},
    ) as process:
        yield TrytonProcess(process, url)
