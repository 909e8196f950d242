"""Adds dated capacity, stock expiry, and the lot, unit and queue columns of the master data."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    for table in ("items", "item_sites"):
        op.add_column(table, sa.Column("max_lot", sa.Text))
        op.add_column(table, sa.Column("safety_stock", sa.Text))
    op.add_column("items", sa.Column("divisible", sa.Boolean))
    op.add_column("bom", sa.Column("base_quantity", sa.Text))
    op.add_column("routings", sa.Column("queue_days", sa.BigInteger))
    op.add_column("stock", sa.Column("expires_on", sa.Text))
    names = ("work_center", "from_day", "to_day", "minutes_per_day", "site")
    op.create_table(
        "capacity",
        sa.Column("row_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        *(sa.Column(name, sa.Text) for name in names),
    )
