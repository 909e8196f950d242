import pytest

from canship.core.errors import InvalidInputError
from canship.server.promises.exports import export_planned_orders, export_promises
from tests.support.plant import format_test_day, parse_test_day

STOCK = "sku,on_hand; A,10"
DEMAND = "sku,quantity,due_on,reference,customer_id"
CLOSED = "reference,outcome,shipped_on"


def confirm_order(plant, line, reference, day, customer_id="C1"):
    options = {"requested_date": format_test_day(day), "customer_id": customer_id}
    return plant.confirm_promise(line, reference=reference, **options)


def get_delivery(plant, promise_id):
    delivery = plant.call_rpc("Get", promise_id=promise_id).delivery
    days = map(parse_test_day, (delivery.first_promised_date, delivery.last_promised_date))
    return (*days, delivery.days_late, delivery.cause, delivery.cause_subject)


@pytest.mark.parametrize("is_repromised", [False, True])
def test_late_receipt_is_the_cause_after_the_order_has_shipped(create_plant, is_repromised):
    receipts = "sku,quantity,due_on,supply_order_id; A,5,@{},PO1"
    plant = create_plant(stock="sku,on_hand", receipts=receipts.format(5))
    promise_id = confirm_order(plant, "A=5", "SO1", 5)
    demand = f"{DEMAND}; A,5,@5,SO1,C1"
    plant.put_supply(stock="sku,on_hand", receipts=receipts.format(9), demand=demand)
    if is_repromised:
        plant.call_rpc("Repromise", apply=True)
    plant.advance_clock(days=8)
    plant.put_supply(stock="sku,on_hand; A,5", demand=demand)
    plant.put_supply(stock="sku,on_hand")
    plant.put_supply(stock="sku,on_hand", closed_promises=f"{CLOSED}; SO1,shipped,@9")
    assert get_delivery(plant, promise_id) == (5, 9 if is_repromised else 5, 4, "shortage", "A")
    reply = plant.call_rpc("GetDeliveryPerformance", group_by="DELIVERY_GROUPING_CAUSE")
    assert [(group.key, group.subject) for group in reply.groups] == [("shortage", "A")]
    assert (reply.totals.kept_first_share, reply.totals.kept_last_share) == (0, is_repromised)
    assert "'PO1'" in reply.missed_orders[0].delivery.cause_message


def test_causes_without_a_shortage(create_plant):
    plant = create_plant(stock=STOCK)
    names = ("recovered", "amended", "moved", "short")
    ids = {name: confirm_order(plant, "A=1", name, 3) for name in names}
    plant.amend_promise(ids["amended"], "A=1", requested_date=format_test_day(6))
    for stock, day in (("sku,on_hand", 3), (STOCK, 3), (STOCK, 6)):
        plant.put_supply(stock=stock, demand=f"{DEMAND}; A,1,@{day},moved,C1; A,1,@3,recovered,C1")
    plant.advance_clock(days=2)
    closed = "recovered,shipped,@4; amended,shipped,@6; moved,shipped,@6; short,cancelled,@3"
    plant.put_supply(stock=STOCK, closed_promises=f"{CLOSED}; {closed}")
    assert [get_delivery(plant, ids[name])[:4] for name in names] == [
        (3, 3, 1, "overdue"),
        (3, 6, 3, "amended"),
        (3, 6, 3, "erp_date"),
        (3, 3, 0, "cancelled"),
    ]


def test_only_confirmed_dates_count_as_first(create_plant):
    plant = create_plant(stock=STOCK)
    promise_id = plant.hold_order("A=1").promise_id
    plant.amend_promise(promise_id, "A=1", requested_date=format_test_day(6))
    plant.call_rpc("Confirm", promise_id=promise_id)
    assert get_delivery(plant, promise_id)[:2] == (6, 6)


def test_added_units_move_the_first_date(create_plant):
    plant = create_plant(items="sku,procurement,lead_time_days; A,buy,4", stock=STOCK)
    promise_id = plant.confirm_promise("A=10")
    plant.amend_promise(promise_id, "A=12")
    assert get_delivery(plant, promise_id)[:2] == (5, 5)


def test_totals_groups_and_filters(create_plant, store_url):
    plant = create_plant({"store_url": store_url}, stock=f"{STOCK}; B,5")
    for reference, day in [("SO1", 2), ("SO1", 8), ("SO2", 2), ("SO3", 2), ("SO4", 2)]:
        confirm_order(plant, "A=1", reference, day)
    # The ERP's own order ships its lines one by one, and its closing follows later.
    for rows in ("A,1,@2,E1,C2; B,1,@30,E1,C2", "B,1,@30,E1,C2", "B,1,@33,E1,C2", "A,1,@9,SO4,C1"):
        plant.put_supply(stock=f"{STOCK}; B,5", demand=f"{DEMAND}; {rows}")
    closed = f"{CLOSED}; SO1,shipped,@8; SO2,cancelled,; SO3,,; E1,,@33; SO4,shipped,@2"
    plant.put_supply(stock=STOCK, demand=f"{DEMAND}; A,1,@9,SO4,C1", closed_promises=closed)

    def list_groups(group_by, **filters):
        reply = plant.call_rpc(
            "GetDeliveryPerformance", group_by=f"DELIVERY_GROUPING_{group_by}", **filters
        )
        return [(g.key, g.totals.shipped_count, g.totals.kept_first_count) for g in reply.groups]

    totals = plant.call_rpc("GetDeliveryPerformance").totals  # SO4 still has an open line.
    assert (totals.shipped_count, totals.cancelled_count, totals.unreported_count) == (2, 1, 1)
    assert (totals.kept_first_share, totals.kept_last_share, totals.mean_days_late) == (0.5, 1, 3)
    assert list_groups("MONTH") == [("2027-03", 1, 1), ("2027-04", 1, 0)]
    assert list_groups("CUSTOMER") == [("C2", 1, 0), ("C1", 1, 1)]
    assert list_groups("SKU") == [("A", 2, 1), ("B", 1, 0)]
    assert list_groups("CUSTOMER", sku="B") == [("C2", 1, 0)]
    assert list_groups("SKU", customer_id="C1") == [("A", 1, 1)]
    assert list_groups("MONTH", from_date="2027-04-02") == [("2027-04", 1, 0)]
    assert list_groups("MONTH", to_date="2027-04-01") == [("2027-03", 1, 1)]
    with pytest.raises(InvalidInputError, match="is after"):
        list_groups("MONTH", from_date="2027-04-02", to_date="2027-04-01")


def test_exports_have_shipments_risks_outcomes_and_planned_orders(create_plant):
    plant = create_plant(items="sku,procurement,lead_time_days; A,buy,4", stock=f"{STOCK}; B,1")
    confirm_order(plant, "B=3", "SO1", 2)
    late_id = confirm_order(plant, "A=10", "SO2", 2)
    plant.hold_order("A=2")
    plant.put_supply(stock="sku,on_hand; A,7", closed_promises=f"{CLOSED}; SO1,shipped,@1")
    columns = [
        "reference",
        "state",
        "sku",
        "quantity",
        "ship_date",
        "shipped_on",
        "risk",
        "projected_date",
    ]
    first, second, fifth = map(format_test_day, (1, 2, 5))
    assert export_promises(plant.ledger).select(columns).rows() == [
        ("SO1", "closed", "B", "1", second, first, None, None),
        ("SO1", "closed", "B", "2", None, first, None, None),
        ("SO2", "confirmed", "A", "10", second, None, "shortage", fifth),
        (None, "held", "A", "2", fifth, None, None, None),
    ]
    assert export_planned_orders(plant.ledger).rows() == [
        ("purchase", "A", "MAIN", "3", "3", first, fifth, "canship", late_id, "SO2", "C1")
    ]
