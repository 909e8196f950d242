"""Real processes for tests, on loopback."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def report_missing_program(message):
    """Skip the test on a developer's machine, and fail it in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(message)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"not true within {seconds} s"
        time.sleep(0.05)
    return result


def build_command_line(home, *arguments):
    return [sys.executable, "-m", "canship.cli", "--home", str(home), *map(str, arguments)]


def run_canship(home, *arguments, status=0, env=None):
    """Run a command in a subprocess, and assert its exit status."""
    result = subprocess.run(
        build_command_line(home, *arguments),
        capture_output=True,
        text=True,
        timeout=600,
        env={**os.environ, **(env or {})},
    )
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result


@contextmanager
def start_process(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()
