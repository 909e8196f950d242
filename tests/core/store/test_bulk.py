import polars as pl
import pytest
import sqlalchemy as sa

from canship.core.store import bulk
from canship.core.tables import ITEMS, ORDERS

ROWS = pl.DataFrame({"order_id": ["3", "1", "2"], "sku": ["A", 'B,"', ""]})


@pytest.fixture(autouse=True)
def low_reindex_threshold(monkeypatch):
    monkeypatch.setattr(bulk, "MIN_REINDEX_ROW_COUNT", 3)


def read_keys_and_indexes(store):
    with store.begin_read() as transaction:
        inspector = sa.inspect(transaction.connection)
        indexes = {
            index["name"]: index["column_names"] for index in inspector.get_indexes("orders")
        }
        return inspector.get_pk_constraint("orders"), indexes


def read_orders(store):
    with store.begin_read() as transaction:
        return transaction.read_rows(ORDERS, columns=ROWS.columns)


def test_bulk_load_preserves_row_order_and_indexes(any_store):
    expected = read_keys_and_indexes(any_store)
    for _ in range(2):
        with any_store.begin_write() as transaction:
            transaction.insert_rows(ORDERS, ROWS)
    assert read_orders(any_store).equals(pl.concat([ROWS, ROWS]))
    assert read_keys_and_indexes(any_store) == expected


def test_query_plan_uses_rebuilt_index(any_store):
    with any_store.begin_write() as transaction:
        transaction.insert_rows(ORDERS, pl.DataFrame({"order_id": map(str, range(5_000))}))
        connection = transaction.connection
        explain = "EXPLAIN QUERY PLAN" if connection.dialect.name == "sqlite" else "EXPLAIN"
        plan = connection.exec_driver_sql(
            f"{explain} SELECT * FROM orders WHERE order_id IN ('1', '2')"
        )
        assert "ix_orders_order_id" in str(plan.all())


@pytest.mark.parametrize("names", [["name"], ["sku", "name"]])
def test_special_text_round_trips(any_store, names):
    texts = ["a", "\\.", "", None, "\\N", "NULL", "b\rc", "d\n\\.\ne", " f ", "ü\t,"]
    rows = pl.DataFrame(dict.fromkeys(names, texts))
    with any_store.begin_write() as transaction:
        for _ in range(2):  # The second time, the table is not empty.
            transaction.insert_rows(ITEMS, rows)
        assert transaction.read_rows(ITEMS, columns=names).equals(pl.concat([rows, rows]))


def test_bulk_load_and_readers_do_not_block_each_other(any_store):
    with any_store.begin_read() as reader:
        assert reader.count_rows(ORDERS) == 0
        with any_store.begin_write() as transaction:
            transaction.insert_rows(ORDERS, ROWS)
        assert reader.count_rows(ORDERS) == 0
    with any_store.begin_write() as transaction:
        transaction.delete_rows(ORDERS)
        transaction.insert_rows(ORDERS, ROWS.reverse())
        assert read_orders(any_store).equals(ROWS)
