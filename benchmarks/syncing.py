"""Times `canship sync` from PostgreSQL, beside an import of the same rows from CSV files.

    python -m benchmarks.syncing [--lines N] [--source table|tryton] [--rounds N]

It starts a PostgreSQL server of its own as the ERP's database. `table` is one table of order lines
with an index on its modification time, read by a query of the user's. `tryton` is Tryton's own
schema (run .ci/install-tryton first), read by the profile. CPU time includes that server's.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import psutil
import psycopg

from canship.core.importer.database.sync import SyncOptions, sync_source
from canship.core.importer.formats.csv_export import write_csv
from canship.core.importer.pipeline import import_paths
from canship.core.settings import Settings
from canship.core.store import Store
from canship.core.tables import ORDERS, TABLES
from tests.support.postgres import start_postgres
from tests.support.processes import wait_until
from tests.support.tryton import restore_database

# Five lines an order, over the two years up to now, from 10,000 customers and SKUs.
ORDER_TIME = (
    "now() - (1 - {number}::float8 * 5 / {lines}) * interval '730 days' - interval '1 hour'"
)
TABLE_SCRIPT = f"""
CREATE TABLE order_line AS
SELECT 'SO' || n / 5 AS order_id, 'C' || abs(hashint4(n / 5) % 10000) AS customer_id,
  'P-' || (random() ^ 2 * 9999)::int AS sku, 1 + n % 19 AS quantity,
  date_trunc('second', {ORDER_TIME.replace("{number}", "(n / 5)")})::timestamp AS ordered_at,
  (n % 5000 / 100.0)::numeric(9, 2) AS unit_price
FROM generate_series(0, {{lines}} - 1) n;
CREATE INDEX ON order_line (ordered_at)
"""
TRYTON_SCRIPT = f"""
SET session_replication_role = replica;
INSERT INTO party_party (id, code, name, active)
SELECT n, 'C' || n, 'Customer ' || n, true FROM generate_series(1, 10000) n;
INSERT INTO company_company (id, party, currency) VALUES (1, 1, 1);
INSERT INTO product_template (id, name, type, default_uom, active, salable)
SELECT n, 'Part ' || n, 'goods', 1, true, true FROM generate_series(1, 10000) n;
INSERT INTO product_product (id, template, code, active)
SELECT n, n, 'P-' || n, true FROM generate_series(1, 10000) n;
INSERT INTO sale_sale (id, number, party, company, currency, warehouse, sale_date, create_date,
  write_date, state, shipment_state, invoice_state, invoice_method, shipment_method)
SELECT n, n, 1 + abs(hashint4(n) % 10000), 1, 1, 5, entered, entered, entered, 'done', 'sent',
  'paid', 'order', 'order'
FROM generate_series(1, {{lines}} / 5) n, LATERAL (
  SELECT {ORDER_TIME.replace("{number}", "n")} AS entered) t;
INSERT INTO sale_line (id, sale, type, product, unit, quantity, unit_price)
SELECT n, 1 + n / 5, 'line', 1 + (random() ^ 2 * 9999)::int, 1, 1 + n % 19,
  (n % 5000 / 100.0)::numeric(9, 2)
FROM generate_series(0, {{lines}} - 1) n
"""
SOURCES = {
    "table": {"queries": {"orders": "SELECT * FROM order_line WHERE ordered_at >= :since"}},
    "tryton": {"profile": "tryton"},
}


def create_erp_database(server, kind, line_count):
    url = server.create_database()
    if kind == "tryton":
        restore_database(url)
    script = TRYTON_SCRIPT if kind == "tryton" else TABLE_SCRIPT
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("SELECT setseed(0)")
        connection.execute(script.format(lines=line_count))
        connection.execute("VACUUM ANALYZE")
    return url


def measure_call(postmaster, function):
    """Return the result of `function`, its elapsed seconds and its CPU seconds."""

    def get_cpu_seconds():
        # A backend's time is added to the postmaster's when it exits.
        wait_until(lambda: not any("test_" in " ".join(p.cmdline()) for p in postmaster.children()))
        return time.process_time() + sum(postmaster.cpu_times()[:4])

    cpu_before, start = get_cpu_seconds(), time.perf_counter()
    result = function()
    return result, (time.perf_counter() - start, get_cpu_seconds() - cpu_before)


def measure_round(postmaster, source, line_count, directory):
    settings, times = (
        Settings(home=directory / "synced", store_url=None, sources={"erp": source}),
        {},
    )
    (exports := directory / "exports").mkdir()
    with Store(settings) as store:
        for name in ("sync", "repeat"):
            report, times[name] = measure_call(
                postmaster, lambda: sync_source(store, settings, "erp", SyncOptions())
            )
        assert not any(table.changed_count for table in report.tables.values())
        with store.begin_read() as transaction:
            assert transaction.count_rows(ORDERS) == line_count
            for name in report.tables:
                rows = transaction.read_rows(TABLES[name])
                if len(rows):
                    with (exports / f"{name}.csv").open("wb") as file:
                        write_csv(rows.select(each for each in rows if each.count()), file)
    settings = Settings(home=directory / "imported", store_url=None)
    with Store(settings) as store:
        _, times["import"] = measure_call(
            postmaster, lambda: import_paths(store, settings, [exports])
        )
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--lines", type=int, default=1_000_000, help="a multiple of 5")
    parser.add_argument("--source", choices=SOURCES, default="table")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with start_postgres() as server:
        url = create_erp_database(server, arguments.source, arguments.lines)
        process_id = (server.directory / "data" / "postmaster.pid").read_text().split()[0]
        postmaster, rounds = psutil.Process(int(process_id)), []
        source = {"url": url, **SOURCES[arguments.source]}
        for _ in range(arguments.rounds):
            with tempfile.TemporaryDirectory() as directory:
                rounds.append(measure_round(postmaster, source, arguments.lines, Path(directory)))
    for index, clock in enumerate(("elapsed", "CPU")):
        medians = {
            name: statistics.median(each[name][index] for each in rounds) for name in rounds[0]
        }
        imported, synced, repeated = (medians[name] for name in ("import", "sync", "repeat"))
        print(
            f"{clock:8} import {imported:.2f} s, "
            f"sync {synced:.2f} s ({synced / imported:.2f}× the import), "
            f"repeat {repeated:.2f} s ({repeated / synced:.3f}× the sync)"
        )


if __name__ == "__main__":
    main()
