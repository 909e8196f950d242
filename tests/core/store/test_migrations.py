import importlib
import pkgutil

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from canship.core import store
from canship.core.store.schema import metadata


def test_migrations_match_schema_metadata(any_store):
    for module in pkgutil.iter_modules(store.__path__):
        importlib.import_module(f"{store.__name__}.{module.name}")
    with any_store.begin_read() as transaction:
        assert compare_metadata(MigrationContext.configure(transaction.connection), metadata) == []
