"""The store in a PostgreSQL database, which gateways on many machines share."""

from contextlib import AbstractContextManager, nullcontext

import sqlalchemy as sa

from canship.core.errors import InvalidInputError
from canship.core.store.schema import metadata
from canship.core.store.url import INVALID_URL_MESSAGE

_WRITE_LOCK_ID = int.from_bytes(b"canship")

# Detects a dead peer, as after a power failure, in 30 seconds instead of two hours.
_KEEPALIVES = {"keepalives_idle": "10", "keepalives_interval": "5", "keepalives_count": "4"}
_TCP_USER_TIMEOUT_MS = "30000"

READ_ONLY_SQLSTATE = "25006"

# These server timeouts would also count the lock wait. transaction_timeout is new in version 17.
_SET_SERVER_TIMEOUTS = (
    "SELECT set_config(name, {value}, true) "
    "FROM unnest(ARRAY['statement_timeout', 'transaction_timeout']) AS name "
    "WHERE current_setting(name, true) IS NOT NULL"
)


class PostgresqlBackend:
    begin_read_sql = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY"
    # Fails in a read-only session. It neither writes to the WAL nor waits for the write lock.
    writability_probe = "DELETE FROM changes WHERE false"

    def __init__(self, url: sa.URL, timeout_seconds: float) -> None:
        statements = [
            # So each statement after the lock sees all that the last writer committed.
            "SET TRANSACTION ISOLATION LEVEL READ COMMITTED",
            f"SET LOCAL lock_timeout = '{timeout_seconds}s'",
            # The lock of a dead writer would block the writes of every other gateway.
            *(f"SET LOCAL tcp_{name} = {value}" for name, value in _KEEPALIVES.items()),
            f"SET LOCAL tcp_user_timeout = {_TCP_USER_TIMEOUT_MS}",
            # With synchronous_commit off, the server would lose acknowledged holds in a crash.
            "SELECT set_config('synchronous_commit', 'on', true) "
            "WHERE current_setting('synchronous_commit') = 'off'",
            _SET_SERVER_TIMEOUTS.format(value="'0'"),
            f"SELECT pg_advisory_xact_lock({_WRITE_LOCK_ID})",
            _SET_SERVER_TIMEOUTS.format(value="NULL"),  # NULL restores the configured value.
        ]
        self.begin_write_sql = "; ".join(statements)
        defaults = {"connect_timeout": "5", "tcp_user_timeout": _TCP_USER_TIMEOUT_MS, **_KEEPALIVES}
        if "," in ",".join(url.normalized_query.get("host", ())):
            defaults["target_session_attrs"] = "read-write"
        options = {**defaults, **url.query, "client_encoding": "utf8"}
        try:
            self.engine = sa.create_engine(
                url.set(drivername="postgresql+psycopg", query=options),
                pool_pre_ping=True,
                # Prepared statements are session state, which a transaction pooler does not keep.
                connect_args={"prepare_threshold": None},
            )
        except sa.exc.ArgumentError:
            raise InvalidInputError(INVALID_URL_MESSAGE) from None
        except ImportError as error:
            raise InvalidInputError(
                'PostgreSQL needs its extra: pip install ".[postgres]".'
            ) from error
        sa.event.listen(self.engine, "handle_error", _invalidate_pool_if_read_only)

    def acquire_write_lock(self) -> AbstractContextManager[object]:
        return nullcontext()  # `begin_write_sql` takes an advisory lock.

    def purge_deleted_rows(self, connection: sa.Connection) -> None:
        """ANALYZE too, since the planner's statistics have the most common values."""
        connection.execution_options(isolation_level="AUTOCOMMIT")
        names = map(connection.dialect.identifier_preparer.quote, metadata.tables)
        connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {', '.join(names)}")


def _invalidate_pool_if_read_only(context: sa.engine.ExceptionContext) -> None:
    """New connections resolve the hosts again, and so reach the current primary."""
    if getattr(context.original_exception, "sqlstate", None) == READ_ONLY_SQLSTATE:
        context.is_disconnect = True
