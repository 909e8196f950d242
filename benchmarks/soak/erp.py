"""The sample plant's ERP: it reports supply, with each confirmed order until it cancels it."""

import time
from datetime import UTC, date, datetime
from decimal import Decimal

from canship.core.tables import TABLES, ColumnType
from tests.support.checker.ledger import LedgerChecker
from tests.support.checker.plant import PlantModel

ORDER_LIFETIME_SECONDS = 40  # From the confirmation to the cancellation.


class SampleErp:
    """Supply never shrinks, so any new deficit is a defect. Use it from one thread."""

    def __init__(self, frames, gateway):
        self._gateway = gateway
        self.tables = {name: _build_table_rows(name, frame) for name, frame in frames.items()}
        self.confirmed = {}  # Reference -> (monotonic time, reply). Any thread may add entries.
        self._acknowledged_demand = []

    def send_snapshot(self):
        cancelled, self._acknowledged_demand = [], []
        for reference, (confirmed_at, promise) in list(self.confirmed.items()):
            if time.monotonic() > confirmed_at + ORDER_LIFETIME_SECONDS:
                cancelled.append({"reference": reference})
                del self.confirmed[reference]
            else:
                self._acknowledged_demand += _build_demand_rows(reference, promise)
        tables = self._build_tables() | {"closed_promises": cancelled}
        self._gateway.put_snapshot(tables, datetime.now(UTC), force=True)

    def post_stock_movement(self, rng):
        row = rng.choice(self.tables["stock"])
        movement = {"sku": row["sku"], "site": row["site"], "quantity": "1"}
        self._gateway.call_rpc(
            "PostMovement", occurred_at=datetime.now(UTC).isoformat(), stock=[movement]
        )
        row["on_hand"] += 1

    def find_violations(self, live_promises):
        """Return the checker's violations for `live_promises`, and any lost confirmation."""
        plant = PlantModel(self._build_tables())
        violations = LedgerChecker(plant, datetime.now(UTC), live_promises).find_violations()
        lost = self.confirmed.keys() - {promise.reference for promise in live_promises}
        return violations + [f"{reference} was confirmed but is not live" for reference in lost]

    def _build_tables(self):
        return self.tables | {"demand": self.tables["demand"] + self._acknowledged_demand}


def _build_demand_rows(reference, promise):
    return [
        {
            "sku": line.sku,
            "site": line.site,
            "quantity": shipment.quantity,
            "due_on": date.fromisoformat(shipment.ship_date),
            "reference": reference,
        }
        for line in promise.lines
        for shipment in line.schedule
    ]


def _build_table_rows(name, frame):
    decimals = {column.name for column in TABLES[name].columns if column.type is ColumnType.DECIMAL}
    return [
        {
            key: Decimal(cell) if key in decimals else cell
            for key, cell in row.items()
            if cell is not None
        }
        for row in frame.iter_rows(named=True)
    ]
