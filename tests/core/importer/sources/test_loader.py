import polars as pl

from tests.support.importing import ORDER_CSV, ORDERS_HEADER


def test_invalid_history_rows_require_set_aside_option(importer, tmp_path):
    text = f"{ORDER_CSV}2,C,A,=many,2026-03-14\n3,C,A,1,2027-01-01\n"
    assert "--set-aside" in importer.get_error(orders=text)
    rejects_path = tmp_path / "aside.csv"
    (report,) = importer.import_tables(orders=text, set_aside=rejects_path).sources
    assert (report.row_count, sum(report.skipped.values())) == (1, 2)
    assert importer.read_rows("orders", "order_id") == ["1"]
    assert pl.read_csv(rejects_path).select("row", "quantity").rows() == [(3, "'=many"), (4, "1")]

    rejects_path.write_text(
        rejects_path.read_text().replace("'=many,", "2,").replace("2027", "2026")
    )
    assert "is an input" in importer.get_error(rejects_path, set_aside=rejects_path)
    importer.import_paths(rejects_path)
    assert importer.read_rows("orders", "order_id") == ["1", "2", "3"]
    assert "cannot be set aside" in importer.get_error(
        stock="sku,on_hand\nA,1\nB,x", set_aside=rejects_path
    )
    all_invalid = f"{ORDERS_HEADER}\n1,C,A,x,2026-03-14"
    assert "All rows are invalid" in importer.get_error(
        orders=all_invalid, set_aside=rejects_path, replace=True
    )


def test_reimported_line_preserves_lines_with_same_key(importer, tmp_path):
    rejects_path = tmp_path / "aside.csv"
    importer.import_tables(
        orders=f"{ORDER_CSV}1,C,A,many,2026-03-14\n1,C,B,3,2026-03-14", set_aside=rejects_path
    )
    rejects_path.write_text(rejects_path.read_text().replace(",many,", ",2,"))
    importer.import_paths(rejects_path)
    assert sorted(importer.read_rows("orders", "sku,quantity")) == ["A,1", "A,2", "B,3"]


def test_demand_without_references_adds_remark(importer):
    demand = "Order No,Part No,Open Qty,Ship Date\nSO-1,A,5,2026-06-14"
    assert "count twice" in importer.import_tables(demand=demand).remarks[0]
    mapped = importer.import_tables(demand=demand, mapping={"demand.reference": "Order No"})
    assert "count twice" not in "".join(mapped.remarks)
