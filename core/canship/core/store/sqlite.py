"""The store in one SQLite file, which the processes of one machine share."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa
from filelock import lock_descriptor

from canship.core.errors import UnavailableError
from canship.core.permissions import PRIVATE_FILE_MODE, revoke_public_access

_POLL_SECONDS = 0.002
# Each length of a list of rows or keys is another statement, which takes up to 2 MB.
_STATEMENT_CACHE_SIZE = 16
_PRAGMAS = (
    "synchronous = FULL",
    "fullfsync = ON",  # On macOS, a plain fsync leaves the data in the drive's cache.
    "cache_size = -65536",
    f"journal_size_limit = {64 * 2**20}",  # Else the WAL keeps the largest import's size.
)


class SqliteBackend:
    begin_read_sql = "BEGIN"
    begin_write_sql = "BEGIN IMMEDIATE"
    writability_probe = None  # SQLite has no standby.

    def __init__(self, path: Path, timeout_seconds: float) -> None:
        self._lock_path = f"{path}.lock"
        self._timeout_seconds = timeout_seconds
        self._make_files_private(path)
        self.engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            connect_args={
                "timeout": timeout_seconds,
                "isolation_level": None,
                "cached_statements": _STATEMENT_CACHE_SIZE,
            },
            max_overflow=-1,
        )
        sa.event.listen(self.engine, "connect", self._configure_connection)

    @contextmanager
    def acquire_write_lock(self) -> Iterator[None]:
        """Unlike SQLite's own lock, this lasts through the checkpoint that follows a commit.

        Before 3.51.3, a commit during another process's checkpoint could corrupt the file. And
        SQLite's waiters poll only every 100 ms, so a busy process could starve the others.
        """
        deadline = time.monotonic() + self._timeout_seconds
        # A FileLock would cost each commit several times as many system calls.
        descriptor = os.open(self._lock_path, os.O_RDONLY | os.O_CREAT, PRIVATE_FILE_MODE)
        try:
            while not lock_descriptor(descriptor, blocking=False):
                if time.monotonic() > deadline:
                    raise TimeoutError("it is locked")
                time.sleep(_POLL_SECONDS)
            yield
        finally:
            os.close(descriptor)

    def purge_deleted_rows(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("VACUUM")
        if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]:
            raise UnavailableError(
                "A long read keeps deleted rows in the store's files. Run the command again later."
            )

    def _make_files_private(self, path: Path) -> None:
        """SQLite creates the WAL and the shared-memory file with the mode of the database."""
        # If the file cannot be created, the first connection reports why.
        with suppress(OSError):
            if not path.exists():
                # Closing the file would release the POSIX locks of a concurrent connection.
                with self.acquire_write_lock():
                    path.touch(PRIVATE_FILE_MODE)
        paths = (Path(f"{path.resolve()}{suffix}") for suffix in ("", "-wal", "-shm"))
        revoke_public_access([*paths, Path(self._lock_path)])

    def _configure_connection(self, connection: sqlite3.Connection, _: object) -> None:
        if connection.execute("PRAGMA journal_mode").fetchone()[0] != "wal":
            with self.acquire_write_lock():  # SQLite itself would not wait for a lock here.
                connection.execute("PRAGMA journal_mode = WAL")
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")
