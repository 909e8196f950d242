from tests.support.importing import ORDER_CSV, ORDERS_HEADER, Importer

GERMAN_CSV = "Beleg;Kunde;Teil;Stück;Datum;Price\n1;C;A;2;14.03.2026;x\n"


def test_map_option_and_setting_select_headers(importer):
    assert "'Beleg', 'Kunde', 'Teil'" in importer.get_error(orders=GERMAN_CSV)
    saved = {"orders": {"order_id": "Beleg", "sku": "Kunde", "quantity": "STÜCK"}}
    mapped = Importer(importer.store, importer.directory, import_map=saved)
    mapped.import_tables(orders=GERMAN_CSV, mapping={"orders.sku": "Teil", "unit_price": ""})
    assert mapped.read_rows("orders", ORDERS_HEADER) == ["1,C,A,2,2026-03-14"]


def test_invalid_mapping_is_rejected(importer):
    assert "--map sku=Tiel" in importer.get_error(orders=ORDER_CSV, mapping={"sku": "Tiel"})
    assert "no column 'Teil'" in importer.get_error(orders=ORDER_CSV, mapping={"Teil": "sku"})
    saved = Importer(importer.store, importer.directory, import_map={"order": {"sku": "Teil"}})
    assert "import_map: unknown table 'order'" in saved.get_error(orders=ORDER_CSV)


def test_saved_rules_apply_to_their_table(importer):
    saved = Importer(
        importer.store,
        importer.directory,
        import_map={"stock": {"on_hand": "Qty * 2"}},
        import_where={"stock": "Warehouse = 'Main'"},
        import_ignore_columns={"receipts": ["Warehouse"]},
    )
    saved.import_tables(
        stock="Item,Warehouse,Qty\nA,Main,1\nA,East,5",
        receipts="Item,Warehouse,Qty,ETA\nA,Main,1,2026-06-05\nA,East,5,2026-06-05",
    )
    assert saved.read_rows("stock", "on_hand") == ["2"]
    assert saved.read_rows("receipts", "quantity") == ["1", "5"]
    assert "import_where.stock" in saved.get_error(stock="Item,Store,Qty\nA,East,5")
    saved.import_tables(stock=saved.export_csv("stock"), keep=["receipts"])
    assert saved.read_rows("stock", "on_hand") == ["2"]


def test_unmatched_ignored_column_is_rejected(importer):
    assert "--ignore-column Tiel" in importer.get_error(orders=ORDER_CSV, ignored_columns=["Tiel"])
