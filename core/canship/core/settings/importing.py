from pydantic import BaseModel, Field


class ImportSettings(BaseModel):
    import_map: dict[str, dict[str, str]] = Field(
        default={}, description="Header or SQL of each column, by table. Persistent `--map`."
    )
    import_where: dict[str, str] = Field(
        default={}, description="SQL condition on rows, by table. Persistent `--where`."
    )
    import_ignore_columns: dict[str, list[str]] = Field(
        default={}, description="Headers to ignore, by table. Persistent `--ignore-column`."
    )
    import_max_megabytes: int = Field(
        default=1024,
        ge=1,
        le=2000,
        description="Maximum uncompressed size of an imported file, in megabytes.",
    )
