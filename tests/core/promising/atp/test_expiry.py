from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

from canship.core.promising.atp.expiry import ExpiringBalance, compute_expiry_flows
from tests.support.plant import format_test_day, get_schedule

BATCHES = "sku,on_hand,expires_on; V,30,@0; V,45,@3; V,5,"
DAY_COUNT = 6
daily_counts = st.lists(st.integers(0, 4), min_size=DAY_COUNT, max_size=DAY_COUNT)


def is_feasible(expiring, receipts, demand):
    """Issue unit by unit, earliest expiry first."""
    units = [day for day, count in enumerate(expiring) for _ in range(count)]
    for day, count in enumerate(demand):
        units = [each for each in units if each >= day] + [DAY_COUNT] * receipts[day]
        if count > len(units):
            return False
        units = units[count:]
    return True


@settings(max_examples=150, derandomize=True, deadline=None)
@given(daily_counts, daily_counts, st.lists(st.integers(0, DAY_COUNT - 1), max_size=5))
def test_atp_is_the_most_that_a_simulation_can_issue(expiring, receipts, order_days):
    demand = [0] * DAY_COUNT
    for index, order_day in enumerate(order_days):
        usage = {day: Decimal(-count) for day, count in enumerate(demand)}
        flows = {day: receipts[day] + usage[day] for day in usage}
        flows[0] += sum(expiring)
        batches = {day: Decimal(count) for day, count in enumerate(expiring)}
        atp = int(ExpiringBalance(flows, compute_expiry_flows(batches, usage)).get_atp(order_day))
        demand[order_day] += atp + 1
        assert not is_feasible(expiring, receipts, demand)
        demand[order_day] -= 1
        assert is_feasible(expiring, receipts, demand)
        demand[order_day] -= atp // 2 if index % 2 else 0


def test_availability_shows_what_expires_unused(create_plant):
    plant = create_plant(stock=BATCHES, demand="sku,quantity,due_on; V,10,@2; V,2,@5")
    (site,) = plant.call_rpc("GetAvailability", sku="V", days=5).sites
    assert (site.on_hand, site.expired) == ("50", "30")
    assert [day.expired for day in site.days] == ["0", "0", "0", "35", "0"]
    assert [day.balance for day in site.days] == ["50", "40", "40", "5", "3"]
    assert [day.available for day in site.days] == ["38", "38", "38", "3", "3"]


def test_safety_stock_deficit_after_expiry_does_not_block_earlier_orders(create_plant):
    plant = create_plant(stock="sku,on_hand,safety_stock,expires_on; V,50,10,@2")
    assert plant.get_atp("V", 3) == [40, 40, 0]


def test_late_order_leaves_expiring_stock_to_an_early_one(create_plant):
    plant = create_plant(stock=BATCHES)
    late = plant.hold_order("V=5", requested_date=format_test_day(9))
    assert get_schedule(late.lines[0]) == {9: 5}
    assert plant.get_atp("V", 4) == [45, 45, 45, 0]


def test_new_expiry_date_puts_only_the_later_order_at_risk(create_plant):
    plant = create_plant(stock="sku,on_hand; V,20")
    late_id = plant.confirm_promise("V=10", requested_date=format_test_day(9))
    plant.confirm_promise("V=5")  # It ranks lower, but only uses stock that would expire.
    plant.put_supply(stock="sku,on_hand,expires_on; V,20,@3")
    assert plant.list_risks() == {late_id: ["SHORTAGE"]}
    (risk,) = plant.list_promises_at_risk()[late_id].risks
    assert "20 expires by 2027-03-03" in risk.message


def test_stock_expires_when_a_new_day_begins(create_plant):
    plant = create_plant(stock="sku,on_hand,expires_on; V,20,@1; V,3,")
    promise_id = plant.confirm_promise("V=10")
    assert plant.list_risks() == {}
    plant.advance_clock(days=1)
    assert plant.get_atp("V") == [0]
    assert plant.list_risks() == {promise_id: ["SHORTAGE"]}


def post_stock_change(plant, quantity, **fields):
    plant.advance_clock(seconds=10)
    change = {"sku": "V", "quantity": quantity, **fields}
    plant.call_rpc("PostMovement", occurred_at=plant.now.isoformat(), stock=[change])


def test_movements_change_the_named_batch_or_the_first_to_expire(create_plant):
    plant = create_plant(
        units="sku,unit,base_quantity; V,box,10",
        stock="sku,on_hand,unit,expires_on; V,7,,@0; V,2,box,@2; V,1,box,@1; V,5,,",
    )
    assert plant.get_atp("V", 4) == [35, 25, 5, 5]
    post_stock_change(plant, "-14")
    assert plant.get_atp("V", 4) == [21, 21, 5, 5]
    post_stock_change(plant, "8", expires_on=format_test_day(3))
    post_stock_change(plant, "-7", expires_on=format_test_day(0))
    assert plant.get_atp("V", 4) == [29, 29, 13, 5]
    post_stock_change(plant, "-26")
    assert plant.get_atp("V", 4) == [3, 3, 3, 3]


def test_snapshot_replays_a_later_movement_with_its_expiry(create_plant):
    plant = create_plant(stock="sku,on_hand; V,5")
    snapshot_time = plant.now
    post_stock_change(plant, "8", expires_on=format_test_day(1))
    movement_time, plant.now = plant.now, snapshot_time
    plant.put_supply(stock="sku,on_hand; V,4")
    plant.now = movement_time
    assert plant.get_atp("V", 2) == [12, 4]
