"""Measures call latency while a gateway loads a large snapshot.

    python -m benchmarks.snapshot_stall [--skus N] [--store-url URL]

Every row differs between the two snapshots. One closed-loop client checks ten random SKUs, and
another holds. The store must be empty.
"""

import argparse
import statistics
import tempfile

from tests.support.gateway import start_gateway_process
from tests.support.snapshot_load import NOW, compute_expected_results, measure_snapshot_load


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--skus", type=int, default=100_000)
    parser.add_argument("--store-url", help="an empty PostgreSQL database; default: SQLite")
    options = parser.parse_args()
    env = {"CANSHIP_NOW": NOW} | ({"CANSHIP_STORE_URL": url} if (url := options.store_url) else {})
    with (
        tempfile.TemporaryDirectory() as home,
        start_gateway_process(home, env=env) as (_, address),
    ):
        result = measure_snapshot_load(address, options.skus)
    print(f"{3 * options.skus:,} rows of {options.skus:,} SKUs in {result.load_seconds:.1f} s")
    for name, latencies in (("Check", result.check_seconds), ("Hold", result.hold_seconds)):
        median, longest = 1e3 * statistics.median(latencies), 1e3 * max(latencies)
        print(f"{name:6}{len(latencies):5} calls, median {median:.0f} ms, longest {longest:.0f} ms")
    if result.check_results != compute_expected_results():
        raise SystemExit(f"Some replies mixed the two snapshots: {result.check_results}")
    print("Every reply was computed from a single snapshot.")


if __name__ == "__main__":
    main()
