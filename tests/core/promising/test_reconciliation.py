"""`reconcile_demand` alone, with days as offsets from today."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest

from canship.core.promising.calendar import SiteRegistry
from canship.core.promising.planning_data import PlanningData
from canship.core.promising.promise import (
    OrderLine,
    Pegging,
    Promise,
    PromiseLine,
    Requirement,
    Shipment,
)
from canship.core.promising.reconciliation import ErpLine, Observation, reconcile_demand

NOW = datetime(2027, 3, 1, 8, tzinfo=UTC)
TODAY = NOW.toordinal()


class ReconciliationDriver:
    """The live orders, as successive reconciliations leave them."""

    def __init__(self):
        self.orders, self.sequence = {}, 0

    def hold_order(self, *schedule):
        shipments = tuple(
            Shipment(
                Requirement("", "A", TODAY + day, Decimal(n), (Pegging("stock", Decimal(n)),)),
                TODAY + day,
            )
            for n, day in schedule
        )
        line = PromiseLine(OrderLine("A", Decimal(sum(n for n, _ in schedule))), "", shipments)
        self.sequence += 1
        promise = Promise.hold(NOW, self.sequence, (line,), ())
        self.orders[promise.promise_id] = promise
        return promise.promise_id

    def confirm_order(self, promise_id, reference="SO1"):
        self.sequence += 1
        self.orders[promise_id] = self.orders[promise_id].confirm(NOW, self.sequence, reference)
        return promise_id

    def report_demand(self, *rows, today=0, **columns):
        self.sequence += 1
        columns = {"reference": "SO1"} | columns
        lines = [ErpLine("", "A", Decimal(n), TODAY + day, **columns) for n, day in rows]
        sites = SiteRegistry(
            PlanningData(), datetime.fromordinal(TODAY + today).replace(tzinfo=UTC)
        )
        changed = reconcile_demand(
            self.orders.values(), lines, Observation(NOW, self.sequence, sites)
        )
        orders = self.orders | {order.promise_id: order for order in changed}
        self.orders = {id_: order for id_, order in orders.items() if order.state != "closed"}
        return changed

    def list_demand(self, promise_id):
        """Return (quantity, promised day, the ERP's day) of each open line."""
        return [
            (line.quantity, line.ship_day - TODAY, line.erp_day and line.erp_day - TODAY)
            for line in self.orders[promise_id].get_demand()
        ]

    def sum_erp_demand(self):
        erp_orders = (order for order in self.orders.values() if order.origin != "canship")
        return sum(line.quantity for order in erp_orders for line in order.get_demand())


@pytest.fixture
def reconciler():
    return ReconciliationDriver()


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([(100, 0), (30, 10)], [(100, 0, 0), (30, 10, 10)]),
        ([(30, 10)], [(30, 10, 10)]),
        ([(30, 11)], [(30, 10, 11)]),
        ([(100, 0)], [(100, 0, 0), (30, 10, None)]),
        ([(40, 0)], [(40, 0, 0), (30, 10, None)]),
        ([], [(100, 0, None), (30, 10, None)]),
    ],
)
def test_first_report_drops_only_due_missing_units(reconciler, rows, expected):
    promise_id = reconciler.confirm_order(reconciler.hold_order((100, 0), (30, 10)))
    reconciler.report_demand(*rows)
    assert (reconciler.list_demand(promise_id), reconciler.sum_erp_demand()) == (expected, 0)


def test_repeated_report_changes_nothing(reconciler):
    reconciler.confirm_order(reconciler.hold_order((30, 2)))
    assert len(reconciler.report_demand((20, 2), (50, 5))) == 2
    assert reconciler.report_demand((50, 5), (20, 2)) == []


def test_quantity_reported_before_hold_acknowledges_nothing(reconciler):
    reconciler.report_demand((70, 2))
    promise_id = reconciler.confirm_order(reconciler.hold_order((30, 0)))
    reconciler.report_demand((70, 2))
    assert (reconciler.list_demand(promise_id), reconciler.sum_erp_demand()) == (
        [(30, 0, None)],
        70,
    )
    reconciler.report_demand((70, 2), (30, 0))
    assert (reconciler.list_demand(promise_id), reconciler.sum_erp_demand()) == ([(30, 0, 0)], 70)


def test_late_confirm_claims_only_quantity_added_since_hold(reconciler):
    reconciler.report_demand((70, 2))
    promise_id = reconciler.hold_order((30, 2))
    reconciler.report_demand((80, 2))
    reconciler.confirm_order(promise_id)
    reconciler.report_demand((80, 2))
    assert reconciler.list_demand(promise_id) == [(20, 2, None), (10, 2, 2)]
    assert reconciler.sum_erp_demand() == 70


def test_corrected_typing_error_leaves_promise_open(reconciler):
    promise_id = reconciler.confirm_order(reconciler.hold_order((30, 2)))
    reconciler.report_demand((300, 2))
    assert reconciler.sum_erp_demand() == 270
    reconciler.report_demand((30, 2))
    assert (reconciler.list_demand(promise_id), reconciler.sum_erp_demand()) == ([(30, 2, 2)], 0)


@pytest.mark.parametrize(("today", "expected_day"), [(2, 9), (3, 2)], ids=["due", "overdue"])
def test_erp_date_change_is_followed_until_due(reconciler, today, expected_day):
    promise_id = reconciler.confirm_order(reconciler.hold_order((30, 2)))
    reconciler.report_demand((30, 2))
    reconciler.report_demand((30, 9), today=today)
    promise = reconciler.orders[promise_id]
    assert reconciler.list_demand(promise_id) == [(30, expected_day, 9)]
    assert [each.ship_day - TODAY for each in promise.lines[0].shipments] == [expected_day]
    assert (promise.history[-1].kind == "rescheduled") == (expected_day == 9)


def test_promise_id_overrides_confirmation_order(reconciler):
    first, second = (reconciler.confirm_order(reconciler.hold_order((10, 2))) for _ in range(2))
    reconciler.report_demand((10, 2), promise_id=second)
    assert (reconciler.list_demand(first), reconciler.list_demand(second)) == (
        [(10, 2, None)],
        [(10, 2, 2)],
    )


def test_work_order_row_acknowledges_nothing(reconciler):
    promise_id = reconciler.confirm_order(reconciler.hold_order((10, 2)))
    reconciler.report_demand((10, 2), supply_order_id="MO1")
    assert (reconciler.list_demand(promise_id), reconciler.sum_erp_demand()) == (
        [(10, 2, None)],
        10,
    )


def test_sales_row_becomes_erp_order_until_it_vanishes(reconciler):
    (order,) = reconciler.report_demand((5, 2), (3, 4), customer_id="C1", priority=7)
    assert (order.origin, order.customer_id, order.priority) == ("erp", "C1", 7)
    assert [each.requirement.quantity for each in order.lines[0].shipments] == [5, 3]
    assert [order.state for order in reconciler.report_demand()] == ["closed"]
