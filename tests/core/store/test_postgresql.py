"""The store behind a transaction pooler, and under the server's own timeouts."""

from concurrent.futures import ThreadPoolExecutor

import polars as pl
import psycopg
import pytest

from canship.core.errors import UnavailableError
from canship.core.settings import Settings
from canship.core.store import Store, bulk
from canship.core.tables import ITEMS
from tests.support.postgres import start_pgbouncer
from tests.support.processes import wait_until

SESSION_STATE_QUERY = """
    SELECT name FROM pg_prepared_statements
    UNION ALL SELECT name FROM pg_cursors WHERE is_holdable
    UNION ALL SELECT name FROM pg_settings WHERE source = 'session' AND setting <> reset_val
    UNION ALL SELECT relname FROM pg_class WHERE relpersistence = 't'
    UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
    UNION ALL SELECT pg_listening_channels()
"""


def test_pgbouncer_transactions_leave_no_session_state(tmp_path, postgres, monkeypatch):
    monkeypatch.setattr(bulk, "MIN_REINDEX_ROW_COUNT", 1)

    def append_rows(_):
        with Store(Settings(home=tmp_path, store_url=url)) as store:
            for _ in range(15):
                with store.begin_write() as transaction:
                    row_count = transaction.count_rows(ITEMS)
                    transaction.insert_rows(ITEMS, pl.DataFrame({"sku": [str(row_count)]}))
                    transaction.record_change("items", [str(row_count)])
                store.check_writable()
                with store.begin_read() as transaction:
                    skus = transaction.read_rows(ITEMS)["sku"].to_list()
        return skus

    with start_pgbouncer(postgres) as port, ThreadPoolExecutor(3) as executor:
        url = postgres.create_database().replace(f":{postgres.port}/", f":{port}/")
        assert max(executor.map(append_rows, range(3)), key=len) == [*map(str, range(45))]
        # Two open transactions occupy both of the pooler's server connections.
        with psycopg.connect(url) as first, psycopg.connect(url) as second:
            for connection in (first, second):
                assert connection.execute(SESSION_STATE_QUERY).fetchall() == []


def set_server_timeout(url, name, value):
    with psycopg.connect(url, autocommit=True) as connection:
        if not connection.execute("SELECT current_setting(%s, true)", [name]).fetchone()[0]:
            pytest.skip(f"this PostgreSQL has no {name}")
        connection.execute(f"ALTER DATABASE {connection.info.dbname} SET {name} = '{value}'")


@pytest.mark.parametrize(
    ("name", "expected_value"),
    [
        ("statement_timeout", "1s"),
        ("transaction_timeout", "1s"),
        ("idle_in_transaction_session_timeout", "1s"),
        ("lock_timeout", "1min"),
    ],
)
def test_server_timeout_does_not_interrupt_lock_wait(tmp_path, postgres, name, expected_value):
    url = postgres.create_database()
    settings = Settings(home=tmp_path, store_url=url)

    def read_timeout():
        with Store(settings) as store, store.begin_write() as transaction:
            return transaction.connection.exec_driver_sql(f"SHOW {name}").scalar()

    def has_waited_past_timeout():
        query = (
            "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() "
            "AND wait_event = 'advisory' AND now() - query_start > '1.2s'"
        )
        return future.done() or monitor.execute(query).fetchone()

    with (
        Store(settings) as lock_holder,
        psycopg.connect(url, autocommit=True) as monitor,
        ThreadPoolExecutor(1) as executor,
    ):
        set_server_timeout(url, name, "1s")  # Applies to new sessions only.
        with lock_holder.begin_write():
            future = executor.submit(read_timeout)
            wait_until(has_waited_past_timeout)
        assert future.result() == expected_value


@pytest.mark.parametrize("name", ["statement_timeout", "transaction_timeout"])
def test_server_timeout_applies_after_lock_wait(tmp_path, postgres, name):
    url = postgres.create_database()
    settings = Settings(home=tmp_path, store_url=url)
    Store(settings).close()
    set_server_timeout(url, name, "1s")
    with (
        Store(settings) as store,
        pytest.raises(UnavailableError, match=rf"{name}.* for canship's database user"),
        store.begin_write() as transaction,
    ):
        transaction.connection.exec_driver_sql("SELECT pg_sleep(30)")
