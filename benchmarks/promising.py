"""Check and Hold over gRPC, each beside a grpcio echo of the same requests.

python -m benchmarks.promising --adventureworks DIR
"""

import argparse
import csv
import random
import statistics
import tempfile
from collections.abc import Callable, Iterator
from itertools import count, cycle
from pathlib import Path

from benchmarks.driver import generate_load
from benchmarks.echo import ECHO_PATH, start_echo_server
from benchmarks.homes import parse_port
from canship.v1 import promise_pb2 as api
from tests.support.gateway import start_gateway_process
from tests.support.processes import run_canship

SERVICE_PATH = "/canship.v1.PromiseService"
SKU_COUNT = 10_000
ORDER_COUNT = 2_000
ADVENTUREWORKS_NOW = "2014-06-02T08:00:00Z"  # A Monday, before its open purchase orders are due.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--adventureworks", type=Path, help="Directory of its CSV tables.")
    parser.add_argument("--seconds", type=float, default=3, help="Duration of each measurement.")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, start_echo_server() as echo:
        comparison = EchoComparison(echo, options.seconds, options.rounds)
        measure_stock_orders(comparison, Path(directory) / "stock")
        if options.adventureworks:
            measure_bicycle_orders(
                comparison, Path(directory) / "adventureworks", options.adventureworks
            )
        else:
            print("\nCheck of a bicycle: skipped; it requires --adventureworks.")


class EchoComparison:
    def __init__(self, echo_port: int, seconds: float, rounds: int) -> None:
        self._echo_port, self._seconds, self._rounds = echo_port, seconds, rounds

    def compare_rpc(
        self,
        title: str,
        address: str,
        method: str,
        requests: Iterator[bytes],
        is_valid_reply: Callable[[bytes], bool],
        in_flight: int,
    ) -> None:
        """Measure `method` and the echo alternately, and print the median ratio."""
        print(f"\n{title}, {in_flight} in flight")
        port, ratios = parse_port(address), []
        generate_load(
            port, f"{SERVICE_PATH}/{method}", requests, in_flight, seconds=1
        )  # More warm-up.
        for _ in range(self._rounds):
            echo = generate_load(self._echo_port, ECHO_PATH, requests, in_flight, self._seconds)
            canship = generate_load(
                port, f"{SERVICE_PATH}/{method}", requests, in_flight, self._seconds
            )
            print(f"  echo    {echo}\n  canship {canship}", flush=True)
            if canship.failures or not all(map(is_valid_reply, canship.replies)):
                raise SystemExit("Some calls failed, or a reply failed validation.")
            ratios.append(
                canship.p50_ms / echo.p50_ms
                if in_flight == 1
                else canship.calls_per_second / echo.calls_per_second
            )
        metric = "median latency" if in_flight == 1 else "calls per second"
        print(f"  {statistics.median(ratios):.2f}× the echo's {metric}")


def measure_stock_orders(comparison: EchoComparison, home: Path) -> None:
    """Every SKU has receipts and demand to net, and enough stock for all the holds."""
    rng = random.Random(0)
    skus = [f"SKU-{index:05}" for index in range(SKU_COUNT)]

    def generate_open_lines() -> list[tuple[object, ...]]:
        return [(s, rng.randint(1, 500), f"2027-04-{rng.randint(1, 30):02}") for s in skus * 3]

    data = home / "data"
    data.mkdir(parents=True)
    for name, header, rows in (
        ("items", "sku,procurement,lead_time_days", [(sku, "buy", 14) for sku in skus]),
        ("stock", "sku,on_hand", [(sku, 1_000_000) for sku in skus]),
        ("receipts", "sku,quantity,due_on", generate_open_lines()),
        ("demand", "sku,quantity,due_on", generate_open_lines()),
    ):
        with (data / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([header.split(","), *rows])
    env = {"CANSHIP_NOW": "2027-03-01T08:00:00Z"}
    run_canship(home, "import", data, env=env)

    def generate_orders(line_count: int) -> list[list[dict[str, str]]]:
        return [
            [
                {"sku": sku, "quantity": str(rng.randint(1, 50))}
                for sku in rng.sample(skus, line_count)
            ]
            for _ in range(ORDER_COUNT)
        ]

    def generate_hold_requests(line_count: int) -> Iterator[bytes]:
        # Serialized messages merge when concatenated, which saves the load generator's CPU.
        bodies = [
            api.HoldRequest(lines=lines).SerializeToString()
            for lines in generate_orders(line_count)
        ]
        for body, index in zip(cycle(bodies), count()):
            request_id = f"{rng.getrandbits(96):024x}-{index}"
            yield body + api.HoldRequest(request_id=request_id).SerializeToString()

    def is_from_stock(reply: bytes) -> bool:
        lines = api.CheckResponse.FromString(reply).lines
        kinds = [source.kind for line in lines for s in line.schedule for source in s.sources]
        return kinds == [api.SOURCE_KIND_STOCK] * 10

    def is_held(reply: bytes) -> bool:
        return bool(api.HoldResponse.FromString(reply).promise_id)

    checks = cycle(
        [api.CheckRequest(lines=lines).SerializeToString() for lines in generate_orders(10)]
    )
    with start_gateway_process(home, env=env) as (_, address):
        comparison.compare_rpc(
            "Check, 10 lines from stock", address, "Check", checks, is_from_stock, 64
        )
        comparison.compare_rpc(
            "Durable holds of 1 line", address, "Hold", generate_hold_requests(1), is_held, 64
        )
        comparison.compare_rpc(
            "Durable holds of 10 lines", address, "Hold", generate_hold_requests(10), is_held, 64
        )


def measure_bicycle_orders(comparison: EchoComparison, home: Path, data: Path) -> None:
    """Check each bicycle SKU, in quantities that also exceed the stock of its subassemblies."""
    env = {"CANSHIP_NOW": ADVENTUREWORKS_NOW}
    run_canship(home, "import", data, env=env)
    with (data / "items.csv").open(newline="", encoding="utf-8") as file:
        skus = [
            row["sku"]
            for row in csv.DictReader(file)
            if row["sku"].startswith("BK-") and row["sellable"] == "true"
        ]
    checks = [
        api.CheckRequest(lines=[{"sku": sku, "quantity": str(quantity)}]).SerializeToString()
        for quantity in (1000, 1100, 1200)
        for sku in skus
    ]
    depths = []

    def has_multilevel_bom(reply: bytes) -> bool:
        (line,) = api.CheckResponse.FromString(reply).lines
        depths.append(_compute_bom_depth(line.schedule))
        return depths[-1] > 1

    with start_gateway_process(home, env=env) as (_, address):
        title = "Check of 1,000 to 1,200 bicycles that must be made"
        comparison.compare_rpc(title, address, "Check", cycle(checks), has_multilevel_bom, 1)
    print(f"  a median of {statistics.median(depths):g} levels of planned orders per reply")


def _compute_bom_depth(parts) -> int:
    orders = [source.planned_order for part in parts for source in part.sources]
    return max(
        (1 + _compute_bom_depth(order.components) for order in orders if order.number), default=0
    )


if __name__ == "__main__":
    main()
