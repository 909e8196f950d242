from tests.support.commands import invoke_canship
from tests.support.supply_feeds import apply_snapshot, make_instant, read_stored_rows


def test_drop_supply_removes_only_named_site(tmp_path, store):
    apply_snapshot(store, make_instant(0), stock="sku,on_hand,site\nX,5,PLANT\nX,5,PLNAT")
    assert (
        "no snapshot of site 'Z'" in invoke_canship(tmp_path, "drop-supply", "Z", status=1).stderr
    )
    invoke_canship(tmp_path, "drop-supply", "PLNAT")
    output = invoke_canship(tmp_path, "--now", "2027-03-01T01:30Z", "supply").stdout
    assert output == "PLANT: as of 2027-03-01T00:00:00Z, 1.5 hours old\n"
    assert read_stored_rows(store, "stock", "site") == [("PLANT",)]
