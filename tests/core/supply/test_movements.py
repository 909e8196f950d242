import tempfile
from collections import Counter
from datetime import date
from decimal import Decimal
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from canship.core.errors import FailedPreconditionError, InvalidInputError
from canship.core.settings import Settings
from canship.core.store import Store
from canship.core.store.movement_log import SupplyChange
from canship.core.supply.row_changes import DemandTags, apply_changes
from canship.core.tables import DEMAND
from tests.support.supply_feeds import (
    apply_movement,
    apply_snapshot,
    make_instant,
    read_stored_rows,
)
from tests.support.tables import put_tables

OPEN_ROWS_HEADER = "sku,quantity,due_on,reference,unit\n"
BEFORE = {"stock": "sku,on_hand\nX,0", "receipts": OPEN_ROWS_HEADER + "X,40,2027-03-01,PO1,"}
AFTER = {"stock": "sku,on_hand\nX,40", "receipts": OPEN_ROWS_HEADER}
GOODS_RECEIPT = (
    SupplyChange("stock", "X", Decimal(40)),
    SupplyChange("receipts", "X", Decimal(-40), reference="PO1"),
)


def read_stock_and_receipts(store):
    return read_stored_rows(store, "stock", "on_hand"), read_stored_rows(
        store, "receipts", "quantity"
    )


def test_movement_is_replayed_on_older_snapshot_only(any_store):
    apply_snapshot(any_store, make_instant(1), **BEFORE)
    apply_movement(any_store, make_instant(3), *GOODS_RECEIPT)
    assert read_stock_and_receipts(any_store) == ([("40",)], [])
    for _ in range(2):
        assert apply_snapshot(any_store, make_instant(2), **BEFORE).replayed_changes == 2
        assert read_stock_and_receipts(any_store) == ([("40",)], [])
    assert apply_snapshot(any_store, make_instant(3), **AFTER).replayed_changes == 0
    assert read_stock_and_receipts(any_store) == ([("40",)], [])


def test_late_movement_changes_only_tables_with_older_snapshot(store):
    apply_snapshot(store, make_instant(1), **BEFORE)
    apply_snapshot(store, make_instant(5), stock=AFTER["stock"], keep=["receipts"])
    assert apply_movement(store, make_instant(3), *GOODS_RECEIPT).already_counted == [0]
    assert read_stock_and_receipts(store) == ([("40",)], [])


def test_kept_table_is_not_replayed(store):
    apply_snapshot(
        store,
        make_instant(1),
        stock=BEFORE["stock"],
        receipts=OPEN_ROWS_HEADER + "X,100,2027-03-01,PO1,",
    )
    apply_movement(store, make_instant(3), *GOODS_RECEIPT)
    apply_snapshot(store, make_instant(2), stock=BEFORE["stock"], keep=["receipts"])
    assert read_stock_and_receipts(store) == ([("40",)], [("60",)])


def test_reduction_consumes_earliest_matching_rows_in_base_units(store):
    put_tables(store, units="sku,unit,base_quantity\nX,box,12")
    lines = "X,2,2027-03-09,SO1,box\nX,5,2027-03-02,SO1,\nX,7,2027-03-01,SO2,"
    apply_snapshot(store, make_instant(1), demand=OPEN_ROWS_HEADER + lines)
    apply_movement(
        store, make_instant(2), SupplyChange("demand", "X", Decimal(-6), reference="SO1")
    )
    rows = read_stored_rows(store, "demand", "reference", "quantity", "unit")
    assert rows == [("SO1", "23", None), ("SO2", "7", None)]
    apply_movement(
        store, make_instant(3), SupplyChange("demand", "X", Decimal(-99), reference="SO1")
    )
    assert read_stored_rows(store, "demand", "reference", "quantity") == [("SO2", "7")]


def test_load_reduction_keeps_remaining_minutes(store):
    apply_snapshot(store, make_instant(1), load="work_center,day,minutes\nMILL,2027-03-02,90")
    apply_movement(store, make_instant(2), SupplyChange("load", "MILL", Decimal(-30)))
    assert read_stored_rows(store, "load", "day", "minutes") == [(date(2027, 3, 2), "60")]


def test_unmatched_reduction_never_increases_availability(store):
    apply_snapshot(
        store, make_instant(1), **BEFORE, demand=OPEN_ROWS_HEADER + "X,7,2027-03-01,SO1,"
    )
    result = apply_movement(
        store,
        make_instant(2),
        SupplyChange("stock", "X", Decimal(40)),
        SupplyChange("receipts", "X", Decimal(-40), reference="P01"),
        SupplyChange("demand", "X", Decimal(-7), reference="S01"),
    )
    assert result.unmatched == [1, 2]
    assert read_stock_and_receipts(store) == ([("40",)], [])
    assert read_stored_rows(store, "demand", "quantity") == [("7",)]


def test_movement_requires_site_snapshot(store):
    with pytest.raises(FailedPreconditionError, match="no snapshot to change"):
        apply_movement(store, make_instant(2), *GOODS_RECEIPT)
    apply_snapshot(store, make_instant(1), stock="sku,on_hand,site\nX,1,A\nX,2,B")
    with pytest.raises(InvalidInputError, match="several: A, B"):
        apply_movement(store, make_instant(2), *GOODS_RECEIPT)
    with pytest.raises(FailedPreconditionError, match="no snapshot of site 'C'"):
        apply_movement(store, make_instant(2), SupplyChange("stock", "X", Decimal(1), "C"))


def test_movements_apply_to_newly_named_only_site(store):
    apply_snapshot(store, make_instant(1), stock="sku,on_hand\nX,0")
    apply_movement(store, make_instant(3), SupplyChange("stock", "X", Decimal(1), "A"))
    apply_snapshot(store, make_instant(2), stock="sku,on_hand,site\nX,10,A")
    apply_movement(store, make_instant(4), SupplyChange("stock", "X", Decimal(100)))
    assert read_stored_rows(store, "stock", "site", "on_hand") == [("A", "111")]


def test_next_snapshot_records_moved_stock_in_history(store):
    apply_snapshot(store, make_instant(1), **BEFORE)
    apply_movement(store, make_instant(3), *GOODS_RECEIPT)
    apply_snapshot(store, make_instant(25), **AFTER)
    history = read_stored_rows(store, "stock_history", "day", "on_hand")
    assert history == [(date(2027, 3, 1), "0"), (date(2027, 3, 2), "40")]


SITE = st.sampled_from("AB")


@settings(max_examples=25)
@given(st.lists(st.tuples(SITE, SITE, st.integers(1, 9)), min_size=1, max_size=6), st.data())
def test_stock_converges_for_any_delivery_order(transfers, data):
    def send_snapshot(store, hour, site):
        on_hand = 100 + sum(
            n * ((destination == site) - (source == site))
            for source, destination, n in transfers[:hour]
        )
        apply_snapshot(
            store, make_instant(hour), stock=f"sku,on_hand,site\nX,{on_hand},{site}", sites=[site]
        )

    snapshots = data.draw(st.lists(st.tuples(st.integers(0, len(transfers)), SITE), max_size=5))
    deliveries = [*snapshots, *((hour, None) for hour in range(1, len(transfers) + 1))]
    latest, expected = Counter(), Counter(A=100, B=100)
    with tempfile.TemporaryDirectory() as home, Store(Settings(home=home)) as store:
        for site in "AB":
            send_snapshot(store, 0, site)
        for hour, site in data.draw(st.permutations(deliveries)):
            if site is None:
                source, destination, amount = transfers[hour - 1]
                deltas = ((source, -amount), (destination, amount))
                apply_movement(
                    store,
                    make_instant(hour),
                    *(SupplyChange("stock", "X", Decimal(n), s) for s, n in deltas),
                )
                expected[source] -= amount
                expected[destination] += amount
            elif hour >= latest[site]:
                latest[site] = hour
                send_snapshot(store, hour, site)
        assert read_stored_rows(store, "stock", "site", "on_hand") == [
            (s, str(expected[s])) for s in "AB"
        ]


TAGGED_DEMAND = """sku,quantity,due_on,reference,promise_id,supply_order_id
X,5,2027-03-02,SO1,P1,WO1
X,5,2027-03-03,SO1,P1,WO2
Y,5,2027-03-03,SO1,P2,WO2
X,5,2027-03-04,SO2,,
X,5,2027-03-05,,,"""


@pytest.mark.parametrize(
    ("fields", "expected_quantities", "expected_tags"),
    [
        ({"reference": "SO1"}, "35555", DemandTags({"SO1"}, {"P1"}, {"WO1"})),
        ({"supply_order_id": "WO2"}, "53555", DemandTags({"SO1"}, {"P1"}, {"WO2"})),
        (
            {"reference": "SO1", "supply_order_id": "WO2"},
            "53555",
            DemandTags({"SO1"}, {"P1"}, {"WO2"}),
        ),
        ({"day": date(2027, 3, 4)}, "55535", DemandTags({"SO2"})),
        ({}, "55553", DemandTags(untagged={(None, "X")})),
        ({"reference": "SO1", "day": date(2027, 3, 4)}, "55555", DemandTags()),
    ],
)
def test_reduction_reports_tags_of_changed_row(store, fields, expected_quantities, expected_tags):
    apply_snapshot(store, make_instant(1), demand=TAGGED_DEMAND)
    with store.begin_write() as transaction:
        applied = apply_changes(
            transaction, [SupplyChange("demand", "X", Decimal(-2), **fields)], make_instant(8)
        )
        assert "".join(transaction.read_rows(DEMAND)["quantity"]) == expected_quantities
    assert applied.demand_tags == expected_tags


def test_changes_see_earlier_changes_of_their_movement(any_store):
    apply_snapshot(any_store, make_instant(1), demand=TAGGED_DEMAND)
    change = partial(SupplyChange, "demand", "X", day=date(2027, 3, 9), reference="SO3")
    result = apply_movement(
        any_store,
        make_instant(2),
        *(change(Decimal(4)), change(Decimal(6)), change(Decimal(-5))),
        SupplyChange("demand", "X", Decimal(-5), reference="SO2"),
        SupplyChange("demand", "X", Decimal(-1), reference="SO2"),
        SupplyChange("demand", "X", Decimal(-11), promise_id="P1"),
    )
    assert result.unmatched == [4]
    rows = read_stored_rows(any_store, "demand", "sku", "reference", "quantity")
    assert rows == [("X", "SO3", "5"), ("X", None, "5"), ("Y", "SO1", "5")]


def test_replayed_row_keeps_its_attributes(any_store):
    attributes = {"supply_order_id": "WO1", "customer_id": "C1", "priority": -3}
    change = SupplyChange("demand", "X", Decimal(1), day=date(2027, 3, 9), **attributes)
    apply_snapshot(any_store, make_instant(1), demand=OPEN_ROWS_HEADER)
    apply_movement(any_store, make_instant(3), change)
    apply_snapshot(any_store, make_instant(2), demand=OPEN_ROWS_HEADER)
    assert read_stored_rows(any_store, "demand", *attributes) == [("WO1", "C1", -3)]


@pytest.mark.parametrize("fields", [{"reference": "SO1"}, {"day": date(2027, 3, 2)}])
def test_reduction_work_does_not_grow_with_unmatched_rows(store, fields):
    def count_sqlite_instructions(hour, row_count):
        rows = "".join(f"\nX,5,2027-03-09,OTHER{index},," for index in range(row_count))
        apply_snapshot(store, make_instant(hour), demand=TAGGED_DEMAND + rows)
        instructions = []
        with store.begin_write() as transaction:
            driver = transaction.connection.connection.driver_connection
            driver.set_progress_handler(lambda: instructions.append(None), 1)
            apply_changes(
                transaction, [SupplyChange("demand", "X", Decimal(-2), **fields)], make_instant(8)
            )
            driver.set_progress_handler(None, 1)
        return len(instructions)

    assert count_sqlite_instructions(1, 10) * 2 > count_sqlite_instructions(2, 1_000)
