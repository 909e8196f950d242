import pytest
import sqlalchemy as sa

from canship.core.store.schema import SQL_TABLES
from tests.support.importing import ORDERS_HEADER, Importer


@pytest.fixture
def importer(any_store, tmp_path):
    return Importer(any_store, tmp_path)


def format_orders_csv(*lines, columns="order_id,sku,quantity"):
    return f"customer_id,ordered_at,{columns}\n" + "".join(
        f"C,2026-03-14,{line}\n" for line in lines
    )


def test_absent_column_keeps_values_and_empty_cell_clears_value(importer):
    importer.import_tables(items="sku,name,price\nA,Seal,2\nB,Bolt,3\nC,Nut,4\n")
    importer.import_tables(items="sku,price\nA,\nB,5\nD,6\n")
    assert sorted(importer.read_rows("items", "sku,name,price")) == [
        "A,Seal,",
        "B,Bolt,5",
        "C,Nut,4",
        "D,,6",
    ]
    importer.import_tables(items="sku,price\nA,1\n", replace=True)
    assert importer.read_rows("items", "sku,name,price") == ["A,,1"]
    importer.import_tables(items="sku\n", replace=True)
    assert importer.read_rows("items", "sku") == []


def test_overlapping_exports_do_not_duplicate_rows(importer):
    lines = ["1,A,1", "1,A,1", "2,A,2", "2,B,3", "3,A,4"]
    first, second = (
        importer.write_file("a.csv", format_orders_csv(*lines[:4])),
        importer.write_file("b.csv", format_orders_csv(*lines[2:])),
    )
    for paths in ([first], [second], [first, second], [first, second, first]):
        importer.import_paths(*paths)
    assert importer.read_rows("orders", "order_id,sku,quantity") == lines
    importer.import_paths(first, second, replace=True)
    assert importer.read_rows("orders", "order_id,sku,quantity") == lines


def test_unchanged_import_keeps_revision(importer):
    importer.import_tables(orders=format_orders_csv("1,A,1"), items="sku,name\nA,Seal\n")
    revision = importer.get_revision()
    importer.import_tables(orders=format_orders_csv("1,A,1"), items="sku\nA\n")
    assert importer.get_revision() == revision


def test_order_lines_match_by_line_id_then_sku(importer):
    columns = "order_id,line_id,sku,quantity"
    importer.import_tables(
        orders=format_orders_csv("1,A,1,7", "1,A,2,8", columns="order_id,sku,quantity,unit_price")
    )
    importer.import_tables(orders=format_orders_csv("1,10,A,1", "1,20,A,2", columns=columns))
    importer.import_tables(orders=format_orders_csv("1,20,B,5", "1,30,A,3", columns=columns))
    selected = f"{columns},unit_price"
    assert importer.read_rows("orders", selected) == ["1,10,A,1,7", "1,20,B,5,8", "1,30,A,3,"]
    importer.import_tables(orders=format_orders_csv("1,A,9"))
    assert importer.read_rows("orders", selected) == ["1,20,B,5,8", "1,10,A,9,7"]


def test_bom_is_replaced_per_parent_and_site(importer):
    importer.import_tables(
        bom="parent_sku,component_sku,quantity,site,scrap_rate\nP,A,1,,0.1\nP,B,1,,0.2\nP,A,7,X,\n"
    )
    importer.import_tables(bom="parent_sku,component_sku,quantity\nP,C,3\nP,B,2\n")
    assert importer.read_rows("bom", "component_sku,quantity,site,scrap_rate") == [
        "A,7,X,",
        "C,3,,",
        "B,2,,0.2",
    ]


def test_merge_matches_date_and_timestamp_keys(importer):
    events = "customer_id,sku,kind,occurred_at,value\nC,A,rate,2026-03-14 09:00:00.5,{}\n"
    importer.import_tables(holidays="day\n2026-12-25\n", events=events.format(1))
    report = importer.import_tables(
        holidays="day\n25.12.2026\n25.12.2026\n", events=events.format(5)
    )
    assert importer.read_rows("holidays", "day") == ["2026-12-25"]
    assert importer.read_rows("events", "value") == ["5"]
    assert (report.sources[0].row_count, report.sources[0].skipped) == (1, {"repeated later": 1})


def test_change_log_records_old_and_new_customer(importer):
    importer.import_tables(orders=f"{ORDERS_HEADER}\n1,C1,A,1,2026-03-14\n2,C3,A,1,2026-03-14\n")
    revision = importer.get_revision()
    importer.import_tables(orders=f"{ORDERS_HEADER}\n1,C2,A,1,2026-03-14\n", items="sku\nA\n")
    with importer.store.begin_read() as transaction:
        assert transaction.read_changes(revision).keys_by_topic == {
            "orders": {"C1", "C2"},
            "items": {"A"},
        }


def test_large_import_merges_rows_and_keeps_indexes(importer):
    importer.import_tables(orders=format_orders_csv("0,A,5", "x,A,6"))
    importer.import_tables(
        orders=format_orders_csv(*(f"{number},A,1" for number in range(100_001)))
    )
    assert importer.read_frame("orders")["quantity"].value_counts(sort=True).rows() == [
        ("1", 100_001),
        ("6", 1),
    ]
    with importer.store.begin_read() as transaction:
        indexes = sa.inspect(transaction.connection).get_indexes("orders")
    assert len(indexes) == len(SQL_TABLES["orders"].indexes) > 0


def test_event_replaces_only_same_timestamp(importer):
    header = "customer_id,sku,kind,occurred_at,value"
    importer.import_tables(events=f"{header}\nC,A,rate,2026-03-13 23:59,1\nC,A,rate,2026-03-14,2")
    importer.import_tables(events=f"{header}\nC,A,rate,2026-03-14,5")
    assert importer.read_rows("events", "value") == ["1", "5"]
