"""Orders against stock that expires, through the solver."""

import random

import pytest

from tests.support.plant import format_test_day, get_planned_orders, get_schedule, parse_test_day

BATCH = "sku,on_hand,expires_on; V,50,@5"
COMPLETE = "DELIVERY_POLICY_LINE"


def test_partial_delivery_ships_the_batch_before_it_expires(create_plant):
    plant = create_plant(items="sku,procurement,lead_time_days; V,buy,9", stock=BATCH)
    assert get_schedule(plant.check_line("V=80")) == {1: 50, 10: 30}


def test_complete_delivery_replaces_what_expires_meanwhile(create_plant):
    plant = create_plant(items="sku,procurement,lead_time_days; V,buy,9", stock=BATCH)
    reply = plant.check_order("V=80", delivery=COMPLETE)
    assert (get_schedule(reply.lines[0]), get_planned_orders(reply)) == ({10: 80}, [("V", 80)])


def test_remainder_of_a_pack_does_not_outlive_its_batch(create_plant):
    plant = create_plant(
        items="sku,pack_size; V,8", stock=BATCH, receipts="sku,quantity,due_on; V,30,@10"
    )
    assert get_schedule(plant.check_line("V=80")) == {1: 48, 10: 24}


def test_component_must_last_until_production_starts(create_plant):
    plant = create_plant(
        items="sku,procurement,lead_time_days; A,make,0; M,buy,9; V,buy,20",
        bom="parent_sku,component_sku,quantity; A,M,1; A,V,1",
        stock=BATCH,
    )
    assert get_schedule(plant.check_line("A=10")) == {21: 10}


def test_production_starts_early_if_its_component_would_expire(create_plant):
    plant = create_plant(
        items="sku,procurement; A,make", bom="parent_sku,component_sku,quantity; A,V,1", stock=BATCH
    )
    reply = plant.hold_order("A=10", requested_date=format_test_day(30))
    assert get_schedule(reply.lines[0]) == {30: 10}
    assert plant.get_atp("V") == [40]


def list_flows(parts, sku=None):
    """Yield the day and quantity of each requirement for V, negative, and of its purchases."""
    for part in parts:
        is_tracked = (sku or part.sku) == "V"
        if is_tracked:
            yield parse_test_day(part.ship_date if sku else part.date), -float(part.quantity)
        for source in part.sources:
            if is_tracked and source.planned_order.number:
                yield parse_test_day(source.date), float(source.quantity)
            yield from list_flows(source.planned_order.components)


def simulate_issues(batches, flows):
    """Issue unit by unit, earliest expiry first, and fail if a requirement finds none."""
    units = [day for day, quantity in batches for _ in range(quantity)]
    for day, quantity in sorted(flows, key=lambda flow: (flow[0], -flow[1])):
        units = [each for each in units if each >= day]
        assert len(units) >= -quantity, f"Day {day} is short."
        units = units + [999] * int(quantity) if quantity > 0 else units[-int(quantity) :]


@pytest.mark.parametrize("seed", range(8))
def test_random_orders_never_use_expired_stock(create_plant, seed):
    rng = random.Random(seed)
    batches = sorted([rng.randint(1, 12), rng.randint(1, 20)] for _ in range(3))
    receipt_day, receipt_quantity = rng.randint(2, 12), rng.randint(1, 20)
    plant = create_plant(
        items="sku,procurement,lead_time_days,pack_size,stocked; A,make,1,,; M,buy,6,,; K,,,,false;"
        f"V,{rng.choice(['', 'buy'])},8,{rng.choice(['', 3])},",
        bom="parent_sku,component_sku,quantity; A,V,2; A,M,1; K,V,1",
        stock=";".join(["sku,on_hand,expires_on; M,3,", *(f"V,{q},@{d}" for d, q in batches)]),
        receipts=f"sku,quantity,due_on; V,{receipt_quantity},@{receipt_day}",
    )
    flows = [(receipt_day, receipt_quantity)]
    for _ in range(6):
        lines = [
            {
                "sku": rng.choice("VVAK"),
                "quantity": str(rng.randint(1, 15)),
                "requested_date": rng.choice(["", format_test_day(rng.randint(1, 15))]),
            }
            for _ in range(rng.randint(1, 2))
        ]
        for line in plant.hold_order(*lines, delivery=rng.randint(1, 3)).lines:
            flows += list_flows(line.schedule, line.sku)
    assert len(flows) > 1
    simulate_issues(batches, flows)
    plant.put_master(items="sku,name; V,Varnish")  # Checks every order again.
    assert plant.list_risks() == {}
