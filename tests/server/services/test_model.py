"""ModelService's changes to the repository, and the gateway's upgrade of Triton's configs."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from canship.core.artifacts.bundle import Bundle
from canship.core.artifacts.repository import ModelRepository
from canship.core.artifacts.signature import SIGNATURES
from canship.core.artifacts.triton_config import format_triton_config, parse_versions
from canship.core.store import Store
from tests.support.gateway import RpcStubs, serve_in_thread
from tests.support.homes import publish_copy
from tests.support.processes import find_free_port
from tests.support.releases import ARCHIVES, TOKEN, unpack_release


@pytest.fixture
def settings(tmp_path):
    return unpack_release(ARCHIVES[2], tmp_path)[0]  # 0.3.0, whose Triton configs have no warm-up.


@pytest.fixture
def repository(settings):
    repository = ModelRepository(settings.model_repository)
    for _ in range(3):
        repository.activate_version(publish_copy(repository))
    return repository


@pytest.mark.parametrize(
    ("method", "fields"),
    [("ActivateVersion", {"version": 1}), ("RollBack", {}), ("PruneVersions", {"keep": 1})],
)
def test_repository_change_does_not_hold_store_write_lock(
    settings, repository, monkeypatch, method, fields
):
    write_count = 0

    def prepend_write(operation):
        def call_after_write(*arguments, **options):
            nonlocal write_count
            with store.begin_write():  # Times out if the call holds the lock.
                write_count += 1
            return operation(*arguments, **options)

        return call_after_write

    with (
        Store(settings) as store,
        serve_in_thread(settings) as address,
        RpcStubs(address, TOKEN) as api,
        monkeypatch.context() as patch,
    ):
        patch.setattr(Bundle, "verify_checksums", prepend_write(Bundle.verify_checksums))
        patch.setattr(shutil, "rmtree", prepend_write(shutil.rmtree))
        getattr(api, method)(**fields)
    assert write_count > 0


def test_concurrent_prune_retries_return_same_reply(settings, repository):
    expected = repository.list_versions()[:-2]
    barrier = threading.Barrier(4)

    def prune_versions(_):
        barrier.wait()
        return list(api.PruneVersions(request_id="retried", keep=1).pruned_versions)

    with (
        serve_in_thread(settings) as address,
        RpcStubs(address, TOKEN) as api,
        ThreadPoolExecutor(4) as pool,
    ):
        assert list(pool.map(prune_versions, range(4))) == [expected] * 4


def test_gateway_upgrades_configs_for_triton_container(settings):
    def read_config(model, name):
        return (settings.model_repository / model / name).read_text()

    versions = parse_versions(read_config("ranker", "configs/live.pbtxt"))
    assert versions and "model_warmup" not in read_config("ranker", "config.pbtxt")
    with serve_in_thread(settings.model_copy(update={"triton": f"127.0.0.1:{find_free_port()}"})):
        for model in SIGNATURES:
            assert read_config(model, "config.pbtxt") == format_triton_config(model)
            assert read_config(model, "configs/live.pbtxt") == format_triton_config(model, versions)
