"""The database tables of the promise ledger."""

from typing import Any

import sqlalchemy as sa

from canship.core.store.schema import ROW_ID, metadata

_HAS_KEY = sa.text("demand_key IS NOT NULL")  # So that a hold writes no index entry.
_NOT_NULL_ONLY: dict[str, Any] = {"sqlite_where": _HAS_KEY, "postgresql_where": _HAS_KEY}

# `body` is the promise as JSON. `state` alone is updated when a hold expires.
promises = sa.Table(
    "promises",
    metadata,
    sa.Column("row_id", ROW_ID, primary_key=True),
    sa.Column("promise_id", sa.Text, nullable=False, unique=True),
    sa.Column("state", sa.Text, nullable=False, index=True),
    sa.Column("customer_id", sa.Text, index=True),
    sa.Column("reference", sa.Text, index=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Column("origin", sa.Text),  # NULL for "canship".
    # Finds an ERP order that has no reference: its `supply_order_id`, or else its one SKU.
    sa.Column("demand_key", sa.Text),
    sa.Index("ix_promises_demand_key", "demand_key", **_NOT_NULL_ONLY),
)

# At most one row: the plan reflects the change log up to this entry, at this time and settings.
plan_status = sa.Table(
    "plan_status",
    metadata,
    sa.Column("revision", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("nonce", sa.BigInteger, nullable=False),
    sa.Column("planned_at", sa.Text, nullable=False),
    sa.Column("settings", sa.Text, nullable=False),
)

# The shipments of ended promises that still count against allocations.
ended_shipments = sa.Table(
    "ended_shipments",
    metadata,
    sa.Column("row_id", ROW_ID, primary_key=True),
    sa.Column("sku", sa.Text, nullable=False, index=True),
    sa.Column("customer_id", sa.Text, nullable=False),
    sa.Column("ship_day", sa.Integer, nullable=False),
    sa.Column("quantity", sa.Text, nullable=False),
)
