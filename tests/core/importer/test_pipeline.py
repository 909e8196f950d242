import os
from datetime import UTC, datetime

import pytest

from canship.core.errors import FailedPreconditionError, InvalidInputError
from canship.core.importer.pipeline import read_file
from canship.core.store.snapshots import read_snapshot_times
from canship.core.tables import Column, Table, TableGroup
from tests.support.importing import ORDER_CSV, Importer

OPEN_LINE_CSV = "sku,quantity,due_on\nA,1,2026-06-05\n"


def test_read_file_keeps_duplicates_of_keyless_table(importer):
    skus = Table("skus", TableGroup.MASTER, (), (Column("sku"),))
    rows = read_file(importer.settings, importer.write_file("list.csv", "sku\nA\nB\nA"), skus)
    assert rows["sku"].to_list() == ["A", "B", "A"]


def test_dry_run_validates_without_storing(importer):
    report = importer.import_tables(orders=ORDER_CSV, stock="sku,on_hand\nA,1", dry_run=True)
    assert [source.row_count for source in report.sources] == [1, 1]
    assert (importer.get_revision().number, importer.read_rows("orders", "sku")) == (0, [])
    assert "no unit" in importer.get_error(stock="sku,on_hand,unit\nA,1,BOX", dry_run=True)


def test_rejected_snapshot_rolls_back_import(importer):
    importer.import_tables(stock="sku,on_hand\nA,0", receipts=OPEN_LINE_CSV)
    with pytest.raises(FailedPreconditionError, match="`keep`"):
        importer.import_tables(orders=ORDER_CSV, stock="sku,on_hand\nA,1")
    assert importer.read_rows("orders", "sku") == []
    importer.import_tables(stock="sku,on_hand\nA,1", keep=["receipts"])
    assert (
        importer.read_rows("receipts", "quantity")
        == importer.read_rows("stock", "on_hand")
        == ["1"]
    )


def test_snapshot_time_defaults_to_oldest_supply_file(store, tmp_path):
    importer = Importer(store, tmp_path, now=None)
    texts = {
        "items.csv": "sku\nA",
        "stock_1.csv": "sku,on_hand\nA,1",
        "stock_2.csv": "sku,on_hand\nB,2",
    }
    paths = [importer.write_file(name, text) for name, text in texts.items()]
    for day, path in enumerate(paths, 1):
        os.utime(path, (0, datetime(2024, 5, day, tzinfo=UTC).timestamp()))
    importer.import_paths(*paths)
    with store.begin_read() as transaction:
        assert read_snapshot_times(transaction) == {None: datetime(2024, 5, 2, tzinfo=UTC)}
    assert importer.read_rows("stock", "sku,on_hand") == ["A,1", "B,2"]


def test_naive_as_of_uses_site_timezone(importer):
    sites = "site,timezone\nX,Europe/Berlin\nY,Asia/Tokyo"
    arguments = {"stock": "sku,on_hand,site\nA,1,X", "as_of": datetime(2026, 6, 1, 8)}
    importer.import_tables(sites=sites)
    assert "--as-of names no zone" in importer.get_error(**arguments)
    stock = importer.write_file("stock.csv", arguments["stock"])
    report = importer.import_paths(stock, as_of=arguments["as_of"], sites=["X"])
    assert report.remarks == ["The supply snapshot is as of 2026-06-01T06:00:00Z, for X."]


def test_read_file_applies_header_aliases(importer):
    table = Table("drafts", TableGroup.HISTORY, (), (Column("customer_id"), Column("sku")))
    path = importer.write_file("carts.csv", "Customer;Material\n0042;0017\n")
    assert read_file(importer.settings, path, table).rows() == [("0042", "0017")]
    with pytest.raises(InvalidInputError, match="no column for sku"):
        read_file(importer.settings, importer.write_file("carts.csv", "customer_id\n1\n"), table)
