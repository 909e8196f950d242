import json
from functools import partial

import pytest

from tests.support.commands import invoke_canship
from tests.support.supply_feeds import apply_snapshot, make_instant
from tests.support.tables import put_tables


@pytest.fixture
def cli(store, tmp_path):
    put_tables(
        store,
        sites="site\nN\nS",
        lanes="site,region,transit_days\nN,US,3\nS,US,3",
        orders="order_id,customer_id,sku,quantity,ordered_at\n1,C1,V,20,2027-01-05T00:00:00",
    )
    stock = "site,sku,on_hand,expires_on\nN,V,10,2027-03-02\nN,V,7,2027-02-01\nS,V,15,"
    apply_snapshot(store, make_instant(8), stock=stock)
    return partial(invoke_canship, tmp_path, "--now", make_instant(9).isoformat())


def test_region_and_split_sites_reach_holds_and_recommendations(cli):
    options = ("--region", "US", "--split-sites", "--json")
    offer = json.loads(cli("recommend", "C1", *options).stdout)["items"][0]["promise"]
    hold = json.loads(cli("promise", "V=20", "--hold", *options).stdout)
    amended = json.loads(cli("amend", hold["promise_id"], "V=20", "--json").stdout)
    for line in (offer, hold["lines"][0], amended["lines"][0]):
        assert sum(int(each["quantity"]) for each in line["schedule"]) == 20
        assert {each["arrive_date"] for each in line["schedule"]} == {"2027-03-04"}


def test_availability_prints_expired_stock(cli):
    lines = cli("availability", "V", "--site", "N").stdout.splitlines()
    assert lines[0] == "N: 10 on hand, safety stock 0, 7 expired"
    assert lines[1].split()[-3:] == ["Expired", "Balance", "Available"]
    assert lines[-1].split() == ["2027-03-03", *"00000", "10", "0", "0"]
