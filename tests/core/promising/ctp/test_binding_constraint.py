"""A shortage names what binds."""

from canship.v1 import promise_pb2 as api

TABLES = {
    "items": "sku,procurement; A,make",
    "bom": "parent_sku,component_sku,quantity; A,BAR,1",
    "work_centers": "work_center,minutes_per_day; SAW,100; MILL,100",
    "routings": "sku,step,work_center,run_minutes; A,1,SAW,1; A,2,MILL,10",
    "stock": "sku,on_hand; BAR,5000",
}
HORIZON = {"horizon_days": 30}


def test_bottleneck_is_named_and_not_the_step_before_it(create_plant):
    line = create_plant(HORIZON, **TABLES).check_line("A=9000")
    assert (line.constraint.kind, line.constraint.work_center) == (
        api.CONSTRAINT_KIND_CAPACITY,
        "MILL",
    )


def test_late_component_is_named_and_not_the_idle_work_center(create_plant):
    tables = TABLES | {
        "stock": "sku,on_hand; BAR,0",
        "receipts": "sku,quantity,due_on; BAR,900,@28",
    }
    line = create_plant(HORIZON, **tables).check_line("A=900")
    assert (line.unmet_quantity, line.constraint.sku, line.constraint.work_center) == (
        "870",
        "BAR",
        "",
    )
    assert "not available before 2027-03-28" in line.constraint.message


def test_component_below_minimum_lot_is_reported_with_both_quantities(create_plant):
    tables = {"items": "sku,procurement,min_lot; A,make,100", "stock": "sku,on_hand; BAR,40"}
    message = create_plant(**TABLES | tables).check_line("A=5").constraint.message
    assert "Only 40 is available, and the next lot of SKU 'A' would take 100 in all." in message
