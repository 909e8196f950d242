"""A small plant for promising tests, with days as numbers: day 1 is Monday, 1 March 2027."""

import re
from contextlib import ExitStack
from datetime import date, timedelta

import pytest

from canship.v1 import promise_pb2 as api
from tests.support.in_process_gateway import SNAPSHOT_TABLES, InProcessGateway
from tests.support.supply_feeds import build_table_rows, make_instant

EVERY_DAY = "site,cutoff,workdays\nMAIN,14:00,Mon-Sun"
_DAY_ONE = date(2027, 3, 1)


def format_test_day(number):
    return str(_DAY_ONE + timedelta(days=number - 1))


def parse_test_day(text):
    return (date.fromisoformat(text) - _DAY_ONE).days + 1


def get_schedule(line):
    """Return the schedule of `line` as {day number: quantity}."""
    return {parse_test_day(each.ship_date): float(each.quantity) for each in line.schedule}


def get_planned_orders(reply):
    """Return (SKU, quantity) of each planned order in the sources of `reply`."""

    def walk_orders(parts):
        for source in (source for part in parts for source in part.sources):
            if (order := source.planned_order).number:
                yield order.number, (order.sku, float(order.quantity))
                yield from walk_orders(order.components)

    orders = dict(pair for line in reply.lines for pair in walk_orders(line.schedule))
    return sorted(orders.values())


def _parse_table(name, text):
    """Parse CSV in which `;` ends a row and `@5` is day 5."""
    dated = re.sub(r"@(-?\d+)", lambda match: format_test_day(int(match[1])), text)
    return build_table_rows(name, re.sub(r"\s*;\s*", "\n", dated))


def _parse_line(line):
    if isinstance(line, dict):
        return line
    sku, _, amount = line.partition("=")
    quantity, _, unit = amount.partition(":")
    return {"sku": sku, "quantity": quantity, "unit": unit}


class PlantDriver(InProcessGateway):
    """Starts at 08:00 on day 1, before the cut-off. Without `sites`, every day is a workday."""

    def __init__(self, settings=None, now=None, **tables):
        super().__init__(now or make_instant(8), **(settings or {}))
        supply = {name: tables.pop(name) for name in SNAPSHOT_TABLES if name in tables}
        self.put_master(**{"sites": EVERY_DAY, **tables})
        if supply:
            self.put_supply(**supply)

    def put_master(self, **tables):
        self.call_rpc(
            "PutMasterData", tables=[_parse_table(name, text) for name, text in tables.items()]
        )

    def put_supply(self, **tables):
        """Advance the clock by one second and put a snapshot. Omitted tables are empty."""
        self.advance_clock(seconds=1)
        supply = [
            _parse_table(name, tables[name]) if name in tables else build_table_rows(name, [])
            for name in SNAPSHOT_TABLES
        ]
        self.call_rpc("PutSnapshot", as_of=self.now.isoformat(), tables=supply)

    def advance_clock(self, **duration):
        self.now += timedelta(**duration)

    def check_order(self, *lines, **options):
        return self.call_rpc("Check", lines=[*map(_parse_line, lines)], **options)

    def check_line(self, line, **options):
        return self.check_order(line, **options).lines[0]

    def hold_order(self, *lines, **options):
        return self.call_rpc("Hold", lines=[*map(_parse_line, lines)], **options)

    def amend_promise(self, promise_id, *lines, **options):
        return self.call_rpc(
            "Amend", promise_id=promise_id, lines=[*map(_parse_line, lines)], **options
        )

    def confirm_promise(self, *lines, reference="", **options):
        promise_id = self.hold_order(*lines, **options).promise_id
        return self.call_rpc("Confirm", promise_id=promise_id, reference=reference).promise_id

    def get_atp(self, sku, days=1, site=""):
        (site,) = self.call_rpc("GetAvailability", sku=sku, days=days, site=site).sites
        return [float(each.available) for each in site.days]

    def get_free_minutes(self, work_center, days):
        reply = self.call_rpc("ListWorkCenterLoad", work_center=work_center, days=days)
        return [float(each.free_minutes) for each in reply.work_centers[0].days]

    def list_planned_orders(self):
        orders = self.list_all_pages("ListPlannedOrders", "orders")
        return [(each.order.sku, float(each.needed_quantity)) for each in orders]

    def list_risks(self):
        """Return the risk kinds by promise id."""
        return {
            promise_id: [
                api.RiskKind.Name(risk.kind).removeprefix("RISK_KIND_") for risk in p.risks
            ]
            for promise_id, p in self.list_promises_at_risk().items()
        }


@pytest.fixture
def create_plant():
    with ExitStack() as stack:
        yield lambda *options, **tables: stack.enter_context(PlantDriver(*options, **tables))
