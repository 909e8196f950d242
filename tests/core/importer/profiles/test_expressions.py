import pytest

from tests.support.importing import build_workbook

STOCK = """
    Code;Size;Qty;Held;Plant;Counted on;Checked
    007;L;1.000,5;0,5;1000;14.03.2026;Ja
    008;;20;;2000;01.04.2026;
    """


@pytest.mark.parametrize(
    ("mapping", "expected"),
    [
        ({"on_hand": "qty - COALESCE(held, 0)"}, ["007,1000", "008,20"]),
        ({"on_hand": "-Qty"}, ["007,-1000.5", "008,-20"]),
        ({"on_hand": "Qty / 3"}, ["007,333.5", "008,6.666666667"]),
        ({"on_hand": "GREATEST(Qty, 100)"}, ["007,1000.5", "008,100"]),
        ({"on_hand": "SPLIT_PART(Qty, ',', 1)", "safety_stock": "Held"}, ["007,1000", "008,20"]),
        ({"on_hand": "5"}, ["007,5", "008,5"]),
        ({"sku": "Code || Size"}, ["007L,1000.5", "008,20"]),
        ({"sku": "CASE WHEN Qty > 99 THEN Code ELSE 'X' END"}, ["007,1000.5", "X,20"]),
        ({"sku": "LTRIM(`Code`, '0')"}, ["7,1000.5", "8,20"]),
    ],
)
def test_mapping_is_sql_over_localized_cells(importer, mapping, expected):
    importer.import_tables(
        stock=STOCK, mapping={"sku": "Code", "site": "", **mapping}, ignored_columns=["Held"]
    )
    assert importer.read_rows("stock", "sku,on_hand") == expected


@pytest.mark.parametrize(
    "condition",
    [
        "Plant = 1000",
        "plant = '1000'",
        "Qty BETWEEN 100 AND 2000",
        "Size <> ''",
        "Size IS NOT NULL",
        "Code IN ('007')",
        "\"Counted on\" < '2026-03-20'",
        "\"Counted on\" + INTERVAL '5 days' < DATE '2026-04-01'",
        "Checked",
        "Checked = true AND Qty > Held",
        "stock:Qty = MAX(Qty) OVER (PARTITION BY LEFT(Code, 2))",
    ],
)
def test_condition_selects_rows(importer, condition):
    report = importer.import_tables(stock=STOCK, mapping={"sku": "Code"}, where=[condition])
    assert importer.read_rows("stock", "sku") == ["007"]
    assert sum(report.sources[0].skipped.values()) == 1


def test_expression_reads_workbook_numbers_and_computes_dates(importer):
    rows = [["Item", "A", "B", "Sent"], ["V", 1.125, "0,125", "14.06.2026"]]
    path = importer.write_file("receipts.xlsx", build_workbook(Sheet1=rows))
    mapping = {"quantity": "A - B", "due_on": "Sent + INTERVAL '2 days'"}
    importer.import_paths(path, mapping=mapping, decimal=",")
    assert importer.read_rows("receipts", "quantity,due_on") == ["1,2026-06-16"]


@pytest.mark.parametrize(
    ("condition", "expected_error"),
    [
        ("Qty", "invalid flag '1.000,5'"),
        ("Qty + 1", "is not a condition"),
        ("Size > 1", "row 2, column \"Size\": invalid decimal 'L'"),
        ("Qty / (Qty - Qty) > 1", "cannot evaluate"),
        ("Counted on = 1", "put a header with spaces in double quotes"),
        ("Qty >", "invalid SQL expression"),
        ("Plnat = 1", "has 'Plnat'. The headers are 'Code'"),
        ("stock:Plnat = 1", "lacks a column"),
        (" + ".join(["Qty"] * 2000), "more than 2,000 tokens"),
    ],
    ids=lambda text: text[:20],
)
def test_invalid_condition_is_rejected(importer, condition, expected_error):
    message = importer.get_error(stock=STOCK, mapping={"sku": "Code"}, where=[condition])
    assert expected_error in message


@pytest.mark.parametrize(
    "template",
    [
        "Code IN (SELECT secret FROM read_csv('{}'))",
        "Code IN (FROM read_csv('{}'))",
        "Code IN (/**/SELECT secret FROM '{}')",
        "EXISTS (TABLE read_csv('{}'))",
        "read_csv('{}') = 1",
    ],
)
def test_expression_cannot_read_other_files(importer, template):
    sql = template.format(importer.write_file("other.csv", "secret\n007"))
    for options in ({"where": [sql], "mapping": {"sku": "Code"}}, {"mapping": {"sku": sql}}):
        assert "invalid SQL expression" in importer.get_error(stock=STOCK, **options)
