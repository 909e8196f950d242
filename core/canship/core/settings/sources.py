from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, SecretStr, StringConstraints


class SourceConfig(BaseModel):
    """One ERP database that `canship sync` reads."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    url: SecretStr
    # Messages name this variable. The pattern rejects a password that is put here by mistake.
    password_env: str | None = Field(None, pattern=r"^[A-Z_][A-Z0-9_]*$")
    profile: str | None = None
    queries: dict[str, str] = {}  # By table. Each replaces the profile's; "" omits the table.
    parameters: dict[str, str | int] = {}
    machine_times: Path | None = None  # Relative to the home.
    overlap_hours: float = Field(48, ge=0, le=100_000)
    timeout_seconds: float = Field(300, gt=0, le=86_400)
    sites: list[str] = []
    keep: list[str] = []


class SourceSettings(BaseModel):
    sources: dict[Annotated[str, StringConstraints(pattern=r"^[\w-]{1,50}$")], SourceConfig] = (
        Field(
            default={}, description="[ERP databases](sync.md) that `canship sync` reads, by name."
        )
    )
