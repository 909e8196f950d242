"""Adds supply orders, customers and priorities to open rows, and indexes the rows by tag."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    for table in ("receipts", "demand", "load", "movement_log"):
        op.add_column(table, sa.Column("supply_order_id", sa.Text))
    for table in ("demand", "movement_log"):
        op.add_column(table, sa.Column("customer_id", sa.Text))
        op.add_column(table, sa.Column("priority", sa.BigInteger))
    for table, key, day in (
        ("receipts", "sku", "due_on"),
        ("demand", "sku", "due_on"),
        ("load", "work_center", "day"),
    ):
        op.drop_index(f"ix_{table}_{key}", table)
        op.create_index(f"ix_{table}_{key}_{day}", table, [key, day])
        for tag in ("reference", "promise_id", "supply_order_id"):
            is_set = sa.text(f"{tag} IS NOT NULL")
            op.create_index(
                f"ix_{table}_{tag}", table, [tag], sqlite_where=is_set, postgresql_where=is_set
            )
