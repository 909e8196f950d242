"""A new customer's Recommend latency against a known customer's, over gRPC and a real Triton.

    python -m benchmarks.cold_start [--data DIR --now TIMESTAMP] [--method NAME] [--home DIR]

It imports and trains on a directory of tables, by default the sample plant. In each round a
customer who is in no table sends three views. Their next call is timed, and so is one for a
customer of the main model, in alternating order.
"""

import argparse
import random
import time
from pathlib import Path

import numpy as np

from benchmarks.homes import NOW, open_trained_home
from canship.core.artifacts.id_maps import IdMaps
from canship.core.artifacts.repository import ModelRepository
from canship.core.settings import Settings
from canship.v1 import recommendation_pb2 as pb
from tests.support.gateway import RpcStubs, start_gateway_process
from tests.support.triton import start_triton

WARM_UP_ROUNDS = 20


def measure_latency(api: RpcStubs, customers: list[str], rounds: int) -> None:
    rng = random.Random(0)
    replies = {customer: api.Recommend(customer_id=customer) for customer in customers}
    known_customers = [
        customer
        for customer in customers
        if replies[customer].answered_by == pb.ANSWERED_BY_MAIN_MODEL
    ]
    anonymous_skus = {line.sku for line in api.Recommend(customer_id="").items}
    seconds = {pb.ANSWERED_BY_COLD_START: [], pb.ANSWERED_BY_MAIN_MODEL: []}
    viewed_counts, changed_counts = [], []
    for round_index in range(WARM_UP_ROUNDS + rounds):
        new_customer, known_customer = f"new-{time.time_ns()}", rng.choice(known_customers)
        viewed_skus = [line.sku for line in replies[rng.choice(known_customers)].items[:3]]
        api.RecordEvents(
            events=[
                {"customer_id": new_customer, "sku": sku, "kind": "view"} for sku in viewed_skus
            ]
        )
        calls = [
            (new_customer, pb.ANSWERED_BY_COLD_START),
            (known_customer, pb.ANSWERED_BY_MAIN_MODEL),
        ]
        for customer_id, path in calls[:: 1 if round_index % 2 else -1]:
            start = time.perf_counter()
            reply = api.Recommend(customer_id=customer_id)
            seconds[path].append(time.perf_counter() - start)
            assert reply.answered_by == path and len(reply.items) == 10, reply
            assert pb.FALLBACK_IN_PROCESS not in reply.fallbacks, reply
            if customer_id == new_customer:
                recommended = {line.sku for line in reply.items}
                viewed_counts.append(len(recommended.intersection(viewed_skus)))
                changed_counts.append(len(recommended - anonymous_skus))
    cold, warm = (1000 * np.array(times[WARM_UP_ROUNDS:]) for times in seconds.values())
    for name, percent in (("median", 50), ("p90", 90)):
        cold_ms, warm_ms = np.percentile(cold, percent), np.percentile(warm, percent)
        print(f"  {name}: cold {cold_ms:.2f} ms, warm {warm_ms:.2f} ms: {cold_ms / warm_ms:.2f}×")
    print(
        f"  After three views, {np.mean(changed_counts):.1f} of the ten lines were new on average, "
        f"and at least {min(changed_counts)}. {np.mean(viewed_counts):.1f} were the SKUs viewed."
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data", type=Path, help="A directory of tables to import.")
    parser.add_argument("--now", default=NOW, help="The time of the supply snapshot.")
    parser.add_argument("--home", type=Path, help="Directory in which to cache the trained home.")
    parser.add_argument("--method", default="mcsr", help="The setting cold_start.")
    parser.add_argument("--rounds", type=int, default=300)
    options = parser.parse_args()
    environment = {"CANSHIP_NOW": options.now, "CANSHIP_COLD_START": options.method}
    with open_trained_home(
        options.home, options.data, options.now, scale=1, env=environment
    ) as home:
        repository = ModelRepository(Settings(home=home).model_repository)
        bundle = repository.open_bundle(repository.get_live_version())
        if not (cold_start := bundle.manifest.cold_start):
            parser.error(
                "The live version has no cold-start model. Set --method to a cold-start method."
            )
        all_customers = IdMaps.from_bundle(bundle).customers[1:]
        customers = random.Random(0).sample(all_customers, min(options.rounds, len(all_customers)))
        print(f"Recommend through Triton, k = 10, one in flight, {cold_start.method}")
        with (
            start_triton(home) as triton,
            start_gateway_process(home, "--triton", triton, env=environment) as (_, address),
            RpcStubs(address) as api,
        ):
            measure_latency(api, customers, options.rounds)


if __name__ == "__main__":
    main()
