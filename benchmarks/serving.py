"""Recommend versus echo, MLServer and LitServe; through Triton; and BatchRecommend's CPU.

    python -m benchmarks.serving [--data DIR --now TIMESTAMP] [--peers-python PATH] [--only PART]

It imports and trains on a directory of tables, by default the sample plant at scale 10. The peers
cannot share our environment, so give them one:

    python -m venv peers
    peers/bin/pip install mlserver==1.7.0 litserve==0.2.19 torch==2.13.0 uvloop==0.21.0
    python -m benchmarks.serving --peers-python peers/bin/python

MLServer's parallel workers do not start under a later uvloop.
"""

import argparse
import random
import statistics
import time
from functools import partial
from itertools import cycle
from pathlib import Path

import psutil
import torch

from benchmarks.driver import LoadMeasurement, generate_load
from benchmarks.echo import ECHO_PATH, start_echo_server
from benchmarks.homes import NOW, open_trained_home, parse_port
from benchmarks.peers import PeerServers
from canship.clients import Client
from canship.core.artifacts.bundle import get_file_path
from canship.core.artifacts.id_maps import IdMaps
from canship.core.artifacts.repository import ModelRepository
from canship.core.artifacts.signature import RANKER, SIGNATURES, NamedArrays
from canship.core.features.encoding import RankerQuery, encode_queries
from canship.core.features.histories import CustomerHistories
from canship.core.features.interactions import read_interactions
from canship.core.settings import Settings
from canship.core.store import Store
from canship.v1 import recommendation_pb2 as api
from tests.support.gateway import start_gateway_process
from tests.support.triton import start_triton

RECOMMEND_PATH = "/canship.v1.RecommendationService/Recommend"
CUSTOMER_COUNT = 2_048
BATCH_SIZE = 64
# The best of those tried: 0 to 2 workers, batches of 16 to 64, waits of 5 to 50 ms. LitServe's
# ZeroMQ queue was no faster.
MLSERVER_CONFIGS = [
    {"workers": 1, "batch": 32, "wait_ms": 20},
    {"workers": 2, "batch": 16, "wait_ms": 10},
]
LITSERVE_CONFIGS = [{"workers": 1, "batch": 32, "wait_ms": 20}]


class ServingBenchmark:
    def __init__(self, home: Path, now: str, seconds: float) -> None:
        self.home, self.seconds = home, seconds
        self.environment = {"CANSHIP_NOW": now}
        settings = Settings(home=home)
        repository = ModelRepository(settings.model_repository)
        self.bundle = repository.open_bundle(repository.get_live_version())
        with Store(settings) as store, store.begin_read() as transaction:
            interactions = read_interactions(transaction)
        self.histories = CustomerHistories(IdMaps.from_bundle(self.bundle), interactions)
        self.today = interactions.last_order_date
        ids = self.histories.list_customers()
        self.customers = random.Random(0).sample(ids, min(CUSTOMER_COUNT, len(ids)))
        self.requests = [api.RecommendRequest(customer_id=id_, k=10) for id_ in self.customers]
        self.messages = [request.SerializeToString() for request in self.requests]
        torch.set_num_threads(1)
        self.module = self.bundle.load_module(RANKER)

    def measure_embedded_scorer(self, peers_python: Path | None) -> None:
        print("Recommend, k = 10, 64 in flight, embedded scorer")
        with start_echo_server() as port:
            echo = generate_load(port, ECHO_PATH, cycle(self.messages), 64, self.seconds)
        print_result("grpcio echo", echo)
        runs = [
            print_result(f"canship, workers={n}", self.measure_recommend(workers=n)) for n in (1, 2)
        ]
        canship = select_fastest_run(runs)
        if not peers_python:
            print("  MLServer and LitServe: skipped; they require --peers-python.")
            return
        inputs = self.encode_inputs(self.customers)
        top_items = {tuple(row) for row in self.score_inputs(inputs)[0][:, :3].tolist()}
        model = get_file_path(self.bundle.repository, self.bundle.version, f"{RANKER}/model.pt")
        peers = PeerServers(
            peers_python.absolute(), model.absolute(), inputs, top_items, self.seconds
        )
        peer_configs = {
            "MLServer, tensors": (partial(peers.measure_mlserver, False), MLSERVER_CONFIGS),
            "MLServer, one record": (partial(peers.measure_mlserver, True), MLSERVER_CONFIGS),
            "LitServe, one record": (peers.measure_litserve, LITSERVE_CONFIGS),
        }
        for name, (measure, configs) in peer_configs.items():
            runs = [print_result(f"{name}, workers={c['workers']}", measure(**c)) for c in configs]
            print_ratios(canship, select_fastest_run(runs), name)

    def measure_triton(self) -> None:
        print("Recommend, k = 10, 64 in flight, through Triton")
        with start_triton(self.home) as address:
            unbatched = print_result(
                "one Triton call per request", self.measure_recommend(triton=address, max_batch=1)
            )
            batched = print_result("canship", self.measure_recommend(triton=address))
        print_ratios(batched, unbatched, "one Triton call per request")

    def measure_batch_cpu(self) -> None:
        print(f"BatchRecommend, k = 10, CPU per customer, {BATCH_SIZE} customers per call")
        slices = [slice(i, i + BATCH_SIZE) for i in range(0, len(self.customers), BATCH_SIZE)]
        batches = [self.encode_inputs(self.customers[rows]) for rows in slices]
        calls = [api.BatchRecommendRequest(requests=self.requests[rows]) for rows in slices]
        with (
            start_gateway_process(self.home, env=self.environment) as (process, address),
            Client(address) as client,
        ):
            bare, canship = [], []  # Interleaved, so that noise affects both equally.
            deadline = time.monotonic() + 2 * self.seconds
            while len(bare) < 2 or time.monotonic() < deadline:
                start = time.thread_time()
                for inputs in batches:
                    self.score_inputs(inputs)
                bare.append(time.thread_time() - start)
                start = read_cpu_seconds(process.pid)
                replies = [client.recommendations.BatchRecommend(call) for call in calls]
                canship.append(read_cpu_seconds(process.pid) - start)
        validate_replies([result.recommendation for reply in replies for result in reply.results])
        scale = 1e6 / len(self.customers)
        bare_us, canship_us = (statistics.mean(passes[1:]) * scale for passes in (bare, canship))
        ratio = canship_us / bare_us
        print(f"  bare model.pt {bare_us:.0f} µs, canship {canship_us:.0f} µs: {ratio:.2f}×")
        print(f"  (on the first pass, with cold caches: {canship[0] * scale:.0f} µs)")

    def measure_recommend(self, **settings) -> LoadMeasurement:
        variables = {f"CANSHIP_{name.upper()}": str(value) for name, value in settings.items()}
        with start_gateway_process(self.home, env=self.environment | variables) as (_, address):
            measurement = generate_load(
                parse_port(address), RECOMMEND_PATH, cycle(self.messages), 64, self.seconds, 2
            )
        validate_replies([api.RecommendResponse.FromString(reply) for reply in measurement.replies])
        return measurement

    def encode_inputs(self, customers: list[str]) -> NamedArrays:
        arrays = encode_queries(
            self.histories, [RankerQuery(customer) for customer in customers], self.today
        )
        return {tensor.name: arrays[tensor.name] for tensor in SIGNATURES[RANKER].inputs}

    def score_inputs(self, inputs: NamedArrays) -> tuple[torch.Tensor, ...]:
        with torch.inference_mode():
            return self.module(*map(torch.from_numpy, inputs.values()))


def validate_replies(replies: list[api.RecommendResponse]) -> None:
    """Assert that the intended scorer returned 10 items, each scheduled if supply is known."""
    for reply in replies:
        assert len(reply.items) == 10 and reply.model_version, reply
        assert api.FALLBACK_IN_PROCESS not in reply.fallbacks, reply
        assert not reply.supply.known or all(item.promise.schedule for item in reply.items), reply


def read_cpu_seconds(pid: int) -> float:
    times = psutil.Process(pid).cpu_times()
    return times.user + times.system


def print_result(name: str, measurement: LoadMeasurement) -> LoadMeasurement:
    print(f"  {name:32}{measurement}", flush=True)
    return measurement


def select_fastest_run(runs: list[LoadMeasurement]) -> LoadMeasurement:
    return max(runs, key=lambda run: run.calls_per_second)


def print_ratios(canship: LoadMeasurement, baseline: LoadMeasurement, name: str) -> None:
    calls, p99 = (
        canship.calls_per_second / baseline.calls_per_second,
        canship.p99_ms / baseline.p99_ms,
    )
    print(f"  -> versus {name}: {calls:.2f}× its calls per second, {p99:.2f}× its p99", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data", type=Path, help="A directory of tables to import.")
    parser.add_argument("--now", default=NOW, help="The time of the supply snapshot.")
    parser.add_argument("--home", type=Path, help="Directory in which to cache the trained home.")
    parser.add_argument("--peers-python", type=Path, help="Python with MLServer and LitServe.")
    parser.add_argument("--only", choices=("embedded", "triton", "batch"))
    parser.add_argument("--seconds", type=float, default=5, help="Duration of each measurement.")
    options = parser.parse_args()
    with open_trained_home(options.home, options.data, options.now) as home:
        benchmark = ServingBenchmark(home, options.now, options.seconds)
        if options.only in (None, "embedded"):
            benchmark.measure_embedded_scorer(options.peers_python)
        if options.only in (None, "triton"):
            benchmark.measure_triton()
        if options.only in (None, "batch"):
            benchmark.measure_batch_cpu()


if __name__ == "__main__":
    main()
