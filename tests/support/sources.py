"""ERP databases that tests write to and sync from."""

from contextlib import contextmanager

import sqlalchemy as sa

from canship.core.importer.database.sync import SyncOptions, sync_source
from tests.support.importing import Importer


class SourceFixture(Importer):
    """The database at `url` as the source `erp` of `store`."""

    def __init__(self, store, directory, url):
        super().__init__(store, directory)
        self.url = url
        self.config = {"url": url}
        self.engine = sa.create_engine(
            url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool
        )

    def execute_sql(self, script):
        """Run the statements of `script` in one transaction."""
        with self.engine.begin() as connection:
            for statement in filter(str.strip, script.split(";")):
                connection.execute(sa.text(statement))

    def sync(self, options=None, **config):
        """`config` overrides keys of the source for this call."""
        sources = {"erp": self.config | config}
        settings = type(self.settings)(**self.settings.model_dump() | {"sources": sources})
        return sync_source(self.store, settings, "erp", SyncOptions(**options or {}))

    def read_sorted_rows(self, table, columns):
        return sorted(self.read_rows(table, columns))


@contextmanager
def call_before_each_query(callback):
    """Call `callback` inside a sync's transaction in the ERP, before each of its queries."""

    def handle_statement(connection, cursor, statement, *_):
        if any(
            name in statement
            for name in ("statement_timeout =", "max_statement_time", "busy_timeout")
        ):
            callback()

    sa.event.listen(sa.Engine, "before_cursor_execute", handle_statement)
    try:
        yield
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", handle_statement)
