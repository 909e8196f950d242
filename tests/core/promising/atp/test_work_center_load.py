"""Today's free minutes are limited to the time that remains before the cut-off."""

from datetime import UTC, datetime

import pytest

from tests.support.plant import get_schedule
from tests.support.supply_feeds import make_instant

TABLES = {
    "items": "sku,procurement; A,make",
    "bom": "parent_sku,component_sku,quantity; A,C,1",
    "work_centers": "work_center,minutes_per_day; MILL,480",
    "routings": "sku,step,work_center,run_minutes; A,1,MILL,10",
    "stock": "sku,on_hand; C,1000",
}


def test_free_minutes_decrease_until_cutoff(create_plant):
    plant = create_plant(now=make_instant(5), **TABLES)
    for now, expected in [(5, 480), (8, 360), (13.5, 30), (13.99, 1), (14, 0)]:
        plant.now = make_instant(now)
        assert plant.get_free_minutes("MILL", 2) == [expected, 480]


def test_production_ordered_near_cutoff_ends_next_day(create_plant):
    plant = create_plant(
        now=make_instant(13.97), **TABLES | {"items": "sku,procurement,unit; A,make,kg"}
    )
    (shipment,) = plant.check_line("A=48.2").schedule
    operations = shipment.sources[0].planned_order.operations
    assert [(each.date, each.minutes) for each in operations] == [
        ("2027-03-01", "2"),
        ("2027-03-02", "480"),
    ]


def test_holds_and_erp_load_share_remaining_minutes(create_plant):
    plant = create_plant(now=make_instant(12), load="work_center,day,minutes; MILL,@1,40", **TABLES)
    assert [get_schedule(plant.hold_order("A=4").lines[0]) for _ in range(3)] == [
        {1: 4},
        {1: 4},
        {2: 4},
    ]


def test_elapsed_time_creates_no_overload_risk(create_plant):
    plant = create_plant(now=make_instant(5), **TABLES)
    plant.confirm_promise("A=48")
    plant.confirm_promise("A=48")
    for now in (13.9, 14, 23.9):
        plant.now = make_instant(now)
        assert (plant.list_risks(), plant.get_free_minutes("MILL", 3)) == ({}, [0, 0, 480])
        plant.restart()
        assert plant.list_risks() == {}


@pytest.mark.parametrize(("minutes_per_day", "expected"), [(1440, 60), (1441, 120), (4320, 180)])
def test_capacity_above_24_hours_implies_parallel_machines(create_plant, minutes_per_day, expected):
    work_centers = f"work_center,minutes_per_day; MILL,{minutes_per_day}"
    plant = create_plant(now=make_instant(13), **TABLES | {"work_centers": work_centers})
    assert plant.get_free_minutes("MILL", 1) == [expected]


def test_free_minutes_exclude_hour_skipped_by_daylight_saving(create_plant):
    sites = "site,timezone,cutoff,workdays; MAIN,Europe/Berlin,04:00,Mon-Sun"
    plant = create_plant(
        now=datetime(2027, 3, 28, tzinfo=UTC), sites=sites, **TABLES
    )  # 01:00 local.
    assert plant.get_free_minutes("MILL", 1) == [120]
