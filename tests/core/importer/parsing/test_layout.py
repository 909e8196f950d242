import pytest

from tests.support.importing import ORDERS_HEADER

STOCK = ["A,5", "B,7"]


def test_new_order_does_not_inherit_customer(importer):
    importer.import_tables(
        orders="""
        ID,Customer,Date,Status,Item Code (Items),Quantity (Items)
        SO-1,Acme,2026-03-14,Canceled,A,1
        ,,,,B,2
        SO-2,,2026-03-15,,C,3
        ,,,,D,4
        SO-2,,,,E,5
        """
    )
    assert importer.read_rows("orders", f"{ORDERS_HEADER},status") == [
        "SO-1,Acme,A,1,2026-03-14,cancelled",
        "SO-1,Acme,B,2,2026-03-14,cancelled",
        "SO-2,,C,3,2026-03-15,",
        "SO-2,,D,4,2026-03-15,",
        "SO-2,,E,5,2026-03-15,",
    ]


def test_continuation_line_does_not_inherit_line_status(importer):
    lines = "1,C,A,1,2026-03-14,cancelled\n,,B,1,,\n,,C,1,,open"
    importer.import_tables(orders=f"{ORDERS_HEADER},status\n{lines}")
    assert importer.read_rows("orders", "sku,status") == ["A,cancelled", "B,", "C,open"]
    headers = importer.write_file("heads.csv", "order_id,customer_id,ordered_at\n1,C,2026-03-14")
    lines = "order_id,sku,quantity,status\n1,A,1,cancelled\n1,B,1,"
    importer.import_tables(orders=lines, join=headers, replace=True)
    assert importer.read_rows("orders", "sku,status") == ["A,cancelled", "B,"]


@pytest.mark.parametrize(
    ("line", "expected_error"),
    [
        ("2,,B,1,", "column ordered_at: missing value"),
        (",C,B,1,2026-03-15", "column order_id: missing value"),
        ("2,C,,1,2026-03-15", "column sku: missing value"),
        ("2,Total SA,B,1,", "column ordered_at: missing value"),
    ],
)
def test_incomplete_order_line_is_rejected(importer, line, expected_error):
    message = importer.get_error(orders=f"{ORDERS_HEADER}\n1,C,A,1,2026-03-14\n{line}\n")
    assert f"row 3, {expected_error}" in message


def test_last_holiday_after_empty_row_is_not_skipped_as_note(importer):
    importer.import_tables(holidays="day,site\n01 Jan 2026,X\n,\n25 Dec 2026,\nPrinted on Monday")
    assert importer.read_rows("holidays", "day") == ["2026-01-01", "2026-12-25"]


def test_unknown_line_type_is_rejected(importer):
    header = "Document No.,Sell-to Customer No.,Type,No.,Quantity,Order Date"
    assert "row 3, column `Type`: unknown value 'Vara'" in importer.get_error(
        orders=f"{header}\n1,C,Item,A,1,20260314\n1,C,Vara,B,1,20260314"
    )


@pytest.mark.parametrize(
    ("text", "expected_skipped"),
    [
        ("Stock, as of today\n\nSKU,On Hand\nA,5\nB,7", {"above the header": 2}),
        ("sep=;\rsku;on_hand\rA;5\r;\r  \rB;7\r", {"above the header": 1, "empty": 2}),
        ("sku,on_hand\nA,5\nsku,on_hand\nB,7\nTotal,12\n", {"repeated header": 1, "total": 1}),
        ("sku,on_hand\nA,5\nB,7\n,12\n", {"total": 1}),
        ("sku,on_hand\nA,5\nTOTAL,5\nB,7\n", {"total": 1}),
        ("sku,on_hand\n---,---\nA,5\nB,7\n(2 rows affected)\n", {"ruled line": 1, "note": 1}),
        ("|sku|on_hand|\n|A  |     5 |\n|B  |     7 |\n|*  |    12 |\n", {"total": 1}),
        ('sku, on_hand\n "A" , "5"\nB ,7\n', {}),
        ("sku,on_hand\nA,5,\nB,7,\n", {}),
        ("sku,on_hand,\nA,5\nB,7\n", {}),
        ("sku,on_hand,\nA,5,\nB,7,recount\n", {}),
        ("on_hand,sku\n5,A\n7,B\n12,TOTAL\n", {"total": 1}),
        ("sku,on_hand\nA,5\nTotal,5\nB,7\nTotal,7\nTotal,12\n", {"total": 3}),
        ("sku,on_hand\nA,5\nB,7\nGrand total,12\n", {"total": 1}),
        ("sku,on_hand,note\nA,5,\nB,7,counted\nPrinted on Monday", {"note": 1}),
        ('sku,note,on_hand\nA,12" pipe,5\nB,"two\n\nlines, and ""more""",7\n', {}),
        ("sku;note;on_hand\nA;a,b,c,d,e;5\nB;a,b,c,d,e;7\n", {}),
    ],
)
def test_non_data_rows_are_skipped_and_counted(importer, text, expected_skipped):
    (report,) = importer.import_tables(stock=text.encode()).sources
    assert importer.read_rows("stock", "sku,on_hand") == STOCK
    assert report.skipped == expected_skipped


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("sku,on_hand\nA,5\nB,1,200\n", "row 3, after column on_hand: more cells"),
        ("sku,on_hand,\nA,5\nB,1,200\n", "row 3, after column on_hand: more cells"),
        ("sku,on_hand,\nA,5,\nB,1,200\n", "row 3, after column on_hand"),
        ("sku,on_hand,\nA,5,\nB,1,200\nC,7,\n", "row 3, after column on_hand"),
        ("sku,on_hand,\nB,1,5\n", "row 2, after column on_hand"),
        ("sku,on_hand,\nA,1,300,\nB,1,200,\n", "row 2, after column on_hand"),
        ("sku,on_hand,site,\nA,5,X\nB,1,200,X\n", "row 3, after column site"),
        ("sku,on_hand,site\nA,1,300,\nB,1,200,\n", "row 2, after column site"),
        ("sku,on_hand,note,safety_stock\nA,5,a\nb,2\nB,7,c,1", "row 2, after cell 3: row appears"),
        ("sku,on_hand\nA,5\nB,7\nTOTAL,3\n", "row 4, column sku: total label 'TOTAL'"),
        ("sku,on_hand\nA,5\nTOTAL,3\nTOTAL,2\n", "row 4, column sku: total label 'TOTAL'"),
        ("sku,on_hand,safety_stock\nA,5,\nB,1,200,\n", "row 3, after column safety_stock"),
        ('sku,on_hand,note\nA,5,"x\ny,z"\nB,1,200,\n', "row 3, after column note"),
        ('sku,on_hand\nA,5\n"B,7\nC,8\n', "row 3: unterminated quoted cell"),
        ("sku,on_hand\nA,5\nB,7\n,11\n", "row 4, column sku: missing value"),
        ("sku,on_hand\nA,5\nPART B,\n", "row 3, column on_hand: missing value"),
        ("sku,on_hand,On Hand\nA,5,6\n", "2 columns are named 'on_hand'"),
        ("sku,on_hand\nA\0,5\n", "row 2, column sku"),
        ("\n \n", "is empty"),
    ],
)
def test_malformed_layout_is_rejected(importer, text, expected_error):
    assert expected_error in importer.get_error(stock=text.encode())
