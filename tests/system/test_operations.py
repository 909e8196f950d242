"""Real gateways, Triton and PostgreSQL, under load, with model swaps and injected faults."""

import itertools
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import httpx
import pytest
import tritonclient.grpc as triton
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc

from canship.core.artifacts.bundle import get_file_path
from canship.core.artifacts.repository import ModelRepository
from canship.core.settings import Settings
from canship.v1.recommendation_pb2 import FALLBACK_IN_PROCESS
from tests.support.gateway import RpcStubs, get_status_code, serve_in_thread, start_gateway_process
from tests.support.homes import NOW, import_tables, publish_copy
from tests.support.postgres import start_postgres
from tests.support.processes import find_free_port, run_canship, wait_until
from tests.support.triton import start_triton_process

CUSTOMERS = [f"C{index}" for index in range(1001, 1025)]
CLOCK_ENV = {"CANSHIP_NOW": NOW}
MAX_CALLS = 200_000


@contextmanager
def run_clients(call, client_count=8):
    """Repeats `call` from several threads. Yields the growing list of its results and errors."""
    outcomes, stop, indexes = [], threading.Event(), itertools.count()

    def run_client():
        while not stop.wait(0.005) and (index := next(indexes)) < MAX_CALLS:
            try:
                outcomes.append(call(index))
            except grpc.RpcError as error:
                outcomes.append(error)

    with ThreadPoolExecutor(client_count) as pool:
        futures = [pool.submit(run_client) for _ in range(client_count)]
        try:
            yield outcomes
        finally:
            stop.set()
    for future in futures:
        future.result()


def recommend_in_process(settings):
    with serve_in_thread(settings) as address, RpcStubs(address) as api:
        return {customer: api.Recommend(customer_id=customer) for customer in CUSTOMERS}


def is_same_ranking(actual, expected):
    """Compare scores by SKU, because items with nearly equal scores may swap ranks."""
    scores = [{line.sku: line.score for line in reply.items} for reply in (actual, expected)]
    shared = scores[0].keys() & scores[1].keys()
    return (
        len(actual.items) == 10
        and len(shared) >= 9
        and all(scores[0][sku] == pytest.approx(scores[1][sku], rel=1e-3) for sku in shared)
    )


def test_recommend_survives_model_swap_rollback_and_triton_crash(new_trained_plant):
    settings = new_trained_plant()
    home, repository = settings.home, ModelRepository(settings.model_repository)
    # A new first SKU shifts every index of version 2's id map.
    import_tables(
        settings, orders="order_id,customer_id,sku,quantity,ordered_at\nX,X,AAA,1,2026-02-02"
    )
    expected = {1: recommend_in_process(settings)}
    fast_training = {"CANSHIP_SEED": "5", "CANSHIP_MAX_EPOCHS": "1", "CANSHIP_COLD_START": "main"}
    run_canship(home, "--now", NOW, "train", "--force", env=fast_training)
    expected[2] = recommend_in_process(settings)
    assert not is_same_ranking(expected[1]["C1001"], expected[2]["C1001"])
    repository.activate_version(1)
    port = find_free_port()
    env = {**CLOCK_ENV, "CANSHIP_TRITON_TIMEOUT_SECONDS": "5"}

    def call_recommend(index):
        customer = CUSTOMERS[index % len(CUSTOMERS)]
        return customer, api.Recommend(customer_id=customer)

    def wait_for_version(version, fallbacks):
        def is_serving():
            reply = api.Recommend(customer_id="C1001")
            return (reply.model_version, list(reply.fallbacks)) == (version, fallbacks)

        wait_until(is_serving, 120)
        initial_count = len(outcomes)
        wait_until(lambda: len(outcomes) > initial_count + 100)

    with (
        start_triton_process(home, port=port) as (first_triton, triton_address),
        start_gateway_process(home, "--triton", triton_address, env=env) as (gateway, address),
        RpcStubs(address) as api,
        run_clients(call_recommend) as outcomes,
    ):
        wait_for_version(1, [])
        with triton.InferenceServerClient(triton_address) as client:
            (stats,) = client.get_inference_statistics("ranker", "1").model_stats
        assert stats.inference_count > 100
        assert max(batch.batch_size for batch in stats.batch_stats) > 2  # Warm-up sends 2.
        assert api.ListSimilarItems(sku="SEL-101").items

        api.ActivateVersion(version=2)
        wait_for_version(2, [])
        assert api.RollBack(request_id="once").live_version == 1
        assert api.RollBack(request_id="once").live_version == 1
        wait_for_version(1, [])
        assert not any(reply.fallbacks for _, reply in outcomes)

        first_triton.kill()
        wait_for_version(1, [FALLBACK_IN_PROCESS])
        with start_triton_process(home, port=port):
            wait_for_version(1, [])
        metrics = httpx.get(f"{gateway.http}/metrics", trust_env=False).text

    assert not [outcome for outcome in outcomes if isinstance(outcome, grpc.RpcError)]
    assert all(
        is_same_ranking(reply, expected[reply.model_version][customer])
        for customer, reply in outcomes
    )
    assert re.search(r'canship_fallbacks_total\{fallback="FALLBACK_IN_PROCESS"\} [1-9]', metrics)
    assert re.search(r'canship_stage_seconds_count\{stage="scoring"\} [1-9]', metrics)


def test_corrupt_version_is_rejected_while_previous_version_serves(new_trained_plant):
    settings = new_trained_plant()
    repository = ModelRepository(settings.model_repository)
    with (
        start_gateway_process(settings.home, env=CLOCK_ENV) as (gateway, address),
        RpcStubs(address) as api,
    ):
        repository.activate_version(publish_copy(repository, {"ranker/model.pt": b"torn"}))
        wait_until(lambda: "version 2 does not load" in gateway.log.read_text())
        assert api.Recommend(customer_id="C1001").model_version == 1
        get_file_path(repository.path, 2, "ranker/model.pt").write_bytes(b"other")
        assert get_status_code(api.ActivateVersion, version=2) == StatusCode.FAILED_PRECONDITION
        logged = [
            json.loads(line) for line in gateway.log.read_text().splitlines() if line[0] == "{"
        ]
    assert "ERROR" in [entry["level"] for entry in logged]
    assert recommend_in_process(settings)["C1001"].model_version == 1


def test_recorded_order_propagates_to_other_gateway(new_trained_plant):
    home = new_trained_plant().home
    with (
        start_gateway_process(home, env=CLOCK_ENV) as (_, first),
        start_gateway_process(home, "--workers", "2", env=CLOCK_ENV) as (_, second),
        RpcStubs(first) as first_api,
        RpcStubs(second) as second_api,
    ):

        def list_new_skus():
            return [
                line.sku for line in second_api.Recommend(customer_id="C1001", only_new=True).items
            ]

        top_sku = list_new_skus()[0]
        lines = [{"sku": top_sku, "quantity": "1"}]
        first_api.RecordOrders(
            orders=[{"order_id": "live", "customer_id": "C1001", "lines": lines}]
        )
        wait_until(lambda: top_sku not in list_new_skus())


def create_hold_call(api):
    return lambda _: api.Hold(lines=[{"sku": "A", "quantity": "1"}]).promise_id


def assert_holds_persisted(api, outcomes):
    failures = {outcome.code() for outcome in outcomes if isinstance(outcome, grpc.RpcError)}
    assert failures <= {StatusCode.UNAVAILABLE, StatusCode.CANCELLED}
    for promise_id in (outcome for outcome in outcomes if isinstance(outcome, str)):
        assert api.Get(promise_id=promise_id).lines[0].schedule[0].quantity == "1"


def test_postgresql_outage_fails_holds_and_readiness(tmp_path):
    with start_postgres() as postgres:
        url = postgres.create_database().replace("canship@", "canship:hunter2@")
        settings = Settings(home=tmp_path, now=NOW, store_url=url)
        import_tables(settings, items="sku\nA", stock="sku,on_hand\nA,1000000")
        env = {**CLOCK_ENV, "CANSHIP_STORE_URL": url}
        with (
            start_gateway_process(tmp_path, env=env) as (gateway, address),
            RpcStubs(address) as api,
        ):

            def get_readiness():
                health = health_pb2_grpc.HealthStub(api.channel).Check(
                    health_pb2.HealthCheckRequest()
                )
                ready = httpx.get(f"{gateway.http}/ready", trust_env=False)
                return health.status == health.SERVING, ready.is_success

            with run_clients(create_hold_call(api)) as outcomes:
                wait_until(lambda: len(outcomes) > 100)
                postgres.crash()
                wait_until(lambda: get_readiness() == (False, False))
                assert get_status_code(lambda: create_hold_call(api)(0)) == StatusCode.UNAVAILABLE
                assert api.Recommend().items[0].sku == "A"
                postgres.start()
                wait_until(lambda: get_readiness() == (True, True))
                wait_until(lambda: isinstance(outcomes[-1], str))
            assert_holds_persisted(api, outcomes)
            assert "hunter2" not in gateway.log.read_text()
            available = api.GetAvailability(sku="A", days=1).sites[0].days[0].available
        with serve_in_thread(settings) as address, RpcStubs(address) as restarted:
            assert (
                restarted.GetAvailability(sku="A", days=1).sites[0].days[0].available == available
            )


@pytest.mark.parametrize("workers", ["1", "2"])
def test_sigterm_drains_calls_and_loses_no_hold(tmp_path, workers):
    settings = Settings(home=tmp_path, now=NOW)
    import_tables(settings, items="sku\nA", stock="sku,on_hand\nA,1000000")
    with (
        start_gateway_process(tmp_path, "--workers", workers, env=CLOCK_ENV) as (gateway, address),
        RpcStubs(address) as api,
        run_clients(create_hold_call(api)) as outcomes,
    ):
        wait_until(lambda: len(outcomes) > 100)
        gateway.terminate()
        assert gateway.wait(60) == 0
        assert "Traceback" not in gateway.log.read_text()
    with serve_in_thread(settings) as address, RpcStubs(address) as api:
        assert_holds_persisted(api, outcomes)
        held = api.GetAvailability(sku="A", days=1).sites[0].days[0].held
    assert int(held) == sum(isinstance(outcome, str) for outcome in outcomes)
