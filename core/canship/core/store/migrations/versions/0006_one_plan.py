"""Replaces the marks from which handover was inferred with each promise's open demand.

The first gateway or command that reads the plan then reconciles and plans all demand. This file is
self-contained, so that later changes to the promise format do not change what it does.
"""

import json
from decimal import Decimal
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

_ORDER_MARKS = (
    *("covered", "older_deficit"),
    *("receipts_in_time", "receipts_too_late", "receipts_beside_deficit"),
)
_UNKNOWN_DAY = 0  # The ERP's due day was not stored. Reconciliation fills it in.
_PAGE_SIZE = 1_000


def upgrade() -> None:
    op.drop_table("confirmed_needs")
    op.add_column("promises", sa.Column("origin", sa.Text))
    op.add_column("promises", sa.Column("demand_key", sa.Text))
    has_key = sa.text("demand_key IS NOT NULL")
    op.create_index(
        "ix_promises_demand_key",
        "promises",
        ["demand_key"],
        sqlite_where=has_key,
        postgresql_where=has_key,
    )
    op.create_table(
        "plan_status",
        sa.Column("revision", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("nonce", sa.BigInteger, nullable=False),
        sa.Column("planned_at", sa.Text, nullable=False),
        sa.Column("settings", sa.Text, nullable=False),
    )
    connection, metadata = op.get_bind(), sa.MetaData()
    metadata.reflect(connection, only=["promises", "ended_shipments"])
    promises, last_row_id = metadata.tables["promises"], -1
    select = promises.select().order_by(promises.c.row_id).limit(_PAGE_SIZE)
    while rows := connection.execute(select.where(promises.c.row_id > last_row_id)).all():
        last_row_id = rows[-1].row_id
        for row in rows:
            body, state = json.loads(row.body), row.state
            if state == "replacing":  # The demand that relied on its orders gets its own.
                state = body["state"] = "closed"
                if shipments := _list_ended_shipments(body):
                    connection.execute(metadata.tables["ended_shipments"].insert(), shipments)
            _convert_legacy_fields(body, state in ("held", "confirmed"))
            if body != json.loads(row.body):
                values = {"state": state, "body": json.dumps(body).encode()}
                connection.execute(promises.update().where(promises.c.row_id == row.row_id), values)


def _convert_legacy_fields(body: dict[str, Any], is_live: bool) -> None:
    for order in body.get("orders", ()):
        if is_live and "covered" in order:
            body["needs_planning"] = True
        for name in _ORDER_MARKS:
            order.pop(name, None)
    if shown := body.pop("shown", None):
        body["is_handed_over"] = True
        if is_live:
            body |= {"demand": _list_demand(body, shown), "needs_planning": True}


def _list_demand(body: dict[str, Any], shown: dict[str, dict[str, str]]) -> list[dict[str, Any]]:
    """Mark the total in `shown` as acknowledged. Reconciliation finds which lines it is for."""
    remaining: dict[tuple[str, str], Decimal] = {}
    shipments = [(i, s) for i, line in enumerate(body["lines"]) for s in line["shipments"]]
    demand = []
    for index, shipment in sorted(shipments, key=lambda pair: pair[1]["need"]["day"]):
        need = shipment["need"]
        sku, site = key = need["sku"], need["site"]
        # The only site may have got its name between the hold and the ERP's report.
        totals = [q for name, q in shown.get(sku, {}).items() if name == site or "" in (name, site)]
        remaining.setdefault(key, max(map(Decimal, totals), default=Decimal(0)))
        quantity = Decimal(need["quantity"]) if need["sources"] else Decimal(0)
        acknowledged = min(quantity, remaining[key])
        remaining[key] -= acknowledged
        line = {"site": site, "sku": sku, "line_index": index}
        line |= {"ship_day": shipment["ship_day"], "arrive_day": shipment.get("arrive_day")}
        for part, erp_day in ((acknowledged, _UNKNOWN_DAY), (quantity - acknowledged, None)):
            if part:
                demand.append(line | {"quantity": str(part), "erp_day": erp_day})
    return demand


def _list_ended_shipments(body: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {
            "sku": line["asked"]["sku"],
            "customer_id": body["customer_id"],
            "ship_day": shipment["ship_day"],
            "quantity": f"{Decimal(shipment['need']['quantity']):f}",
        }
        for line in (body["lines"] if body.get("customer_id") else ())
        for shipment in line["shipments"]
    ]
