"""Peak resident memory of a gateway that receives table uploads. Linux only.

python -m benchmarks.upload_memory [SCENARIO...]
"""

import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import grpc

from tests.support.gateway import start_gateway_process
from tests.support.uploads import SCENARIOS, read_peak_megabytes, send_call


def measure_scenario(name: str) -> None:
    steps = SCENARIOS[name]()
    with (
        tempfile.TemporaryDirectory() as home,
        start_gateway_process(home) as (process, address),
        grpc.insecure_channel(address) as channel,
        ThreadPoolExecutor(16) as threads,
    ):
        idle_megabytes, start = read_peak_megabytes(process.pid), time.perf_counter()
        statuses: Counter[str] = Counter()
        for calls in steps:
            statuses.update(threads.map(partial(send_call, channel), calls))
        print(
            f"{name}: {idle_megabytes} MB idle, {read_peak_megabytes(process.pid)} MB at peak, "
            f"{time.perf_counter() - start:.0f} s, {dict(statuses)}",
            flush=True,
        )


if __name__ == "__main__":
    for scenario in sys.argv[1:] or SCENARIOS:
        measure_scenario(scenario)
