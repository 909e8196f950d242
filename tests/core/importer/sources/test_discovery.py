from tests.support.importing import ORDER_CSV

OPEN_LINE_CSV = "sku,quantity,due_on\nA,1,2026-06-05\n"


def test_directory_import_skips_non_table_files(importer, tmp_path):
    for name, text in {
        "Orders_2026.CSV": ORDER_CSV,
        "items.tsv": "sku\nA",
        "LICENSE": "",
        "notes.csv": "x",
    }.items():
        importer.write_file(f"in/{name}", text)
    report = importer.import_paths(tmp_path / "in")
    assert [source.table for source in report.sources] == ["orders", "items"]
    assert [remark.split("/")[-1] for remark in report.remarks] == [
        "LICENSE: not a data file.",
        "notes.csv: not named after a table.",
    ]


def test_table_is_inferred_only_from_unambiguous_header(importer):
    def detect_table(name, text):
        return importer.import_paths(importer.write_file(name, text), dry_run=True).sources[0].table

    assert detect_table("mb52.csv", "sku,on_hand\nA,1") == "stock"
    assert detect_table("demand_north.csv", OPEN_LINE_CSV) == "demand"
    assert detect_table("stock_north.csv", "sku,on_hand,bin\nA,1,x") == "stock"
    moves = importer.write_file("stock_moves.csv", "sku,quantity,bin\nA,1,x")
    assert "--table" in importer.get_error(moves)
    assert "receipts or demand" in importer.get_error(
        importer.write_file("open.csv", OPEN_LINE_CSV)
    )
    sales = importer.write_file(
        "items_sold.csv", "order_id,customer_id,sku,quantity,when\n1,C,A,1,x"
    )
    assert "--map ordered_at=HEADER" in importer.get_error(sales)
    assert "unknown table 'order'" in importer.get_error(sales, table="order")
    assert "does not exist" in importer.get_error(importer.directory / "nothing.csv")
