"""No other local user can read the store, the model repository or the text cache."""

import os
import stat

import pytest

from canship.core.artifacts.bundle import TrainingRecord
from canship.core.artifacts.repository import ModelRepository
from canship.core.settings import Settings
from canship.core.store import Store
from tests.support.releases import ARCHIVES, unpack_release
from tests.support.tables import put_tables

STORE_FILES = ["canship.db", "canship.db-wal", "canship.db-shm", "canship.db.lock"]


@pytest.fixture(autouse=True)
def permissive_umask():
    original_umask = os.umask(0o022)
    yield
    os.umask(original_umask)


def get_modes(directory, names):
    return [stat.S_IMODE((directory / name).stat().st_mode) for name in names]


@pytest.mark.parametrize("has_store_url", [False, True])
def test_new_store_is_private_and_directory_mode_is_preserved(tmp_path, has_store_url):
    tmp_path.chmod(0o755)
    url = f"sqlite:///{tmp_path}/canship.db" if has_store_url else None
    with Store(Settings(home=tmp_path, store_url=url)) as store:
        put_tables(store, items="sku\nA")
        assert get_modes(tmp_path, STORE_FILES) == [0o600] * 4
    assert get_modes(tmp_path, ["."]) == [0o755]


def test_new_home_is_private(tmp_path):
    Store(Settings(home=tmp_path / "home")).close()
    assert get_modes(tmp_path, ["home"]) == [0o700]


def test_new_model_repository_is_private(tmp_path):
    bundle = ModelRepository(
        unpack_release(ARCHIVES[-1], tmp_path)[0].model_repository
    ).open_bundle(1)
    files = {name: bundle.read_file(name) for name in bundle.manifest.checksums}
    record = TrainingRecord.model_validate(bundle.manifest.model_dump())
    ModelRepository(tmp_path / "new_repository").publish_version(files, record)
    assert get_modes(tmp_path, ["new_repository"]) == [0o700]


@pytest.mark.parametrize(
    ("file_mode", "directory_mode", "expected_file_mode", "expected_directory_mode"),
    [(0o644, 0o755, 0o600, 0o700), (0o660, 0o750, 0o660, 0o750)],
    ids=["public_access_is_revoked", "group_access_is_kept"],
)
def test_opening_existing_home_revokes_public_access_only(
    tmp_path, file_mode, directory_mode, expected_file_mode, expected_directory_mode
):
    own_files = [*STORE_FILES, "cache/text-0123.parquet"]
    user_paths = [".", "cache", "cache/notes.txt"]
    settings = Settings(home=tmp_path)
    with Store(settings):  # Keeps the WAL in existence.
        for name in (".", "cache", "model_repository"):
            (tmp_path / name).mkdir(exist_ok=True)
            (tmp_path / name).chmod(directory_mode)
        for name in (*own_files, "cache/notes.txt"):
            (tmp_path / name).touch()
            (tmp_path / name).chmod(file_mode)
        Store(settings).close()
        assert get_modes(tmp_path, own_files) == [expected_file_mode] * 5
    assert get_modes(tmp_path, ["model_repository"]) == [expected_directory_mode]
    assert get_modes(tmp_path, user_paths) == [directory_mode, directory_mode, file_mode]
