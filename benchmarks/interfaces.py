"""The same work through gRPC, HTTP, the Python client and the command line.

    python -m benchmarks.interfaces [--home DIR]

It runs on the sample plant at scale 10, one call at a time, and prints median milliseconds.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from itertools import cycle
from pathlib import Path

from google.protobuf.message import Message

from benchmarks.driver import generate_load
from benchmarks.homes import NOW, open_trained_home, parse_port, read_customer_ids
from canship.clients import Client
from canship.core.settings import Settings
from canship.core.store import Store
from canship.core.tables import STOCK
from canship.server.transport.json_codec import to_json
from canship.server.transport.methods import METHODS
from canship.v1 import promise_pb2, recommendation_pb2
from tests.support.gateway import start_gateway_process
from tests.support.processes import build_command_line

REQUEST_COUNT = 200  # Per workload, sent round-robin.
COMMAND_ROUNDS = 3


def build_workloads(customers: list[str], skus: list[str]) -> dict[str, tuple[str, list[Message]]]:
    rng = random.Random(0)

    def build_check(line_count: int) -> Message:
        lines = [{"sku": sku, "quantity": "2"} for sku in rng.sample(skus, line_count)]
        return promise_pb2.CheckRequest(customer_id=rng.choice(customers), lines=lines)

    def build_recommend_request() -> Message:
        return recommendation_pb2.RecommendRequest(customer_id=rng.choice(customers))

    def build_batch() -> Message:
        requests = [build_recommend_request() for _ in range(100)]
        return recommendation_pb2.BatchRecommendRequest(requests=requests)

    builders = {
        "Check, 1 line": ("Check", lambda: build_check(1)),
        "Check, 500 lines": ("Check", lambda: build_check(500)),
        "Recommend": ("Recommend", build_recommend_request),
        "BatchRecommend, 100 customers": ("BatchRecommend", build_batch),
    }
    return {
        title: (name, [build_request() for _ in range(REQUEST_COUNT)])
        for title, (name, build_request) in builders.items()
    }


def measure_median_ms(
    operation: Callable[[], object], seconds: float = 0, rounds: int = 1
) -> float:
    times, deadline = [], time.perf_counter() + seconds
    while len(times) < rounds or time.perf_counter() < deadline:
        start = time.perf_counter()
        operation()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def time_call(address: str, url: str, name: str, requests: list[Message], seconds: float) -> str:
    path = METHODS[name].path
    grpc_messages = cycle([request.SerializeToString() for request in requests])
    json_messages = cycle([to_json(request).encode() for request in requests])
    runs = [
        generate_load(parse_port(address), path, grpc_messages, 1, seconds, seconds / 2),
        generate_load(parse_port(url), path, json_messages, 1, seconds, seconds / 2, http=True),
    ]
    if any(run.failures for run in runs):
        sys.exit(f"Some calls of {name} failed.")
    with Client(address) as client:
        call = getattr(client.promises if name == "Check" else client.recommendations, name)
        request_cycle = cycle(requests)
        client_ms = measure_median_ms(lambda: call(next(request_cycle)), seconds)
    return "".join(f"{ms:10.2f}" for ms in (*(run.p50_ms for run in runs), client_ms))


def time_command(command: list[str]) -> str:
    # An installed package has its bytecode compiled already.
    variables = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}

    def run_command() -> None:
        subprocess.run(command, check=True, capture_output=True, env=variables)

    return f"{measure_median_ms(run_command, rounds=COMMAND_ROUNDS):10.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", type=Path, help="Directory in which to cache the trained home.")
    parser.add_argument("--seconds", type=float, default=1.5, help="Duration of each measurement.")
    options = parser.parse_args()
    with (
        open_trained_home(options.home) as home,
        start_gateway_process(home, env={"CANSHIP_NOW": NOW}) as (gateway, address),
    ):
        customers = read_customer_ids(home)
        with Store(Settings(home=home)) as store, store.begin_read() as transaction:
            skus = sorted(set(transaction.read_rows(STOCK)["sku"]))
        print(f"{'Milliseconds':32}{'gRPC':>10}{'HTTP':>10}{'client':>10}")
        for title, (name, requests) in build_workloads(customers, skus).items():
            times = time_call(address, gateway.http, name, requests, options.seconds)
            print(f"{title:32}{times}", flush=True)

        print(f"\n{'Milliseconds, with start-up':32}{'alone':>10}{'--server':>10}")
        print(f"{'python -c pass':32}{time_command([sys.executable, '-c', 'pass'])}")
        print(f"{'canship --help':32}{time_command(build_command_line(home, '--help'))}")
        for title, arguments in {
            "canship promise, 1 line": ["promise", f"{skus[0]}=2"],
            "canship recommend": ["recommend", customers[0]],
            "canship recommend --all": ["recommend", "--all"],
        }.items():
            command = build_command_line(home, "--now", NOW, *arguments)
            times = time_command(command) + time_command([*command, "--server", address])
            print(f"{title:32}{times}", flush=True)


if __name__ == "__main__":
    main()
