"""Homes for tests: a few inline tables, or the trained sample plant."""

import shutil
import textwrap

from filelock import FileLock

from canship.core.artifacts.bundle import TrainingRecord
from canship.core.importer.pipeline import import_paths
from canship.core.settings import Settings
from canship.core.store import Store
from tests.support.processes import run_canship

NOW = "2026-03-02T08:00:00Z"  # A Monday.


def import_tables(settings, **tables):
    """Write each CSV text in `tables` to a file, and import the files."""
    paths = []
    for name, text in tables.items():
        paths.append(settings.home / f"{name}.csv")
        paths[-1].write_text(textwrap.dedent(text).strip() + "\n")
    with Store(settings) as store:
        import_paths(store, settings, paths)


def copy_trained_plant(shared_directory, home):
    """Copy the trained sample plant to `home`. The first test process to call this trains it."""
    original = shared_directory / "trained_plant"
    with FileLock(shared_directory / "trained_plant.lock"):
        if not (original / "model_repository" / "live.json").exists():
            run_canship(original, "--now", NOW, "sample", original / "tables")
            run_canship(original, "--now", NOW, "import", original / "tables")
            run_canship(original, "--now", NOW, "train")
    shutil.copytree(original, home, dirs_exist_ok=True)
    return Settings(home=home, now=NOW)


def publish_copy(repository, other_files=(), **record_fields):
    """Publish a copy of version 1, overriding `other_files`, and return the new version."""
    first = repository.open_bundle(1)
    files = {name: first.read_file(name) for name in first.manifest.checksums}
    record = TrainingRecord.model_validate(first.manifest.model_dump() | record_fields)
    return repository.publish_version(files | dict(other_files), record)
