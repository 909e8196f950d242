from tests.support.importing import ORDERS_HEADER


def test_timestamps_use_site_timezone(importer):
    importer.import_tables(
        orders=f"""
        {ORDERS_HEADER},site
        1,C,A,1,2026-03-14T23:30:00Z,Berlin
        2,C,A,1,2026-03-14T23:30:00+01:00,Auckland
        3,C,A,1,2026-03-14T23:30:00-01:00,
        4,C,A,1,2026-06-02,Auckland
        """,
        receipts="sku,quantity,due_on,site\nA,1,2026-06-09T22:00:00Z,Berlin\n"
        "A,1,2026-06-09 22:00,Berlin",
        sites="site,timezone\nBerlin,Europe/Berlin\nAuckland,Pacific/Auckland",
    )
    assert importer.read_rows("orders", "ordered_at") == [
        *("2026-03-15 00:30:00", "2026-03-15 11:30:00", "2026-03-15 00:30:00", "2026-06-02")
    ]
    assert importer.read_rows("receipts", "due_on") == ["2026-06-10", "2026-06-09"]
