"""Counts of offered and accepted recommendation lines, by model version.

A recommendation id encodes its model version and a fingerprint of each offered SKU. So a reply
needs no write, and any process can verify that an accepted line was offered.
"""

import base64
import random
import re
import struct
from collections.abc import Iterable, Mapping
from functools import lru_cache
from zlib import crc32

import sqlalchemy as sa

from canship.core.store.schema import metadata
from canship.core.store.transaction import Transaction

_ID_PATTERN = re.compile(
    r"(?P<version>[0-9]{1,9})\.(?P<nonce>[0-9a-f]{16})\.(?P<skus>[\w=-]*)", re.ASCII
)

_offered = sa.Table(
    "offered_lines",
    metadata,
    sa.Column("model_version", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("lines", sa.BigInteger, nullable=False),
)
_accepted = sa.Table(
    "taken_lines",
    metadata,
    sa.Column("model_version", sa.Integer, primary_key=True),
    sa.Column("nonce", sa.Text, primary_key=True),
    sa.Column("sku", sa.Text, primary_key=True),
)
# Both databases accept these statements, which SQLAlchemy provides only for each dialect.
_INSERT_ACCEPTED = sa.text(
    "INSERT INTO taken_lines VALUES (:version, :nonce, :sku) ON CONFLICT DO NOTHING"
)
_ADD_OFFERED = sa.text(
    "INSERT INTO offered_lines VALUES (:version, :lines) "
    "ON CONFLICT (model_version) DO UPDATE SET lines = offered_lines.lines + :lines"
)


def create_recommendation_id(version: int, skus: Iterable[str]) -> str:
    packed = base64.urlsafe_b64encode(b"".join(map(_compute_fingerprint, skus)))
    return f"{version}.{random.getrandbits(64):016x}.{packed.decode()}"


def record_accepted_lines(transaction: Transaction, lines: Iterable[tuple[str, str]]) -> None:
    """Record the (recommendation_id, sku) pairs of a cart or a hold. Duplicates count once."""
    rows = [
        {"version": int(match["version"]), "nonce": match["nonce"], "sku": sku}
        for recommendation_id, sku in lines
        if (match := _ID_PATTERN.fullmatch(recommendation_id))
        and _compute_fingerprint(sku) in _decode_fingerprints(match["skus"])
    ]
    if rows:
        transaction.connection.execute(_INSERT_ACCEPTED, rows)


def add_offered_lines(transaction: Transaction, lines_by_version: Mapping[int, int]) -> None:
    for version, lines in lines_by_version.items():
        transaction.connection.execute(_ADD_OFFERED, {"version": version, "lines": lines})


def count_offered_lines(transaction: Transaction) -> dict[int, int]:
    return dict(transaction.connection.execute(_offered.select()).all())


def count_accepted_lines(transaction: Transaction) -> dict[int, int]:
    version = _accepted.c.model_version
    counts = sa.select(version, sa.func.count()).group_by(version)
    return dict(transaction.connection.execute(counts).all())


@lru_cache(maxsize=8192)
def _compute_fingerprint(sku: str) -> bytes:
    return crc32(sku.encode()).to_bytes(4)[2:]


def _decode_fingerprints(text: str) -> list[bytes]:
    try:
        return [value for (value,) in struct.iter_unpack("2s", base64.urlsafe_b64decode(text))]
    except (ValueError, struct.error):
        return []  # A malformed recommendation_id must not fail an order.
