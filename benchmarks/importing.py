"""Times the import of order lines, beside Polars reading the file plus the database's bulk load.

    python -m benchmarks.importing [--lines N] [--orders FILE.csv] [--postgres URL]

The baselines skip validation, commit as durably as the store, and load a table with no key or
index. On PostgreSQL, one also loads the store's own table, and one builds indexes after loading.
"""

import argparse
import sqlite3
import statistics
import tempfile
import time
import uuid
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from canship.core.importer.pipeline import import_paths
from canship.core.settings import Settings
from canship.core.store import Store
from canship.core.tables import ORDERS

ROWS_PER_STATEMENT = 500
INDEX_STATEMENTS = [
    f"CREATE INDEX ON late ({column} text_pattern_ops)" for column in ("order_id", "customer_id")
]


def write_orders(path, line_count, seed=0):
    """Write orders of five lines on average, over two years, from 100,000 customers and SKUs."""
    rng = np.random.default_rng(seed)
    order_index = np.cumsum(rng.random(line_count) < 0.2)
    order_count = order_index[-1] + 1
    seconds = np.sort(rng.integers(0, 730 * 86_400, order_count))
    sku = (rng.random(line_count) ** 2 * 100_000).astype(int)
    pl.DataFrame(
        {
            "order_id": order_index + 1_000_000,
            "customer_id": rng.integers(0, 100_000, order_count)[order_index],
            "sku": sku,
            "quantity": rng.geometric(0.1, line_count),
            "ordered_at": np.datetime64("2023-01-01", "ms") + seconds[order_index] * 1000,
            "unit_price": rng.integers(10, 50_000, 100_000)[sku] / 100,
        }
    ).with_columns(
        order_id=pl.format("SO{}", "order_id"),
        customer_id=pl.format("C{}", "customer_id"),
        sku=pl.format("P-{}", "sku"),
    ).write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S")


def time_sqlite_load(path, home, rows_per_statement):
    with closing(sqlite3.connect(home / "peer.db")) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA cache_size = -65536")
        start = time.perf_counter()
        rows = pl.read_csv(path, infer_schema=False)
        connection.execute(f"CREATE TABLE orders ({', '.join(rows.columns)})")
        placeholders = f"({', '.join('?' * rows.width)})"
        if rows_per_statement == 1:
            connection.executemany(f"INSERT INTO orders VALUES {placeholders}", rows.iter_rows())
        else:
            for batch in rows.iter_slices(rows_per_statement):
                values = list(chain.from_iterable(batch.rows()))
                connection.execute(
                    f"INSERT INTO orders VALUES {','.join([placeholders] * len(batch))}", values
                )
        connection.commit()
        return time.perf_counter() - start


def time_postgres_copy(path, url, table, index_statements=()):
    import psycopg

    with psycopg.connect(url) as connection, connection.cursor() as cursor:
        start = time.perf_counter()
        rows = pl.read_csv(path, infer_schema=False)
        cursor.execute(f"CREATE TABLE IF NOT EXISTS {table} ({' text, '.join(rows.columns)} text)")
        with cursor.copy(
            f"COPY {table} ({', '.join(rows.columns)}) FROM STDIN (FORMAT csv)"
        ) as copy:
            for batch in rows.iter_slices(20_000):
                copy.write(batch.write_csv(include_header=False))
        for statement in index_statements:
            cursor.execute(statement)
        connection.commit()
        return time.perf_counter() - start


def time_import(path, home, url):
    settings = Settings(home=home, store_url=url)
    with Store(settings) as store:
        start = time.perf_counter()
        report = import_paths(store, settings, [path])
        seconds = time.perf_counter() - start
        with store.begin_read() as transaction:
            assert transaction.count_rows(ORDERS) == report.sources[0].row_count > 0
    return seconds


@contextmanager
def create_temporary_database(server_url):
    if server_url is None:
        yield None
        return
    import psycopg

    name = f"benchmark_{uuid.uuid4().hex}"
    with psycopg.connect(server_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        try:
            yield f"{server_url.rpartition('/')[0]}/{name}"
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


def measure_round(path, server_url):
    with tempfile.TemporaryDirectory() as directory, create_temporary_database(server_url) as url:
        homes = [Path(tempfile.mkdtemp(dir=directory)) for _ in range(3)]
        if url:
            with create_temporary_database(server_url) as peer_url:
                Store(Settings(store_url=peer_url)).close()
                baselines = {
                    "Polars + COPY, bare table": time_postgres_copy(path, peer_url, "bare"),
                    "Polars + COPY, then indexes": time_postgres_copy(
                        path, peer_url, "late", INDEX_STATEMENTS
                    ),
                    "Polars + COPY, same table": time_postgres_copy(path, peer_url, "orders"),
                }
        else:
            baselines = {
                "Polars + executemany": time_sqlite_load(path, homes[0], 1),
                "Polars + many-row INSERT": time_sqlite_load(path, homes[1], ROWS_PER_STATEMENT),
            }
        return {**baselines, "canship import": time_import(path, homes[2], url)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--lines", type=int, default=1_000_000, help="line count to generate")
    parser.add_argument("--orders", type=Path, help="a CSV file to load instead")
    parser.add_argument("--postgres", metavar="URL", help="a server for temporary databases")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        path = arguments.orders or Path(directory) / "orders.csv"
        if not arguments.orders:
            write_orders(path, arguments.lines)
        rounds = [measure_round(path, arguments.postgres) for _ in range(arguments.rounds)]
    medians = {name: statistics.median(times[name] for times in rounds) for name in rounds[0]}
    for name, seconds in medians.items():
        print(
            f"{name:28}{seconds:6.2f} s   canship takes {medians['canship import'] / seconds:.2f}×"
        )


if __name__ == "__main__":
    main()
