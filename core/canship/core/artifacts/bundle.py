"""A bundle: one numbered model version, with its id maps and its manifest."""

import hashlib
import io
import json
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel

from canship.core.artifacts.cold_start import ColdStartMetadata
from canship.core.artifacts.signature import RANKER
from canship.core.errors import FailedPreconditionError

if TYPE_CHECKING:
    import torch

FORMAT_VERSION = 1
MANIFEST_FILE = f"{RANKER}/manifest.json"


class VersionComparison(BaseModel):
    """NDCG@10 by task of a version and of `other_version`, on the orders from `first_day` on."""

    other_version: int
    first_day: date
    scores: dict[str, float]
    other_scores: dict[str, float]


class TrainingRecord(BaseModel):
    """Training metadata of a model version."""

    model: str
    trained_at: datetime
    newest_order: date
    parameters: int
    settings: dict[str, Any]
    scores: dict[str, dict[str, float]]  # Validation NDCG@10, by ranker and then by task.
    comparison: VersionComparison | None = None  # With the version that was live.
    cold_start: ColdStartMetadata | None = None  # None if the main model scores every query.
    is_calibrated: bool = False  # Whether the ranker's scores are logits of probabilities.


class Manifest(TrainingRecord):
    format_version: int
    checksums: dict[str, str]  # SHA-256, by MODEL/FILE.


def compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def get_file_path(repository: Path, version: int, name: str) -> Path:
    """Map `name` (MODEL/FILE) to `repository`/MODEL/`version`/FILE, which is Triton's layout."""
    model, _, file_name = name.partition("/")
    return repository / model / str(version) / file_name


@dataclass(frozen=True)
class Bundle:
    repository: Path
    version: int
    manifest: Manifest

    @classmethod
    def open(cls, repository: Path, version: int) -> Self:
        path = get_file_path(repository, version, MANIFEST_FILE)
        try:
            fields = json.loads(path.read_bytes())
            if fields["format_version"] > FORMAT_VERSION:
                raise FailedPreconditionError(
                    f"Model version {version} is from a newer release. Upgrade canship."
                )
            return cls(repository, version, Manifest.model_validate(fields))
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise _create_damage_error(version, path, "is missing or unreadable") from error

    def read_file(self, name: str) -> bytes:
        """Return the content of `name` (MODEL/FILE), after verifying its checksum."""
        path = get_file_path(self.repository, self.version, name)
        try:
            content = path.read_bytes()
        except OSError as error:
            raise _create_damage_error(self.version, path, "is missing or unreadable") from error
        if compute_checksum(content) != self.manifest.checksums.get(name):
            raise _create_damage_error(self.version, path, "does not match its checksum")
        return content

    def verify_checksums(self) -> None:
        for name in self.manifest.checksums:
            self.read_file(name)

    def load_module(self, model: str, device: str = "cpu") -> "torch.jit.ScriptModule":
        import torch

        content = io.BytesIO(self.read_file(f"{model}/model.pt"))
        module: torch.jit.ScriptModule = torch.jit.load(content, map_location=device)
        return module


def _create_damage_error(version: int, path: Path, cause: str) -> FailedPreconditionError:
    return FailedPreconditionError(
        f"Model version {version} is damaged: {path} {cause}. "
        "Train again, or activate another version."
    )
