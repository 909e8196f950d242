"""Settings: flat keys, from options, then CANSHIP_ variables, then the home's canship.toml."""

import os
import tomllib
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from canship.core.errors import InvalidInputError
from canship.core.settings.experiment import ExperimentSettings
from canship.core.settings.importing import ImportSettings
from canship.core.settings.promising import PromisingSettings
from canship.core.settings.serving import ClientSettings, ServingSettings
from canship.core.settings.sources import SourceSettings
from canship.core.settings.store import StoreSettings
from canship.core.settings.supply import SupplySettings
from canship.core.settings.training import TrainingSettings


class Settings(
    BaseSettings,
    ClientSettings,
    ExperimentSettings,
    ImportSettings,
    PromisingSettings,
    ServingSettings,
    SourceSettings,
    StoreSettings,
    SupplySettings,
    TrainingSettings,
):
    model_config = SettingsConfigDict(env_prefix="CANSHIP_", extra="forbid", frozen=True)

    now: datetime | None = Field(
        None, description="Fixed ISO 8601 time that replaces the system clock. UTC if no offset."
    )

    @field_validator("now", mode="plain")
    @classmethod
    def _parse_utc_time(cls, value: object) -> datetime | None:
        if value is None:
            return None
        try:  # Pydantic's own parser would read 20260314 as a Unix timestamp.
            now = datetime.fromisoformat(str(value))
        except ValueError:
            now = datetime.min
        if not 1970 < now.year < 3000:
            raise ValueError("expected a timestamp such as 2026-03-14T08:00:00Z")
        return now.replace(tzinfo=now.tzinfo or UTC).astimezone(UTC)

    def clock(self) -> datetime:
        """Return `now` if set, else the system time in UTC. No other code reads the date."""
        return self.now or datetime.now(UTC)


def load_settings(**options: Any) -> Settings:
    """Merge canship.toml, CANSHIP_ variables and `options`. Options that are None are ignored."""
    overrides = {name: value for name, value in options.items() if value is not None}
    path = Path(overrides.get("home") or os.environ.get("CANSHIP_HOME", "")) / "canship.toml"
    try:
        from_file = tomllib.loads(path.read_text("utf-8-sig")) if path.is_file() else {}
        return Settings(**{**from_file, **EnvSettingsSource(Settings)(), **overrides})
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InvalidInputError(f"{path} is not valid UTF-8 TOML: {error}") from error
    except SettingsError as error:
        raise InvalidInputError(f"A CANSHIP_ variable is not valid JSON: {error}") from error
    except ValidationError as error:
        details = error.errors()[0]
        name = ".".join(map(str, details["loc"]))
        cause = "unknown setting" if details["type"] == "extra_forbidden" else details["msg"]
        raise InvalidInputError(
            f"Setting {name}: {cause}. Correct its option, its CANSHIP_ variable or {path}."
        ) from error
