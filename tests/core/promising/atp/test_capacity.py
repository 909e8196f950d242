from tests.support.plant import get_schedule

HEADER = "work_center,from_day,to_day,minutes_per_day"
LATHE = {
    "items": "sku,procurement; A,make",
    "bom": "parent_sku,component_sku,quantity; A,BAR,1",
    "work_centers": "work_center,minutes_per_day; L1,100",
    "routings": "sku,step,work_center,run_minutes; A,1,L1,10",
    "stock": "sku,on_hand; BAR,1000",
}
WEEKDAYS = "site,cutoff,workdays; MAIN,14:00,Mon-Fri"


def test_shortest_period_applies_and_opens_a_closed_day(create_plant):
    rows = ["L1,@2,@6,200,", "L1,@3,@3,0,", "L1,@4,@4,50,", "L1,@4,@4,70,MAIN", "L1,@5,@5,9,OTHER"]
    for ordered in (rows, rows[::-1]):
        plant = create_plant(
            **LATHE, sites=WEEKDAYS, capacity=";".join([f"{HEADER},site", *ordered])
        )
        assert plant.get_free_minutes("L1", 8) == [100, 200, 0, 70, 200, 200, 0, 100]


def test_extra_shift_today_is_limited_by_the_cutoff(create_plant):
    plant = create_plant(**LATHE, capacity=f"{HEADER}; L1,@1,@2,960")
    assert plant.get_free_minutes("L1", 2) == [360, 960]  # From 08:00 to 14:00.


def test_operation_on_an_extra_shift_survives_replanning(create_plant):
    plant = create_plant(**LATHE, sites=WEEKDAYS, capacity=f"{HEADER}; L1,@6,@6,300")
    promise_id = plant.confirm_promise("A=80", delivery="DELIVERY_POLICY_LINE")
    assert get_schedule(plant.call_rpc("Get", promise_id=promise_id).lines[0]) == {8: 80}
    plant.put_master(items="sku,name; A,Axle")
    assert (plant.list_risks(), plant.get_free_minutes("L1", 8)[5:]) == ({}, [0, 0, 100])


def test_new_downtime_is_named_as_the_cause_until_it_is_withdrawn(create_plant):
    plant = create_plant(**LATHE)
    promise_id = plant.confirm_promise("A=20", delivery="DELIVERY_POLICY_LINE")
    plant.put_master(capacity=f"{HEADER}; L1,@2,@40,0")
    (risk,) = plant.list_promises_at_risk()[promise_id].risks
    assert (risk.work_center, risk.projected_date) == ("L1", "2027-04-10")
    assert "capacity table reduces to 0 from 2027-03-02 to 2027-04-09" in risk.message
    plant.put_master(capacity=f"{HEADER}; L1,@2,@2,100")
    assert plant.list_risks() == {}


def test_downtime_delays_a_work_order_of_the_erp(create_plant):
    plant = create_plant(
        work_centers=LATHE["work_centers"],
        capacity=f"{HEADER}; L1,@2,@3,0",
        stock="sku,on_hand; A,0",
        receipts="sku,quantity,due_on,supply_order_id; A,10,@2,WO1",
        load="work_center,day,minutes,supply_order_id; L1,@2,100,WO1",
    )
    assert plant.get_atp("A", 4) == [0, 0, 0, 10]
