"""Runs worker processes on shared ports. The kernel distributes connections (SO_REUSEPORT)."""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from canship.core.errors import CanshipError, InvalidInputError, UnavailableError
from canship.core.settings import Settings
from canship.server import addresses
from canship.server.metrics import MULTIPROCESS_DIRECTORY_VARIABLE, register_worker_process
from canship.server.serve import STOP_SECONDS, Endpoints, serve_worker


def serve_workers(settings: Settings, on_ready: Callable[[Endpoints], None]) -> None:
    """If one worker exits, all are stopped, and the service manager's restart policy applies."""
    if sys.platform != "linux":
        raise InvalidInputError("workers > 1 requires Linux. Run several gateways instead.")
    addresses.create_gateway_tls_context(settings)
    listen, http = _resolve_ports(settings.listen, addresses.get_http_address(settings))
    settings = settings.model_copy(update={"listen": listen, "http": http})
    spawn = multiprocessing.get_context("spawn")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    workers, pipes = [], []
    with tempfile.TemporaryDirectory(prefix="canship-metrics-") as metrics_directory:
        os.environ[MULTIPROCESS_DIRECTORY_VARIABLE] = metrics_directory
        try:
            # Workers inherit this, so that SIGINT during their startup prints no traceback.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            for _ in range(settings.workers):
                parent_pipe, child_pipe = spawn.Pipe()
                workers.append(spawn.Process(target=_run_worker, args=(settings, child_pipe)))
                workers[-1].start()
                child_pipe.close()
                pipes.append(parent_pipe)
            signal.signal(signal.SIGINT, signal.default_int_handler)
            endpoints = [_receive_endpoints(pipe) for pipe in pipes]
            on_ready(endpoints[0])
            wait([worker.sentinel for worker in workers])
            raise UnavailableError("A worker exited, so the gateway stops. See the log.")
        except KeyboardInterrupt:
            pass
        finally:
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, signal.SIG_IGN)
            stop_workers(workers, STOP_SECONDS + 1)


def stop_workers(workers: Sequence[BaseProcess], timeout_seconds: float) -> None:
    """Send SIGTERM, and SIGKILL after `timeout_seconds`. Acknowledged writes are durable."""
    deadline = time.monotonic() + timeout_seconds
    for worker in workers:
        worker.terminate()
    for worker in workers:
        worker.join(max(deadline - time.monotonic(), 0))
        worker.kill()
        worker.join()


def _resolve_ports(*requested: str) -> list[str]:
    """Resolve port 0. Fail if another gateway listens there, since workers would join it."""
    listeners = [addresses.create_listening_socket(address) for address in requested]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return list(map(addresses.replace_port, requested, ports))


def _receive_endpoints(pipe: "Connection[object, Endpoints | CanshipError]") -> Endpoints:
    try:
        result = pipe.recv()
    except EOFError:
        raise UnavailableError("A worker exited during startup. See the log.") from None
    if isinstance(result, CanshipError):
        raise result
    return result


def _run_worker(settings: Settings, parent: "Connection[Endpoints | CanshipError, object]") -> None:
    def stop_on_parent_exit() -> None:
        wait([parent])
        os.kill(os.getpid(), signal.SIGTERM)

    register_worker_process()
    threading.Thread(target=stop_on_parent_exit, daemon=True).start()
    try:
        serve_worker(settings, parent.send)
    except CanshipError as error:
        parent.send(error)
