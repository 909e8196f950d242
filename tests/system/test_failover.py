"""Gateways during a PostgreSQL failover, and after a restore that forks the change log.

A `PlantDriver` reads the log only when it writes, like a gateway that reconnects last.
"""

import sqlite3
from contextlib import closing, contextmanager

import httpx
import psycopg
import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc

from canship.core.artifacts.id_maps import IdMaps
from canship.core.errors import UnavailableError
from canship.core.roles import Role
from canship.core.settings import Settings
from canship.core.store import Store, credentials
from canship.core.tables import CUSTOMERS
from canship.server.promises import Ledger
from canship.server.recommendation.feature_store import OnlineFeatureStore
from canship.server.recommendation.search_index import SearchIndex
from canship.server.transport.access import AccessControl
from canship.server.transport.status import RpcStatusError
from tests.support.gateway import RpcStubs, get_status_code, serve_with_endpoints
from tests.support.plant import PlantDriver
from tests.support.postgres import start_postgres
from tests.support.processes import wait_until
from tests.support.supply_feeds import apply_snapshot, make_instant
from tests.support.tables import put_tables

STOCK = "sku,on_hand; A,100; B,100"


def replace_hosts(url, *servers):
    hosts = ",".join(f"127.0.0.1:{server.port}" for server in servers)
    return f"postgresql://canship@{hosts}/{url.rpartition('/')[2]}"


def execute_sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def test_failover_with_lost_commit_does_not_oversell():
    with start_postgres() as primary:
        primary_url = primary.create_database()
        with start_postgres(primary) as standby:
            settings = {"store_url": replace_hosts(primary_url, standby, primary)}
            with (
                PlantDriver(settings) as early_gateway,
                PlantDriver(settings, stock=STOCK) as late_gateway,
            ):
                early_gateway.now = late_gateway.now
                ((lsn,),) = execute_sql(primary_url, "SELECT pg_current_wal_flush_lsn()")
                has_replayed = f"SELECT 1 WHERE pg_last_wal_replay_lsn() >= '{lsn}'"
                wait_until(lambda: execute_sql(replace_hosts(primary_url, standby), has_replayed))
                standby.crash()
                assert late_gateway.hold_order("B=30").promise_id  # Never reaches the standby.
                primary.crash()
                standby.start()
                standby.promote()

                assert early_gateway.hold_order("A=100").promise_id
                assert late_gateway.hold_order("A=100").lines[0].unmet_quantity == "100"
                assert (late_gateway.get_atp("A"), late_gateway.get_atp("B")) == ([0], [100])


@pytest.fixture
def backup_and_restore(request, store_url):
    """A context manager that backs the store up on entry, and restores it in place on exit."""

    @contextmanager
    def restore_sqlite_on_exit():
        with (
            closing(sqlite3.connect(store_url.removeprefix("sqlite:///"))) as database,
            closing(sqlite3.connect(":memory:")) as backup,
        ):
            database.backup(backup)
            yield
            backup.backup(database)

    @contextmanager
    def restore_postgresql_on_exit():
        postgres = request.getfixturevalue("postgres")
        postgres.run_program("pg_dump", "--format=custom", "--file=backup.dump", store_url)
        yield
        postgres.run_program("pg_restore", "--clean", f"--dbname={store_url}", "backup.dump")

    return restore_sqlite_on_exit if store_url.startswith("sqlite") else restore_postgresql_on_exit


@pytest.mark.parametrize("expires_acknowledged_hold", [False, True])
def test_gateway_discards_own_write_lost_in_restore(
    store_url, backup_and_restore, expires_acknowledged_hold
):
    settings = {"store_url": store_url}
    with PlantDriver(settings) as other_gateway, PlantDriver(settings, stock=STOCK) as gateway:
        confirmed_id = gateway.confirm_promise("A=100")
        if expires_acknowledged_hold:
            held_id = gateway.hold_order("B=1").promise_id
            gateway.put_supply(
                stock=STOCK, demand=f"sku,quantity,due_on,promise_id; B,1,@1,{held_id}"
            )
            gateway.advance_clock(minutes=20)
        with backup_and_restore():
            gateway.call_rpc("Release", promise_id=confirmed_id)
        other_gateway.now = gateway.now
        assert other_gateway.hold_order("B=1").promise_id
        assert gateway.hold_order("A=100").lines[0].unmet_quantity == "100"


def test_read_models_reload_after_change_log_fork(tmp_path, any_store, backup_and_restore):
    def write_branch(name):
        put_tables(
            any_store,
            customers=f"customer_id\n{name}",
            orders=f"order_id,customer_id,sku,quantity,ordered_at\n1,{name},{name},1,2027-01-04",
        )
        with any_store.begin_write() as transaction:
            credentials.grant_access(transaction, "erp", [Role.ADMIN], token=name)

    settings = Settings(home=tmp_path, now=make_instant(8))
    with backup_and_restore():
        write_branch("lost")
        access, ledger = (
            AccessControl(any_store, is_required=True),
            Ledger(any_store, settings, settings.clock),
        )
        features = OnlineFeatureStore(any_store, IdMaps([""], [""]), settings.clock)
        search_index = SearchIndex(any_store, CUSTOMERS)
        assert search_index.search_rows("", (), None)["customer_id"].to_list() == ["lost"]
    write_branch("kept")

    for read_model in (access, ledger, features):
        read_model.refresh_from_store()
    assert search_index.search_rows("", (), None)["customer_id"].to_list() == ["kept"]
    assert (features.has_customer("lost"), features.has_customer("kept")) == (False, True)
    with ledger.begin_read() as view:
        assert (view.has_sku("lost"), view.has_sku("kept")) == (False, True)
    access.authorize_call(frozenset([Role.ADMIN]), "Bearer kept")
    with pytest.raises(RpcStatusError):
        access.authorize_call(frozenset([Role.ADMIN]), "Bearer lost")


def test_gateway_on_standby_is_ready_only_after_promotion(tmp_path):
    def get_readiness():
        health = health_pb2_grpc.HealthStub(api.channel).Check(health_pb2.HealthCheckRequest())
        response = httpx.get(f"{endpoints.http}/ready", trust_env=False)
        return health.status == health.SERVING, response.is_success

    with start_postgres() as primary:
        url = primary.create_database()
        with Store(Settings(home=tmp_path, store_url=url)) as store:
            apply_snapshot(store, make_instant(8), stock="sku,on_hand\nA,100")
        with start_postgres(primary) as standby:
            settings = Settings(
                home=tmp_path, now=make_instant(9), store_url=replace_hosts(url, standby)
            )
            with serve_with_endpoints(settings) as endpoints, RpcStubs(endpoints.grpc) as api:
                lines = [{"sku": "A", "quantity": "1"}]
                assert get_readiness() == (False, False)
                assert get_status_code(api.Hold, lines=lines) == StatusCode.UNAVAILABLE
                standby.promote()
                wait_until(lambda: get_readiness() == (True, True))
                assert api.Hold(lines=lines).promise_id


def test_pool_replaces_read_only_connections(tmp_path, postgres):
    url = postgres.create_database()
    settings = Settings(home=tmp_path, store_url=url)
    Store(settings).close()
    with psycopg.connect(url, autocommit=True) as connection:
        alter_database = f"ALTER DATABASE {connection.info.dbname}"
        connection.execute(f"{alter_database} SET default_transaction_read_only = on")
        with Store(settings) as store:
            with store.begin_read(), store.begin_read():
                pass  # Leaves two read-only connections in the pool.
            connection.execute(f"{alter_database} RESET default_transaction_read_only")
            with pytest.raises(UnavailableError, match="Point store_url at the primary"):
                store.check_writable()
            put_tables(store, items="sku\nA")
