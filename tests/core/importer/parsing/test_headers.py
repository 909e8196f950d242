def test_row_number_column_is_not_mapped_to_id(importer):
    message = importer.get_error(
        orders="No.,ID,Customer,Teil,Quantity,Date\n1,1,C,A,1,2026-03-14\n"
    )
    assert "--map order_id=HEADER --map sku=HEADER" in message


def test_row_of_flags_and_statuses_is_no_header(importer):
    importer.import_tables(items="sku,Serialized,Phase\nA,Yes,New\nB,No,Active\nC,Yes,New")
    assert importer.read_rows("items", "sku") == ["A", "B", "C"]
