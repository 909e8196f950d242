"""Authenticates and authorizes callers against the store's credentials."""

from contextvars import ContextVar
from typing import NamedTuple

from grpc import StatusCode

from canship.core.roles import Role
from canship.core.store import ChangeLogReader, Store, credentials
from canship.server.transport.methods import METHODS
from canship.server.transport.status import RpcStatusError


class Caller(NamedTuple):
    name: str
    roles: frozenset[Role]

    def list_allowed_calls(self) -> list[str]:
        return [name for name, method in METHODS.items() if method.roles & self.roles]


_ANONYMOUS_CALLER = Caller("", frozenset(Role))  # If authentication is not required.
_CALLER = ContextVar("caller", default=_ANONYMOUS_CALLER)


def describe_caller() -> tuple[str, list[str]]:
    """Return the current caller's credential name, and the RPCs that it may call."""
    caller = _CALLER.get()
    return caller.name, caller.list_allowed_calls()


class AccessControl:
    """Unless `is_required`, authentication is required only once a credential exists."""

    def __init__(self, store: Store, is_required: bool) -> None:
        self._store = store
        self._change_log = ChangeLogReader()
        self._by_digest: dict[str, Caller] = {}
        self._by_certificate: dict[str, Caller] = {}
        self.is_required = is_required
        self.refresh_from_store()

    @property
    def is_accessible(self) -> bool:
        return not self.is_required or bool(self._by_digest or self._by_certificate)

    def refresh_from_store(self) -> None:
        with (
            self._store.begin_read() as transaction,
            self._change_log.consume_changes(transaction) as changes,
        ):
            if changes.has_changes(credentials.TOPIC):
                stored = credentials.read_credentials(transaction)
                active = [(c.token_digest, Caller(c.name, c.roles)) for c in stored if c.roles]
                self._by_digest = {digest: caller for digest, caller in active if digest}
                self._by_certificate = {c.name: c for digest, c in active if not digest}
                self.is_required = self.is_required or bool(stored)

    def authorize_call(
        self, allowed_roles: frozenset[Role], authorization: str, common_name: str = ""
    ) -> None:
        """Require one of `allowed_roles`. `common_name` is from a verified client certificate."""
        if not self.is_required:
            return
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() == "bearer":
            caller = self._by_digest.get(credentials.hash_token(token.strip()))
        else:
            caller = self._by_certificate.get(common_name) if common_name else None
        if caller is None:
            raise RpcStatusError(
                StatusCode.UNAUTHENTICATED,
                "Missing or invalid token. Send `authorization: Bearer TOKEN`; "
                "`canship access grant` creates one.",
            )
        if caller.roles.isdisjoint(allowed_roles):
            message = f"This call requires the role {' or '.join(sorted(allowed_roles))}."
            raise RpcStatusError(StatusCode.PERMISSION_DENIED, message)
        _CALLER.set(caller)
