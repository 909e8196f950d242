import pytest

from tests.support.importing import ORDERS_HEADER

STOCK = ["A,5", "B,7"]


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("sku,name,price\nA,Nut,1\nB,Big\nbolt,5\n", 3),
        ("sku,name,price\nB,Big\n\nsteel\nbolt,5\nA,Nut,1\n", 2),
        ("sku,name,category,price\nA,Nut,Small,1\nB,Big\nbolt,Large\nparts,5\n", 3),
        ("sku,name,price,\nA,Nut,1,\nB,Big\nbolt,5,\nC,Pin\nD,Cap,,\n", 3),
        ("sku,price,name\nA,1,Nut\nB,5,Big\nbolt\nC,2,Pin\n", 4),
        ("sku,name\nA,Nut\nB,Big\nsteel bolt", 4),
        ("sku,name,\nA,Nut,\nB,Big\nbolt,\n", 3),
        ("name,sku\nNut,A\nBig\nbolt,B\n", 3),
        ("sku,remark\nA,two\nlines\nB,\n", 3),
        ("sku,name,price\nA1,Nut,1\nA2,Bolt\nM8,5\nA3,Pin,2\n", 3),
    ],
)
def test_unquoted_line_break_is_rejected(importer, text, row):
    message = importer.get_error(items=text)
    assert f"csv, row {row}, after cell" in message.partition("\n")[0]
    assert "split by an unquoted line break" in message


@pytest.mark.parametrize(
    "rows",
    [
        "A,Nut,1 B,Bolt C,Pin,2",
        "A,Nut B,Bolt C,Pin",
        "A,Nut,1 B C,Pin,2",
        "A,Nut B,Bolt C,Pin,2 D,Cap E,Cup,3",
        "A1,Nut,1 A2,Bolt A3,Pin A4,Cap,2",
        "A1,Nut A2,Bolt",
    ],
)
def test_short_rows_are_padded_with_nulls(importer, rows):
    importer.import_tables(items="\n".join(["sku,name,price", *rows.split()]))
    assert [
        row.rstrip(",") for row in importer.read_rows("items", "sku,name,price")
    ] == rows.split()


def test_single_date_cell_is_not_row_fragment(importer):
    importer.import_tables(holidays="day,name\n2026-12-25,Christmas\n2026-12-26\n")
    assert importer.read_rows("holidays", "day") == ["2026-12-25", "2026-12-26"]


def test_untitled_numeric_column_is_ignored(importer):
    importer.import_tables(stock="sku,on_hand,\nA,5,10.50\nB,7,21\nC,1,300\n\n")
    assert importer.read_rows("stock", "sku,on_hand") == [*STOCK, "C,1"]


def test_split_order_line_is_not_skipped_as_note(importer):
    header = "order_id,status,customer_id,ordered_at,sku,quantity"
    lines = "1,open,C,2026-03-14,A,1\n2,in\nwork,C,2026-03-14,B,2"
    assert "row 3, after cell 2" in importer.get_error(orders=f"{header}\n{lines}")
    importer.import_tables(orders=f"{ORDERS_HEADER},remark\n1,C,A,1,2026-03-14,call\nfirst\n")
    assert importer.read_rows("orders", "order_id,sku") == ["1,A"]
