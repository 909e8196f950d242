"""The promise and ingest services in one process, with a clock that the test advances."""

import asyncio
import shutil
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from functools import cache
from itertools import count
from pathlib import Path

from canship.core.settings import Settings
from canship.core.store import Store
from canship.core.tables import TABLES, TableGroup
from canship.server.promises import Ledger
from canship.server.services.decisions import DecisionService
from canship.server.services.ingest import IngestService
from canship.server.services.promise import PromiseService
from canship.server.transport.methods import METHODS
from canship.v1 import promise_pb2
from tests.support.checker.ledger import BACKLOG_ID, PromiseRecord
from tests.support.supply_feeds import build_table_rows

SNAPSHOT_TABLES = [name for name, table in TABLES.items() if table.group is TableGroup.SUPPLY]
LIVE = (promise_pb2.PROMISE_STATE_HELD, promise_pb2.PROMISE_STATE_CONFIRMED)


class GatewayCalls:
    """Calls shared by in-process and remote gateways. A subclass defines `send_request`."""

    _request_numbers = count()

    def build_request(self, name, **fields):
        request = METHODS[name].request(**fields)
        if hasattr(request, "request_id") and not request.request_id:
            request.request_id = f"request-{next(self._request_numbers)}"
        return request

    def call_rpc(self, name, **fields):
        return self.send_request(name, self.build_request(name, **fields))

    def list_all_pages(self, name, field, **fields):
        token, entries = "", []
        while True:
            page = self.call_rpc(name, page_token=token, **fields)
            entries += getattr(page, field)
            if not (token := page.next_page_token):
                return entries

    def list_promises_at_risk(self):
        promises = self.list_all_pages(
            "List", "promises", filter=promise_pb2.PROMISE_FILTER_AT_RISK
        )
        return {promise.promise_id: promise for promise in promises}

    def list_live_promises(self):
        """Return a PromiseRecord for each live order, and one for the backlog's planned orders."""
        orders = defaultdict(list)
        for entry in self.list_all_pages("ListPlannedOrders", "orders", include_held=True):
            orders[entry.promise_id].append(entry.order)
        records = [
            PromiseRecord(p.promise_id, p.lines, orders[p.promise_id], p.status, p.risks)
            for p in self.list_all_pages("List", "promises")
            if p.status.state in LIVE
        ]
        if orders[BACKLOG_ID]:
            records.append(PromiseRecord(BACKLOG_ID, [], orders[BACKLOG_ID]))
        return records

    def put_master_data(self, tables):
        master = [
            build_table_rows(n, rows) for n, rows in tables.items() if n not in SNAPSHOT_TABLES
        ]
        self.call_rpc("PutMasterData", tables=master)

    def put_snapshot(self, tables, as_of, **options):
        supply = [build_table_rows(name, tables.get(name, [])) for name in SNAPSHOT_TABLES]
        return self.call_rpc("PutSnapshot", as_of=as_of.isoformat(), tables=supply, **options)


@cache
def _create_empty_database():
    with tempfile.TemporaryDirectory() as home:
        Store(Settings(home=home)).close()
        return (Path(home) / "canship.db").read_bytes()


class InProcessGateway(GatewayCalls, ExitStack):
    def __init__(gateway, now, **options):
        super().__init__()
        gateway.now = now

        class ManualClockSettings(Settings):
            def clock(self):
                return gateway.now

        home = Path(tempfile.mkdtemp())
        gateway.callback(shutil.rmtree, home)
        (home / "canship.db").write_bytes(_create_empty_database())
        gateway.settings = ManualClockSettings(home=home, **options)
        gateway.store = gateway.enter_context(Store(gateway.settings))
        gateway._loop = gateway.enter_context(asyncio.Runner())
        gateway.restart()

    def restart(self):
        """Discard all in-memory state."""
        self.ledger = Ledger(self.store, self.settings, self.settings.clock)
        self._promises = PromiseService(self.ledger)
        self._decisions = DecisionService(self.ledger, self.settings)
        self._ingest = IngestService(
            self.store, self.settings, self.settings.clock, self.ledger.refresh_from_store
        )

    def send_request(self, name, request):
        self.ledger.refresh_from_store()  # As a gateway does in the background.
        return self._loop.run(self._get_handler(name)(request))

    def send_concurrently(self, name, requests):
        """Return the reply or the exception of promise request. Writes share one transaction."""

        async def gather_replies():
            calls = map(self._get_handler(name), requests)
            return await asyncio.gather(*calls, return_exceptions=True)

        return self._loop.run(gather_replies())

    def _get_handler(self, name):
        services = (self._promises, self._ingest, self._decisions)
        return next(getattr(service, name) for service in services if hasattr(service, name))
