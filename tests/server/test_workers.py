import multiprocessing
import os
import signal
import sys
import time
from subprocess import PIPE

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub

from canship.server.workers import stop_workers
from tests.support.processes import start_process


def test_unresponsive_worker_is_killed():
    worker = multiprocessing.get_context("spawn").Process(target=time.sleep, args=(60,))
    worker.start()
    os.kill(worker.pid, signal.SIGSTOP)
    os.waitpid(worker.pid, os.WUNTRACED)
    stop_workers([worker], timeout_seconds=0.1)
    assert worker.exitcode == -signal.SIGKILL


def test_shutdown_timeout_dumps_tracebacks_and_exits(tmp_path):
    script = (
        "import sys; from canship.server import serve; from canship.core.settings import Settings;"
        "serve.STOP_SECONDS = 0.2;"
        "settings = Settings(home=sys.argv[1], listen='127.0.0.1:0');"
        "serve.serve_worker(settings, lambda endpoints: print(endpoints.grpc))"
    )
    command = [sys.executable, "-u", "-c", script, tmp_path]
    with (
        start_process(command, stdout=PIPE, stderr=PIPE, text=True) as gateway,
        grpc.insecure_channel(gateway.stdout.readline().strip()) as channel,
    ):
        watch = HealthStub(channel).Watch(HealthCheckRequest())  # Blocks the graceful shutdown.
        next(watch)
        gateway.terminate()
        assert "most recent call first" in gateway.communicate(timeout=60)[1]
        assert gateway.returncode == 1
