"""Clients compete through two gateway processes, while snapshots arrive and one is killed."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import timedelta
from itertools import count

import grpc

from tests.support.checker.ledger import LedgerChecker
from tests.support.checker.plant import PlantModel
from tests.support.checker.replies import sum_scheduled_quantity
from tests.support.gateway import start_gateway_process
from tests.support.remote_gateway import RemoteGateway
from tests.support.supply_feeds import make_instant

CLIENT_COUNT = 64
ROUND_COUNT = 6
NOW = make_instant(8)
MADE_SKUS = ("PUMP", "VALVE")
MASTER_DATA = {
    "items": [
        *({"sku": sku, "procurement": "make", "lead_time_days": 1} for sku in MADE_SKUS),
        *({"sku": sku} for sku in ("SEAL", "GAUGE")),
    ],
    "bom": [{"parent_sku": sku, "component_sku": "SEAL", "quantity": 1} for sku in MADE_SKUS],
    "routings": [
        {"sku": sku, "step": 1, "work_center": "MILL", "run_minutes": 7} for sku in MADE_SKUS
    ],
    "work_centers": [{"work_center": "MILL", "minutes_per_day": 480}],
}
ON_HAND = {"GAUGE": 550, "SEAL": 550}  # The clients request about 770 of each.


def build_supply(version):
    """Return the same stock totals for each `version`, split differently across bins."""
    bins = [
        (sku, quantity) for sku, total in ON_HAND.items() for quantity in (version, total - version)
    ]
    return {"stock": [{"sku": sku, "on_hand": quantity} for sku, quantity in bins]}


class ConcurrentClients:
    def __init__(self, gateways):
        self.gateways = gateways
        self.exchanges = []  # (request, reply, gateway index)
        self.retries = count()
        self.started, self.killed, self.restarted, self.finished = (
            threading.Event() for _ in range(4)
        )

    def send_with_failover(self, gateway_index, name, request):
        """Retry on the other gateway, as a client behind a load balancer does."""
        try:
            return self.gateways[gateway_index].send_request(name, request), gateway_index
        except grpc.RpcError as error:
            assert (gateway_index, error.code()) == (0, grpc.StatusCode.UNAVAILABLE)
            next(self.retries)
            return self.gateways[1].send_request(name, request), 1

    def run_client(self, client):
        rng = random.Random(client)
        for round_index in range(ROUND_COUNT):
            # Otherwise all calls could finish before the kill.
            if round_index == ROUND_COUNT // 2 - 1:
                assert self.killed.wait(180)
            if round_index == ROUND_COUNT // 2:
                assert self.restarted.wait(180)
            skus = ("GAUGE", rng.choice([*MADE_SKUS, "SEAL"]))
            lines = [{"sku": sku, "quantity": str(rng.randint(1, 3))} for sku in skus]
            request = self.gateways[0].build_request("Hold", lines=lines)
            reply, index = self.send_with_failover((client + round_index) % 2, "Hold", request)
            self.exchanges.append((request, reply, index))
            if len(self.exchanges) >= CLIENT_COUNT:
                self.started.set()

    def send_snapshots(self):
        for version in range(1, 500):
            if self.finished.wait(0.1):
                break
            self.gateways[1].put_snapshot(
                build_supply(version), NOW + timedelta(milliseconds=version)
            )
        return version


def test_concurrent_holds_are_not_oversold_lost_or_duplicated(tmp_path, store_url):
    env = {"CANSHIP_STORE_URL": store_url, "CANSHIP_NOW": NOW.isoformat()}
    with ExitStack() as stack:
        processes = [
            stack.enter_context(start_gateway_process(tmp_path, env=env)) for _ in range(2)
        ]
        gateways = [
            stack.enter_context(closing(RemoteGateway(address))) for _, address in processes
        ]
        gateways[0].put_master_data(MASTER_DATA)
        gateways[0].put_snapshot(build_supply(0), NOW)
        workload = ConcurrentClients(gateways)
        threads = stack.enter_context(ThreadPoolExecutor(CLIENT_COUNT + 1))
        for event in (workload.killed, workload.restarted, workload.finished):
            stack.callback(event.set)
        snapshots = threads.submit(workload.send_snapshots)
        clients = [threads.submit(workload.run_client, client) for client in range(CLIENT_COUNT)]

        assert workload.started.wait(120)
        killed_process, address = processes[0]
        killed_process.kill()
        killed_process.wait()
        workload.killed.set()
        stack.enter_context(start_gateway_process(tmp_path, "--listen", address, env=env))
        gateways[0].reconnect()
        restart_index = len(workload.exchanges)
        workload.restarted.set()
        for client in clients:
            client.result()
        workload.finished.set()

        assert snapshots.result() > 1 and next(workload.retries) > 0
        after_restart = workload.exchanges[restart_index:]
        assert {index for _, reply, index in after_restart if reply.promise_id} == {0, 1}
        resent = threads.map(
            lambda e: gateways[1 - e[2]].send_request("Hold", e[0]), workload.exchanges
        )
        assert list(resent) == [reply for _, reply, _ in workload.exchanges]
        gateways[0].put_snapshot(build_supply(0), NOW + timedelta(seconds=1))
        live_promises = gateways[0].list_live_promises()

    acknowledged = [reply for _, reply, _ in workload.exchanges if reply.promise_id]
    assert sorted(
        (promise.promise_id, *map(sum_scheduled_quantity, promise.lines))
        for promise in live_promises
    ) == sorted(
        (promise.promise_id, *map(sum_scheduled_quantity, promise.lines))
        for promise in acknowledged
    )
    plant = PlantModel(MASTER_DATA | build_supply(0))
    assert LedgerChecker(plant, NOW, live_promises).find_violations() == []
    sold = [
        sum(sum_scheduled_quantity(promise.lines[index]) for promise in live_promises)
        for index in (0, 1)
    ]
    assert sold == list(ON_HAND.values())
