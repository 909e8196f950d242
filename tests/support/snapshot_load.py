"""Replaces a snapshot in an empty store while one thread calls Check and another calls Hold."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime

import grpc

from canship.v1 import ingest_pb2, ingest_pb2_grpc, promise_pb2, promise_pb2_grpc

CHUNK_ROW_COUNT = 10_000
NOW = "2027-03-01T12:00:00Z"
# Per SKU: as_of, stock, receipts, demand. No mix of the two snapshots' tables has either's total.
SNAPSHOTS = [("2027-03-01T10:00:00Z", 10, 2, 1), ("2027-03-01T11:00:00Z", 300, 40, 5)]


@dataclass
class SnapshotLoadResult:
    load_seconds: float
    check_seconds: list[float]  # Of the calls that overlapped the load.
    hold_seconds: list[float]
    check_results: set  # Distinct (as_of, promised quantities) pairs.


def build_chunks(skus, as_of, on_hand, receipts, demand):
    tables = {
        "stock": (["sku", "on_hand"], [str(on_hand)]),
        "receipts": (["sku", "quantity", "due_on"], [str(receipts), "2027-03-03"]),
        "demand": (["sku", "quantity", "due_on"], [str(demand), "2027-03-09"]),
    }
    hold_stock = {
        "table": "stock",
        "columns": ["sku", "on_hand"],
        "rows": [{"cells": ["HELD", "9999999"]}],
    }
    chunks = [{"request_id": as_of, "as_of": as_of, "tables": [hold_stock]}]
    for name, (columns, cells) in tables.items():
        for start in range(0, len(skus), CHUNK_ROW_COUNT):
            rows = [{"cells": [sku, *cells]} for sku in skus[start : start + CHUNK_ROW_COUNT]]
            chunks.append({"tables": [{"table": name, "columns": columns, "rows": rows}]})
    return [
        ingest_pb2.StreamSnapshotRequest(chunk=chunk, last=chunk is chunks[-1]) for chunk in chunks
    ]


def compute_expected_results():
    return {
        (datetime.fromisoformat(as_of), frozenset([on_hand + receipts - demand]))
        for as_of, on_hand, receipts, demand in SNAPSHOTS
    }


def measure_snapshot_load(address, sku_count):
    skus = [f"SKU-{number:06}" for number in range(sku_count)]
    old, new = (build_chunks(skus, *snapshot) for snapshot in SNAPSHOTS)
    check_results, loaded, rng = set(), threading.Event(), random.Random(0)

    def call_check():
        lines = [{"sku": sku, "quantity": "1000"} for sku in rng.sample(skus, 10)]
        reply = promises.Check(promise_pb2.CheckRequest(lines=lines), timeout=120)
        quantities = frozenset(1000 - int(line.unmet_quantity) for line in reply.lines)
        check_results.add((datetime.fromisoformat(reply.supply.as_of), quantities))

    def call_hold():
        lines = [{"sku": "HELD", "quantity": "1"}]
        request = promise_pb2.HoldRequest(request_id=str(time.perf_counter_ns()), lines=lines)
        assert promises.Hold(request, timeout=120).promise_id

    def time_calls(call):
        latencies = []
        while not loaded.wait(0.01):
            start = time.perf_counter()
            call()
            latencies.append(time.perf_counter() - start)
        return latencies

    no_proxy = [("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(address, no_proxy) as channel, ThreadPoolExecutor(2) as threads:
        ingest = ingest_pb2_grpc.IngestServiceStub(channel)
        promises = promise_pb2_grpc.PromiseServiceStub(channel)
        ingest.StreamSnapshot(iter(old), timeout=300)
        call_check()
        callers = [threads.submit(time_calls, call) for call in (call_check, call_hold)]
        start = time.perf_counter()
        try:
            ingest.StreamSnapshot(iter(new), timeout=300)
        finally:
            loaded.set()
        seconds = time.perf_counter() - start
        latencies = [caller.result() for caller in callers]
        call_check()
    return SnapshotLoadResult(seconds, *latencies, check_results)
