"""A write to a full disk reports the cause, loses no data, and succeeds once space is free."""

import os
import resource
from contextlib import contextmanager

import grpc
import pytest
from grpc import StatusCode

from canship.core.artifacts.repository import ModelRepository
from canship.core.errors import UnavailableError
from canship.core.store import Store
from tests.support.gateway import RpcStubs, get_status_code, serve_in_thread
from tests.support.homes import publish_copy
from tests.support.processes import run_canship
from tests.support.releases import ARCHIVES, LATER, TOKEN, dump_tables, unpack_release


@contextmanager
def limit_file_size(home, size):
    """Limit every file of this process and its children to the WAL's size plus `size` bytes."""
    previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    wal = home / "canship.db-wal"
    wal_size = wal.stat().st_size if wal.exists() else 0
    resource.setrlimit(resource.RLIMIT_FSIZE, (wal_size + size, previous_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)


@pytest.fixture
def settings(tmp_path):
    return unpack_release(ARCHIVES[-1], tmp_path)[0]


def test_import_on_full_disk_leaves_store_unchanged(settings, tmp_path_factory):
    orders = tmp_path_factory.mktemp("export") / "orders.csv"
    lines = (f"N{index},C1001,SEL-101,1,2026-03-01\n" for index in range(30_000))
    orders.write_text("order_id,customer_id,sku,quantity,ordered_at\n" + "".join(lines))
    command = (settings.home, "--now", LATER, "import", orders)
    with Store(settings) as store:
        before = dump_tables(store)
        with limit_file_size(settings.home, 200_000):
            assert "its disk has free space" in run_canship(*command, status=1).stderr
        assert dump_tables(store) == before
        run_canship(*command)
        assert len(dump_tables(store)["orders"].splitlines()) > 30_000


def test_acknowledged_holds_survive_full_disk(settings):
    def send_hold(index):
        lines = [{"sku": "STR-101", "quantity": "1", "site": "PLANT"}]
        return api.Hold(request_id=f"hold-{index}", lines=lines)

    def get_held_quantity():
        (site,) = api.GetAvailability(sku="STR-101", site="PLANT").sites
        return sum(int(day.held or 0) for day in site.days)

    with serve_in_thread(settings) as address, RpcStubs(address, TOKEN) as api:
        before, acknowledged = get_held_quantity(), []
        with limit_file_size(settings.home, 200_000):
            with pytest.raises(grpc.RpcError, match="its disk has free space") as raised:
                for index in range(90):
                    acknowledged.append(send_hold(index))
            assert raised.value.code() == StatusCode.UNAVAILABLE and acknowledged
            assert get_held_quantity() == before + len(acknowledged)
            assert send_hold(0) == acknowledged[0]
            assert api.Recommend(customer_id="C1001").items
        acknowledged.append(send_hold(len(acknowledged)))
    with serve_in_thread(settings) as address, RpcStubs(address, TOKEN) as api:
        assert [send_hold(index) for index in range(len(acknowledged))] == acknowledged
        assert get_held_quantity() == before + len(acknowledged)


def test_publish_on_full_disk_leaves_repository_unchanged(settings):
    def read_files():
        return {path: path.read_bytes() for path in repository.path.rglob("*") if path.is_file()}

    repository = ModelRepository(settings.model_repository)
    large_files = {"ranker/padding": os.urandom(2_000_000)}
    before = read_files()
    with (
        limit_file_size(settings.home, 200_000),
        pytest.raises(UnavailableError, match="Free disk space"),
    ):
        publish_copy(repository, large_files)
    assert read_files() == before
    repository.activate_version(version := publish_copy(repository, large_files))
    assert repository.get_live_version() == version


def test_rollback_retried_after_full_disk_applies_once(settings):
    repository = ModelRepository(settings.model_repository)
    for version in (before := publish_copy(repository), publish_copy(repository)):
        repository.activate_version(version)
    with serve_in_thread(settings) as address, RpcStubs(address, TOKEN) as api:
        with limit_file_size(settings.home, 8_000):
            assert get_status_code(api.RollBack, request_id="once") == StatusCode.UNAVAILABLE
        assert (
            api.RollBack(request_id="once").live_version == repository.get_live_version() == before
        )
