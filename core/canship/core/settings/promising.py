from pydantic import BaseModel, Field

MAX_HOLD_SECONDS = 90 * 24 * 3600


class PromisingSettings(BaseModel):
    horizon_days: int = Field(365, ge=1, le=3650, description="Length of the planning horizon.")
    schedule_buffer_days: int = Field(
        2, ge=0, le=365, description="Working days by which production precedes a requested date."
    )
    hold_seconds: int = Field(
        900, ge=1, le=MAX_HOLD_SECONDS, description="Hold duration, if the request sets none."
    )
    max_supply_age_hours: float = Field(
        96, gt=0, le=1e6, description="Maximum snapshot age at which a site accepts holds."
    )
    late_receipt_days: int = Field(
        0, ge=0, le=3650, description="Maximum days overdue at which a receipt counts as supply."
    )
    late_receipt_delay_days: int = Field(
        1, ge=1, le=3650, description="Days from today at which an overdue receipt is expected."
    )
