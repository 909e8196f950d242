"""Checks and times the whole GPU path beside the CPU: the module, the gateway and Triton.

    python -m benchmarks.gpu [--home DIR] [--data DIR --now TIMESTAMP] [--baseline HOME]

It trains on a directory of tables, by default the sample plant, and fails if the GPU ranks
differently or runs without CUDA graphs. `--device cpu` runs the same checks without a GPU.
"""

import argparse
import random
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from benchmarks.homes import NOW, open_trained_home
from canship.core.artifacts.bundle import Bundle
from canship.core.artifacts.id_maps import IdMaps
from canship.core.artifacts.repository import ModelRepository
from canship.core.artifacts.signature import RANKER
from canship.core.features.encoding import RankerQuery, encode_queries
from canship.core.features.histories import CustomerHistories
from canship.core.features.interactions import read_interactions
from canship.core.settings import Settings
from canship.core.store import Store
from canship.server.inference.execution import ModuleRunner
from canship.v1 import recommendation_pb2 as api
from tests.support.gateway import RpcStubs, start_gateway_process
from tests.support.triton import start_triton

CUSTOMER_COUNT = 256
BATCH_SIZES = (1, 8, 64, 256)
TOP_K = 10
MIN_EQUAL_SHARE = 0.95  # Rounding may swap two lines with nearly equal scores.
ROUND_COUNT = 5


def open_live_bundle(home: Path) -> Bundle:
    repository = ModelRepository(Settings(home=home).model_repository)
    return repository.open_bundle(repository.get_live_version())


class GpuBenchmark:
    def __init__(self, home: Path, now: str, device: str) -> None:
        self.home, self.device, self.environment = home, device, {"CANSHIP_NOW": now}
        self.bundle = open_live_bundle(home)
        with Store(Settings(home=home)) as store, store.begin_read() as transaction:
            interactions = read_interactions(transaction)
        self.histories = CustomerHistories(IdMaps.from_bundle(self.bundle), interactions)
        self.today, self.rng = interactions.last_order_date, random.Random(0)
        self.customers = self.rng.choices(self.histories.list_customers(), k=CUSTOMER_COUNT)

    def encode_batches(self, queries: list[RankerQuery], size: int) -> list[list[torch.Tensor]]:
        chunks = (queries[start : start + size] for start in range(0, len(queries), size))
        batches = (encode_queries(self.histories, chunk, self.today) for chunk in chunks)
        return [list(map(torch.from_numpy, inputs.values())) for inputs in batches]

    def check_module(self, baseline: Path | None) -> None:
        runners = {name: ModuleRunner(self.bundle, RANKER, name) for name in ("cpu", self.device)}
        assert self.device == "cpu" or runners[self.device].has_graphs, "No CUDA graphs."
        skus = self.histories.id_maps.skus[1:]
        for size, sku_count in ((1, 0), (5, 3), (64, 0), (64, 60), (256, 500)):
            sample_skus = partial(self.rng.choices, skus, k=sku_count)
            queries = [
                RankerQuery(
                    id_,
                    n % 3 == 1,
                    sample_skus()[: n % 4],
                    sample_skus(),
                    n % 7 == 2,
                    sample_skus(),
                )
                for n, id_ in enumerate(self.customers)
            ]
            batches = self.encode_batches(queries, size)
            expected, actual = (
                list_top_lines(runners[name], batches) for name in ("cpu", self.device)
            )
            check_rankings(f"Batch {size}, lists of {sku_count} SKUs", expected, actual)

        if baseline:
            bundle = open_live_bundle(baseline)
            assert IdMaps.from_bundle(bundle).skus == self.histories.id_maps.skus
            runners |= {
                f"baseline {name}": ModuleRunner(bundle, RANKER, name) for name in list(runners)
            }
        print(
            f"{'ms per scoring call, at batch':<32}{''.join(f'{size:>8}' for size in BATCH_SIZES)}"
        )
        queries = list(map(RankerQuery, self.customers))
        functions = [runner.run_module for runner in runners.values()]
        columns = [
            time_calls(functions, self.encode_batches(queries, size)[:32]) for size in BATCH_SIZES
        ]
        for name, row in zip(runners, zip(*columns, strict=True), strict=True):
            print(f"  {name:<30}{''.join(f'{ms:8.2f}' for ms in row)}", flush=True)
        print(
            "`auto` uses the GPU from batch",
            ModuleRunner(self.bundle, RANKER, "auto").min_gpu_batch,
        )

    def check_servers(self) -> None:
        expected = self.call_gateway("Gateway on the CPU", "cpu")
        check_rankings("  beside the CPU", expected, self.call_gateway("Gateway", self.device))
        with start_triton(self.home, env={"CANSHIP_INFERENCE_DEVICE": self.device}) as address:
            actual = self.call_gateway("Through Triton", "cpu", "--triton", address)
        check_rankings("  beside the CPU", expected, actual)

    def call_gateway(self, name: str, device: str, *options: str) -> list[list[tuple]]:
        """Print the median latencies, and return the lines of single and of batched calls."""
        environment = self.environment | {"CANSHIP_INFERENCE_DEVICE": device}
        requests = [api.RecommendRequest(customer_id=id_) for id_ in self.customers]
        with (
            start_gateway_process(self.home, *options, env=environment) as (_, address),
            RpcStubs(address) as stubs,
        ):
            replies = [stubs.Recommend(customer_id=id_) for id_ in self.customers[:64]]
            replies += [
                each.recommendation for each in stubs.BatchRecommend(requests=requests).results
            ]
            similar = stubs.ListSimilarItems(sku=replies[0].items[0].sku)
            [single] = time_calls(
                [lambda id_: stubs.Recommend(customer_id=id_)], self.customers[:32]
            )
            [batch] = time_calls([lambda each: stubs.BatchRecommend(requests=each)], [requests])
        assert similar.items
        assert not any(api.FALLBACK_IN_PROCESS in reply.fallbacks for reply in [*replies, similar])
        print(
            f"{name}: Recommend {single:.2f} ms, BatchRecommend of {len(requests)} {batch:.1f} ms"
        )
        return [
            [(line.sku, line.quantity, line.reason.sentence) for line in reply.items]
            for reply in replies
        ]


def list_top_lines(runner: ModuleRunner, batches: list[list[torch.Tensor]]) -> list[list[tuple]]:
    """Return each query's best lines: the item, the quantity and the reason."""
    rankings = []
    for inputs in batches:
        items, _, quantities, reasons = (
            output[:, :TOP_K].tolist() for output in runner.run_module(inputs)
        )
        for row in zip(items, quantities, reasons, strict=True):
            rankings.append([line for line in zip(*row, strict=True) if line[0]])
    return rankings


def check_rankings(name: str, expected: list[list[tuple]], actual: list[list[tuple]]) -> None:
    share = statistics.mean(left == right for left, right in zip(expected, actual, strict=True))
    print(f"{name}: {share:.1%} of the top {TOP_K}s are identical", flush=True)
    assert share >= MIN_EQUAL_SHARE


def time_calls(functions: list[Callable], arguments: list) -> list[float]:
    """Return each function's median ms per call, from rounds that alternate between them."""
    durations = [[] for _ in functions]
    for _ in range(ROUND_COUNT):
        for function, samples in zip(functions, durations, strict=True):
            start = time.perf_counter()
            for argument in arguments:
                function(argument)
            samples.append(1e3 * (time.perf_counter() - start) / len(arguments))
    return list(map(statistics.median, durations))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data", type=Path, help="A directory of tables to import.")
    parser.add_argument("--now", default=NOW, help="The time of the supply snapshot.")
    parser.add_argument("--home", type=Path, help="Directory in which to cache the trained home.")
    parser.add_argument("--baseline", type=Path, help="An earlier release's home on the same data.")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("torch finds no GPU. --device cpu runs the same checks without one.")
    print(torch.cuda.get_device_name() if options.device == "cuda" else "CPU", torch.__version__)
    torch.set_num_threads(1)
    with open_trained_home(options.home, options.data, options.now, scale=1) as home:
        benchmark = GpuBenchmark(home, options.now, options.device)
        benchmark.check_module(options.baseline)
        benchmark.check_servers()


if __name__ == "__main__":
    main()
