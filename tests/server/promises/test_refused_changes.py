import pytest

from canship.core.errors import CanshipError, FailedPreconditionError
from canship.core.importer.pipeline import import_paths
from canship.core.importer.sources.options import ImportOptions
from canship.core.store.schema import metadata
from tests.support.supply_feeds import build_table_rows

ITEMS = (
    "sku,unit,procurement\nPUMP,pc,make\nSEAL,pc,\nSPECIAL,m,\nPLAIN,,\nUNUSED,pc,\nERP-ONLY,pc,"
)
STOCK = "sku,on_hand;SEAL,10;SPECIAL,10;PLAIN,10;ERP-ONLY,10"
ERP_DEMAND = "sku,quantity,due_on,reference,customer_id;ERP-ONLY,2,@5,SO9,C9"


@pytest.fixture
def plant(create_plant):
    bom = "parent_sku,component_sku,quantity;PUMP,SEAL,2"
    plant = create_plant(items=ITEMS, bom=bom, stock=STOCK, demand=ERP_DEMAND)
    customized = {
        "sku": "PUMP",
        "quantity": "1",
        "components": [{"sku": "SPECIAL", "quantity": "1"}],
    }
    plant.promise_id = plant.hold_order("PUMP=2", "PLAIN=1", customized).promise_id
    return plant


@pytest.fixture(params=["rpc", "import"])
def put_items(request, plant, tmp_path):
    def call_put_master_data(text, replace=False):
        plant.call_rpc("PutMasterData", tables=[build_table_rows("items", text)], replace=replace)

    def import_items(text, replace=False):
        (path := tmp_path / "items.csv").write_text(text)
        import_paths(plant.store, plant.settings, [path], ImportOptions(replace=replace))

    return call_put_master_data if request.param == "rpc" else import_items


def read_state(plant):
    """Return every stored row, and what the gateway answers."""
    replies = [plant.call_rpc(name) for name in ("List", "ListPlannedOrders")]
    replies += [plant.check_order("PUMP=99", "SEAL=99", "SPECIAL=99")]
    with plant.store.begin_read() as transaction:
        execute = transaction.connection.execute
        return replies, {
            table.name: execute(table.select()).all() for table in metadata.sorted_tables
        }


@pytest.mark.parametrize(
    ("text", "replace", "expected_message"),
    [
        ("sku,unit\nUNUSED,kg\nPUMP,box", False, "'pc' of SKU 'PUMP' cannot change to 'box'"),
        ("sku,unit\nSEAL,kg", False, "SKU 'SEAL' cannot change"),
        ("sku,unit\nSPECIAL,cm", False, "SKU 'SPECIAL' cannot change"),
        ("sku,unit\nSEAL,", False, "SKU 'SEAL' cannot be removed"),
        (ITEMS.replace("SEAL,pc", "SEAL,kg"), True, "SKU 'SEAL' cannot change"),
        (ITEMS.replace("SEAL,pc,\n", ""), True, "SKU 'SEAL' cannot be removed"),
        ("sku,name\nPUMP,a\nSEAL,b\nSPECIAL,c", True, "SKU 'PUMP' cannot be removed"),
    ],
)
def test_required_base_unit_cannot_change(plant, put_items, text, replace, expected_message):
    before = read_state(plant)
    with pytest.raises(FailedPreconditionError, match=f"{expected_message}.*{plant.promise_id}"):
        put_items(text, replace)
    assert read_state(plant) == before


def test_other_base_units_can_change(plant, put_items):
    put_items(ITEMS, replace=True)
    put_items("sku,unit\nPLAIN,kg\nUNUSED,kg\nERP-ONLY,kg\nSEAL,pc")
    put_items("sku,name\nSEAL,Seal")
    assert plant.check_line("PLAIN=99:kg").unmet_quantity == "90"
    assert plant.check_line("ERP-ONLY=99:kg").unmet_quantity == "91"


@pytest.mark.parametrize("ending", ["release", "expiry"])
def test_base_unit_can_change_after_promise_ends(plant, put_items, ending):
    if ending == "release":
        plant.call_rpc("Release", promise_id=plant.promise_id)
    else:
        plant.advance_clock(hours=1)
    put_items("sku,unit\nSEAL,kg")
    assert plant.check_line("SEAL=99:kg").unmet_quantity == "89"


def put_cyclic_bom(plant):
    items = "sku,lead_time_days;PUMP,30"
    plant.put_master(items=items, bom="parent_sku,component_sku,quantity;SEAL,PUMP,1")


def put_snapshot_with_unknown_unit(plant):
    receipts = "sku,quantity,due_on,unit;SEAL,1,@3,keg"
    closed = f"promise_id;{plant.promise_id}"
    plant.put_supply(stock="sku,on_hand;SEAL,0", receipts=receipts, closed_promises=closed)


def post_movement_with_unknown_site(plant):
    plant.call_rpc(
        "PostMovement",
        occurred_at=plant.now.isoformat(),
        stock=[{"sku": "SEAL", "quantity": "-10"}, {"sku": "SEAL", "quantity": "1", "site": "X"}],
        closed_promises=[{"promise_id": plant.promise_id}],
    )


@pytest.mark.parametrize(
    ("send_change", "expected_message"),
    [
        (put_cyclic_bom, "cycle"),
        (put_snapshot_with_unknown_unit, "keg"),
        (post_movement_with_unknown_site, "site"),
    ],
)
def test_rejected_change_changes_nothing(plant, send_change, expected_message):
    plant.advance_clock(seconds=1)
    before, now = read_state(plant), plant.now
    with pytest.raises(CanshipError, match=expected_message):
        send_change(plant)
    plant.now = now  # Replies include ages.
    assert read_state(plant) == before


def test_rejected_snapshot_rolls_back_master_data_of_its_import(plant, tmp_path):
    (items := tmp_path / "items.csv").write_text("sku,unit,lead_time_days\nPUMP,pc,30")
    (units := tmp_path / "units.csv").write_text("sku,unit,base_quantity\nSEAL,box,2")
    (stock := tmp_path / "stock.csv").write_text("sku,on_hand\nSEAL,0")
    before = read_state(plant)
    with pytest.raises(FailedPreconditionError, match="demand"):
        import_paths(
            plant.store, plant.settings, [items, units, stock], ImportOptions(as_of=plant.now)
        )
    assert read_state(plant) == before
