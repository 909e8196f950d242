"""The latencies and failures that a load test records."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from math import ceil

BUCKET_COUNT = 40  # Equal time intervals of the run, for the charts.
PERCENTILES = (50, 90, 99, 100)


def compute_percentiles(latencies: Iterable[float]) -> dict[int, float]:
    """Return the nearest-rank value for each of `PERCENTILES`, or {} if `latencies` is empty."""
    ordered = sorted(latencies)
    return {rank: ordered[ceil(len(ordered) * rank / 100) - 1] for rank in PERCENTILES if ordered}


class LoadTestResults:
    """Latencies are in milliseconds, and cover successful calls only."""

    HEADERS = ("call", "ok", "failed", "ok/s", "p50 ms", "p90 ms", "p99 ms", "max ms")

    def __init__(self, duration_seconds: float) -> None:
        self.duration_seconds = duration_seconds
        self.elapsed_seconds = duration_seconds
        self.latencies_by_method: defaultdict[str, array[float]] = defaultdict(lambda: array("f"))
        self.latencies_by_bucket = [array("f") for _ in range(BUCKET_COUNT)]
        self.failures_by_bucket = [0] * BUCKET_COUNT
        self.failures: Counter[tuple[str, str]] = Counter()  # By method and status code.
        self.first_messages: dict[tuple[str, str], str] = {}
        self.warnings: list[str] = []
        self.unreleased_hold_count = 0

    def record_success(self, method: str, scheduled_at: float, latency_ms: float) -> None:
        """Record a call that was scheduled `scheduled_at` seconds after the start of the run."""
        self.latencies_by_method[method].append(latency_ms)
        self.latencies_by_bucket[self._get_bucket(scheduled_at)].append(latency_ms)

    def record_failure(self, method: str, scheduled_at: float, status: str, message: str) -> None:
        """Count a failed call. Only the first `message` per `method` and `status` is kept."""
        self.failures[method, status] += 1
        self.failures_by_bucket[self._get_bucket(scheduled_at)] += 1
        self.first_messages.setdefault((method, status), message)

    def format_rows(self) -> list[list[str]]:
        """Return one row of `HEADERS` per method, and a total row."""
        failed: Counter[str] = Counter()
        for (method, _), count in self.failures.items():
            failed[method] += count
        methods = sorted({*self.latencies_by_method, *failed})
        latencies = {method: list(self.latencies_by_method[method]) for method in methods}
        latencies["all"] = [latency for bucket in self.latencies_by_bucket for latency in bucket]
        failed["all"] = failed.total()
        return [self._format_row(name, values, failed[name]) for name, values in latencies.items()]

    def format_warnings(self) -> list[str]:
        """Return `warnings`, and one line per method and failure status, most frequent first."""
        return self.warnings + [
            f"{method} failed {count:,} times with {status}: {self.first_messages[method, status]}"
            for (method, status), count in self.failures.most_common()
        ]

    def _format_row(self, name: str, latencies: list[float], failure_count: int) -> list[str]:
        cells = [f"{latency:.1f}" for latency in compute_percentiles(latencies).values()]
        counts = [str(len(latencies)), str(failure_count)]
        throughput = len(latencies) / self.elapsed_seconds
        return [name, *counts, f"{throughput:.1f}", *(cells or ["-"] * len(PERCENTILES))]

    def _get_bucket(self, scheduled_at: float) -> int:
        return min(int(scheduled_at / self.duration_seconds * BUCKET_COUNT), BUCKET_COUNT - 1)
