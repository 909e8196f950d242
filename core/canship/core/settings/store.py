from pathlib import Path

from pydantic import BaseModel, Field, SecretStr


class StoreSettings(BaseModel):
    home: Path = Field(
        Path(), description="Directory of the SQLite store, `model_repository/` and `canship.toml`."
    )
    store_url: SecretStr | None = Field(
        None, description="PostgreSQL URL of the store. If unset, the store is SQLite in `home`."
    )

    @property
    def model_repository(self) -> Path:
        return self.home / "model_repository"
