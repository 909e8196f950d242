"""Migrates one new SQLite store per process, and copies the result to all later ones.

The migrations cost 0.2 s, which is more than most tests. Existing stores, PostgreSQL and
subprocesses still run them.
"""

from canship.core.store import migrator

_run_migrations = migrator.upgrade_schema
_template_statements = []


def upgrade_schema(connection):
    """A replacement for `migrator.upgrade_schema`."""
    if connection.dialect.name != "sqlite" or _count_schema_objects(connection):
        _run_migrations(connection)
    elif _template_statements:
        for statement in _template_statements:
            connection.exec_driver_sql(statement)
    else:
        _run_migrations(connection)
        dump = connection.connection.driver_connection.iterdump()
        _template_statements[:] = [s for s in dump if s not in ("BEGIN TRANSACTION;", "COMMIT;")]


def _count_schema_objects(connection):
    return connection.exec_driver_sql("SELECT count(*) FROM sqlite_master").scalar()
