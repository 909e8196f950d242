"""Adds the content digests of imported snapshots."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "snapshot_digests",
        sa.Column("row_id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("digest", sa.Text, nullable=False, index=True),
        sa.Column("site", sa.Text),
        sa.Column("as_of", sa.Text, nullable=False),
    )
