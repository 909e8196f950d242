"""A site with no snapshot has unknown demand and load, so nothing is planned there."""

import pytest

from canship.server.recommendation.availability_filter import AvailabilityFilter
from canship.v1 import promise_pb2 as api
from tests.support.plant import get_schedule


@pytest.fixture
def plant(create_plant):
    return create_plant(
        sites="site,workdays; CLOSED,Mon-Sun; OPEN,Mon-Sun",
        items="sku,procurement,lead_time_days,stocked; A,buy,3,; B,buy,3,; FREIGHT,,,false",
        item_sites="sku,site,procurement,from_site,lead_time_days; A,OPEN,,,14; "
        "B,OPEN,transfer,CLOSED,1",
        stock="sku,site,on_hand; A,OPEN,0",
    )


def test_site_selection_skips_site_without_snapshot(plant):
    line = plant.check_line("A=1")
    assert (line.site, get_schedule(line)) == ("OPEN", {15: 1})
    assert plant.check_line("FREIGHT=1").site == "OPEN"


@pytest.mark.parametrize("delivery", api.DeliveryPolicy.values())
def test_line_at_site_without_snapshot_is_unmet(plant, delivery):
    reply = plant.hold_order("A=1", "FREIGHT=1", site="CLOSED", delivery=delivery)
    assert not reply.promise_id
    for line in reply.lines:
        assert line.unmet_quantity == "1"
        assert "'CLOSED' has no supply snapshot" in line.constraint.message


def test_site_without_snapshot_supplies_no_transfer(plant):
    line = plant.check_line("B=1")
    assert not line.schedule
    assert "no supply snapshot" in line.constraint.message


def test_site_without_snapshot_supplies_no_recommendation(plant):
    with plant.ledger.begin_read() as cache:
        assert AvailabilityFilter(cache, "", site="OPEN").reserve_offer("A", 1)
        offers = AvailabilityFilter(cache, "", site="CLOSED")
        assert (offers.reserve_offer("A", 1), offers.compute_surplus("A")) == (None, 0)


def test_empty_snapshot_enables_site(plant):
    plant.put_snapshot({}, plant.now, sites=["CLOSED"])
    line = plant.check_line("A=1")
    assert (line.site, get_schedule(line)) == ("CLOSED", {4: 1})
