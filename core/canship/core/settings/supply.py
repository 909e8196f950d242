from pydantic import BaseModel, Field


class SupplySettings(BaseModel):
    max_upload_rows: int = Field(
        1_000_000, ge=1, description="Maximum rows per upload, and across concurrent uploads."
    )
    max_snapshot_mib: int = Field(
        128, ge=1, le=4096, description="Maximum MiB per upload, and across concurrent uploads."
    )
