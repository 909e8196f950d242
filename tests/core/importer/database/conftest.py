import pytest

from tests.support.mariadb import start_mariadb
from tests.support.sources import SourceFixture


@pytest.fixture(scope="session")
def mariadb():
    with start_mariadb() as server:
        yield server


@pytest.fixture
def create_source(request, store, tmp_path):
    """A factory of empty ERP databases, by dialect."""

    def create_source(dialect):
        if dialect == "sqlite":
            source = SourceFixture(store, tmp_path, f"sqlite:///{tmp_path}/erp.db")
            source.execute_sql("PRAGMA journal_mode = WAL")
            return source
        server = request.getfixturevalue({"postgresql": "postgres"}.get(dialect, dialect))
        return SourceFixture(store, tmp_path, server.create_database())

    return create_source
