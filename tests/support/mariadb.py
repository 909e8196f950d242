"""A real MariaDB on loopback."""

import getpass
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager

import pymysql

from tests.support.processes import (
    find_free_port,
    report_missing_program,
    start_process,
    wait_until,
)


class MariadbServer:
    def __init__(self, port):
        self.port = port

    def create_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with pymysql.connect(host="127.0.0.1", port=self.port, user="canship") as connection:
            connection.cursor().execute(f"CREATE DATABASE {name} CHARACTER SET utf8mb4")
        return f"mariadb+pymysql://canship@127.0.0.1:{self.port}/{name}"


@contextmanager
def start_mariadb():
    program = shutil.which("mariadbd") or shutil.which("/usr/sbin/mariadbd")
    if not program:
        report_missing_program("MariaDB is not installed")
    port = find_free_port()

    def is_listening():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with tempfile.TemporaryDirectory() as directory:
        command = [
            *(program, "--no-defaults", "--skip-grant-tables", f"--user={getpass.getuser()}"),
            *(f"--datadir={directory}", f"--socket={directory}/socket", f"--tmpdir={directory}"),
            *("--bind-address=127.0.0.1", f"--port={port}", "--innodb-log-file-size=8M"),
        ]
        with start_process(command, stderr=subprocess.DEVNULL) as process:
            wait_until(is_listening)
            yield MariadbServer(port)
