"""Recommend's latency at 100,000 SKUs and 100,000 customers, and at a tenth of that.

    python -m benchmarks.training_scale --keep DIR
    python -m benchmarks.serving_scale --homes DIR

Both gateways run at once and are measured alternately, cycling through all customers.
"""

import argparse
import random
import statistics
import time
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path

import psutil

from benchmarks.driver import generate_load
from benchmarks.homes import parse_port, read_customer_ids
from benchmarks.serving import RECOMMEND_PATH, read_cpu_seconds, validate_replies
from benchmarks.training_scale import TODAY
from canship.core.settings import Settings
from canship.core.store import Store
from canship.core.store.snapshots import read_snapshot_times
from canship.v1 import recommendation_pb2 as api
from tests.support.gateway import start_gateway_process
from tests.support.processes import run_canship

CLOCK_ENV = {"CANSHIP_NOW": f"{TODAY}T08:00:00Z"}


class GatewayUnderTest:
    def __init__(self, stack: ExitStack, home: Path) -> None:
        self.name = home.name
        with Store(Settings(home=home)) as store, store.begin_read() as transaction:
            has_supply = bool(read_snapshot_times(transaction))
        if not has_supply:
            run_canship(home, "import", home / "supply", env=CLOCK_ENV)
        customers = read_customer_ids(home)
        random.Random(0).shuffle(customers)
        requests = (
            api.RecommendRequest(customer_id=customer_id, k=10) for customer_id in customers
        )
        self._messages = cycle([request.SerializeToString() for request in requests])
        start = time.perf_counter()
        process, address = stack.enter_context(start_gateway_process(home, env=CLOCK_ENV))
        self._pid, self._port = process.pid, parse_port(address)
        seconds = time.perf_counter() - start
        gigabytes = psutil.Process(self._pid).memory_info().rss / 2**30
        print(f"{self.name}: {len(customers):,} customers, ready in {seconds:.0f} s", end="")
        print(f", {gigabytes:.1f} GB", flush=True)

    def measure_median_ms(self, in_flight: int, seconds: float) -> float:
        start_cpu = read_cpu_seconds(self._pid)
        measurement = generate_load(
            self._port, RECOMMEND_PATH, self._messages, in_flight, seconds, 0
        )
        cpu = (read_cpu_seconds(self._pid) - start_cpu) / (measurement.calls_per_second * seconds)
        replies = [api.RecommendResponse.FromString(reply) for reply in measurement.replies]
        assert not measurement.failures and all(reply.supply.known for reply in replies)
        validate_replies(replies)
        print(f"  {self.name:6}{measurement}  gateway {cpu * 1e6:5.0f} µs per call", flush=True)
        return measurement.p50_ms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--homes", type=Path, required=True, help="Parent of tenth/ and whole/.")
    parser.add_argument("--seconds", type=float, default=4, help="Duration of each measurement.")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if not (options.homes / "whole").is_dir():
        parser.error("Train the two homes first, with benchmarks.training_scale.")
    with ExitStack() as stack:
        tenth, whole = (
            GatewayUnderTest(stack, options.homes / name) for name in ("tenth", "whole")
        )
        for in_flight in (1, 64):
            print(f"Recommend, k = 10, {in_flight} in flight")
            ratios = []
            for _ in range(options.rounds):
                tenth_ms = tenth.measure_median_ms(in_flight, options.seconds)
                ratios.append(whole.measure_median_ms(in_flight, options.seconds) / tenth_ms)
            print(f"  -> ten times the data: {statistics.median(ratios):.2f}× the median latency")


if __name__ == "__main__":
    main()
