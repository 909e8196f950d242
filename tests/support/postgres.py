"""A real PostgreSQL on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support.processes import (
    find_free_port,
    report_missing_program,
    start_process,
    wait_until,
)

SERVER_USER = "postgres" if os.geteuid() == 0 else None  # Both servers refuse to run as root.


class PostgresServer:
    def __init__(self, directory, primary=None):
        """With `primary`, a streaming standby of that server."""
        on_path = shutil.which("pg_ctl")
        candidates = (
            [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
        )
        if not candidates:
            report_missing_program("PostgreSQL is not installed")
        self._pg_ctl = candidates[-1]
        self.directory = directory
        self.port = find_free_port()
        if SERVER_USER:
            shutil.chown(directory, SERVER_USER)
        if primary:
            self.run_program(
                "pg_basebackup",
                *("--pgdata", directory / "data", "--write-recovery-conf", "--checkpoint=fast"),
                *("--no-sync", "--dbname", f"postgresql://canship@127.0.0.1:{primary.port}"),
            )
        else:
            options = "--auth=trust --username=canship --encoding=UTF8 --no-sync"
            self._run_pg_ctl("initdb", "-o", options)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self.directory}"
        self._run_pg_ctl("start", "-o", options, "-l", self.directory / "log")

    def crash(self):
        """Stop with no checkpoint, so that the next start recovers from the log."""
        self._run_pg_ctl("stop", "-m", "immediate")

    def promote(self):
        self._run_pg_ctl("promote")

    def create_database(self):
        server = f"postgresql://canship@127.0.0.1:{self.port}"
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run_pg_ctl(self, *arguments):
        self.run_program("pg_ctl", "-D", self.directory / "data", "--silent", *arguments)

    def run_program(self, name, *arguments):
        subprocess.run(
            [self._pg_ctl.resolve().with_name(name), *arguments],
            user=SERVER_USER,
            cwd=self.directory,
            check=True,
        )


@contextmanager
def start_postgres(primary=None):
    with tempfile.TemporaryDirectory() as directory:
        server = PostgresServer(Path(directory), primary)
        server.start()
        try:
            yield server
        finally:
            if (server.directory / "data" / "postmaster.pid").exists():
                server.crash()


@contextmanager
def start_pgbouncer(postgres):
    """Yield the port of a PgBouncer in transaction mode, with two connections to `postgres`."""
    program = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")
    if not program:
        report_missing_program("PgBouncer is not installed")
    port = find_free_port()
    config_path = postgres.directory / f"pgbouncer-{port}.ini"
    config_path.write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=canship\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
    )
    config_path.chmod(0o644)

    def is_listening():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with start_process([program, "--quiet", config_path], user=SERVER_USER) as process:
        wait_until(is_listening)
        yield port
