"""DecisionService: simulations and delivery performance."""

import asyncio

from canship.core.errors import InvalidInputError
from canship.core.settings.supply import SupplySettings
from canship.server.ingest.scenarios import get_scenario_time, write_scenario
from canship.server.ingest.upload_budget import UploadBudget
from canship.server.promises import Ledger
from canship.server.promises.delivery_performance import compute_performance
from canship.server.promises.simulation import Simulation
from canship.server.services.ingest import MAX_ROWS
from canship.server.services.mappers import decisions as mappers
from canship.server.services.mappers.ingest import MOVEMENT_FIELDS
from canship.server.services.mappers.promise_replies import fill_impact
from canship.v1 import decisions_pb2 as api


class DecisionService:
    """Each kind of call runs one at a time, so that they leave threads and memory for holds."""

    def __init__(self, ledger: Ledger, settings: SupplySettings) -> None:
        self._ledger = ledger
        self._upload_budget = UploadBudget(settings)
        self._simulation_lock = asyncio.Lock()
        self._report_lock = asyncio.Lock()

    async def SimulateChanges(
        self, request: api.SimulateChangesRequest
    ) -> api.SimulateChangesResponse:
        if not request.ListFields():
            raise InvalidInputError("Set master_data, snapshot, movement or delays.")
        changes = (getattr(request.movement, name) for name in MOVEMENT_FIELDS)
        if sum(map(len, (request.delays, *changes))) > MAX_ROWS:
            raise InvalidInputError(f"movement and delays have more than {MAX_ROWS:,} changes.")
        tables = (*request.master_data.tables, *request.snapshot.tables)
        with self._upload_budget.open_reservation() as reservation:
            reservation.add_usage(sum(len(table.rows) for table in tables), request.ByteSize())
            async with self._simulation_lock:
                return await asyncio.to_thread(self._simulate_changes, request)

    async def GetDeliveryPerformance(
        self, request: api.GetDeliveryPerformanceRequest
    ) -> api.GetDeliveryPerformanceResponse:
        query = mappers.parse_performance_query(request)
        async with self._report_lock:
            report = await asyncio.to_thread(compute_performance, self._ledger.store, query)
        return mappers.build_performance_reply(report)

    def _simulate_changes(self, request: api.SimulateChangesRequest) -> api.SimulateChangesResponse:
        store = self._ledger.store
        cache, revision = self._ledger.copy_cache()
        simulation, now = Simulation(cache, revision), cache.now
        with store.begin_read() as transaction:
            scenario = mappers.parse_scenario(request, get_scenario_time(transaction, now))
        with store.begin_dry_run() as transaction, simulation.observe_writes(transaction):
            write_scenario(transaction, scenario, now)
        reply = api.SimulateChangesResponse()
        fill_impact(reply.impact, simulation.compute_impact())
        return reply
