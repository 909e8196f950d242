"""Sales calls against the sample plant. Each action takes a random number generator."""

import time
import uuid
from datetime import UTC, datetime

from tests.support.processes import run_canship

HOLD_SECONDS = 20
IMPORT_LINE_COUNT = 1_000


class SalesWorkload:
    def __init__(self, erp, gateway, http):
        self._erp, self._gateway, self._http = erp, gateway, http
        self._customers = [row["customer_id"] for row in erp.tables["customers"]]
        self._skus = [row["sku"] for row in erp.tables["items"] if row.get("sellable")]
        self.versions = set()  # Model versions seen in replies.

    def call_recommend(self, rng):
        reply = self._gateway.call_rpc("Recommend", customer_id=rng.choice(self._customers))
        assert reply.items
        self.versions.add(reply.model_version)

    def call_check(self, rng):
        self._gateway.call_rpc("Check", **self._generate_order(rng))

    def call_check_over_http(self, rng):
        self._http.post(
            "/canship.v1.PromiseService/Check", json=self._generate_order(rng)
        ).raise_for_status()

    def call_hold(self, rng):
        """Confirm 30% of the holds and release 20%. The rest expire, and 10% are retried first."""
        request = self._gateway.build_request(
            "Hold", hold_seconds=HOLD_SECONDS, **self._generate_order(rng)
        )
        hold, draw = self._gateway.send_request("Hold", request), rng.random()
        if not hold.promise_id:
            return
        if draw < 0.3:
            reference = uuid.uuid4().hex
            reply = self._gateway.call_rpc(
                "Confirm", promise_id=hold.promise_id, reference=reference
            )
            self._erp.confirmed[reference] = (time.monotonic(), reply)
        elif draw < 0.5:
            self._gateway.call_rpc("Release", promise_id=hold.promise_id)
        elif draw < 0.6:
            assert self._gateway.send_request("Hold", request) == hold

    def record_view(self, rng):
        event = {"customer_id": rng.choice(self._customers), "sku": rng.choice(self._skus)}
        self._gateway.call_rpc("RecordEvents", events=[{**event, "kind": "view"}])

    def record_order(self, rng):
        self._gateway.call_rpc(
            "RecordOrders", orders=[{"order_id": uuid.uuid4().hex, **self._generate_order(rng)}]
        )

    def poll_monitoring(self, _):
        self._gateway.list_promises_at_risk()
        self._http.get("/metrics").raise_for_status()

    def import_orders(self, home, env, rng):
        today = f"{datetime.now(UTC):%Y-%m-%d}"
        lines = (
            f"{uuid.uuid4().hex},{rng.choice(self._customers)},{rng.choice(self._skus)},1,{today}\n"
            for _ in range(IMPORT_LINE_COUNT)
        )
        path = home / "orders.csv"
        path.write_text("order_id,customer_id,sku,quantity,ordered_at\n" + "".join(lines))
        run_canship(home, "import", path, env=env)

    def _generate_order(self, rng):
        skus = rng.sample(self._skus, rng.randint(1, 3))
        lines = [{"sku": sku, "quantity": str(rng.randint(1, 40))} for sku in skus]
        return {"customer_id": rng.choice(self._customers), "lines": lines}
