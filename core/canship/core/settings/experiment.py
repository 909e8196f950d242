import hashlib
from datetime import date

from pydantic import BaseModel, Field, ValidationInfo, field_validator


class ExperimentSettings(BaseModel):
    control_share: float = Field(
        0, ge=0, lt=1, description="Share of customers in the control group. 0 is no experiment."
    )
    control_start: date | None = Field(
        None,
        validate_default=True,
        description="First day of the experiment, required with `control_share`. Another date "
        "draws other customers.",
    )
    control_version: int | None = Field(
        None,
        ge=1,
        description="Model version that answers the control group. If unset, it gets no "
        "recommendations.",
    )

    @field_validator("control_start")
    @classmethod
    def _require_start(cls, value: date | None, info: ValidationInfo) -> date | None:
        if value is None and info.data.get("control_share"):
            raise ValueError("control_share needs the experiment's first day, such as 2027-03-01")
        return value

    def is_experiment_running(self, today: date) -> bool:
        return bool(self.control_share and self.control_start and self.control_start <= today)

    def is_in_control_group(self, customer_id: str) -> bool:
        """The result depends on nothing but `customer_id` and these settings."""
        digest = hashlib.sha256(f"{self.control_start}:{customer_id}".encode()).digest()
        return bool(customer_id) and int.from_bytes(digest[:8]) < self.control_share * 2**64
