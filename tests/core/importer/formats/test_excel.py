from datetime import date, time

from tests.support.importing import build_workbook


def test_workbook_imports_one_table_per_sheet(importer):
    data = build_workbook(
        Notes=[["Made for the planners"]],
        Sites=[["site", "cutoff"], ["North", time(14, 30)]],
        Items=[
            ["sku", "price", "sellable", "no_supply_before"],
            [17, 1.234, False, date(2026, 3, 4)],
        ],
    )
    report = importer.import_paths(importer.write_file("plant.xlsx", data))
    assert importer.read_rows("items", "sku,price,sellable,no_supply_before") == [
        "17,1.234,false,2026-03-04"
    ]
    assert importer.read_rows("sites", "site,cutoff") == ["North,14:30"]
    assert "sheet Notes" in report.remarks[0]
    assert "sku holds numbers, which keep no leading zeros" in report.sources[1].notes


def test_sheet_option_selects_single_sheet(importer):
    path = importer.write_file(
        "items.xlsx", build_workbook(old=[["sku"], ["A"]], new=[["sku"], ["B"]])
    )
    importer.import_paths(path, sheet="new")
    assert importer.read_rows("items", "sku") == ["B"]
    assert "expected one of old, new" in importer.get_error(path, sheet="newer")


def test_decimal_mark_applies_only_to_text_cells(importer):
    rows = [["sku", "on_hand"], ["A", 1.234], ["B", "1.234"]]
    assert "row 3, column on_hand: '1.234' is ambiguous" in importer.get_error(
        stock=build_workbook(s=rows)
    )
    importer.import_tables(stock=build_workbook(s=rows), decimal=",")
    assert importer.read_rows("stock", "on_hand") == ["1.234", "1234"]


def test_formula_error_is_rejected(importer):
    rows = [[], [None, "sku", "on_hand", "safety_stock"], [None, "A", 5]]
    data = build_workbook(lambda sheet: sheet.write_formula("D3", "=NA()", None, "#N/A"), s=rows)
    assert "row 3, column safety_stock: spreadsheet error '#ERROR!'" in importer.get_error(
        stock=data
    )


def test_numeric_id_beyond_spreadsheet_precision_is_rejected(importer):
    assert "id rounded by a spreadsheet" in importer.get_error(
        items=build_workbook(s=[["sku"], [40063812345678901]])
    )
