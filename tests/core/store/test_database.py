from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import polars as pl
import psycopg
import pytest
from polars.testing import assert_frame_equal

from canship.core.errors import (
    FailedPreconditionError,
    InvalidInputError,
    UnavailableError,
)
from canship.core.settings import Settings
from canship.core.store import Store, change_log, database
from canship.core.tables import CUSTOMERS, ITEMS, ORDERS, TABLES
from tests.support.processes import find_free_port
from tests.support.tables import parse_frame, put_tables

ROWS = {
    "orders": """
        order_id,customer_id,sku,quantity,ordered_at
        1,0042,90.750,0.000000001,2026-03-14 08:30:00.250
        1,,17.0,-5,2026-03-14 00:00:00.000
    """,
    "items": r"""
        sku,name,sellable,lead_time_days,no_supply_before
        \.,"'); DROP TABLE items; -- ""ü"" \N",true,3,2026-01-31
        b,"",false,,
        c,,,0,
    """,
}


@pytest.mark.parametrize("name", ROWS)
def test_rows_round_trip_exactly(any_store, name):
    put_tables(any_store, **{name: ROWS[name]})
    with any_store.begin_read() as transaction:
        assert_frame_equal(transaction.read_rows(TABLES[name]), parse_frame(name, ROWS[name]))


def test_key_filter_exceeding_parameter_limit_selects_and_deletes(any_store):
    ids = [str(number) for number in range(40_000)]
    put_tables(any_store, customers=pl.DataFrame({"customer_id": ids}))
    with any_store.begin_write() as transaction:
        assert transaction.read_rows(CUSTOMERS, ("customer_id", ids[5:])).height == 39_995
        transaction.delete_rows(CUSTOMERS, ("customer_id", ids[2:]))
        assert transaction.read_rows(CUSTOMERS, columns=["customer_id"]).rows() == [("0",), ("1",)]


def test_exception_rolls_back_transaction(any_store):
    with pytest.raises(KeyError), any_store.begin_write() as transaction:
        transaction.insert_rows(ORDERS, parse_frame("orders", ROWS["orders"]))
        transaction.record_change("orders")
        raise KeyError
    with any_store.begin_read() as transaction:
        assert transaction.count_rows(ORDERS) == 0
        assert not transaction.read_changes(change_log.INITIAL_REVISION).has_changes("orders")


def test_read_transaction_has_snapshot_isolation(any_store):
    with any_store.begin_read() as transaction:
        assert transaction.count_rows(ITEMS) == 0
        put_tables(any_store, items="sku\na")
        assert transaction.count_rows(ITEMS) == 0


def test_concurrent_writers_serialize_on_new_store(tmp_path, store_url):
    def append_count(_):
        with Store(Settings(home=tmp_path, store_url=store_url)) as store:
            for _ in range(10):
                with store.begin_write() as transaction:
                    count = transaction.count_rows(ITEMS)
                    transaction.insert_rows(ITEMS, pl.DataFrame({"sku": [str(count)]}))
            return count

    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(append_count, range(4))) == 39


def test_newer_store_format_is_rejected(tmp_path, store):
    with store.begin_write() as transaction:
        transaction.connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(FailedPreconditionError, match="Upgrade canship"):
        Store(Settings(home=tmp_path))


def test_corrupt_database_error_names_file(tmp_path):
    (tmp_path / "canship.db").write_text("not a database, " * 100)
    with pytest.raises(UnavailableError, match=r"canship\.db.*not a database"):
        Store(Settings(home=tmp_path))


def test_connection_errors_redact_password():
    with pytest.raises(UnavailableError) as unreachable:
        Store(Settings(store_url=f"postgresql://u:hunter2@127.0.0.1:{find_free_port()}/d"))
    with pytest.raises(InvalidInputError) as unknown:
        Store(Settings(store_url="oracle://u:hunter2@127.0.0.1/d"))
    assert "hunter2" not in f"{unreachable.value} {unknown.value}"


def test_postgresql_sets_keepalive_and_reports_pool_exhaustion(tmp_path, postgres):
    with Store(Settings(home=tmp_path, store_url=postgres.create_database())) as store:
        with store.begin_write() as transaction:
            idle = transaction.connection.exec_driver_sql("SHOW tcp_keepalives_idle").scalar()
        assert idle == "10"
        store._engine.pool._timeout = 0.01
        with pytest.raises(UnavailableError, match="limit"), ExitStack() as readers:
            for _ in range(16):
                readers.enter_context(store.begin_read())


def test_postgresql_forces_synchronous_commit_and_keeps_url_options(tmp_path, postgres):
    url = postgres.create_database() + "?connect_timeout=42&options=-csynchronous_commit%3Doff"
    with Store(Settings(home=tmp_path, store_url=url)) as store, store.begin_write() as transaction:
        assert transaction.connection.exec_driver_sql("SHOW synchronous_commit").scalar() == "on"
        assert "connect_timeout=42" in transaction.connection.connection.driver_connection.info.dsn


def test_missing_postgresql_privilege_reports_remedy(tmp_path, postgres):
    url = postgres.create_database()
    with psycopg.connect(url) as connection:
        connection.execute("CREATE USER guest; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    with pytest.raises(UnavailableError, match=r"(?s)permission denied.*owner of the database"):
        Store(Settings(home=tmp_path, store_url=url.replace("canship@", "guest@")))


def test_write_lock_timeout_raises_unavailable(tmp_path, store_url, any_store, monkeypatch):
    monkeypatch.setattr(database, "LOCK_TIMEOUT_SECONDS", 0.05)
    with (
        Store(Settings(home=tmp_path, store_url=store_url)) as other_store,
        any_store.begin_write(),
    ):
        for store in (other_store, any_store):
            with pytest.raises(UnavailableError, match="Another writer"), store.begin_write():
                pass
