"""Adds the events that a webhook's cursor has passed, and that its receiver has not accepted."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("webhooks", sa.Column("deferred", sa.JSON, nullable=False, server_default="{}"))
