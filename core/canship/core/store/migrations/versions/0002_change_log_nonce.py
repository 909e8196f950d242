"""Adds a random nonce to each change log entry, so that readers can detect a forked log."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("changes", sa.Column("nonce", sa.BigInteger))
    # Existing entries share one nonce: it differs between separately migrated copies of a store.
    op.execute(f"UPDATE changes SET nonce = {secrets.randbits(63)}")
