"""What each database source has supplied so far, and the lock that serializes its syncs."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa
from filelock import FileLock, Timeout

from canship.core.dates import format_instant
from canship.core.errors import ResourceExhaustedError
from canship.core.permissions import PRIVATE_FILE_MODE
from canship.core.store.database import Store
from canship.core.store.schema import source_tables
from canship.core.store.transaction import Transaction


class TableState(NamedTuple):
    query_digest: str
    watermark: datetime  # By the source's clock. All earlier changes are stored.
    keys: dict[str, list[str | None]] | None = None  # For master data: the key columns, as text.


def read_table_states(transaction: Transaction, source: str) -> dict[str, TableState]:
    select = source_tables.select().where(source_tables.c.source == source)
    return {
        row.table_name: TableState(
            row.query_digest, datetime.fromisoformat(row.watermark), row.row_keys
        )
        for row in transaction.connection.execute(select)
    }


def save_table_states(
    transaction: Transaction, source: str, states: Mapping[str, TableState]
) -> None:
    """Replace the states of the tables in `states`."""
    for name, state in states.items():
        identity = {"source": source, "table_name": name}
        transaction.connection.execute(source_tables.delete().filter_by(**identity))
        values = {"query_digest": state.query_digest, "watermark": format_instant(state.watermark)}
        transaction.connection.execute(
            source_tables.insert(), {**identity, **values, "row_keys": state.keys}
        )


@contextmanager
def acquire_sync_lock(store: Store, source: str) -> Iterator[None]:
    """Exclude other syncs of `source` into `store`, on any machine. Raises instead of waiting."""
    with store.begin_read() as transaction, ExitStack() as stack:
        connection = transaction.connection
        if connection.dialect.name == "postgresql":
            # The transaction holds the lock, since a transaction pooler keeps no session state.
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            lock_id = int.from_bytes(hashlib.sha256(f"sync {source}".encode()).digest()[:7])
            try_lock = sa.func.pg_try_advisory_xact_lock(sa.literal(lock_id, sa.BigInteger))
            is_acquired = connection.execute(sa.select(try_lock)).scalar_one()
        else:
            path = f"{connection.engine.url.database}.sync-{source}.lock"
            try:
                is_acquired = stack.enter_context(FileLock(path, timeout=0, mode=PRIVATE_FILE_MODE))
            except Timeout:
                is_acquired = None
        if not is_acquired:
            raise ResourceExhaustedError("another sync of it is running. Retry when that has ended")
        yield
