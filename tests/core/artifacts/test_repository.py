import ctypes
import json
import os
import subprocess
import sys
from datetime import UTC, date, datetime
from pathlib import Path

import pytest

from canship.core.artifacts.bundle import MANIFEST_FILE, TrainingRecord, get_file_path
from canship.core.artifacts.repository import ModelRepository
from canship.core.errors import FailedPreconditionError, NotFoundError

RECORD = TrainingRecord(
    model="dsc-ncf",
    trained_at=datetime(2026, 3, 2, tzinfo=UTC),
    newest_order=date(2026, 3, 1),
    parameters=1,
    settings={},
    scores={},
)


def publish_weights(repository, content=b"weights"):
    return repository.publish_version(
        {"ranker/model.pt": content, "item2vec/model.pt": content}, RECORD
    )


@pytest.fixture
def repository(tmp_path):
    repository = ModelRepository(tmp_path / "model_repository")
    for _ in range(2):
        repository.activate_version(publish_weights(repository))
    return repository


def test_published_version_is_inactive_until_activated(repository):
    assert publish_weights(repository, b"third") == 3
    assert repository.get_live_version() == 2
    repository.activate_version(3)
    bundle = repository.open_bundle(repository.get_live_version())
    assert bundle.read_file("ranker/model.pt") == b"third"
    assert "versions: [2, 3]" in (repository.path / "ranker/configs/live.pbtxt").read_text()


def test_rollback_follows_activation_order(repository):
    publish_weights(repository)
    repository.activate_version(publish_weights(repository))
    assert [repository.roll_back(), repository.roll_back()] == [2, 1]
    with pytest.raises(FailedPreconditionError, match="No earlier version"):
        repository.roll_back()


def test_prune_keeps_live_and_previous_versions(repository):
    for _ in range(3):
        publish_weights(repository)
    assert repository.prune_versions(keep=1) == [3, 4]
    assert repository.list_versions() == [1, 2, 5]
    with pytest.raises(NotFoundError):
        repository.activate_version(3)


@pytest.mark.parametrize("name", ["ranker/model.pt", "item2vec/model.pt", MANIFEST_FILE])
@pytest.mark.parametrize("damage_file", [Path.unlink, lambda path: path.write_bytes(b"[]")])
def test_activation_rejects_damaged_version(repository, name, damage_file):
    damage_file(get_file_path(repository.path, publish_weights(repository), name))
    with pytest.raises(FailedPreconditionError, match="version 3 is damaged"):
        repository.activate_version(3)
    assert repository.get_live_version() == 2


def test_open_rejects_newer_format_version(repository):
    path = get_file_path(repository.path, 1, MANIFEST_FILE)
    path.write_text(json.dumps({"format_version": 999}))
    with pytest.raises(FailedPreconditionError, match="Upgrade canship"):
        repository.open_bundle(1)


@pytest.mark.parametrize("fsync_count", range(5))
def test_interrupted_publish_adds_no_version(repository, fsync_count):
    # A subprocess, since gRPC's threads may abort a fork.
    assert (
        subprocess.run([sys.executable, __file__, repository.path, str(fsync_count)]).returncode
        == 9
    )
    assert (repository.list_versions(), repository.get_live_version()) == ([1, 2], 2)
    repository.activate_version(publish_weights(repository, b"kept"))
    assert repository.open_bundle(3).read_file("item2vec/model.pt") == b"kept"


def test_prune_after_rollback_removes_version_from_triton_config(repository):
    publish_weights(repository)
    repository.roll_back()
    assert repository.prune_versions(keep=1) == [2]
    assert "versions: [1]" in (repository.path / "ranker/configs/live.pbtxt").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
def test_repository_changes_never_remove_root_entries(repository):
    libc = ctypes.CDLL(None)
    moved_from, deleted = 0x40, 0x200
    with os.fdopen(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as events:
        assert libc.inotify_add_watch(events.fileno(), bytes(repository.path), moved_from | deleted)
        (repository.path / "ranker/config.pbtxt").write_text("outdated")
        repository.upgrade_triton_configs()
        repository.activate_version(publish_weights(repository))
        repository.roll_back()
        assert repository.prune_versions(keep=1) == []
        repository.activate_version(3)
        assert repository.prune_versions(keep=1) == [1]
        assert events.read(4096) is None
        (repository.path / "live.json").unlink()  # The watch does report a removal.
        assert b"live.json" in events.read(4096)


def test_config_upgrade_keeps_version_policy_and_rewrites_only_outdated_files(repository):
    repository.roll_back()  # Version 2 stays loaded, although live.json no longer names it.
    current, outdated = sorted(repository.path.glob("*/configs/live.pbtxt"))
    expected, modified_at = outdated.read_text(), current.stat().st_mtime_ns
    outdated.write_text('name: "ranker"\nversion_policy { specific { versions: [1, 2] } }\n')
    repository.upgrade_triton_configs()
    assert (outdated.read_text(), current.stat().st_mtime_ns) == (expected, modified_at)


def test_config_upgrade_skips_unwritable_repository(repository, caplog):
    config = repository.path / "ranker/config.pbtxt"
    config.write_text("outdated")
    (repository.path / ".lock").unlink()
    (repository.path / ".lock").mkdir()  # Unlike file modes, this also stops the root user.
    repository.upgrade_triton_configs()
    assert config.read_text() == "outdated"
    assert "not upgraded" in caplog.text


if __name__ == "__main__":  # A publish that exits after argv[2] fsync calls.
    steps = iter(range(int(sys.argv[2])))
    os.fsync = lambda _: next(steps, None) is None and os._exit(9)
    publish_weights(ModelRepository(Path(sys.argv[1])), b"lost")
