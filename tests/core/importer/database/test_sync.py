import shutil
import socket
import time
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from polars.testing import assert_frame_equal

from canship.core.errors import CanshipError, ResourceExhaustedError
from canship.core.settings import Settings
from canship.core.store import Store
from canship.core.store.erased_customers import add_erased_customer
from canship.core.store.snapshots import read_snapshot_times
from canship.core.store.sync_state import acquire_sync_lock, read_table_states
from canship.core.tables import TABLES
from tests.support.commands import invoke_canship
from tests.support.postgres import start_pgbouncer
from tests.support.processes import find_free_port
from tests.support.sources import call_before_each_query

SCHEMA = """
CREATE TABLE part (code VARCHAR(20), title VARCHAR(40), active BOOLEAN, days NUMERIC(5, 2));
CREATE TABLE bin (code VARCHAR(20), amount DOUBLE PRECISION);
CREATE TABLE purchase (code VARCHAR(20), amount NUMERIC(12, 3), due DATE);
CREATE TABLE sale (number VARCHAR(20), code VARCHAR(20), amount INTEGER, day DATE,
    state VARCHAR(20), modified TIMESTAMP(6) NULL);
INSERT INTO part VALUES ('A', 'Größe 5%, "x"', TRUE, 3), ('B', '', FALSE, NULL);
INSERT INTO bin VALUES ('A', 100), ('B', 0.30000000000000004);
INSERT INTO purchase VALUES ('A', 50, '2026-06-10');
INSERT INTO sale VALUES ('S1', 'A', 2, '2026-01-05', 'open', '2020-01-05 10:00:00')
"""
QUERIES = {
    "items": "SELECT code AS sku, title AS name, active AS sellable, days AS lead_time_days "
    "FROM part WHERE code NOT LIKE 'X%'",
    "stock": "-- The bins; all of them\nSELECT code AS sku, amount AS on_hand FROM bin;",
    "receipts": "SELECT code AS sku, amount AS quantity, due AS due_on FROM purchase -- Open",
    "orders": "SELECT number AS order_id, 'C' AS customer_id, code AS sku, amount AS quantity, "
    "day AS ordered_at, state AS status FROM sale WHERE modified >= :since",
}
PASSWORD = "s3cr3t-w0rd"


def format_time(hours_ago=0):
    return f"{datetime.now(UTC) - timedelta(hours=hours_ago):%Y-%m-%d %H:%M:%S}"


def fill_source(source):
    source.execute_sql(SCHEMA)
    source.config["queries"] = QUERIES
    return source


def get_error(source, options=None, **config):
    """Assert that the sync fails without changing the store, and return its message."""
    before = source.get_revision()
    with pytest.raises(CanshipError) as raised:
        source.sync(options, **config)
    assert source.get_revision() == before
    return str(raised.value)


@pytest.fixture
def source(create_source):
    return fill_source(create_source("sqlite"))


@pytest.fixture(params=["sqlite", "postgresql", "mariadb"])
def any_source(request, create_source):
    return fill_source(create_source(request.param))


def test_values_of_every_type_are_stored_exactly(any_source):
    any_source.execute_sql("INSERT INTO bin VALUES ('C', 0.00001), ('D', -1e-17), ('E', 1e14)")
    any_source.sync()
    assert any_source.read_rows("items", "sku,name,sellable,lead_time_days") == [
        'A,"Größe 5%, ""x""",true,3',
        "B,,false,",
    ]
    stock = ["A,100", "B,0.3", "C,0.00001", "D,0", "E,100000000000000"]
    assert any_source.read_sorted_rows("stock", "sku,on_hand") == stock
    assert any_source.read_rows("receipts", "sku,quantity,due_on") == ["A,50,2026-06-10"]
    assert any_source.read_frame("orders")["ordered_at"].to_list() == [datetime(2026, 1, 5)]


def test_time_with_zone_is_converted_to_the_site(create_source):
    source = create_source("postgresql")
    orders = (
        "SELECT 1 AS order_id, 'C' AS customer_id, 'A' AS sku, 1 AS quantity, "
        "TIMESTAMPTZ '2026-01-05 23:30:00.5+00' AS ordered_at"
    )
    source.sync(queries={"orders": orders, "sites": "SELECT 'T' site, 'Asia/Tokyo' timezone"})
    assert source.read_frame("orders")["ordered_at"].item() == datetime(
        2026, 1, 6, 8, 30, 0, 500000
    )


def test_as_of_is_the_time_of_the_transaction(any_source):
    any_source.settings = Settings(home=any_source.directory)
    query_times, before = [], datetime.now(UTC) - timedelta(milliseconds=1)
    with call_before_each_query(lambda: query_times.append(datetime.now(UTC))):
        any_source.sync()
    with any_source.store.begin_read() as transaction:
        assert before <= read_snapshot_times(transaction)[None] <= query_times[0]


def test_goods_posted_between_queries_count_once(any_source):
    def post_receipt():
        any_source.execute_sql(
            "UPDATE bin SET amount = amount + 1 WHERE code = 'A';"
            "UPDATE purchase SET amount = amount - 1"
        )

    for received in (0, len(QUERIES)):
        with call_before_each_query(post_receipt):
            any_source.sync()
        assert f"A,{100 + received}" in any_source.read_rows("stock", "sku,on_hand")
        assert any_source.read_rows("receipts", "sku,quantity") == [f"A,{50 - received}"]


def test_history_is_read_from_the_watermark_with_an_overlap(any_source):
    assert any_source.sync().tables["orders"].row_count == 1
    assert any_source.sync().tables["orders"].row_count == 0
    any_source.execute_sql(f"""
        UPDATE sale SET state = 'cancelled', modified = '{format_time()}';
        INSERT INTO sale VALUES ('LATE', 'A', 1, '2026-02-01', 'open', '{format_time(30)}'),
            ('MISSED', 'A', 1, '2026-02-01', 'open', '{format_time(70)}')""")
    any_source.sync()
    assert any_source.read_sorted_rows("orders", "order_id,status") == ["LATE,open", "S1,cancelled"]
    report = any_source.sync({"full": True})
    assert report.tables["orders"].row_count == len(any_source.read_frame("orders")) == 3


def test_changed_query_reads_all_history_again(source):
    source.sync()
    source.sync(queries=QUERIES | {"orders": QUERIES["orders"].replace("'C'", "'D'")})
    assert source.read_rows("orders", "customer_id") == ["D"]


def test_repeat_with_nothing_new_changes_no_table(source):
    source.execute_sql(f"UPDATE sale SET modified = '{format_time()}'")
    source.sync()
    before = source.get_revision()
    report = source.sync()
    assert (report.tables["orders"].row_count, report.tables["orders"].changed_count) == (1, 0)
    with source.store.begin_read() as transaction:
        assert not transaction.read_changes(before).has_changes(*QUERIES)


def test_master_data_follows_the_source_and_keeps_imported_data(source):
    source.sync()
    source.import_tables(items="sku,pack_size\nA,6\nFILE,2\n")
    source.execute_sql("DELETE FROM part WHERE code = 'B'; UPDATE part SET days = NULL")
    report = source.sync()
    assert "  items: 1 row, 1 new or changed, 1 removed" in report.format_lines()
    assert source.read_sorted_rows("items", "sku,lead_time_days,pack_size") == ["A,,6", "FILE,,2"]


def test_erased_customer_does_not_return(source):
    queries = QUERIES | {"customers": "SELECT 'C' AS customer_id, 'Carol' AS name"}
    with source.store.begin_write() as transaction:
        pseudonym = add_erased_customer(transaction, "C")
    source.sync(queries=queries)
    assert source.sync(queries=queries).tables["customers"].changed_count == 0
    assert source.read_rows("customers", "customer_id,name") == [f"{pseudonym},"]
    assert source.read_frame("orders")["customer_id"].to_list() == [None]
    with source.store.begin_read() as transaction:
        keys = read_table_states(transaction, "erp")["customers"].keys
    assert keys == {"customer_id": [pseudonym]}


def test_bom_follows_removed_components_and_reversed_parents(source):
    def sync_bom(*edges):
        rows = " UNION ALL ".join(
            f"SELECT '{parent}' parent_sku, '{child}' component_sku, 1 quantity"
            for parent, child in edges
        )
        source.sync(queries={"bom": rows})
        return source.read_sorted_rows("bom", "parent_sku,component_sku")

    assert sync_bom("AB", "AC", "DC") == ["A,B", "A,C", "D,C"]
    assert sync_bom("AB", "DC") == ["A,B", "D,C"]
    assert sync_bom("BA") == ["B,A"]


@pytest.mark.parametrize(("table", "erp_table"), [("items", "part"), ("stock", "bin")])
def test_large_table_that_shrinks_needs_force(source, table, erp_table):
    rows = ", ".join(f"('N{index}')" for index in range(100))
    source.execute_sql(f"INSERT INTO {erp_table} (code) VALUES {rows}; UPDATE bin SET amount = 1")
    source.sync()
    source.execute_sql(f"DELETE FROM {erp_table} WHERE code LIKE 'N%'")
    assert f"{table} would shrink from 102" in get_error(source)
    source.sync({"force": True})
    assert len(source.read_frame(table)) == 2


def test_invalid_order_is_reported_and_read_again(source):
    source.execute_sql("INSERT INTO sale VALUES ('S2', 'A', 1, '2062-01-05', 'open', '2020-01-01')")
    output = "\n".join(source.sync().format_lines())
    assert "1 left out (invalid)" in output
    assert "future date '2062-01-05'" in output
    assert "order_id='S2'" in output
    assert len(source.read_frame("stock")) == 2
    source.execute_sql("UPDATE sale SET day = '2026-01-05'")  # `modified` stays old.
    source.sync()
    assert source.read_sorted_rows("orders", "order_id") == ["S1", "S2"]


def test_receipt_with_no_date_is_left_out_and_reported(source):
    source.execute_sql("INSERT INTO purchase VALUES ('B', 5, NULL)")
    assert sum(source.sync().tables["receipts"].skipped.values()) == 1
    assert source.read_rows("receipts", "sku") == ["A"]


def test_values_mean_what_they_do_in_a_file(source):
    source.execute_sql("""
        INSERT INTO purchase VALUES ('B', 5, '1900-01-01'), ('B', 5, '0000-00-00'),
            ('B', -2, '2026-06-10');
        INSERT INTO sale VALUES ('S2', 'A', 1, '2026-01-05', 'Quotation', '2020-01-01'),
            ('S3', 'A', 1, '2026-01-05', 'Voided', '2020-01-01')""")
    items = "SELECT 'A' sku, 'N' sellable, 'Purchase' procurement, 0 lot_multiple"
    report = source.sync(queries=QUERIES | {"items": items})
    assert source.read_rows("receipts", "sku") == ["A"]
    assert sum(report.tables["receipts"].skipped.values()) == 3
    assert source.read_sorted_rows("orders", "order_id,status") == ["S1,open", "S3,cancelled"]
    assert source.read_rows("items", "sellable,procurement,lot_multiple") == ["false,buy,"]


def test_colon_is_a_parameter_only_in_sql_code(create_source):
    source = create_source("postgresql")
    query = "SELECT 'a :b \\:c' AS sku, :amount::int AS on_hand /* :d */; -- It's :e"
    source.sync(queries={"stock": query}, parameters={"amount": "7"})
    assert source.read_rows("stock", "sku,on_hand") == ["a :b :c,7"]


def test_site_with_no_rows_is_emptied(source):
    queries = {
        "sites": "SELECT 'A' AS site UNION SELECT 'B'",
        "stock": "SELECT code AS sku, amount AS on_hand, code AS site FROM bin",
    }
    source.sync(queries=queries)
    source.execute_sql("DELETE FROM bin WHERE code = 'B'")
    source.sync(queries=queries)
    assert source.read_rows("stock", "site") == ["A"]


def test_supply_table_from_a_file_needs_keep(source):
    source.import_tables(load="work_center,day,minutes\nSaw,2026-06-02,60\n")
    assert "`keep` load" in get_error(source)
    source.sync(keep=["load"])
    assert len(source.read_frame("load")) == 1


def test_sync_of_the_sample_plant_equals_its_import(new_trained_plant, create_source):
    """The ERP is the sample plant's store, and the synced home then gives the same suggestions."""
    plant, source = new_trained_plant(), create_source("sqlite")
    source.settings = source.settings.model_copy(update={"now": plant.now})
    tables = [table for table in TABLES.values() if not table.name.endswith("_history")]
    queries = {
        table.name: f"SELECT {', '.join(table.schema)} FROM {table.name} ORDER BY row_id"
        for table in tables
    }
    source.sync(url=f"sqlite:///{plant.home}/canship.db", queries=queries)
    with Store(plant) as store, store.begin_read() as transaction:
        for table in tables:
            expected = transaction.read_rows(table)
            assert_frame_equal(source.read_frame(table.name), expected, check_row_order=False)
    shutil.copytree(plant.model_repository, source.directory / "model_repository")
    arguments = ("--now", plant.now.isoformat(), "recommend", "C1001")
    suggestions = invoke_canship(source.directory, *arguments).stdout
    assert suggestions == invoke_canship(plant.home, *arguments).stdout
    assert "2026-03-" in suggestions


def test_dry_run_stores_nothing_and_keeps_the_watermark(source):
    before = source.get_revision()
    assert source.sync({"dry_run": True}).tables["orders"].row_count == 1
    assert source.get_revision() == before
    assert source.sync().tables["orders"].row_count == 1


@pytest.mark.parametrize(
    ("queries", "expected"),
    [
        ({"stok": "SELECT 1"}, "unknown table 'stok'"),
        ({"stock": "SELECT code AS sku FROM bin"}, "returns no column on_hand"),
        ({"stock": "SELECT * FROM bin"}, "unknown or repeated column 'code'"),
        ({"stock": "SELECT 'A' sku, 1 sku, 1 on_hand"}, "a column twice"),
        ({"stock": "SELECT x'00' sku, 1 on_hand"}, "bytes in sku"),
        ({"stock": "SELECT 'A' sku, 'many' on_hand"}, "(in the row sku='A', on_hand='many')"),
        ({"stock": "SELECT 'A' sku, 'Infinity' on_hand"}, "invalid decimal"),
        ({"stock": "SELECT 'A' sku, 1 on_hand, 'box' unit"}, "has no unit 'box'"),
        ({"stock": "SELECT 'A' sku, 1 on_hand WHERE :since"}, "must return all rows"),
        ({"stock": "SELECT :plant sku, 1 on_hand"}, ":plant, which is not in `parameters`"),
        ({"orders": QUERIES["orders"].replace("day AS", "code AS")}, "returns 1 invalid row"),
    ],
)
def test_invalid_query_changes_nothing(source, queries, expected):
    assert expected in get_error(source, queries=QUERIES | queries)


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"queries": {}}, "set `profile`"),
        ({"profile": "../x"}, "expected one of erpnext, odoo, tryton"),
        ({"profile": "odoo"}, "is for postgresql, but `url` is for sqlite"),
        ({"parameters": {"plnt": "1"}}, "no query uses :plnt"),
        ({"password_env": "UNSET_PASSWORD"}, "UNSET_PASSWORD, which `password_env` names, is not"),
        ({"machine_times": "absent.csv"}, "absent.csv does not exist"),
    ],
)
def test_invalid_source_changes_nothing(source, config, expected):
    assert expected in get_error(source, **config)


def test_parameters_are_bound(any_source):
    query = "SELECT :name AS sku, :amount AS on_hand"
    any_source.sync(queries={"stock": query}, parameters={"name": "O'B %s", "amount": 7})
    assert any_source.read_rows("stock", "sku,on_hand") == ["O'B %s,7"]


def test_other_schema_names_the_query_and_changes_nothing(any_source):
    any_source.sync()
    any_source.execute_sql("UPDATE bin SET amount = 1; DROP TABLE sale")
    message = get_error(any_source)
    assert "the query for orders failed" in message
    assert "sale" in message


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM bin",
        "SELECT 1; COMMIT; DELETE FROM bin",
        "WITH gone AS (DELETE FROM bin RETURNING code) SELECT code sku, 1 on_hand FROM gone",
        "WITH unused AS (SELECT 1) DELETE FROM bin RETURNING code AS sku, amount AS on_hand",
    ],
)
def test_query_cannot_write(any_source, query):
    get_error(any_source, queries={"stock": query})
    any_source.sync()
    assert len(any_source.read_frame("stock")) == 2


@pytest.mark.parametrize(
    ("dialect", "value"), [("postgresql", "nextval('counter')"), ("mariadb", "nextval(counter)")]
)
def test_transaction_is_read_only(create_source, dialect, value):
    source = create_source(dialect)
    source.execute_sql("CREATE SEQUENCE counter")  # A rollback would not undo its increment.
    message = get_error(source, queries={"stock": f"SELECT 'A' sku, {value} on_hand"})
    assert "read only" in message.lower().replace("-", " ")


def test_slow_query_times_out_and_is_cancelled(any_source):
    digits = " UNION ALL ".join(f"SELECT {digit} n" for digit in range(10))
    tables = ", ".join(f"digits t{index}" for index in range(11))
    query = f"WITH digits AS ({digits}) SELECT 'A' sku, sum(t0.n * t10.n) on_hand FROM {tables}"
    message = get_error(any_source, queries={"stock": query}, timeout_seconds=0.5)
    assert "within 0.5 seconds" in message
    running_queries = {
        "postgresql": "pg_stat_activity WHERE state = 'active' AND query LIKE 'COPY (WITH digits%'",
        "mariadb": "information_schema.processlist WHERE info LIKE 'WITH digits%'",
    }
    if running := running_queries.get(any_source.engine.name):
        with any_source.engine.connect() as connection:
            assert not connection.scalar(sa.text(f"SELECT count(*) FROM {running}"))


def test_large_result_is_refused(any_source):
    any_source.settings = any_source.settings.model_copy(update={"import_max_megabytes": 1})
    tables = ", ".join(f"part t{index}" for index in range(13))
    query = f"SELECT '{'x' * 190}' sku, 1 on_hand FROM {tables}"
    assert "exceeds 1 MB" in get_error(any_source, queries={"stock": query})


def test_server_that_never_answers_times_out(source):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"mariadb://erp@127.0.0.1:{server.getsockname()[1]}/erp"
        assert "did not finish connecting" in get_error(source, url=url, timeout_seconds=0.1)


def test_missing_sqlite_file_is_not_created(source, tmp_path):
    assert "cannot connect" in get_error(source, url=f"sqlite:///{tmp_path}/typo.db")
    assert not (tmp_path / "typo.db").exists()


def test_source_behind_a_transaction_pooler(create_source, postgres):
    source = fill_source(create_source("postgresql"))
    with start_pgbouncer(postgres) as port:
        source.sync(url=source.url.replace(f":{postgres.port}/", f":{port}/"))
    assert len(source.read_frame("stock")) == 2


def test_syncs_of_one_source_never_overlap(source, any_store):
    source.store = any_store
    errors = []
    with call_before_each_query(lambda: errors.append(get_error(source))):
        source.sync()
    assert len(errors) == len(QUERIES)
    assert all("another sync of it is running" in error for error in errors)
    with acquire_sync_lock(any_store, "other"):
        source.sync()
        with pytest.raises(ResourceExhaustedError), acquire_sync_lock(any_store, "other"):
            pass


def write_config(home, **urls):
    query = "SELECT code sku, amount on_hand FROM bin"
    lines = [
        f'[sources.{name}]\nurl = "{url}"\nqueries.stock = "{query}"' for name, url in urls.items()
    ]
    (home / "canship.toml").write_text("\n".join(lines) + "\n")


@pytest.mark.parametrize(
    ("url", "extra_line"),
    [
        ("postgresql://erp@{host}/erp", 'password_env = "ERP_PASSWORD"'),
        ("mariadb://erp@{host}/erp", 'password_env = "ERP_PASSWORD"'),
        ("postgresql://erp:{password}@{host}/erp", ""),
        ("postgresql://erp@{host}/erp?password={password}", ""),
        ("postgresql://erp:a@{password}@{host}/erp", ""),
        ("mysql://erp:a@{password}@{host}/erp", ""),
        ("mysql://erp:a@{password}/b@{host}/erp", ""),
        ("mysql://erp@{host}/erp?pasword={password}", ""),
        ("mysql://erp:{password}", ""),
        ("mysql+absent://erp:{password}@{host}/erp", ""),
        ("oracle://erp:{password}@{host}/erp", ""),
        ("postgresql://erp@{host}/erp", 'password = "{password}"'),
        ("postgresql://erp@{host}/erp", 'password_env = "{password}"'),
    ],
)
def test_no_message_has_the_password(tmp_path, monkeypatch, caplog, url, extra_line):
    monkeypatch.setenv("ERP_PASSWORD", PASSWORD)
    caplog.set_level("DEBUG")
    values = {"host": f"127.0.0.1:{find_free_port()}", "password": PASSWORD}
    write_config(tmp_path, erp=url.format(**values))
    with (tmp_path / "canship.toml").open("a") as file:
        file.write(extra_line.format(**values))
    result = invoke_canship(tmp_path, "sync", status=1)
    assert result.stderr.startswith("error: ")
    assert PASSWORD not in result.stdout + result.stderr + caplog.text


def test_password_comes_from_the_environment(create_source, postgres, monkeypatch):
    source, password = fill_source(create_source("postgresql")), "p@ss/w%rd"
    source.execute_sql(f"CREATE ROLE reader LOGIN PASSWORD '{password}' IN ROLE pg_read_all_data")
    rules = postgres.directory / "data" / "pg_hba.conf"
    rules.write_text(f"host all reader 127.0.0.1/32 scram-sha-256\n{rules.read_text()}")
    source.execute_sql("SELECT pg_reload_conf(), pg_sleep(0.2)")
    source.config |= {"url": source.url.replace("canship@", "reader@"), "password_env": "SECRET"}
    monkeypatch.setenv("SECRET", PASSWORD)
    message = get_error(source)
    assert "password authentication failed" in message
    assert PASSWORD not in message
    monkeypatch.setenv("SECRET", password)
    source.sync()


def test_command_syncs_the_other_sources_after_a_failure(source, tmp_path):
    assert "has no source" in invoke_canship(tmp_path, "sync", status=1).stderr
    write_config(tmp_path, down=f"sqlite:///{tmp_path}/absent.db", erp=source.url)
    result = invoke_canship(tmp_path, "sync", status=1)
    assert "Source down was not synced: cannot connect" in result.stderr
    assert "Source erp:\n  stock: 2 rows\nThe supply snapshot is as of" in result.stdout
    assert "dry run" in invoke_canship(tmp_path, "sync", "erp", "--dry-run").stdout
    assert "expected down, erp" in invoke_canship(tmp_path, "sync", "crm", status=1).stderr
    for arguments in (["--every", "0s"], ["--every", "5"], ["--every", "5m", "--force"]):
        assert "--every" in invoke_canship(tmp_path, "sync", *arguments, status=1).stderr


def test_every_continues_after_a_failure(source, tmp_path, monkeypatch):
    write_config(tmp_path, erp=source.url)
    scripts = ["ALTER TABLE bin RENAME TO moved", "ALTER TABLE moved RENAME TO bin"]
    waits = []

    def change_source(seconds):
        waits.append(seconds)
        if not scripts:
            raise KeyboardInterrupt
        source.execute_sql(scripts.pop(0))

    monkeypatch.setattr(time, "sleep", change_source)
    result = invoke_canship(tmp_path, "sync", "--every", "1h", status=130)
    assert result.stdout.count("stock: 2 rows") == 2
    assert result.stderr.count("no such table: bin") == 1
    assert all(0 < seconds <= 3_600 for seconds in waits)
