"""Structured logs: one JSON object per line, on standard error."""

import logging

from pythonjsonlogger.json import JsonFormatter


def configure_json_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(
        JsonFormatter(
            ["levelname", "name", "process", "message"],
            rename_fields={"levelname": "level", "name": "logger"},
            timestamp=True,
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("canship").setLevel(logging.INFO)
