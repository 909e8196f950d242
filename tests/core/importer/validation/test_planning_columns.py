import pytest

from canship.core.errors import InvalidInputError
from canship.core.tables import ROUTINGS

CAPACITY_HEADER = "work_center,from_day,to_day,minutes_per_day\n"


@pytest.mark.parametrize(
    ("table", "text", "message"),
    [
        ("bom", "parent_sku,component_sku,quantity,base_quantity\nA,B,1,-6", "must be above 0"),
        ("items", "sku,max_lot\nA,-1", "must be above 0"),
        ("items", "sku,safety_stock\nA,-1", "must not be negative"),
        ("items", "sku,min_lot,max_lot\nA,50,40", "min_lot 50 and max_lot 40"),
        ("items", "sku,lot_multiple,max_lot\nA,50,40", "lot_multiple 50 and max_lot 40"),
        ("items", "sku,min_lot,lot_multiple,max_lot\nA,50,20,55", "no valid lot size"),
        ("routings", "sku,step,work_center,run_minutes,queue_days\nA,1,L,1,-1", "from 0 to 3,650"),
        ("capacity", CAPACITY_HEADER + "L,2027-02-03,2027-02-02,0", "must not be before from_day"),
        ("capacity", CAPACITY_HEADER + "L,2027-02-03,2027-02-03,-1", "must not be negative"),
        ("capacity", CAPACITY_HEADER + "L,2027-02-03,,0", "to_day"),
    ],
)
def test_invalid_value_is_refused(importer, table, text, message):
    with pytest.raises(InvalidInputError, match=message):
        importer.import_tables(**{table: text})


def test_max_lot_is_compared_with_stored_and_inherited_values(importer):
    importer.import_tables(items="sku,min_lot\nA,50", item_sites="sku,site,max_lot\nA,N,50")
    with pytest.raises(InvalidInputError, match="item_sites: SKU 'A' at site 'N' has no valid"):
        importer.import_tables(items="sku,min_lot\nA,51")


def test_alternatives_keep_the_file_order_and_their_own_stored_columns(importer):
    header = "sku,step,work_center,run_minutes"
    importer.import_tables(routings=f"{header},setup_minutes\nA,1,L1,5,10\nA,1,L2,5,20")
    importer.import_tables(routings=f"{header}\nA,1,L2,5\nA,1,L1,5")
    with importer.store.begin_read() as transaction:
        rows = transaction.read_rows(ROUTINGS, columns=["work_center", "setup_minutes"]).rows()
    assert rows == [("L2", "20"), ("L1", "10")]
