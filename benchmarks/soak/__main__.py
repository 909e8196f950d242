"""Minutes of mixed calls on the sample plant, with imports, snapshots and model swaps.

    python -m benchmarks.soak [--minutes N] [--store-url URL]

It fails on any error, on a violation that the ledger checker finds, and if the gateway's memory
grows. It requires Linux. Do not run it across midnight in the sites' time zones: planned orders
would become overdue.
"""

import argparse
import random
import statistics
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import httpx
import psutil

from benchmarks.soak.erp import SampleErp
from benchmarks.soak.memory import is_memory_stable, sample_memory
from benchmarks.soak.sales_workload import SalesWorkload
from canship.cli.sample_data import generate_sample_tables, write_sample_tables
from canship.core.artifacts.repository import ModelRepository
from tests.support.gateway import start_gateway_process
from tests.support.homes import publish_copy
from tests.support.processes import run_canship
from tests.support.remote_gateway import RemoteGateway

FAST_TRAINING_ENV = {
    "CANSHIP_MAX_EPOCHS": "1",
    "CANSHIP_COLD_START": "main",
    "CANSHIP_TEXT_ENCODER": "none",
}


class ActionScheduler:
    """Runs actions at fixed intervals, and records their durations and errors."""

    def __init__(self):
        self.stop = threading.Event()
        self.seconds, self.errors = defaultdict(list), Counter()

    def repeat_actions(self, actions):
        """`actions` maps a name to (action, interval in seconds). They run serially."""
        rng = random.Random(str(list(actions)))
        due = {name: time.monotonic() + interval / 2 for name, (_, interval) in actions.items()}
        while not self.stop.wait(due[name := min(due, key=due.get)] - time.monotonic()):
            (action, interval), started = actions[name], time.monotonic()
            try:
                action(rng)
            except Exception as error:
                self.errors[f"{name}: {error!r}"[:400]] += 1
            self.seconds[name].append(time.monotonic() - started)
            due[name] = max(due[name] + interval, started)


def build_schedules(sales, erp, home, env):
    repository = ModelRepository(home / "model_repository")
    return [
        {"Recommend": (sales.call_recommend, 1 / 20)},
        {"Check": (sales.call_check, 1 / 15), "Check by HTTP": (sales.call_check_over_http, 1 / 5)},
        {"Hold, Confirm, Release": (sales.call_hold, 1 / 8)},
        {"RecordEvents": (sales.record_view, 1 / 2), "RecordOrders": (sales.record_order, 2)},
        {"Risks and metrics": (sales.poll_monitoring, 10)},
        {
            "PostMovement": (erp.post_stock_movement, 2),
            "PutSnapshot": (lambda _: erp.send_snapshot(), 15),
        },
        {"canship import": (partial(sales.import_orders, home, env), 60)},
        {"Model swap": (lambda _: repository.activate_version(publish_copy(repository)), 45)},
    ]


def run_soak(home, env, minutes):
    """Return whether the run had no error, violation or memory growth."""
    frames = generate_sample_tables(datetime.now(UTC).date())
    write_sample_tables(frames, home / "tables")
    run_canship(home, "import", home / "tables", env=env)
    run_canship(home, "train", "--force", env=env | FAST_TRAINING_ENV)
    with (
        start_gateway_process(home, env=env) as (process, address),
        closing(RemoteGateway(address)) as gateway,
        httpx.Client(base_url=process.http, timeout=90, trust_env=False) as http,
    ):
        erp, scheduler = SampleErp(frames, gateway), ActionScheduler()
        sales = SalesWorkload(erp, gateway, http)
        schedules = build_schedules(sales, erp, home, env)
        with ThreadPoolExecutor(len(schedules)) as pool:
            results = pool.map(scheduler.repeat_actions, schedules)
            try:
                memory = sample_memory(psutil.Process(process.pid), minutes)
            finally:
                scheduler.stop.set()
        list(results)
        live_promises = gateway.list_live_promises()
        lines = process.log.read_text().splitlines()
    scheduler.errors.update(line for line in lines if '"level": "ERROR"' in line)
    print_report(scheduler, sales.versions)
    violations, orders = (
        erp.find_violations(live_promises),
        sum(len(promise.orders) for promise in live_promises),
    )
    print(f"Ledger: {len(live_promises)} live promises with {orders} planned orders")
    print(f"Checker violations: {len(violations)}", *violations, sep="\n  ")
    print(f"Control, with each promise duplicated: {len(erp.find_violations(2 * live_promises))}")
    return is_memory_stable(memory) and not (scheduler.errors or violations)


def print_report(scheduler, versions):
    print(f"\n{'':24}{'times':>7}{'median ms':>11}{'longest ms':>12}")
    for name, seconds in sorted(scheduler.seconds.items()):
        median, longest = 1e3 * statistics.median(seconds), 1e3 * max(seconds)
        print(f"{name:24}{len(seconds):7}{median:11.0f}{longest:12.0f}")
    print(f"\nModel versions that answered: {len(versions)}")
    print(f"Errors: {scheduler.errors.total()}", *scheduler.errors, sep="\n  ")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--store-url", help="an empty PostgreSQL database; default: SQLite")
    options = parser.parse_args()
    env = {"CANSHIP_STORE_URL": options.store_url} if options.store_url else {}
    with tempfile.TemporaryDirectory() as home:
        raise SystemExit(0 if run_soak(Path(home), env, options.minutes) else 1)


if __name__ == "__main__":
    main()
