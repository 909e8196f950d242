import random

import pytest

from canship.core.errors import InvalidInputError
from tests.support.importing import ORDERS_HEADER

DAY = "2026-03-14"
RECEIPTS_HEADER = "sku,quantity,due_on,vendor"


def format_csv(rows):
    return rows.replace("|", "\n")


def import_rows(importer, table, rows, columns="sku", **options):
    importer.import_tables(**{table: format_csv(rows)}, **options)
    return "|".join(importer.read_rows(table, columns))


@pytest.mark.parametrize(
    ("table", "rows", "expected_skus"),
    [
        ("stock", "sku,bin,on_hand|A,1,5|,Total,99", "A"),
        ("stock", "sku,on_hand,site|A,1,N|,3,N Total|B,4,S|,9,Summe Lager S", "A|B"),
        ("stock", "sku,on_hand|A,5|Grand total,", "A"),
        ("reviews", "sku,text,rating|A,,5|Sum of all rows", "A"),
        ("items", "sku,category,price|A,Nuts,5|,Nuts Total,5", "A"),
        ("receipts", f"{RECEIPTS_HEADER}|A,5,{DAY},X|A,9,,Subtotal|Total for May,9,,", "A"),
        ("orders", f"{ORDERS_HEADER}|1,C,A,1,{DAY}|1 Total,C,,7,|,,,7,{DAY} Total", "A"),
        ("orders", f"{ORDERS_HEADER}|1,C,A,1,{DAY}|,C Total,,7,|,,Total,9,|Total 2,,,2,", "A"),
    ],
)
def test_labelled_row_missing_required_cell_is_dropped(importer, table, rows, expected_skus):
    assert import_rows(importer, table, rows) == expected_skus


@pytest.mark.parametrize("items", ["sku", "sku\nA\nB"])
@pytest.mark.parametrize(
    ("rows", "expected_amounts"),
    [
        ("sku,bin,on_hand|B,1,1|A,1,5|A,2,7|A,Subtotal,12", "1|5|7"),
        ("sku,bin,on_hand|A,1,5|A,Subtotal,5|A,2,7|A,Subtotal,7|A,Total,12|B,1,1", "5|7|1"),
        ("sku,bin,on_hand|A,1,5|A,2,7|A,Total of all bins,12|B,1,1|B,Total B,1", "5|7|1"),
        (";Material;Batch;Unrestricted|;A;1;5|;A;2;7|*;A;;12|;B;1;1|*;B;;1|**;;;13", "5|7|1"),
        ("sku,on_hand|A,5|A,7|A Total,12|B,1|B Total,1|Grand Total,13", "5|7|1"),
        ("sku,on_hand|A,5|Subtotal,5|Total,5|B,1|Subtotal,1|A,2|Subtotal,2|Total,3", "5|1|2"),
        ("sku,on_hand,site|A,5,N|B,7,N|A,1,S|B,2,S|Total:,3,S", "5|7|1|2"),
        ("sku;on_hand|A;1.000,1|B;0,2|TOTAL;1.000,3", "1000.1|0.2"),
    ],
)
def test_labelled_row_equal_to_group_sum_is_dropped(importer, rows, expected_amounts, items):
    assert import_rows(importer, "stock", rows, "on_hand", items=items) == expected_amounts


def test_total_labels_match_in_common_languages(importer):
    text = (
        "Sub-total|SUB TOTAL|Sous-total|Total général|Zwischensumme|Gesamtergebnis|Summe:|Subtotale"
        "|Totale complessivo|Subtotaal|Eindtotaal|Total geral|Suma|Razem|Delsumma|Yhteensä|I alt"
        "|Celkem|Összesen|Ara toplam|Итого|小计|合計|소계|** Total **|Lagersumme"
    )
    labels = text.split("|")
    groups = (f"S{i},1,5|S{i},2,7|S{i},{label},12" for i, label in enumerate(labels))
    rows = "|".join(["sku,bin,on_hand", *groups])
    assert import_rows(importer, "stock", rows, "on_hand").split("|") == ["5", "7"] * len(labels)


@pytest.mark.parametrize(
    ("table", "rows", "expected_location"),
    [
        (
            "stock",
            "sku,bin,on_hand|A,1,5|A,2,7|A,Subtotal,13",
            "row 4, column bin: total label 'Subtotal'",
        ),
        ("stock", "sku,on_hand,|A,5,|A,6,Summe", "row 3, column 3: total label 'Summe'"),
        ("stock", "sku,on_hand|A Total,3|A,1|A,2", "row 2, column sku: total label 'A Total'"),
        (
            "stock",
            "sku,on_hand|A,5|B,7|Grand total,99",
            "row 4, column sku: total label 'Grand total'",
        ),
        ("stock", "sku,on_hand|A,5|TOTAL 0W20,5", "row 3, column sku: total label 'TOTAL 0W20'"),
        ("stock", "sku,text,on_hand|A,Nut,5|B,Pin,7|P,Colgate Total,12", "row 4, column text"),
        ("items", "sku,price|A,5|Grand Total,9", "row 3, column sku: total label 'Grand Total'"),
        ("receipts", f"{RECEIPTS_HEADER}|A,5,{DAY},X|A,5,2026-03-15,Total", "row 3, column vendor"),
        ("orders", f"{ORDERS_HEADER}|1,C,A,1,{DAY}|1,C,Total,4,{DAY}", "row 3, column sku"),
        ("orders", f"{ORDERS_HEADER}|1,C,A,1,{DAY}|,,TOTAL 5W30,4,", "row 3, column sku"),
    ],
)
def test_unclassified_labelled_row_is_rejected(importer, table, rows, expected_location):
    importer.import_tables(items="sku\nA")
    message = importer.get_error(**{table: format_csv(rows)})
    assert expected_location in message
    assert "--total-rows" in message


@pytest.mark.parametrize(("action", "expected"), [("keep", "A|TOTAL 0W20"), ("drop", "A")])
def test_total_rows_option_affects_only_unclassified_rows(importer, action, expected):
    rows = "sku,on_hand|A,5|A Total,5|TOTAL 0W20,3|,Total"
    assert import_rows(importer, "stock", rows, total_rows=action) == expected


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize(
    ("table", "rows", "expected_skus"),
    [
        ("stock", "sku,on_hand|A,1|B,2|TOTAL 0W20,3", "A|B|TOTAL 0W20"),
        ("stock", "sku,text,on_hand|P,Colgate Total,5|P,Colgate Total,5", "P|P"),
        ("stock", "sku,brand,on_hand|A,Acme,5|P,Total,5", "A|P"),
        ("stock", "sku,on_hand|A,5|TOTAL,5|B,7|TOTAL,17", "A|TOTAL|B"),
        ("stock", "sku,text,on_hand|A,Nut,5|B,Pin,7|TOTAL,Motor oil,12", "A|B|TOTAL"),
        ("orders", f"{ORDERS_HEADER}|1,C,A,1,{DAY}|,,B,2,|,,TOTAL,3,", "A|B|TOTAL"),
    ],
)
def test_labelled_sku_listed_in_items_is_kept(importer, table, rows, expected_skus, is_stored):
    tables = {table: format_csv(rows), "items": "sku\nP\nTOTAL\nTOTAL 0W20"}
    if is_stored:
        importer.import_tables(items=tables.pop("items"))
    importer.import_tables(**tables)
    assert "|".join(importer.read_rows(table, "sku")) == expected_skus


def test_replaced_items_do_not_exempt_labels(importer):
    importer.import_tables(items="sku\nTOTAL")
    message = importer.get_error(items="sku\nA", stock="sku,on_hand\nTOTAL,3", replace=True)
    assert "total label 'TOTAL'" in message


@pytest.mark.parametrize(
    ("table", "rows"),
    [
        ("items", "sku,name,price|A,Nut,5|P,Colgate Total,5|Q,Total,10|TOTAL,Motor oil,20"),
        ("items", "sku|GEL|GEL TOTAL|TOTAL 0W20|SUM"),
        ("customers", "customer_id,name|C1,Total|TOTAL,Total SA|Total Energies,"),
        ("orders", f"{ORDERS_HEADER}|1,C,A,1,{DAY}|2,Total,A,1,{DAY}|,,B,1,|3,Total SA,A,3,{DAY}"),
        ("orders", f"{ORDERS_HEADER},buyer|1,C,A,1,{DAY},Acme|2,D,A,1,{DAY},Total"),
        ("orders", f"{ORDERS_HEADER},text|1,C,TOTAL 0W20,1,{DAY},Oil|,,P,1,,Colgate Total"),
        ("demand", f"sku,quantity,due_on,buyer|A,5,{DAY},Acme|A,5,{DAY},Total Energies"),
        ("reviews", "sku,text|A,Total rubbish|A,Result|B,Good result"),
        ("restrictions", "sku,kind,customer_id|A,blocked_for,C|A,blocked_for,Total"),
        ("allocations", f"sku,from_day,to_day,quantity,customer_id|A,{DAY},{DAY},5,Total"),
        ("bom", "parent_sku,component_sku,quantity,text|K,A,1,Nut|K,P,1,Colgate Total"),
        ("stock", "sku,text,on_hand|TOTALIZER,Summer tyre,5|B,Consumer,5"),
    ],
)
def test_name_containing_label_is_kept(importer, table, rows):
    importer.import_tables(**{table: format_csv(rows)})
    assert len(importer.read_frame(table)) == rows.count("|")


@pytest.mark.parametrize(
    ("table", "rows"),
    [
        ("orders", f"{ORDERS_HEADER},text|1,C,A,1,{DAY},|1,C,A,2,{DAY},|1,C,A,3,{DAY},Subtotal"),
        ("orders", f"{ORDERS_HEADER}|1,C,A,1,{DAY}|,,B,2,|,,Total for 1,3,"),
        ("receipts", f"{RECEIPTS_HEADER}|A,1,{DAY},X|A,2,{DAY},Y|A,3,{DAY},Total A"),
    ],
)
def test_subtotal_in_dated_table_is_dropped(importer, table, rows):
    assert import_rows(importer, table, rows, "quantity") == "1|2"


def test_total_of_joined_order_lines_is_dropped(importer):
    headers = importer.write_file(
        "headers.csv", f"order_id,customer_id,ordered_at\nORDER-1,C,{DAY}"
    )
    rows = "order_id,sku,quantity|ORDER-1,A,1|ORDER-1,B,3|ORDER-1,Total,4"
    assert import_rows(importer, "orders", rows, join=headers) == "A|B"


def test_random_report_round_trips_unless_subtotal_mismatches(importer):
    rng = random.Random(0)
    skus = ["A", "B", "GEL", "GEL TOTAL", "TOTAL", "TOTAL 5W30"]
    importer.import_tables(items="\n".join(["sku", *skus]))
    for _ in range(30):
        template = rng.choice(["{} Total,,,{}", "{},,Subtotal,{}", "Summe,,,{1}"])
        error = rng.choice([0, 0, 10_000])
        lines, expected = ["sku,description,bin,on_hand"], []
        for sku in rng.sample(skus, rng.randint(1, 5)):
            amounts = rng.choices([0, 1, 2, 5, 317], k=rng.randint(1, 3))
            lines += [f"{sku},Thing,{i},{amount}" for i, amount in enumerate(amounts)]
            lines.append(template.format(sku, sum(amounts) + error))
            expected += [f"{sku},{amount}" for amount in amounts]
        if error:
            with pytest.raises(InvalidInputError, match="total label"):
                importer.import_tables(stock="\n".join(lines))
        else:
            importer.import_tables(stock="\n".join(lines))
            assert sorted(importer.read_rows("stock", "sku,on_hand")) == sorted(expected), lines


NOTES_HEADER = "sku,quantity,due_on,note"


def format_receipts(rows):
    """Insert the date into rows of "sku,quantity,note"."""
    cells = (row.split(",") for row in rows.split("|"))
    return "|".join([NOTES_HEADER, *(f"{sku},{n},{DAY},{note}" for sku, n, note in cells)])


@pytest.mark.parametrize(
    ("table", "rows", "expected_amounts"),
    [
        ("receipts", format_receipts("A,5,|A,7,|A,12,Item total"), "5|7"),
        ("receipts", format_receipts("A,5,|A,7,|A,12,Subtotal week 6"), "5|7"),
        ("receipts", format_receipts("A,5,|A,7,|A,12,Total quantity"), "5|7"),
        ("receipts", format_receipts("A,5,|A,7,|Total open,12,"), "5|7"),
        ("receipts", format_receipts("A,5,|A,5,Item total"), "5"),
        (
            "receipts",
            format_receipts("B,3,|B,3,Summe Material|A,5,|A,7,|A,12,Summe Material"),
            "3|5|7",
        ),
        ("demand", format_receipts("A,5,|A,7,|A,12,Item total"), "5|7"),
        (
            "demand",
            f"{NOTES_HEADER},customer_id|A,5,{DAY},,C|A,7,{DAY},,D|A,12,{DAY},Item total,",
            "5|7",
        ),
        (
            "load",
            f"work_center,day,minutes,op|L,{DAY},5,a|L,{DAY},7,b|L,{DAY},12,Total minutes",
            "5|7",
        ),
        ("orders", f"{ORDERS_HEADER}|1,C,A,5,{DAY}|1,C,B,7,{DAY}|1,C,Total lines,12,{DAY}", "5|7"),
    ],
)
def test_weak_label_on_group_sum_is_dropped(importer, table, rows, expected_amounts):
    column = "minutes" if table == "load" else "quantity"
    assert import_rows(importer, table, rows, column) == expected_amounts


@pytest.mark.parametrize(
    ("table", "rows"),
    [
        ("receipts", format_receipts("A,5,|A,7,Total due on delivery|A,9,Total due on delivery")),
        ("receipts", format_receipts("A,5,|A,5,Total due on delivery")),
        ("receipts", format_receipts("A,5,|A,7,|P,12,Colgate Total")),
        ("receipts", format_receipts("A,5,|A,7,|A,12,Total due|A,1,Total due|A,4,Total due")),
        ("orders", f"{ORDERS_HEADER}|1,C,A,5,{DAY}|1,C,B,7,{DAY}|2,D,TOTAL 0W20,12,{DAY}"),
        ("orders", f"{ORDERS_HEADER}|1,C,A,5,{DAY}|2,D,A,7,{DAY}|3,Total SA,A,12,{DAY}"),
        ("stock", "sku,bin,on_hand|A,1,5|SUM-1,1,5|B_SUM,2,3|TOTAL-X,1,4"),
    ],
)
def test_weak_label_on_record_is_kept(importer, table, rows):
    importer.import_tables(**{table: format_csv(rows)})
    assert len(importer.read_frame(table)) == rows.count("|")


@pytest.mark.parametrize(
    ("rows", "expected_location"),
    [
        (f"{NOTES_HEADER}|A,5,2026-03-13,|A,7,{DAY},|A,12,{DAY},Item total", "row 4, column note"),
        (format_receipts("A,5,|A,7,|A,12,Item total|B,1,|B,2,Item total"), "row 6, column note"),
        (
            f"sku,quantity,due_on,customer_id|A,5,{DAY},C|A,7,{DAY},D|A,12,{DAY},Total SA",
            "row 4, column customer_id",
        ),
        (format_receipts("A,5,|B,7,|SUM-100,12,"), "row 4, column sku"),
    ],
)
def test_ambiguous_weak_label_is_rejected(importer, rows, expected_location):
    assert f"{expected_location}: total label" in importer.get_error(demand=format_csv(rows))


@pytest.mark.parametrize(
    "label",
    [
        *("(Total)", "[Subtotal]", "--- Total ---", "Total-A", "Total(A)", "SUB_TOTAL"),
        *("Item total (EA)", "Insgesamt", "合计\uff1a", "A合计", "Sub\u00a0total", "\uff33um"),
    ],
)
def test_label_is_normalized(importer, label):
    rows = f"sku,bin,on_hand|A,1,5|A,2,7|A,{label},12|B,1,1"
    assert import_rows(importer, "stock", rows, "on_hand") == "5|7|1"


def test_listed_compound_sku_is_kept(importer):
    rows = "sku,on_hand|A,5|A,7|TOTAL-A,12"
    assert import_rows(importer, "stock", rows, items="sku\nA\nTOTAL-A") == "A|A|TOTAL-A"


@pytest.mark.parametrize(("items", "has_remedy"), [("sku\nA", False), ("sku\nB", True)])
def test_items_remedy_is_only_for_unlisted_sku(importer, items, has_remedy):
    message = importer.get_error(items=items, stock=format_csv("sku,flag,on_hand|A,,5|A,*,4|B,,2"))
    assert "total label '*'" in message
    assert ("list the SKU in items" in message) == has_remedy


@pytest.mark.parametrize(
    ("table", "rows"),
    [
        ("items", "sku,name|A,Nut|B,Bolt|Total,"),
        ("items", "sku,name,price|A,Nut,4|B,Bolt,5|TOTAL,2,4.5"),
        ("customers", "customer_id,name|A,Acme|B,Beta|Total,2"),
    ],
)
def test_total_below_named_master_data_is_dropped(importer, table, rows):
    report = importer.import_tables(**{table: format_csv(rows)})
    assert importer.read_frame(table).to_series(0).to_list() == ["A", "B"]
    assert report.sources[0].skipped == {"total": 1}
