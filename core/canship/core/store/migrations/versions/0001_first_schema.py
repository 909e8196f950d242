"""The first schema. It is released: a change goes into a new migration."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_INPUT_TABLES = {
    "orders": "order_id customer_id sku quantity ordered_at line_id status unit_price unit site",
    "events": "customer_id sku kind occurred_at value",
    "reviews": "sku text customer_id rating written_at",
    "stock_history": "sku day on_hand site",
    "load_history": "work_center day minutes site",
    "items": "sku name category price sellable stocked unit pack_size procurement "
    "from_site lead_time_days min_lot lot_multiple no_supply_before",
    "item_sites": "sku site procurement from_site lead_time_days min_lot lot_multiple "
    "no_supply_before",
    "customers": "customer_id name segment region",
    "units": "sku unit base_quantity",
    "substitutes": "sku substitute_sku kind valid_from",
    "bom": "parent_sku component_sku quantity site unit scrap_rate valid_from valid_to",
    "routings": "sku step work_center run_minutes site setup_minutes",
    "work_centers": "work_center minutes_per_day site",
    "sites": "site timezone cutoff handling_days workdays",
    "holidays": "day site",
    "lanes": "site region transit_days",
    "allocations": "sku from_day to_day quantity customer_id segment",
    "restrictions": "sku kind customer_id segment region",
    "stock": "sku on_hand site unit safety_stock",
    "receipts": "sku quantity due_on site unit reference promise_id",
    "demand": "sku quantity due_on site unit reference promise_id",
    "load": "work_center day minutes site reference promise_id",
    "closed_promises": "reference promise_id",
}
_NOT_TEXT: dict[str, Any] = {
    "sellable": sa.Boolean,
    "stocked": sa.Boolean,
    "lead_time_days": sa.BigInteger,
    "step": sa.BigInteger,
    "handling_days": sa.BigInteger,
    "transit_days": sa.BigInteger,
}
_INDEXED = {
    "orders": "customer_id order_id",
    "events": "customer_id",
    "stock_history": "day",
    "load_history": "day",
    "items": "sku",
    "customers": "customer_id",
    "stock": "sku",
    "receipts": "sku",
    "demand": "sku",
    "load": "work_center",
    "closed_promises": "promise_id reference",
    "promises": "customer_id reference state",
    "confirmed_needs": "sku",
    "ended_shipments": "sku",
}


def upgrade() -> None:
    for table, names in _INPUT_TABLES.items():
        columns = [sa.Column(name, _NOT_TEXT.get(name, sa.Text)) for name in names.split()]
        op.create_table(table, _create_row_id_column(), *columns)
    op.create_table(
        "changes",
        sa.Column("revision", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("topic", sa.Text, nullable=False),
        sa.Column("keys", sa.JSON),
    )
    op.create_table(
        "replies",
        sa.Column("request_id", sa.Text, primary_key=True),
        sa.Column("payload_digest", sa.LargeBinary, nullable=False),
        sa.Column("reply", sa.LargeBinary, nullable=False),
        sa.Column("stored_at", sa.Text, nullable=False),
    )
    op.create_table(
        "credentials",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("token_digest", sa.Text),
        sa.Column("roles", sa.JSON, nullable=False),
    )
    op.create_table(
        "promises",
        _create_row_id_column(),
        sa.Column("promise_id", sa.Text, nullable=False, unique=True),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("customer_id", sa.Text),
        sa.Column("reference", sa.Text),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "confirmed_needs",
        sa.Column("promise_id", sa.Text, primary_key=True),
        sa.Column("sku", sa.Text, primary_key=True),
        sa.Column("is_planned", sa.Boolean, nullable=False),
    )
    op.create_table(
        "ended_shipments",
        _create_row_id_column(),
        sa.Column("sku", sa.Text, nullable=False),
        sa.Column("customer_id", sa.Text, nullable=False),
        sa.Column("ship_day", sa.Integer, nullable=False),
        sa.Column("quantity", sa.Text, nullable=False),
    )
    op.create_table(
        "cuts",
        _create_row_id_column(),
        sa.Column("site", sa.Text),
        sa.Column("as_of", sa.Text, nullable=False),
        sa.Column("replaced", sa.JSON, nullable=False),
    )
    op.create_table(
        "movement_log",
        _create_row_id_column(),
        sa.Column("occurred_at", sa.Text, nullable=False),
        sa.Column("table_name", sa.Text, nullable=False),
        sa.Column("site", sa.Text),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("amount", sa.Text, nullable=False),
        sa.Column("day", sa.Text),
        sa.Column("reference", sa.Text),
        sa.Column("promise_id", sa.Text),
    )
    op.create_table(
        "waiting_closings",
        _create_row_id_column(),
        sa.Column("reference", sa.Text),
        sa.Column("promise_id", sa.Text),
        sa.Column("as_of", sa.Text, nullable=False),
    )
    op.create_table(
        "offered_lines",
        sa.Column("model_version", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("lines", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "taken_lines",
        sa.Column("model_version", sa.Integer, primary_key=True),
        sa.Column("nonce", sa.Text, primary_key=True),
        sa.Column("sku", sa.Text, primary_key=True),
    )
    for table, names in _INDEXED.items():
        for name in names.split():
            op.create_index(f"ix_{table}_{name}", table, [name])


def _create_row_id_column() -> sa.Column[int]:
    row_id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    return sa.Column("row_id", row_id, primary_key=True)
