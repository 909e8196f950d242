"""A real Triton on loopback."""

import os
import signal
import socket
from contextlib import contextmanager, suppress

from canship.core.errors import FailedPreconditionError
from canship.server.triton.install import check_platform
from tests.support.processes import (
    build_command_line,
    find_free_port,
    report_missing_program,
    start_process,
    wait_until,
)


@contextmanager
def start_triton_process(home, *options, port=None, env=None):
    """Yields the process and its address once the live version is loaded. Logs to triton.log."""
    try:
        check_platform(home)
    except FailedPreconditionError as error:
        report_missing_program(str(error))
    port = port or find_free_port()
    address = f"127.0.0.1:{port}"
    command = build_command_line(home, "triton", "--listen", address, *options)
    log = home / "triton.log"
    with (
        log.open("w") as output,
        _start_process_group(
            command, stdout=output, stderr=output, env=os.environ | (env or {})
        ) as process,
    ):

        def is_listening():
            assert process.poll() is None, log.read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_until(is_listening, seconds=180)
        yield process, address


@contextmanager
def start_triton(home, *options, port=None, env=None):
    with start_triton_process(home, *options, port=port, env=env) as (_, address):
        yield address


@contextmanager
def _start_process_group(command, **options):
    """Kill the whole group on exit, since a killed Triton can orphan its Python processes."""
    process = None
    try:
        with start_process(command, process_group=0, **options) as process:
            yield process
    finally:
        if process:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
