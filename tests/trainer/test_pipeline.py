import os
import re
import subprocess
import sys
from datetime import timedelta

import pytest

from canship.core.artifacts.bundle import MANIFEST_FILE, get_file_path
from canship.core.artifacts.repository import ModelRepository
from canship.core.errors import InvalidInputError
from canship.core.settings import Settings
from canship.trainer.pipeline import train_and_publish
from canship.trainer.training import loop
from tests.support.histories import START, build_kit_orders, build_orders
from tests.support.processes import find_free_port, run_canship
from tests.support.tables import put_tables

LATE_CUTOFF = START + timedelta(38)


@pytest.fixture
def settings(tmp_path, store):
    put_tables(store, orders=build_kit_orders())
    return Settings(home=tmp_path, max_epochs=1, cold_start="main")


@pytest.fixture
def repository(settings):
    return ModelRepository(settings.model_repository)


def invert_gains(labels, label_counts):
    """Train the network to rank the negative samples first."""
    return (~labels).float()


def test_train_reports_required_history_size(tmp_path, store):
    put_tables(store, orders=build_orders([("C1", "A", 0, 1), ("C1", "A", 1, 1)]))
    process = run_canship(tmp_path, "train")
    assert "needs 100 orders" in process.stderr and "There are 1," in process.stderr
    assert not (tmp_path / "model_repository").exists()


def test_train_rejects_unknown_model_and_lists_choices(settings):
    with pytest.raises(InvalidInputError, match="Choose from dsc-ncf"):
        train_and_publish(settings.model_copy(update={"model": "nope"}))


def test_promotion_rejects_regression_and_accepts_retraining(settings, repository, monkeypatch):
    assert train_and_publish(settings, until=LATE_CUTOFF).is_live
    assert repository.open_bundle(1).manifest.newest_order < LATE_CUTOFF
    with monkeypatch.context() as patch:
        patch.setattr(loop, "compute_gains", invert_gains)
        rejected = train_and_publish(settings)
    assert (rejected.version, rejected.is_live, repository.get_live_version()) == (2, False, 1)
    assert "worse than ranking by counts" in rejected.message
    # Only the orders that the live version was not trained on are compared.
    assert re.search(
        "live version 1 for the .. customers who ordered from 2025-02-13", rejected.message
    )
    comparison = repository.open_bundle(2).manifest.comparison
    assert (comparison.other_version, str(comparison.first_day)) == (1, "2025-02-13")
    assert comparison.scores["next"] < comparison.other_scores["next"]

    assert train_and_publish(settings).is_live
    assert repository.open_bundle(3).manifest.newest_order == START + timedelta(39)


def test_train_exits_with_status_3_when_not_promoted(new_trained_plant):
    settings = new_trained_plant()
    env = {"CANSHIP_MAX_EPOCHS": "1", "CANSHIP_COLD_START": "main"}
    process = run_canship(settings.home, "train", "--model", "dsc-ncf-ids", status=3, env=env)
    assert "worse than the live version 1" in process.stderr and "activate 2" in process.stderr
    assert ModelRepository(settings.model_repository).get_live_version() == 1


def test_force_replaces_corrupt_live_version(settings, repository, monkeypatch):
    monkeypatch.setattr(loop, "compute_gains", invert_gains)
    assert train_and_publish(settings, force=True).is_live
    scores = repository.open_bundle(1).manifest.scores
    get_file_path(repository.path, 1, MANIFEST_FILE).write_text("{")
    assert train_and_publish(settings, force=True).is_live
    assert (repository.get_live_version(), repository.open_bundle(2).manifest.scores) == (2, scores)


def test_distributed_training_matches_single_process_and_publishes_once(settings, repository):
    train_and_publish(settings)
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    loopback = ["--master-addr", "127.0.0.1", "--master-port", str(find_free_port())]
    process = subprocess.run(
        [*launcher, *loopback, "-m", "canship.cli", "--home", settings.home, "train"],
        env={**os.environ, "CANSHIP_MAX_EPOCHS": "1"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert process.returncode == 0, process.stderr
    assert repository.list_versions() == [1, 2]
    single, distributed = (
        repository.open_bundle(version).manifest.scores["dsc-ncf"] for version in (1, 2)
    )
    # Rounding differs by processor, and one of the few customers in "new" moves it by .03.
    for task, tolerance in {"next": 0.01, "new": 0.04, "complete": 0.01}.items():
        assert distributed[task] == pytest.approx(single[task], abs=tolerance)
    assert distributed["complete"] > 0.6
