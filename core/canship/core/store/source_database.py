"""Reads an ERP's database: all queries in one read-only transaction with snapshot isolation."""

import io
import math
import re
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

import polars as pl
import sqlalchemy as sa

from canship.core.errors import InvalidInputError, UnavailableError
from canship.core.store.url import parse_store_url, redact_url

_FETCH_ROW_COUNT = 5_000
_CANCEL_SECONDS = 1  # How long the server gets to report its own timeout.
_QUOTED_OR_COMMENT = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|--[^\n]*|/\*.*?\*/""", re.DOTALL)
_PARAMETER = re.compile(r"(?<![:\w$\\]):[\w$]+(?![:\w$])")  # What SQLAlchemy binds.
_CAST_PARAMETER = re.compile(rf"({_QUOTED_OR_COMMENT.pattern})|(?<![:\w\\])(:\w+)(?=::)", re.DOTALL)
_SINGLE_SELECT = re.compile(r"[\s(]*(select|with)\b[^;]*", re.IGNORECASE)


class _Dialect(NamedTuple):
    default_driver: str
    requirement: str  # The argument of `pip install` for the default driver.
    begin_statements: tuple[str, ...]
    clock_query: str  # The time in UTC. It is the first read, so the snapshot has that time.
    timeout_statement: str


_MYSQL = _Dialect(
    "pymysql",
    '".[mysql]"',
    (
        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
        "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
    ),
    "SELECT UTC_TIMESTAMP(6)",
    # MariaDB executes only the first comment, and MySQL only the second.
    "SET SESSION /*M! max_statement_time = {seconds} */ /*!50708 max_execution_time = {ms} */",
)
_DIALECTS = {
    "postgresql": _Dialect(
        "psycopg",
        '".[postgres]"',
        (
            "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY",
            "SET LOCAL TimeZone = 'UTC'",
            "SET LOCAL DateStyle = 'ISO'",
            "SET LOCAL client_encoding = 'UTF8'",
            "SET LOCAL jit = off",  # Compiling these one-off queries takes longer than they run.
        ),
        "SELECT statement_timestamp() AT TIME ZONE 'UTC'",
        "SET LOCAL statement_timeout = {ms}",
    ),
    "mysql": _MYSQL,
    "mariadb": _MYSQL,
    "sqlite": _Dialect(
        "pysqlite",
        "",
        ("PRAGMA query_only = ON", "BEGIN"),
        "SELECT strftime('%Y-%m-%d %H:%M:%f', 'now'), count(*) FROM sqlite_master",
        "PRAGMA busy_timeout = {ms}",
    ),
}


class Query(NamedTuple):
    text: str
    parameters: Mapping[str, object]


@dataclass(frozen=True)
class SourceSnapshot:
    read_at: datetime  # By the source's clock.
    results: dict[str, pl.DataFrame]  # By query name. Every value is text.


def normalize_query(text: str) -> str:
    """Remove a final semicolon, and make SQLAlchemy bind parameters where SQL has them.

    It would bind `:name` inside a string or a comment, and not in `:name::date`.
    """
    code = _QUOTED_OR_COMMENT.sub(lambda m: ("x" if m[0][0] in "'\"`" else " ") * len(m[0]), text)
    if (code := code.rstrip()).endswith(";"):
        text = text[: len(code) - 1]
    return _CAST_PARAMETER.sub(
        lambda match: f"({match[2]})" if match[2] else _PARAMETER.sub(r"\\\g<0>", match[1]), text
    ).strip()


def list_parameters(text: str) -> set[str]:
    """Return the names of the `:name` parameters in the SQL `text`."""
    return set(sa.text(text).compile().params)


class SourceDatabase:
    def __init__(
        self, url: str, password: str | None, timeout_seconds: float, max_megabytes: int
    ) -> None:
        """`timeout_seconds` limits one whole read, and `max_megabytes` the result of one query."""
        self._url = _parse_url(url).set(password=password)
        self.dialect_name = self._url.get_backend_name()
        self.location = redact_url(self._url)
        self._timeout_seconds = timeout_seconds
        self._max_megabytes = max_megabytes

    def read_snapshot(
        self, checks: Mapping[str, Query], queries: Mapping[str, Query]
    ) -> SourceSnapshot:
        """Run `checks`, then `queries`. Nothing is ever committed.

        The keys are the names that errors use. A check that returns a row raises its first value.
        """
        for name, query in queries.items():
            if not _SINGLE_SELECT.fullmatch(_QUOTED_OR_COMMENT.sub(" ", query.text)):
                raise InvalidInputError(f"the query for {name} must be a single SELECT statement")
        reader = _SnapshotReader(self._create_engine(), self._timeout_seconds, self._max_megabytes)
        result: Future[SourceSnapshot] = Future()

        def run_reader() -> None:
            try:
                result.set_result(reader.read_snapshot(checks, queries))
            except BaseException as error:
                result.set_exception(error)

        # No driver option covers a server that accepts the connection and then stops responding.
        threading.Thread(target=run_reader, daemon=True).start()
        try:
            return result.result(self._timeout_seconds + _CANCEL_SECONDS)
        except (TimeoutError, sa.exc.SQLAlchemyError, reader.driver_error) as error:
            raise self._create_error(reader, error) from None

    def _create_engine(self) -> sa.Engine:
        url, dialect = self._url, _DIALECTS[self.dialect_name]
        connect_args: dict[str, Any] = {}
        if self.dialect_name == "sqlite":  # Without a mode, a mistyped path would create a file.
            url = url.set(database=f"file:{url.database}", query={"mode": "ro", "uri": "true"})
        elif "connect_timeout" not in url.query:
            connect_args["connect_timeout"] = 10
        if self.dialect_name == "postgresql":
            connect_args |= {"prepare_threshold": None, "application_name": "canship sync"}
        if self.dialect_name == "postgresql" or "+" not in url.drivername:
            url = url.set(drivername=f"{self.dialect_name}+{dialect.default_driver}")
        try:
            return sa.create_engine(url, poolclass=sa.NullPool, connect_args=connect_args)
        except (ImportError, sa.exc.NoSuchModuleError):
            raise InvalidInputError(
                f"the driver of {url.drivername} is not installed. For the default driver, "
                f"{dialect.default_driver}, run: pip install {dialect.requirement}"
            ) from None
        except (sa.exc.ArgumentError, TypeError, ValueError):
            raise InvalidInputError("`url` has an invalid query parameter") from None

    def _create_error(self, reader: "_SnapshotReader", error: Exception) -> Exception:
        if time.monotonic() >= reader.deadline:
            return UnavailableError(
                f"{self.location} did not finish {reader.step} within {self._timeout_seconds:g} "
                "seconds. Retry later, or increase `timeout_seconds`"
            )
        cause = str(getattr(error, "orig", None) or error).partition("\n")[0].strip(". ")
        if reader.step == _SnapshotReader.CONNECTING:
            return UnavailableError(
                f"cannot connect to {self.location}: {cause}. Check that the server is running, "
                "and `url` and `password_env`"
            )
        return UnavailableError(
            f"{reader.step} failed on {self.location}: {cause}. If the schema differs, correct "
            "`profile` or give the table's query in `queries`"
        )


class _SnapshotReader:
    CONNECTING = "connecting"

    def __init__(self, engine: sa.Engine, timeout_seconds: float, max_megabytes: int) -> None:
        self.step = self.CONNECTING
        self.deadline = time.monotonic() + timeout_seconds
        self.driver_error: type[Exception] = engine.dialect.loaded_dbapi.Error
        self._engine = engine
        self._dialect_name = engine.url.get_backend_name()
        self._dialect = _DIALECTS[self._dialect_name]
        self._max_megabytes = max_megabytes

    def read_snapshot(
        self, checks: Mapping[str, Query], queries: Mapping[str, Query]
    ) -> SourceSnapshot:
        with self._connect() as connection:  # Closing it rolls back.
            if self._dialect_name == "sqlite":
                driver: Any = connection.connection.driver_connection
                driver.set_progress_handler(lambda: time.monotonic() > self.deadline, 100_000)
            for statement in self._dialect.begin_statements:
                connection.exec_driver_sql(statement)
            clock = connection.exec_driver_sql(self._dialect.clock_query).scalar()
            for name, query in checks.items():
                if len(messages := self._run_query(connection, f"the check of {name}", query)):
                    raise InvalidInputError(messages.item(0, 0))
            results = {
                name: self._run_query(connection, f"the query for {name}", query)
                for name, query in queries.items()
            }
        return SourceSnapshot(datetime.fromisoformat(str(clock)).replace(tzinfo=UTC), results)

    def _run_query(self, connection: sa.Connection, step: str, query: Query) -> pl.DataFrame:
        self.step = step
        if (milliseconds := math.ceil((self.deadline - time.monotonic()) * 1000)) <= 0:
            raise TimeoutError
        timeout = self._dialect.timeout_statement
        connection.exec_driver_sql(timeout.format(seconds=milliseconds / 1000, ms=milliseconds))
        read_rows = self._copy_rows if self._dialect_name == "postgresql" else self._fetch_rows
        return read_rows(connection, query)

    def _connect(self) -> sa.Connection:
        try:
            return self._engine.connect()
        except (TypeError, ValueError):
            raise InvalidInputError("`url` has an invalid query parameter") from None

    def _copy_rows(self, connection: sa.Connection, query: Query) -> pl.DataFrame:
        """COPY streams, and creates no Python object for each value."""
        text = sa.text(query.text).compile(dialect=connection.dialect)
        statement = f"COPY ({text}\n) TO STDOUT (FORMAT csv, HEADER)"
        buffer, max_bytes = io.BytesIO(), self._max_megabytes << 20
        with (
            closing(connection.connection.cursor()) as cursor,
            # With no parameter at all, psycopg would not unescape the %% of a literal %.
            cursor.copy(statement, query.parameters or {"": None}) as copy,
        ):
            while row := copy.read():
                buffer.write(row)
                if buffer.tell() > max_bytes:
                    raise self._create_size_error()
        return pl.read_csv(buffer.getvalue(), infer_schema=False)

    def _fetch_rows(self, connection: sa.Connection, query: Query) -> pl.DataFrame:
        statement = sa.text(query.text).bindparams(**query.parameters)
        with connection.execute(statement, execution_options={"stream_results": True}) as result:
            names = list(result.keys())
            if len(set(names)) < len(names):
                raise InvalidInputError(f"{self.step} returns a column twice: {', '.join(names)}")
            frames, byte_count = [pl.DataFrame(schema=dict.fromkeys(names, pl.String))], 0.0
            for rows in result.partitions(_FETCH_ROW_COUNT):
                frames.append(pl.DataFrame(list(self._format_columns(names, rows))))
                if (
                    byte_count := byte_count + frames[-1].estimated_size("mb")
                ) > self._max_megabytes:
                    raise self._create_size_error()
        return pl.concat(frames, rechunk=True)

    def _format_columns(
        self, names: Sequence[str], rows: Sequence[Sequence[object]]
    ) -> Iterator[pl.Series]:
        for name, values in zip(names, zip(*rows, strict=True), strict=True):
            types = set(map(type, values)) - {type(None)}
            if bytes in types:
                raise InvalidInputError(f"{self.step} returns bytes in {name}; cast it to text")
            if types - {str}:
                values = tuple([None if value is None else str(value) for value in values])
            yield pl.Series(name, values, pl.String)

    def _create_size_error(self) -> InvalidInputError:
        return InvalidInputError(
            f"the result of {self.step} exceeds {self._max_megabytes:,} MB; restrict the query, "
            "or raise the setting import_max_megabytes"
        )


def _parse_url(text: str) -> sa.URL:
    error = InvalidInputError(
        "`url` must look like postgresql://USER@HOST[:PORT]/DATABASE, "
        "mariadb://USER@HOST[:PORT]/DATABASE, mysql://USER@HOST[:PORT]/DATABASE or sqlite:///PATH"
    )
    try:
        url = parse_store_url(re.sub("^postgres:", "postgresql:", text))
    except InvalidInputError:
        raise error from None
    name = url.get_backend_name()
    # After an unescaped @ in the password, its remainder would be reported as the host.
    is_misparsed = name != "sqlite" and "@" in f"{url.host}{url.database}"
    if name not in _DIALECTS or is_misparsed or not url.database:
        raise error
    return url
