import gc
import os

import hypothesis
import pytest

from canship.core.settings import Settings
from canship.core.store import Store, migrator
from tests.support import schema_template
from tests.support.homes import copy_trained_plant
from tests.support.postgres import start_postgres

# A developer's own settings must not point a test at a real store, and no test downloads a model.
for variable in [name for name in os.environ if name.startswith("CANSHIP_")]:
    del os.environ[variable]
os.environ["CANSHIP_TEXT_ENCODER"] = "none"
os.environ["OMP_NUM_THREADS"] = "1"  # The tests already run in parallel.

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

migrator.upgrade_schema = schema_template.upgrade_schema


def pytest_collection_finish():
    """Exempt the imported modules from garbage collection, as the `canship` command does."""
    gc.freeze()
    gc.set_threshold(100_000)


@pytest.fixture(scope="session")
def postgres():
    with start_postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def store_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/canship.db"
    return request.getfixturevalue("postgres").create_database()


@pytest.fixture
def any_store(tmp_path, store_url):
    with Store(Settings(home=tmp_path, store_url=store_url)) as store:
        yield store


@pytest.fixture
def store(tmp_path):
    """The default SQLite store of the home `tmp_path`."""
    with Store(Settings(home=tmp_path)) as store:
        yield store


@pytest.fixture(scope="session")
def new_trained_plant(tmp_path_factory, worker_id):
    """A factory of homes with the sample plant and model version 1. It returns their settings."""
    base = tmp_path_factory.getbasetemp()
    shared_directory = base if worker_id == "master" else base.parent
    return lambda: copy_trained_plant(shared_directory, tmp_path_factory.mktemp("plant"))
