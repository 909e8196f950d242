"""Trained homes for the benchmarks, and the resource usage of a command."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from canship.core.artifacts.repository import ModelRepository
from canship.core.settings import Settings
from canship.core.store import Store
from canship.core.tables import CUSTOMERS
from tests.support.processes import build_command_line, run_canship

NOW = "2026-03-02T08:00:00Z"


@contextmanager
def open_trained_home(
    cached_home: Path | None,
    data: Path | None = None,
    now: str = NOW,
    scale: int = 10,
    env: dict[str, str] | None = None,
) -> Iterator[Path]:
    """Yield a home trained on `data` (default: the sample plant). `cached_home` is reused."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        home = cached_home or Path(temporary_directory)
        if not ModelRepository(Settings(home=home).model_repository).get_live_version():
            tables = data or Path(temporary_directory, "tables")
            if not data:
                run_canship(home, "--now", now, "sample", tables, "--scale", scale)
            run_canship(home, "--now", now, "import", tables)
            run_canship(home, "--now", now, "train", env=env)
        yield home


def run_command(home: Path, *arguments: object, **variables: str) -> tuple[float, float, int]:
    """Run `canship`, and return wall seconds, CPU seconds and peak KiB."""
    start = time.perf_counter()
    command = build_command_line(home, *arguments)
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | variables)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"canship {arguments[0]} failed.")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss


def read_customer_ids(home: Path) -> list[str]:
    with Store(Settings(home=home)) as store, store.begin_read() as transaction:
        return transaction.read_rows(CUSTOMERS, columns=("customer_id",))["customer_id"].to_list()


def parse_port(address: str) -> int:
    return int(address.rpartition(":")[2])
