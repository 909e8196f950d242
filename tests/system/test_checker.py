"""The checker and the simulated ERP must be able to fail."""

from contextlib import nullcontext
from datetime import date
from decimal import Decimal

import pytest

from canship.v1 import promise_pb2 as api
from tests.support.checker import replies
from tests.support.checker.ledger import BACKLOG_ID, LedgerChecker, PromiseRecord
from tests.support.checker.plant import PlantModel, read_tables
from tests.support.erp import SalesLine, SimulatedErp, SupplyOrder
from tests.support.supply_feeds import MONDAY, make_instant

TABLES = {
    "items": [
        {"sku": "PUMP", "procurement": "make", "lead_time_days": 1},
        {"sku": "SEAL", "pack_size": 2},
    ],
    "bom": [{"parent_sku": "PUMP", "component_sku": "SEAL", "quantity": 2}],
    "routings": [{"sku": "PUMP", "step": 1, "work_center": "MILL", "run_minutes": 20}],
    "work_centers": [{"work_center": "MILL", "minutes_per_day": 100}],
    "stock": [{"sku": "SEAL", "on_hand": 20}],
    "demand": [{"sku": "SEAL", "quantity": 4, "due_on": date(2027, 3, 19)}],
}
PLANT = PlantModel(TABLES)


def build_row(sku, quantity, day_of_march, **tags):
    return {"sku": sku, "quantity": quantity, "due_on": date(2027, 3, day_of_march), **tags}


def build_promise(sku, quantity, *orders, day="2027-03-04", is_at_risk=False, **status):
    sources = [{"quantity": str(quantity)}]
    shipment = {"quantity": str(quantity), "ship_date": day, "sources": sources}
    line = api.LinePromise(sku=sku, schedule=[shipment], unmet_quantity="0")
    risks = [api.Risk(kind=api.RISK_KIND_SHORTAGE, sku=sku, promised_date=day)] * is_at_risk
    return PromiseRecord(f"P{quantity}", [line], list(orders), api.PromiseStatus(**status), risks)


def build_run(quantity, **overrides):
    day = "2027-03-02"
    fields = {
        "components": [{"sku": "SEAL", "quantity": str(2 * quantity), "date": day}],
        "operations": [
            {"step": 1, "work_center": "MILL", "date": day, "minutes": str(20 * quantity)}
        ],
        "start_date": day,
        "ready_date": "2027-03-03",
    }
    fields |= {"kind": api.SOURCE_KIND_PRODUCTION, "sku": "PUMP", "quantity": str(quantity)}
    return api.PlannedOrder(**fields | overrides)


def find_violations(records, **tables):
    return LedgerChecker(PlantModel(TABLES | tables), MONDAY, records).find_violations()


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([build_promise("SEAL", 6), build_promise("PUMP", 5, build_run(5))], None),
        ([build_promise("SEAL", 9), build_promise("SEAL", 8, is_at_risk=True)], None),
        (
            [build_promise("SEAL", 9), build_promise("SEAL", 8)],
            "('', 'SEAL') is at -1 on 2027-03-19 for P9, P8",
        ),
        (
            [build_promise("SEAL", 7), build_promise("PUMP", 5, build_run(5))],
            "('', 'SEAL') is at -1 on 2027-03-19 for P7, P5",
        ),
        (
            [build_promise("PUMP", 3, build_run(5)), build_promise("PUMP", 2)],
            "('', 'PUMP') is at -2 on 2027-03-04 for P2",
        ),
        ([build_promise("PUMP", 6, build_run(6))], "('', 'MILL') has -20 minutes on 2027-03-02"),
        (
            [build_promise("SEAL", 9), build_promise("SEAL", 8, is_at_risk=True, priority=1)],
            "P8 is short of ('', 'SEAL'), which P9 holds",
        ),
        (
            [build_promise("SEAL", 2, day="2027-02-26")],
            "P2 is overdue with ('', 'SEAL') since 2027-02-26",
        ),
    ],
)
def test_checker_detects_infeasible_plan(records, expected):
    assert find_violations(records) == [expected] * bool(expected)


def test_checker_explodes_backlog():
    demand = [build_row("PUMP", 5, 10)]
    backlog = PromiseRecord(BACKLOG_ID, [], [build_run(5)])
    assert find_violations([backlog, build_promise("SEAL", 10)], demand=demand) == []
    assert find_violations([build_promise("SEAL", 20)], demand=demand) == [
        "('', 'PUMP') has a backlog of 5 with no planned order"
    ]
    assert find_violations([backlog, build_promise("SEAL", 12)], demand=demand) == [
        "('', 'SEAL') is at -2 on 2027-03-04 for P12"
    ]
    assert find_violations([], demand=demand, stock=[]) == []


@pytest.mark.parametrize("tag", [{"supply_order_id": "WO-1"}, {"reference": "WO-1"}])
@pytest.mark.parametrize(
    ("component_receipts", "load_minutes", "shortfall"),
    [
        ([build_row("SEAL", 10, 2)], 100, 0),
        ([build_row("SEAL", 8, 2), build_row("SEAL", 2, 4)], 100, 5),
        ([build_row("SEAL", 6, 2)], 100, 2),
        ([build_row("SEAL", 10, 2)], 201, 5),
    ],
)
def test_checker_explodes_work_order(tag, component_receipts, load_minutes, shortfall):
    violations = find_violations(
        [build_promise("PUMP", 5)],
        stock=[],
        receipts=[build_row("PUMP", 5, 3, **tag), *component_receipts],
        demand=[build_row("SEAL", 10, 2, **tag)],
        load=[{"work_center": "MILL", "day": date(2027, 3, 2), "minutes": load_minutes, **tag}],
    )
    assert [v.replace(".0", "") for v in violations] == [
        f"('', 'PUMP') is at -{shortfall} on 2027-03-04 for P5"
    ] * bool(shortfall)


def test_checker_detects_unmonitored_sales_row():
    demand = [build_row("SEAL", 4, 10, reference="SO-1", customer_id="C1")]
    record = build_promise("SEAL", 4, reference="SO-1", origin=api.PROMISE_ORIGIN_ERP)
    assert find_violations([record], demand=demand) == []
    (violation,) = find_violations([], demand=demand)
    assert violation.endswith("belongs to no listed order")


@pytest.mark.parametrize(("tags", "is_valid"), [({"promise_id": "P5"}, True), ({}, False)])
def test_checker_requires_tagged_receipt_for_customized_line(tags, is_valid):
    record = build_promise("PUMP", 5)
    record.request.lines.add(sku="PUMP", components=[{"sku": "SEAL", "quantity": "1"}])
    violations = find_violations([record], receipts=[build_row("PUMP", 5, 3, **tags)])
    assert violations == ["P5 takes standard ('', 'PUMP') for a customized line"] * (not is_valid)


@pytest.mark.parametrize(
    ("hour", "expected"), [(12, []), (13, ["('', 'MILL') has 100 minutes today, 60 workable"])]
)
def test_checker_detects_booking_of_elapsed_minutes(hour, expected):
    plant = PlantModel(TABLES | {"sites": [{"cutoff": "14:00"}]})
    record = build_promise("PUMP", 5, build_run(5))
    checker = LedgerChecker(plant, make_instant(24 + hour), [record])
    assert (checker.find_elapsed_bookings(record), checker.find_violations()) == (expected, [])


@pytest.mark.parametrize("customer_id", ["", "UNLISTED", "NO_REGION"])
def test_checker_detects_regional_block_bypass(customer_id):
    customers = [{"customer_id": "NORTH", "region": "north"}, {"customer_id": "NO_REGION"}]
    restrictions = [{"sku": "SEAL", "kind": "blocked_for", "region": "south"}]
    plant = PlantModel(TABLES | {"customers": customers, "restrictions": restrictions})

    def check_sale(customer_id):
        request = api.HoldRequest(customer_id=customer_id, lines=[{"sku": "SEAL", "quantity": "2"}])
        replies.check_lines(plant, MONDAY, request, build_promise("SEAL", 2).lines)

    check_sale("NORTH")
    with pytest.raises(AssertionError, match="restricted"):
        check_sale(customer_id)
    record = build_promise("SEAL", 2, customer_id=customer_id)
    violations = LedgerChecker(plant, MONDAY, [record]).find_violations()
    assert violations == ["P2 has restricted ('', 'SEAL')"]


@pytest.mark.parametrize("promise_id", ["P5", BACKLOG_ID])
@pytest.mark.parametrize(
    "overrides",
    [
        {"components": build_run(4).components},
        {"operations": build_run(4).operations},
        {"ready_date": "2027-03-02"},
        {"start_date": "2027-03-01"},
    ],
)
def test_checker_detects_invalid_planned_order(promise_id, overrides):
    assert find_violations([PromiseRecord(promise_id, [], [build_run(5)])]) == []
    (violation,) = find_violations([PromiseRecord(promise_id, [], [build_run(5, **overrides)])])
    assert "has invalid order" in violation


@pytest.mark.parametrize(("quantity", "day"), [(3, "2027-03-04"), (2, "2027-03-06")])
def test_checker_detects_partial_pack_or_non_working_day(quantity, day):
    def check_shipment(quantity, day):
        request = api.HoldRequest(lines=[{"sku": "SEAL", "quantity": str(quantity)}])
        replies.check_lines(PLANT, MONDAY, request, build_promise("SEAL", quantity, day=day).lines)

    check_shipment(2, "2027-03-04")
    with pytest.raises(AssertionError):
        check_shipment(quantity, day)


def override_item(sku, **columns):
    return {"items": [row | columns if row["sku"] == sku else row for row in TABLES["items"]]}


def build_capacity(first_day, last_day, minutes, **site):
    period = {"from_day": date(2027, 3, first_day), "to_day": date(2027, 3, last_day)}
    return {"work_center": "MILL", "minutes_per_day": minutes, **period, **site}


def build_two_step_run(second_day, second_center="LATHE", second_minutes="5"):
    second = {"work_center": second_center, "date": f"2027-03-0{second_day}", "step": 2}
    operations = [*build_run(5).operations, second | {"minutes": second_minutes}]
    return build_run(5, operations=operations, ready_date="2027-03-09")


def add_second_step(*alternatives):
    return {
        "routings": TABLES["routings"]
        + [
            {"sku": "PUMP", "step": 2, "work_center": "LATHE", "run_minutes": 1} | columns
            for columns in alternatives
        ],
        "work_centers": [
            {"work_center": name, "minutes_per_day": 100} for name in ("MILL", "LATHE", "SAW")
        ],
    }


def build_seals(quantity):
    return [{"sku": "SEAL", "quantity": quantity, "date": "2027-03-02"}]


def build_subcontract(**overrides):
    fields = {"kind": api.SOURCE_KIND_SUBCONTRACT, "operations": [], "ready_date": "2027-03-06"}
    return build_run(5, **fields | overrides)


KIT_ITEMS = [*TABLES["items"], {"sku": "KIT", "stocked": False}]
KIT_ROW = {"parent_sku": "KIT", "component_sku": "SEAL", "quantity": 2}
KIT = {"items": KIT_ITEMS, "bom": [*TABLES["bom"], KIT_ROW]}
PHANTOM = {
    "items": KIT_ITEMS,
    "bom": [KIT_ROW, KIT_ROW | {"parent_sku": "PUMP", "component_sku": "KIT", "quantity": 1}],
}
SIXTH = {"bom": [TABLES["bom"][0] | {"quantity": 1, "base_quantity": 6}]}
SUBCONTRACT = override_item("PUMP", procurement="subcontract", lead_time_days=4)
ALTERNATIVES = add_second_step({}, {"work_center": "SAW", "run_minutes": 2})
DIFFERENT_BOM = "components differ from the BOM"


@pytest.mark.parametrize(
    ("tables", "valid_order", "invalid_order", "expected"),
    [
        (
            PHANTOM,
            build_run(5),
            build_run(5, components=[{"sku": "KIT", "quantity": "5", "date": "2027-03-02"}]),
            DIFFERENT_BOM,
        ),
        (
            SIXTH,
            build_run(3, components=build_seals("0.5")),
            build_run(3, components=build_seals("0.500000001")),
            DIFFERENT_BOM,
        ),
        (
            SIXTH,
            build_run(2, components=build_seals("0.333333334")),
            build_run(2, components=build_seals("0.333333333")),
            DIFFERENT_BOM,
        ),
        (
            SIXTH | override_item("SEAL", unit="pc"),
            build_run(3, components=build_seals("1")),
            build_run(3, components=build_seals("0.5")),
            DIFFERENT_BOM,
        ),
        (SUBCONTRACT, build_subcontract(), build_subcontract(components=[]), DIFFERENT_BOM),
        (
            SUBCONTRACT,
            build_subcontract(),
            build_subcontract(ready_date="2027-03-05"),
            "before lead_time_days",
        ),
        (SUBCONTRACT, build_subcontract(), build_run(5), "wrong procurement"),
        (override_item("PUMP", max_lot=4), build_run(4), build_run(5), "above max_lot"),
        (
            override_item("PUMP", unit="pc"),
            build_run(2),
            build_run(Decimal("2.5")),
            "not in whole units",
        ),
        (
            override_item("PUMP", unit="kg", lot_multiple=Decimal("0.5")),
            build_run(Decimal("2.5")),
            build_run(Decimal("2.25")),
            "lot_multiple",
        ),
        (
            ALTERNATIVES,
            build_two_step_run(3, "SAW", "10"),
            build_two_step_run(3, "SAW", "5"),
            "wrong minutes",
        ),
        (ALTERNATIVES, build_two_step_run(3), build_two_step_run(3, "MILL"), "wrong work center"),
        (add_second_step({}), build_two_step_run(3), build_two_step_run(2), "queue_days"),
        (
            add_second_step({"queue_days": 0}),
            build_two_step_run(2),
            build_two_step_run(1),
            "queue_days",
        ),
        (
            add_second_step({"queue_days": 4}),
            build_two_step_run(8),
            build_two_step_run(5),
            "queue_days",
        ),
    ],
)
def test_checker_applies_master_data_to_planned_order(tables, valid_order, invalid_order, expected):
    plant, request = PlantModel(TABLES | tables), api.HoldRequest()
    replies.check_order(plant, MONDAY, request, valid_order)
    with pytest.raises(AssertionError, match=expected):
        replies.check_order(plant, MONDAY, request, invalid_order)


EXPIRING_STOCK = [
    {"sku": "SEAL", "on_hand": 6},
    {"sku": "SEAL", "on_hand": 30, "expires_on": date(2027, 3, 4)},
    {"sku": "SEAL", "on_hand": 50, "expires_on": date(2027, 2, 28)},
]


@pytest.mark.parametrize(
    ("tables", "sku", "day", "available"),
    [
        (KIT, "KIT", 4, 8),
        (KIT | {"stock": [*TABLES["stock"], {"sku": "KIT", "on_hand": 9}]}, "KIT", 4, 8),
        (KIT | {"demand": [build_row("KIT", 3, 10)]}, "SEAL", 4, 14),
        (override_item("SEAL", safety_stock=5), "SEAL", 4, 11),
        (
            override_item("SEAL", safety_stock=5)
            | {"item_sites": [{"sku": "SEAL", "safety_stock": 7}]},
            "SEAL",
            4,
            9,
        ),
        (
            override_item("SEAL", safety_stock=5)
            | {"stock": [{"sku": "SEAL", "on_hand": 20, "safety_stock": 0}]},
            "SEAL",
            4,
            16,
        ),
        (
            override_item("SEAL", unit="pc") | {"stock": [{"sku": "SEAL", "on_hand": "20.5"}]},
            "SEAL",
            4,
            16,
        ),
        ({"stock": EXPIRING_STOCK}, "SEAL", 4, 32),
        ({"stock": EXPIRING_STOCK}, "SEAL", 5, 2),
    ],
)
def test_checker_limits_promise_to_usable_stock(tables, sku, day, available):
    def check_promise(quantity):
        return find_violations([build_promise(sku, quantity, day=f"2027-03-0{day}")], **tables)

    assert check_promise(available) == []
    (violation,) = check_promise(available + Decimal("0.25"))
    assert violation.startswith("('', 'SEAL') is at -0.")


@pytest.mark.parametrize(
    ("capacity", "day", "missing_minutes"),
    [
        ([build_capacity(1, 5, 40)], 2, 60),
        ([build_capacity(1, 5, 40), build_capacity(2, 2, 100)], 2, 0),
        ([build_capacity(1, 2, 100), build_capacity(2, 3, 90)], 2, 10),
        ([build_capacity(1, 5, 0, site="OTHER")], 2, 0),
        ([], 6, 100),
        ([build_capacity(6, 6, 100)], 6, 0),
    ],
)
def test_checker_applies_dated_capacity(capacity, day, missing_minutes):
    operation = {"step": 1, "work_center": "MILL", "date": f"2027-03-0{day}", "minutes": "100"}
    run = build_run(5, operations=[operation], ready_date="2027-03-08")
    expected = [f"('', 'MILL') has -{missing_minutes} minutes on 2027-03-0{day}"]
    violations = find_violations(
        [build_promise("PUMP", 5, run, day="2027-03-08")], capacity=capacity
    )
    assert violations == expected * bool(missing_minutes)


@pytest.mark.parametrize(
    ("state", "is_customized", "quantity", "day", "shortfall"),
    [
        (api.PROMISE_STATE_CONFIRMED, False, 2, "2027-03-03", 0),
        (api.PROMISE_STATE_CONFIRMED, False, 2, "2027-03-02", 2),
        (api.PROMISE_STATE_CONFIRMED, False, 4, "2027-03-04", 2),
        (api.PROMISE_STATE_CONFIRMED, True, 2, "2027-03-04", 2),
        (api.PROMISE_STATE_HELD, False, 2, "2027-03-04", 2),
    ],
)
def test_checker_shares_only_firm_standard_lot_surplus(
    state, is_customized, quantity, day, shortfall
):
    owner = build_promise("PUMP", 3, build_run(5), state=state)
    owner.request.lines.add(
        sku="PUMP", components=[{"sku": "SEAL", "quantity": "2"}] * is_customized
    )
    violations = find_violations([owner, build_promise("PUMP", quantity, day=day)])
    assert violations == [f"('', 'PUMP') is at -{shortfall} on {day} for P{quantity}"] * bool(
        shortfall
    )


def test_checker_frees_stock_that_expires_before_short_backlog():
    tables = {"stock": EXPIRING_STOCK, "demand": [build_row("SEAL", 50, 19)]}
    assert find_violations([build_promise("SEAL", 30)], **tables) == []
    assert len(find_violations([build_promise("SEAL", 31)], **tables)) == 1


def test_checker_explodes_kit_source():
    def check_kit(kind, seal_quantity):
        (line,) = build_promise("KIT", 3).lines
        order = build_run(3, sku="KIT", components=build_seals(seal_quantity))
        line.schedule[0].sources[0].MergeFrom(api.Source(kind=kind, planned_order=order))
        request = api.HoldRequest(lines=[{"sku": "KIT", "quantity": "3"}])
        replies.check_lines(PlantModel(TABLES | KIT), MONDAY, request, [line])

    check_kit(api.SOURCE_KIND_KIT, "6")
    with pytest.raises(AssertionError, match=DIFFERENT_BOM):
        check_kit(api.SOURCE_KIND_KIT, "3")
    with pytest.raises(AssertionError, match="only source"):
        check_kit(api.SOURCE_KIND_STOCK, "6")


@pytest.mark.parametrize(
    ("customer_id", "region", "arrive_date", "expected"),
    [
        ("NORTH", "west", "2027-03-08", None),
        ("NORTH", "west", "", "wrong arrive_date"),
        ("NORTH", "south", "", "restricted"),
        ("SOUTH", "west", "2027-03-08", "restricted"),
    ],
)
def test_checker_applies_ship_to_region(customer_id, region, arrive_date, expected):
    tables = {
        "customers": [{"customer_id": name, "region": name.lower()} for name in ("NORTH", "SOUTH")],
        "restrictions": [{"sku": "SEAL", "kind": "blocked_for", "region": "south"}],
        "lanes": [{"region": "west", "transit_days": 2}],
    }
    lines = build_promise("SEAL", 2).lines
    lines[0].schedule[0].arrive_date = arrive_date
    request = api.HoldRequest(
        customer_id=customer_id, region=region, lines=[{"sku": "SEAL", "quantity": "2"}]
    )
    with pytest.raises(AssertionError, match=expected) if expected else nullcontext():
        replies.check_lines(PlantModel(TABLES | tables), MONDAY, request, lines)


def test_checker_follows_each_shipment_to_its_site():
    record = build_promise("SEAL", 2)
    (line,) = record.lines
    line.site = line.schedule[0].site = "EAST"
    line.schedule.add(
        site="WEST", quantity="4", ship_date="2027-03-04", sources=[{"quantity": "4"}]
    )

    def check_request(**fields):
        request = api.HoldRequest(lines=[{"sku": "SEAL", "quantity": "6"}], **fields)
        replies.check_lines(PLANT, MONDAY, request, record.lines)

    check_request(split_sites=True, delivery=api.DELIVERY_POLICY_LINE)
    with pytest.raises(AssertionError, match="without split_sites"):
        check_request()
    with pytest.raises(AssertionError, match="not the requested site"):
        check_request(split_sites=True, site="EAST")
    stock = [{"sku": "SEAL", "site": site, "on_hand": n} for site, n in (("EAST", 9), ("WEST", 3))]
    assert find_violations([record], stock=stock, demand=[]) == [
        "('WEST', 'SEAL') is at -1 on 2027-03-04 for P2"
    ]


def test_checker_reads_csv_tables(tmp_path):
    (tmp_path / "sites.csv").write_text("site,workdays\nS,Sat-Mon\n")
    (tmp_path / "stock.csv").write_text("sku,on_hand,expires_on\n007,1.5,2027-03-04\n007,2,\n")
    plant = PlantModel(read_tables(tmp_path))
    checker = LedgerChecker(plant, MONDAY, [])
    days = [date(2027, 3, day) for day in (4, 5)]
    assert [checker.compute_available_quantity(("S", "007"), day) for day in days] == [3.5, 2]
    assert plant.add_working_days("S", MONDAY.date(), 1) == date(2027, 3, 6)


@pytest.mark.parametrize(("component_day", "is_late"), [(2, False), (4, True)])
def test_simulated_erp_detects_line_delayed_by_component(component_day, is_late):
    erp, today = SimulatedErp(PLANT, {}), MONDAY.date()
    erp.sales = [SalesLine("SO-1", ("", "PUMP"), 5, date(2027, 3, 4))]
    erp.orders = [SupplyOrder("PO-1", ("", "SEAL"), 10, today, date(2027, 3, component_day))]
    erp.planned_orders = [SupplyOrder.from_planned_order("", build_run(5), is_firm=False)]
    assert [line.reference for line in erp.find_late_lines(today)] == ["SO-1"] * is_late
