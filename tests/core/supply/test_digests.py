import os
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from canship.core.errors import FailedPreconditionError
from canship.core.store.movement_log import SupplyChange
from canship.core.store.snapshots import read_snapshot_times
from canship.core.store.supply_schema import snapshot_digests
from tests.support.importing import Importer
from tests.support.supply_feeds import apply_movement

EXPORT_A = "sku,on_hand\nX,10\nY,2.5"
EXPORT_B = "sku,on_hand\nX,4\nY,2.5"
DAY_1, DAY_2, DAY_3, DAY_4 = (datetime(2024, 5, day, tzinfo=UTC) for day in range(1, 5))


@pytest.fixture
def importer(store, tmp_path):
    return Importer(store, tmp_path, now=None)


def import_stock(importer, text, modified_at, **options):
    path = importer.write_file("stock.csv", text)
    os.utime(path, (0, modified_at.timestamp()))
    return importer.import_paths(path, **options)


def get_snapshot_times(importer):
    with importer.store.begin_read() as transaction:
        return read_snapshot_times(transaction)


@pytest.mark.parametrize(
    "copy", [EXPORT_A, '\ufeffOn Hand;note;SKU;unit\r\n2,50;new;"Y";\r\n10,0;;X;\r\n']
)
def test_copied_or_resaved_export_keeps_as_of(importer, copy):
    import_stock(importer, EXPORT_A, DAY_1)
    report = import_stock(importer, copy, DAY_2)
    assert get_snapshot_times(importer) == {None: DAY_1}
    assert "--as-of" in report.remarks[-1]


def test_superseded_export_is_rejected(any_store, tmp_path):
    importer = Importer(any_store, tmp_path, now=None)
    import_stock(importer, EXPORT_A, DAY_1)
    import_stock(importer, EXPORT_B, DAY_2)
    with pytest.raises(
        FailedPreconditionError, match=r"same rows as an earlier import.*2024-05-01.*`as_of`"
    ):
        import_stock(importer, EXPORT_A, DAY_3)
    assert importer.read_rows("stock", "sku,on_hand") == ["Y,2.5", "X,4"]
    assert get_snapshot_times(importer) == {None: DAY_2}


def test_as_of_option_overrides_previous_time(importer):
    import_stock(importer, EXPORT_A, DAY_1)
    import_stock(importer, EXPORT_A, DAY_2, as_of=DAY_3)
    import_stock(importer, EXPORT_A, DAY_4)
    assert get_snapshot_times(importer) == {None: DAY_3}


def test_copied_export_preserves_later_movement(importer):
    import_stock(importer, EXPORT_A, DAY_1)
    apply_movement(importer.store, DAY_2, SupplyChange("stock", "X", Decimal(-6)))
    import_stock(importer, EXPORT_A, DAY_3)
    assert sorted(importer.read_rows("stock", "sku,on_hand")) == ["X,4", "Y,2.5"]


def test_digests_are_tracked_by_site(importer):
    import_stock(importer, EXPORT_A, DAY_1)
    import_stock(importer, EXPORT_B, DAY_2, sites=["plant"])
    import_stock(importer, EXPORT_A, DAY_3, sites=["depot"])
    with pytest.raises(FailedPreconditionError, match="same rows"):
        import_stock(importer, EXPORT_A, DAY_4, sites=["plant"])
    assert get_snapshot_times(importer) == {"plant": DAY_2, "depot": DAY_3}


def test_changed_export_advances_unchanged_site(importer):
    import_stock(importer, "sku,on_hand,site\nX,1,plant\nX,1,depot", DAY_1)
    import_stock(importer, "sku,on_hand,site\nX,2,plant\nX,1,depot", DAY_2)
    assert get_snapshot_times(importer) == {"plant": DAY_2, "depot": DAY_2}


def test_dry_run_records_no_digest(importer):
    import_stock(importer, EXPORT_A, DAY_1, dry_run=True)
    import_stock(importer, EXPORT_A, DAY_2)
    assert get_snapshot_times(importer) == {None: DAY_2}


RECEIPTS = "sku,quantity,due_on\nX,1,2024-06-01"
CLOSINGS = "reference\nSO-1"


@pytest.mark.parametrize("has_movement", [False, True])
@pytest.mark.parametrize(
    "arguments",
    [
        {"stock": EXPORT_A, "receipts": RECEIPTS, "closed_promises": CLOSINGS},
        {"stock": EXPORT_A, "keep": ["receipts"], "closed_promises": CLOSINGS},
        {"keep": ["stock", "receipts"], "closed_promises": CLOSINGS},
    ],
)
def test_partial_copy_keeps_as_of_and_applies_closings(importer, arguments, has_movement):
    importer.import_tables(stock=EXPORT_A, receipts=RECEIPTS, as_of=DAY_1)
    if has_movement:
        apply_movement(importer.store, DAY_2, SupplyChange("stock", "X", Decimal(-6)))
    importer.import_tables(**arguments)
    assert get_snapshot_times(importer) == {None: DAY_1}
    assert importer.read_rows("closed_promises", "reference") == ["SO-1"]
    assert ("X,4" if has_movement else "X,10") in importer.read_rows("stock", "sku,on_hand")


def test_copy_of_one_site_keeps_as_of(importer):
    import_stock(importer, "sku,on_hand,site\nX,1,plant\nX,2,depot", DAY_1)
    import_stock(importer, "sku,on_hand,site\nX,1,plant", DAY_2, sites=["plant"])
    assert get_snapshot_times(importer) == {"plant": DAY_1, "depot": DAY_1}


def test_unchanged_rows_without_digest_keep_each_site_as_of(importer):
    import_stock(importer, EXPORT_A, DAY_1, sites=["plant"])
    import_stock(importer, "sku,on_hand\nX,2", DAY_2, sites=["depot"])
    with importer.store.begin_write() as transaction:
        transaction.connection.execute(snapshot_digests.delete())
    import_stock(importer, "sku,on_hand,site\nX,10,plant\nY,2.5,plant\nX,2,depot", DAY_3)
    assert get_snapshot_times(importer) == {"plant": DAY_1, "depot": DAY_2}


def test_export_that_includes_movement_is_new(importer):
    import_stock(importer, EXPORT_A, DAY_1)
    apply_movement(importer.store, DAY_2, SupplyChange("stock", "X", Decimal(-6)))
    import_stock(importer, EXPORT_B, DAY_3)
    assert get_snapshot_times(importer) == {None: DAY_3}
    assert sorted(importer.read_rows("stock", "sku,on_hand")) == ["X,4", "Y,2.5"]


def test_emptied_table_makes_export_new(importer):
    importer.import_tables(stock=EXPORT_A, receipts=RECEIPTS, as_of=DAY_1)
    importer.import_tables(stock=EXPORT_A, receipts="sku,quantity,due_on")
    assert get_snapshot_times(importer)[None] > DAY_4
