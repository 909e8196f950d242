"""The roles that authorize API calls."""

from enum import StrEnum


class Role(StrEnum):
    READ = "read"
    PROMISE = "promise"
    INGEST = "ingest"
    ADMIN = "admin"
