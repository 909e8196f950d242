from tests.support.importing import ORDERS_HEADER


def test_undated_receipt_is_left_out_and_reported(importer):
    report = importer.import_tables(receipts="sku,quantity,due_on\nA,50,\nA,7,2026-06-05\nB,1,NULL")
    assert importer.read_rows("receipts", "sku,quantity") == ["A,7"]
    assert "  rows left out: 2 with no date, which supply nothing" in report.format_lines()
    assert "due_on: missing value" in importer.get_error(demand="sku,quantity,due_on\nA,5,")
    assert "invalid date" in importer.get_error(receipts="sku,quantity,due_on\nA,5,soon")


def test_only_open_quantities_are_clipped_at_zero(importer):
    importer.import_tables(receipts="Item,Pending Qty,ETA\nA,-2,2026-06-05")
    assert importer.read_rows("receipts", "quantity") == ["0"]
    assert "negative" in importer.get_error(receipts="sku,quantity,due_on\nA,-2,2026-06-05")


def test_report_lists_statuses_that_count_as_purchases(importer):
    statuses = ["Shipped", "Z9", "Shipped", "", "Entwurf", "VOIDED"]
    lines = "".join(f"\n{n},C,A,1,2026-03-14,{status}" for n, status in enumerate(statuses))
    assert importer.import_tables(orders=f"{ORDERS_HEADER},status{lines}").format_lines()[-3:] == [
        "  rows left out: 1 quote or draft",
        "  counted as purchases: 2 with status 'Shipped'; 1 with status 'Z9'; 1 with no status",
        "  stored as cancelled: 1 with status 'cancelled'",
    ]


def test_voided_order_replaces_its_stored_lines(importer):
    importer.import_tables(orders=f"{ORDERS_HEADER},Zustand\n1,C,A,1,2026-03-14,Offen")
    text = f"{ORDERS_HEADER},Zustand\n1,C,A,1,2026-03-14,Storniert"
    importer.import_tables(orders=text, mapping={"status": "Zustand"})
    assert importer.read_rows("orders", "order_id,status") == ["1,cancelled"]


def test_return_is_negative_under_a_user_mapping(importer):
    text = "order_id,customer_id,sku,Stück,ordered_at,Belegart\n1,C,A,3,2026-03-14,Gutschrift"
    importer.import_tables(orders=text, mapping={"quantity": "Stück"})
    assert importer.read_rows("orders", "quantity") == ["-3"]
