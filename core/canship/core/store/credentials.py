"""API credentials: hashed tokens and client certificates, each with its roles."""

import hashlib
import secrets
from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from canship.core.errors import InvalidInputError, NotFoundError
from canship.core.roles import Role
from canship.core.store.schema import metadata
from canship.core.store.transaction import Transaction

TOPIC = "credentials"

_table = sa.Table(
    "credentials",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("token_digest", sa.Text),
    sa.Column("roles", sa.JSON, nullable=False),
)


@dataclass(frozen=True)
class Credential:
    name: str
    token_digest: str | None  # None for a client certificate, whose common name is `name`.
    roles: frozenset[Role]  # Empty once revoked.


def hash_token(token: str) -> str:
    """A token has 256 random bits, so it needs no slow hash against brute force."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def generate_token() -> str:
    return f"canship_{secrets.token_urlsafe(32)}"


def read_credentials(transaction: Transaction) -> list[Credential]:
    rows = transaction.connection.execute(sa.select(_table).order_by(_table.c.name))
    return [Credential(name, digest, frozenset(map(Role, roles))) for name, digest, roles in rows]


def grant_access(
    transaction: Transaction, name: str, roles: Collection[Role], token: str | None
) -> None:
    if not (name.strip() and name.isprintable()):
        raise InvalidInputError(
            f"{name!r} is not a name. Name the caller in plain text, such as erp."
        )
    if any(other.name == name and other.roles for other in read_credentials(transaction)):
        raise InvalidInputError(
            f"{name!r} has access already. Revoke it first, or use another name."
        )
    row = {"name": name, "token_digest": token and hash_token(token), "roles": sorted(roles)}
    transaction.connection.execute(_table.delete().where(_table.c.name == name))
    transaction.connection.execute(_table.insert(), row)
    transaction.record_change(TOPIC)


def revoke_access(transaction: Transaction, name: str) -> None:
    # The row stays, so that revoking the last credential does not open the API to everyone.
    update = _table.update().where(_table.c.name == name).values(roles=[])
    if not transaction.connection.execute(update).rowcount:
        raise NotFoundError(f"Nobody named {name!r} has access. See `canship access list`.")
    transaction.record_change(TOPIC)
