from tests.support.importing import ORDERS_HEADER


def test_order_headers_join_to_lines(importer):
    header = "VBELN;KUNNR;AUDAT;Status\n"
    headers = importer.write_file("vbak.csv", f"{header}1;C1;20260314;\n2;C2;20260315;Cancelled\n")
    text = "VBELN;POSNR;MATNR;KWMENG\n1;10;A;1\n1;20;B;2\n2;10;A;3\n"
    lines = importer.write_file("vbap.csv", text)
    assert "--join" in importer.get_error(lines)
    importer.import_paths(lines, join=headers)
    assert importer.read_rows("orders", f"{ORDERS_HEADER},line_id,status") == [
        "1,C1,A,1,2026-03-14,10,",
        "1,C1,B,2,2026-03-14,20,",
        "2,C2,A,3,2026-03-15,10,cancelled",
    ]
    assert "row 5, column order_id: no header for order '3'" in importer.get_error(
        orders=f"{text}3;10;A;1", join=headers
    )
    importer.write_file("vbak.csv", f"{header}1;C1;20260314;\n2;C2;20260315;\n2;C3;20260315;\n")
    assert "conflicting headers for order '2'" in importer.get_error(lines, join=headers)
    importer.write_file("vbak.csv", f"{header}1;C1;20260314;\n2;C2;2026-02-30;\n")
    assert "vbak.csv, row 3, column ordered_at" in importer.get_error(lines, join=headers)


def test_header_document_type_applies_to_lines(importer):
    text = "VBELN;KUNNR;AUDAT;AUART\n1;C;20260314;TA\n2;C;20260314;AG\n3;C;20260314;RE"
    lines = "VBELN;MATNR;KWMENG;ABGRU\n1;A;1;\n1;B;2;01\n2;A;900;\n3;A;1;"
    report = importer.import_tables(orders=lines, join=importer.write_file("vbak.csv", text))
    assert importer.read_rows("orders", "order_id,sku,quantity,status") == [
        "1,A,1,",
        "1,B,2,cancelled",
        "3,A,-1,",
    ]
    assert report.sources[1].skipped == {"with a header that was left out": 1}
