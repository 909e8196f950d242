"""Prometheus metrics. With several workers, a scrape of any worker reports all of them."""

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from prometheus_client import (
    REGISTRY,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Metric,
    ProcessCollector,
    generate_latest,
    multiprocess,
)
from prometheus_client.registry import Collector

MULTIPROCESS_DIRECTORY_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"

_LATENCY_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)

CALL_SECONDS = Histogram(
    "canship_call_seconds", "RPC latency.", ["call", "status"], buckets=_LATENCY_BUCKETS
)
STAGE_SECONDS = Histogram(
    "canship_stage_seconds",
    "Duration of the features and scoring stages per batch, and of rules per request.",
    ["stage"],
    buckets=_LATENCY_BUCKETS,
)
BATCH_SIZE = Histogram(
    "canship_batch_size", "Customers per inference call.", buckets=[2**power for power in range(9)]
)
FALLBACKS = Counter("canship_fallbacks", "Recommendations that used a fallback.", ["fallback"])
MODEL_VERSION = Gauge(
    "canship_model_version", "Live model version; 0 if none.", multiprocess_mode="mostrecent"
)
SUPPLY_AGE = Gauge(
    "canship_supply_age_seconds",
    "Age of the oldest site's snapshot; NaN before the first.",
    multiprocess_mode="mostrecent",
)
PROMISES_AT_RISK = Gauge(
    "canship_promises_at_risk",
    "Promises that supply no longer covers.",
    multiprocess_mode="mostrecent",
)


def render_metrics() -> bytes:
    if MULTIPROCESS_DIRECTORY_VARIABLE not in os.environ:
        return generate_latest(REGISTRY)
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    registry.register(_WorkerProcessCollector())
    return generate_latest(registry)


def register_worker_process() -> None:
    """Include this process in the `process_*` metrics that every worker reports."""
    Path(os.environ[MULTIPROCESS_DIRECTORY_VARIABLE], f"{os.getpid()}.pid").touch()


class _WorkerProcessCollector(Collector):
    """The `process_*` metrics of each worker, labelled with its `pid`."""

    def collect(self) -> Iterable[Metric]:
        families: dict[str, Metric] = {}
        for path in sorted(Path(os.environ[MULTIPROCESS_DIRECTORY_VARIABLE]).glob("*.pid")):
            for family in ProcessCollector(pid=partial(str, path.stem), registry=None).collect():
                merged = families.setdefault(
                    family.name, Metric(family.name, family.documentation, family.type)
                )
                for sample in family.samples:
                    merged.add_sample(sample.name, {"pid": path.stem}, sample.value)
        return families.values()
