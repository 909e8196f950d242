"""The store: SQLite or PostgreSQL, with consistent reads and one writer at a time."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Self

import sqlalchemy as sa

from canship.core.errors import InvalidInputError, UnavailableError
from canship.core.permissions import PRIVATE_DIRECTORY_MODE, revoke_public_access
from canship.core.settings.store import StoreSettings
from canship.core.store import migrator
from canship.core.store.postgresql import READ_ONLY_SQLSTATE, PostgresqlBackend
from canship.core.store.sqlite import SqliteBackend
from canship.core.store.transaction import Transaction
from canship.core.store.url import INVALID_URL_MESSAGE, parse_store_url, redact_url

LOCK_TIMEOUT_SECONDS = 60

_NO_PRIVILEGE_SQLSTATE = "42501"  # psycopg raises it as a ProgrammingError.
_LOCK_REMEDY = f"Another writer held the lock for {LOCK_TIMEOUT_SECONDS} seconds. Retry later."
_DISK_REMEDY = "Check that its disk has free space and is writable, then retry."
_REMEDIES = {  # By SQLite error name or SQLSTATE.
    **dict.fromkeys(("SQLITE_FULL", "SQLITE_IOERR_WRITE", "53100"), _DISK_REMEDY),
    **dict.fromkeys(("SQLITE_BUSY", "55P03"), _LOCK_REMEDY),
    _NO_PRIVILEGE_SQLSTATE: "Make this user the owner of the database.",
    READ_ONLY_SQLSTATE: "The server is a standby or read-only. Point store_url at the primary.",
    "57014": "If statement_timeout expired, increase it for canship's database user.",
    "25P03": "Increase idle_in_transaction_session_timeout for canship's database user.",
    "25P04": "Increase transaction_timeout for canship's database user.",
}


class Store:
    """Thread-safe. Opening it creates or migrates the schema."""

    def __init__(self, settings: StoreSettings) -> None:
        # Earlier releases created these with the umask's mode. The home itself and its `cache`
        # directory keep their modes: by default the home is the user's working directory.
        revoke_public_access([settings.model_repository, *settings.home.glob("cache/text-*")])
        self._backend = _create_backend(settings)
        self._engine = self._backend.engine
        self._thread_write_lock = threading.Lock()  # Waiting threads hold no connection.
        with self.begin_read() as transaction:
            is_current = migrator.is_current(transaction.connection)
        if not is_current:
            with self.begin_write() as transaction:
                migrator.upgrade_schema(transaction.connection)

    def begin_read(self) -> AbstractContextManager[Transaction]:
        """Begin a transaction with snapshot isolation. It blocks no writer."""
        return self._begin_transaction(self._backend.begin_read_sql)

    @contextmanager
    def begin_write(self) -> Iterator[Transaction]:
        """Take the cross-process write lock. Commits durably on exit; an exception rolls back."""
        begin_statement = self._backend.begin_write_sql
        with self._lock_writes(), self._begin_transaction(begin_statement) as transaction:
            yield transaction

    def purge_deleted_rows(self) -> None:
        """Rewrite the database's files, in which deleted and replaced rows stay readable."""
        with self._lock_writes(), self._translate_errors(), self._engine.connect() as connection:
            self._backend.purge_deleted_rows(connection)

    @contextmanager
    def begin_dry_run(self) -> Iterator[Transaction]:
        """Like `begin_write`, but always roll back."""
        with self.begin_write() as transaction:
            yield transaction
            transaction.connection.rollback()

    def check_writable(self) -> None:
        """Raise `UnavailableError` if the server is read-only. Does not wait for the write lock."""
        if probe := self._backend.writability_probe:
            with self._begin_transaction(probe):
                pass

    def close(self) -> None:
        self._engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _lock_writes(self) -> Iterator[None]:
        if not self._thread_write_lock.acquire(timeout=LOCK_TIMEOUT_SECONDS):
            raise self._create_error("it is locked", _LOCK_REMEDY)
        with ExitStack() as stack:
            stack.callback(self._thread_write_lock.release)
            try:
                stack.enter_context(self._backend.acquire_write_lock())
            except OSError as error:
                remedy = _LOCK_REMEDY if isinstance(error, TimeoutError) else _DISK_REMEDY
                raise self._create_error(error, remedy) from error
            yield

    @contextmanager
    def _begin_transaction(self, begin_statement: str) -> Iterator[Transaction]:
        with self._translate_errors(), self._engine.begin() as connection:
            connection.exec_driver_sql(begin_statement)
            yield Transaction(connection)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        driver = self._engine.dialect.loaded_dbapi
        try:
            yield
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, driver.Error) as error:
            cause = getattr(error, "orig", error)
            code = getattr(cause, "sqlstate", None) or getattr(cause, "sqlite_errorname", "")
            is_program_error = isinstance(cause, driver.ProgrammingError | driver.IntegrityError)
            if is_program_error and code != _NO_PRIVILEGE_SQLSTATE:
                raise
            raise self._create_error(cause, _REMEDIES.get(code, "")) from error

    def _create_error(self, cause: object, remedy: str) -> UnavailableError:
        url = redact_url(self._engine.url)
        return UnavailableError(
            f"The store at {url} failed: {str(cause).strip('. ')}. {remedy}".strip()
        )


def _create_backend(settings: StoreSettings) -> SqliteBackend | PostgresqlBackend:
    if settings.store_url is None:
        settings.home.mkdir(PRIVATE_DIRECTORY_MODE, parents=True, exist_ok=True)
        return SqliteBackend((settings.home / "canship.db").absolute(), LOCK_TIMEOUT_SECONDS)
    url = parse_store_url(settings.store_url.get_secret_value())
    if url.get_backend_name() == "sqlite" and url.database and url.database != ":memory:":
        return SqliteBackend(Path(url.database).absolute(), LOCK_TIMEOUT_SECONDS)
    if url.get_backend_name() in ("postgresql", "postgres"):
        return PostgresqlBackend(url, LOCK_TIMEOUT_SECONDS)
    raise InvalidInputError(INVALID_URL_MESSAGE)
