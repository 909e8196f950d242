"""Migrates a store to this release's schema."""

from pathlib import Path

import sqlalchemy as sa

from canship.core.errors import FailedPreconditionError

_MIGRATIONS_DIRECTORY = Path(__file__).with_name("migrations")

# A migration's file name starts with its revision, so an up-to-date store needs no Alembic import.
REVISIONS = sorted(path.name[:4] for path in (_MIGRATIONS_DIRECTORY / "versions").glob("[0-9]*.py"))


def is_current(connection: sa.Connection) -> bool:
    if not sa.inspect(connection).has_table("alembic_version"):
        return False
    revision = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
    if revision is not None and revision not in REVISIONS:
        raise FailedPreconditionError(
            f"The store has format {revision}, from a newer release. Upgrade canship."
        )
    return revision == REVISIONS[-1]


def upgrade_schema(connection: sa.Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_MIGRATIONS_DIRECTORY).replace("%", "%%"))
    command.upgrade(config, "head")
