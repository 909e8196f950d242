"""Two real Triton replicas, on a home directory written by the oldest release."""

import asyncio
import signal
import socket
import subprocess
from collections import namedtuple
from contextlib import ExitStack

import pytest
from tritonclient.grpc import InferenceServerClient

from canship.core.artifacts.repository import ModelRepository
from canship.core.artifacts.signature import ITEM2VEC, RANKER, build_warm_up_inputs
from canship.core.errors import UnavailableError
from canship.core.settings import Settings
from canship.server.inference import replica_pool
from canship.server.inference.failover import FailoverScorer
from canship.server.inference.replica_pool import ReplicaPool, resolve_target
from tests.support.compose import read_services
from tests.support.processes import find_free_port
from tests.support.proxy import start_recording_proxy
from tests.support.releases import ARCHIVES, unpack_release
from tests.support.triton import start_triton_process

Replica = namedtuple("Replica", "process address http_address")
Cluster = namedtuple("Cluster", "bundle replicas")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    settings, _ = unpack_release(ARCHIVES[0], tmp_path_factory.mktemp("replicas"))
    replicas = []
    with ExitStack() as stack:
        for _ in range(2):
            http_address = f"127.0.0.1:{find_free_port()}"
            started = stack.enter_context(
                start_triton_process(settings.home, "--http", http_address)
            )
            replicas.append(Replica(*started, http_address))
        yield Cluster(ModelRepository(settings.model_repository).open_bundle(1), replicas)


def run_with_scorer(cluster, target, run_scenario):
    async def run_in_loop():
        settings = Settings(triton=target, triton_timeout_seconds=3)
        pool = ReplicaPool(settings)
        try:
            scorer = FailoverScorer(cluster.bundle, pool)
            await scorer.probe_replicas()
            await run_scenario(scorer)
        finally:
            await pool.close()

    asyncio.run(run_in_loop())


async def count_fallbacks(scorer, call_count=6):
    inputs = build_warm_up_inputs(ITEM2VEC)[0]
    return sum([(await scorer.score_batch(ITEM2VEC, inputs))[1] for _ in range(call_count)])


def get_inference_count(replica):
    with InferenceServerClient(replica.address) as client:
        return client.get_inference_statistics(ITEM2VEC, "1").model_stats[0].inference_count


async def measure_distribution(cluster, scorer):
    """Return how many of six calls each replica serves."""
    before = [get_inference_count(replica) for replica in cluster.replicas]
    assert await count_fallbacks(scorer) == 0
    after = [get_inference_count(replica) for replica in cluster.replicas]
    return [end - start for start, end in zip(before, after, strict=True)]


def test_unresponsive_replica_leaves_and_rejoins_rotation(cluster):
    first, second = cluster.replicas

    async def run_scenario(scorer):
        assert await measure_distribution(cluster, scorer) == [3, 3]
        first.process.send_signal(signal.SIGSTOP)
        try:
            assert await count_fallbacks(scorer) == 1  # The call that timed out.
            await scorer.probe_replicas()
            assert await count_fallbacks(scorer) == 0
        finally:
            first.process.send_signal(signal.SIGCONT)
        await scorer.probe_replicas()
        assert await measure_distribution(cluster, scorer) == [3, 3]

    run_with_scorer(cluster, f"ipv4:{first.address},{second.address}", run_scenario)


def test_replica_set_tracks_dns_and_tolerates_resolution_failure(cluster, monkeypatch):
    first, second = (f"ipv4:{replica.address}" for replica in cluster.replicas)
    targets = {first}

    async def resolve_fake_target(_):
        if not targets:
            raise socket.gaierror("temporary failure")
        return set(targets), None

    async def run_scenario(scorer):
        assert await measure_distribution(cluster, scorer) == [6, 0]
        for resolved, expected in [({first, second}, [3, 3]), ((), [3, 3]), ({second}, [0, 6])]:
            targets.clear()
            targets.update(resolved)
            await scorer.probe_replicas()
            assert await measure_distribution(cluster, scorer) == expected

    monkeypatch.setattr(replica_pool, "RESOLVE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(replica_pool, "resolve_target", resolve_fake_target)
    run_with_scorer(cluster, "localhost:1", run_scenario)


def test_unreachable_replica_error_includes_address(cluster):
    address = f"127.0.0.1:{find_free_port()}"
    with pytest.raises(UnavailableError, match=address):
        run_with_scorer(cluster, address, count_fallbacks)


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("127.0.0.1:1", ({"ipv4:127.0.0.1:1"}, "127.0.0.1:1")),
        ("dns:///127.0.0.1:1", ({"ipv4:127.0.0.1:1"}, "127.0.0.1:1")),
        ("ipv6:[::1]:1,[::1]:2", ({"ipv6:[::1]:1", "ipv6:[::1]:2"}, None)),
        ("[::1]:1", ({"[::1]:1"}, None)),
    ],
)
def test_resolve_target_splits_grpc_target(target, expected):
    assert asyncio.run(resolve_target(target)) == expected


def test_scoring_and_compose_health_check_bypass_proxy(cluster):
    replica = cluster.replicas[0]
    service = read_services()["triton"]
    assert "--allow-http=false" not in service["command"]
    _, *command, url = service["healthcheck"]["test"]

    def run_health_check(address):
        return subprocess.run([*command, url.replace("127.0.0.1:8000", address)]).returncode

    async def run_scenario(scorer):
        assert await count_fallbacks(scorer) == 0

    with start_recording_proxy() as request_lines:
        run_with_scorer(cluster, replica.address.replace("127.0.0.1", "localhost"), run_scenario)
        assert run_health_check(replica.http_address) == 0
        assert run_health_check(f"127.0.0.1:{find_free_port()}") != 0
    assert request_lines == []


@pytest.mark.parametrize("model", [RANKER, ITEM2VEC])
def test_old_home_loads_with_warmup_and_disabled_optimizer(cluster, model):
    with InferenceServerClient(cluster.replicas[0].address) as client:
        config = client.get_model_config(model, "1").config
    assert config.parameters["DISABLE_OPTIMIZED_EXECUTION"].string_value == "true"
    assert set(config.model_warmup[0].inputs) == {tensor.name for tensor in config.input}
