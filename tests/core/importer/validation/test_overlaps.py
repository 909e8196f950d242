import pytest

BOM = "parent_sku,component_sku,quantity\n"


def test_duplicate_stock_export_is_rejected(importer, tmp_path):
    importer.write_file("in/stock.csv", "sku,on_hand\nA,5\nB,7\nC,1")
    importer.write_file("in/stock (1).csv", "sku,on_hand\nA,4\nB,7\nD,1")
    assert "would count twice" in importer.get_error(tmp_path / "in")


def test_disjoint_supply_files_are_combined(importer, tmp_path):
    importer.write_file("in/stock_north.csv", "sku,on_hand,site\nA,5,N")
    importer.write_file("in/stock_south.csv", "sku,on_hand,site\nA,5,S")
    importer.write_file(
        "in/receipts_1.csv", "sku,quantity,due_on,site,reference\nA,1,2026-06-05,N,PO"
    )
    importer.write_file(
        "in/receipts_2.csv", "sku,quantity,due_on,site,reference\nA,1,2026-06-05,N,WO"
    )
    importer.import_paths(tmp_path / "in")
    assert importer.read_rows("stock", "site,on_hand") == ["N,5", "S,5"]
    assert importer.read_rows("receipts", "reference") == ["PO", "WO"]


@pytest.mark.parametrize(
    ("table", "old", "new", "column", "value"),
    [
        ("items", "sku,price\nA,1", "sku,price\nA,2", "price", "2"),
        ("bom", f"{BOM}A,B,1", f"{BOM}A,C,1", "component_sku", "C"),
    ],
)
def test_conflicting_master_files_require_explicit_order(
    importer, tmp_path, table, old, new, column, value
):
    files = (
        importer.write_file(f"in/{table}_old.csv", old),
        importer.write_file(f"in/{table}.csv", new),
    )
    assert f"'A' of {table}" in importer.get_error(tmp_path / "in")
    importer.import_paths(*files)
    assert importer.read_rows(table, column) == [value]


def test_consistent_master_files_are_merged(importer, tmp_path):
    importer.write_file("in/items.csv", "sku,name\nA,Pump\nB,Seal")
    importer.write_file("in/items_prices.csv", "sku,name,price\nA,Pump,2")
    importer.import_paths(tmp_path / "in")
    assert sorted(importer.read_rows("items", "sku,name,price")) == ["A,Pump,2", "B,Seal,"]
