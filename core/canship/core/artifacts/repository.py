"""The model repository, in Triton's layout: publishes, activates and prunes versions."""

import json
import logging
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from pathlib import Path

from filelock import FileLock

from canship.core.artifacts.bundle import (
    FORMAT_VERSION,
    MANIFEST_FILE,
    Bundle,
    Manifest,
    TrainingRecord,
    compute_checksum,
)
from canship.core.artifacts.signature import ITEM2VEC, RANKER
from canship.core.artifacts.triton_config import format_triton_config, parse_versions
from canship.core.errors import FailedPreconditionError, NotFoundError, UnavailableError
from canship.core.permissions import PRIVATE_DIRECTORY_MODE

_log = logging.getLogger(__name__)

LIVE_CONFIG = "live"  # For Triton's --model-config-name.

# The ranker's directory contains the manifest, so renaming it last commits the version.
_MODELS = (ITEM2VEC, RANKER)
_STAGING_DIRECTORY = ".staging"
_LIVE_STATE_FILE = "live.json"
_DEFAULT_CONFIG_FILE = "config.pbtxt"
_LIVE_CONFIG_FILE = f"configs/{LIVE_CONFIG}.pbtxt"


class ModelRepository:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._file_lock = FileLock(path / ".lock")

    def list_versions(self) -> list[int]:
        return sorted(int(p.name) for p in (self.path / RANKER).glob("*") if p.name.isdecimal())

    def get_live_version(self) -> int | None:
        activated = self.list_activated_versions()
        return activated[-1] if activated else None

    def open_bundle(self, version: int) -> Bundle:
        if not (self.path / RANKER / str(version)).is_dir():
            newest = self.list_versions()[-10:]
            raise NotFoundError(f"There is no model version {version}. The newest are {newest}.")
        return Bundle.open(self.path, version)

    def publish_version(self, files: Mapping[str, bytes], record: TrainingRecord) -> int:
        """Atomically add `files`, keyed by MODEL/FILE, as an inactive version, and return it."""
        manifest = Manifest(
            **record.model_dump(),
            format_version=FORMAT_VERSION,
            checksums={name: compute_checksum(content) for name, content in files.items()},
        )
        contents = {**files, MANIFEST_FILE: manifest.model_dump_json(indent=2).encode()}
        with self.acquire_lock():
            version = max(self.list_versions(), default=0) + 1
            for name, content in contents.items():
                model, _, file_name = name.partition("/")
                _write_and_sync(self._get_staging_directory(model) / file_name, content)
            for model in _MODELS:
                self._replace_file(
                    self.path / model / _DEFAULT_CONFIG_FILE, format_triton_config(model)
                )
            for model in _MODELS:
                directory = self.path / model / str(version)
                shutil.rmtree(directory, ignore_errors=True)  # Left by an interrupted publish.
                _rename_and_sync(self._get_staging_directory(model), directory)
        return version

    def activate_version(self, version: int) -> None:
        with self.acquire_lock():
            earlier = [other for other in self.list_activated_versions() if other != version]
            self._switch_live_version([*earlier, version])

    def roll_back(self, request_id: str | None = None) -> int:
        """Activate the previously live version, and return its number.

        `request_id` is stored with the change, so a retry is idempotent even if its reply was lost.
        """
        with self.acquire_lock():
            activated, last_request_id = self._read_live_state()
            if request_id and request_id == last_request_id:
                return activated[-1]
            if not (earlier := self.list_rollback_versions()):
                raise FailedPreconditionError(
                    "No earlier version was ever live. Activate one by its number."
                )
            self._switch_live_version(earlier, request_id)
        return earlier[-1]

    def list_rollback_versions(self) -> list[int]:
        """Return the existing versions that were live before the live one, the latest last."""
        versions = self.list_versions()
        return [version for version in self.list_activated_versions()[:-1] if version in versions]

    def prune_versions(self, keep: int, pinned: int | None = None) -> list[int]:
        """Delete all but the newest `keep`, the live, the previously live and `pinned`."""
        with self.acquire_lock():
            versions = self.list_versions()
            # The newest version is always kept, so that version numbers are never reused.
            kept = {*versions[-max(keep, 1) :], *self.list_activated_versions()[-2:], pinned}
            pruned = [version for version in versions if version not in kept]
            if pruned and (activated := self.list_activated_versions()):
                # After a rollback, Triton's config still names a version that is not in `kept`.
                self._write_live_configs(activated[-1], activated[-2:-1])
            for version in pruned:
                for model in reversed(_MODELS):
                    shutil.rmtree(self.path / model / str(version), ignore_errors=True)
        return pruned

    def upgrade_triton_configs(self) -> None:
        """Regenerate the configs that another release wrote, keeping their version policies.

        A repository with current configs is only read. A read-only one keeps its old configs.
        """
        if not self._find_outdated_configs():
            return
        try:
            with self.acquire_lock():
                for path, config in self._find_outdated_configs().items():
                    self._replace_file(path, config)
        except UnavailableError as error:
            _log.warning("Triton's configs were not upgraded. %s", error)

    def _find_outdated_configs(self) -> dict[Path, str]:
        """Return the expected content of each config file that differs from it."""
        outdated = {}
        for model, name in product(_MODELS, (_DEFAULT_CONFIG_FILE, _LIVE_CONFIG_FILE)):
            if (path := self.path / model / name).is_file():
                actual = path.read_text(errors="replace")
                if actual != (expected := format_triton_config(model, parse_versions(actual))):
                    outdated[path] = expected
        return outdated

    def list_activated_versions(self) -> list[int]:
        """Return the versions in activation order. The last one is live."""
        return self._read_live_state()[0]

    def _read_live_state(self) -> tuple[list[int], str | None]:
        path = self.path / _LIVE_STATE_FILE
        try:
            live = json.loads(path.read_bytes())
            return [int(version) for version in live["activated"]], live.get("request_id")
        except FileNotFoundError:
            return [], None
        except (ValueError, LookupError, TypeError) as error:
            raise FailedPreconditionError(
                f"{path} is damaged. Delete it, and activate a version."
            ) from error

    def _switch_live_version(self, activated: list[int], request_id: str | None = None) -> None:
        self.open_bundle(activated[-1]).verify_checksums()
        # Triton keeps the outgoing version loaded, for the gateways that have yet to switch.
        self._write_live_configs(activated[-1], self.list_activated_versions()[-1:])
        live = {"activated": activated, "request_id": request_id}
        self._replace_file(self.path / _LIVE_STATE_FILE, json.dumps(live))

    def _write_live_configs(self, live: int, other_versions: Iterable[int]) -> None:
        """Omit damaged `other_versions`: Triton does not start if a listed version fails."""
        loaded = {live, *filter(self._is_intact, other_versions)}
        for model in _MODELS:
            path = self.path / model / _LIVE_CONFIG_FILE
            self._replace_file(path, format_triton_config(model, list(loaded)))

    def _is_intact(self, version: int) -> bool:
        try:
            self.open_bundle(version).verify_checksums()
        except (NotFoundError, FailedPreconditionError):
            return False
        return True

    def _replace_file(self, path: Path, text: str) -> None:
        # Triton reloads a model whose files were modified, so skip an identical file.
        if not path.is_file() or path.read_bytes() != text.encode():
            staged = self._get_staging_directory(RANKER) / ".replacement"
            _write_and_sync(staged, text.encode())
            path.parent.mkdir(exist_ok=True)
            _rename_and_sync(staged, path)

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Exclude other writers of the repository. Reentrant within one thread."""
        try:
            self.path.mkdir(PRIVATE_DIRECTORY_MODE, parents=True, exist_ok=True)
            with self._file_lock:
                self._clear_staging()
                try:
                    yield
                finally:
                    self._clear_staging()
        except OSError as error:
            raise UnavailableError(
                f"{self.path} cannot be written: {error.strerror}. The live model is unchanged. "
                "Free disk space, such as with `canship models prune`, or fix its permissions."
            ) from error

    def _clear_staging(self) -> None:
        for model in _MODELS:
            shutil.rmtree(self._get_staging_directory(model), ignore_errors=True)

    def _get_staging_directory(self, model: str) -> Path:
        """Return the directory for every temporary file.

        Triton unloads all models if an entry of the repository's root vanishes during a poll, and
        reloads a model if anything in its directory changes outside configs/.
        """
        return self.path / model / "configs" / _STAGING_DIRECTORY


def _write_and_sync(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _rename_and_sync(source: Path, target: Path) -> None:
    source.replace(target)
    if os.name == "posix":
        for directory in [target, target.parent] if target.is_dir() else [target.parent]:
            descriptor = os.open(directory, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
