"""Adds the outcome and the ship date to `closed_promises`."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("closed_promises", sa.Column("outcome", sa.Text))
    op.add_column("closed_promises", sa.Column("shipped_on", sa.Text))
