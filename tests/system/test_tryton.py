"""A real Tryton on PostgreSQL, with the `tryton` profile and the module in clients/tryton."""

from collections import Counter
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from canship.core.settings import Settings
from canship.v1 import promise_pb2
from tests.support.commands import invoke_canship
from tests.support.gateway import RpcStubs, serve_in_thread
from tests.support.processes import find_free_port, wait_until
from tests.support.sources import call_before_each_query
from tests.support.tryton import TrytonError, restore_database, start_tryton

SKUS = ("PUMP", "SEAL", "CASING", "GREASE", "VALVE")
SAFETY_STOCK = {"SEAL": 4}
FORECAST_DAY_COUNT = 16
MACHINE_TIMES = """\
operation,sku,setup_minutes,run_minutes,minutes_per_day
Assemble,,30,90,480
Assemble,PUMP,30,20,480
Test,,,10,240
"""


def format_day(day_of_march):
    return f"2026-03-{day_of_march:02}"  # March 2 is a Monday.


class Plant:
    """Tryton and a gateway on one clock, and the home that connects them."""

    def __init__(self, tryton, home, stack):
        self.tryton, self.home = tryton, home
        self.set_day(2)
        plant = self

        class ClockSettings(Settings):
            def clock(self):
                return plant.now

        (home / "machine-times.csv").write_text(MACHINE_TIMES)
        (home / "canship.toml").write_text(
            f'[sources.erp]\nurl = "{tryton.url}"\nprofile = "tryton"\n'
            'machine_times = "machine-times.csv"\n'
        )
        self.address = stack.enter_context(serve_in_thread(ClockSettings(home=home)))
        self.api = stack.enter_context(RpcStubs(self.address))

    def set_day(self, day_of_march):
        self.now = datetime(2026, 3, day_of_march, 8, tzinfo=UTC)
        self.tryton.set_today(format_day(day_of_march))

    def run_command(self, *arguments, status=0):
        return invoke_canship(self.home, "--now", self.now.isoformat(), *arguments, status=status)

    def export_rows(self, table, columns):
        header, *rows = (
            line.split(",") for line in self.run_command("export", table).stdout.split("\n")
        )
        indexes = [header.index(name) for name in columns.split(",")]
        return sorted(",".join(row[index] for index in indexes) for row in rows[:-1])

    def sync(self):
        self.now += timedelta(minutes=10)
        self.run_command("sync")

        def has_new_snapshot():
            as_of = self.api.ListWorkCenterLoad().supply.as_of
            return as_of and datetime.fromisoformat(as_of) == self.now

        wait_until(has_new_snapshot)

    def sync_and_compare(self, differences=()):
        self.sync()
        self.assert_balances_equal_forecast(differences)

    def assert_balances_equal_forecast(self, differences=()):
        """Compare each SKU on each day, with only the differences that docs/tryton.md states.

        `differences` has (SKU, day, signed quantity) for those that only one step has.
        """
        days = [str(self.now.date() + timedelta(index)) for index in range(FORECAST_DAY_COUNT)]
        changes = [(sku, day, -amount) for sku, day, amount in self.tryton.list_request_moves()]
        changes += differences
        changes += [(sku, days[0], -amount) for sku, amount in SAFETY_STOCK.items()]
        for order in (needed.order for needed in self.api.ListPlannedOrders().orders):
            changes.append((order.sku, order.ready_date, float(order.quantity)))
            changes += [(each.sku, each.date, -float(each.quantity)) for each in order.components]
        forecast = self.tryton.get_forecast(days)
        for sku in SKUS:
            (site,) = self.api.GetAvailability(sku=sku, days=FORECAST_DAY_COUNT).sites
            expected = {
                day: forecast[day][sku] + sum(n for s, d, n in changes if s == sku and d <= day)
                for day in days
            }
            balances = {each.date: float(each.balance) for each in site.days}
            assert balances == pytest.approx(expected), sku

    def get_order(self, number):
        (order,) = self.api.List(reference=number).promises
        return order

    def list_risks(self):
        at_risk = self.api.List(filter=promise_pb2.PROMISE_FILTER_AT_RISK).promises
        return {order.status.reference: order.risks for order in at_risk}


def create_master_data(tryton):
    tryton.create_company("Pump Works", "Europe/Berlin")
    tryton.create_account_category()
    for code in ("ACME", "BOLT", "COBALT", "SUPPLIER"):
        tryton.create_party(code)
    tryton.create_product("PUMP", salable=True, producible=True)
    tryton.create_product("SPARES", producible=True)
    tryton.create_product("VALVE", supplier="SUPPLIER", lead_days=10, salable=True)
    tryton.create_product("SEAL", supplier="SUPPLIER", lead_days=7)
    tryton.create_product("CASING", supplier="SUPPLIER", lead_days=3)
    tryton.create_product("GREASE", unit="kg", salable=True)
    tryton.create_product("FREIGHT", type="service", salable=True)
    tryton.create_order_point("SEAL", SAFETY_STOCK["SEAL"])
    tryton.create_bom("Seal set", 2, [("SEAL", 4, "u"), ("GREASE", 500, "g")], is_phantom=True)
    tryton.create_bom("SPARES", 3, [("Seal set", 6, "u")])
    tryton.create_bom("PUMP", 2, [("CASING", 2, "u"), ("SEAL", 4, "u"), ("GREASE", 500, "g")])
    tryton.create_routing("PUMP", [("Assemble", "Bench"), ("Test", "Rig")])
    tryton.count_stock({"PUMP": 2, "VALVE": 30, "SEAL": 10, "CASING": 20, "GREASE": 5})


@pytest.fixture
def plant(postgres, tmp_path):
    url = postgres.create_database()
    restore_database(url)
    with ExitStack() as stack:
        plant = Plant(stack.enter_context(start_tryton(url)), tmp_path, stack)
        create_master_data(plant.tryton)
        yield plant


def test_order_cycle_with_a_backlog(plant):
    """One test, since each step needs the state that the earlier ones leave in Tryton."""
    sale_ids = enter_backlog(plant)
    check_first_sync(plant)
    sale_ids["COBALT"] = promise_new_order(plant)
    plan_and_place_orders(plant)
    supply_backlog(plant, sale_ids)
    delay_component(plant)
    produce_and_ship(plant, sale_ids["COBALT"])
    check_refusals_and_release(plant)


def enter_backlog(plant):
    """Before go-live: sales 1 (shipped), 2 and 3 (open) and 4 (quoted), and two supply orders."""
    tryton, sale_ids = plant.tryton, {}
    shipped = tryton.create_sale("ACME", [("GREASE", 250, "g"), ("FREIGHT", 1, "u")])
    tryton.click_sale(shipped, "quote", "confirm")
    assert tryton.ship_sale(shipped) == "done"
    for customer, sku, quantity, day in (("BOLT", "PUMP", 4, 6), ("ACME", "VALVE", 35, 17)):
        tryton.set_sale_lead_time(sku, 0)
        sale_ids[customer] = tryton.create_sale(customer, [(sku, quantity, "u")], format_day(day))
        tryton.click_sale(sale_ids[customer], "quote", "confirm")
    tryton.click_sale(tryton.create_sale("COBALT", [("VALVE", 500, "u")]), "quote")
    tryton.create_purchase("SUPPLIER", "VALVE", 20, format_day(16))
    tryton.create_production("PUMP", 2, format_day(4))
    return sale_ids


def check_first_sync(plant):
    plant.sync_and_compare()
    assert plant.export_rows("items", "sku,sellable,stocked,unit,procurement,lead_time_days") == [
        "CASING,false,true,u,buy,3",
        "FREIGHT,true,false,u,,",
        "GREASE,true,true,kg,,",
        "PUMP,true,true,u,make,",
        "SEAL,false,true,u,buy,7",
        "SPARES,false,true,u,make,",
        "VALVE,true,true,u,buy,10",
    ]
    bom = plant.export_rows("bom", "parent_sku,component_sku,quantity,base_quantity")
    assert bom == [
        "PUMP,CASING,2,2",
        "PUMP,GREASE,0.5,2",
        "PUMP,SEAL,4,2",
        "SPARES,GREASE,1.5,3",
        "SPARES,SEAL,12,3",
    ]
    routings = plant.export_rows("routings", "step,work_center,setup_minutes,run_minutes")
    assert routings == ["10,Bench,30,20", "20,Rig,0,10"]
    load = plant.export_rows("load", "work_center,minutes,supply_order_id")
    assert load == ["Bench,70,production 1", "Rig,20,production 1"]
    assert plant.export_rows("orders", "order_id,customer_id,sku,quantity,unit_price") == [
        "1,ACME,FREIGHT,1,10",
        "1,ACME,GREASE,0.25,10",
        "2,BOLT,PUMP,4,10",
        "3,ACME,VALVE,35,10",
    ]
    assert plant.export_rows("sites", "site,timezone") == ["WH,Europe/Berlin"]
    assert plant.get_order("2").status.origin == promise_pb2.PROMISE_ORIGIN_ERP
    assert not plant.list_risks()


def promise_new_order(plant):
    """Six pumps need 12 seals, of which 2 are free. The rest arrive on March 9."""
    tryton = plant.tryton
    tryton.set_gateway(plant.address)
    tryton.set_sale_lead_time("PUMP", None)
    sale_id = tryton.create_sale("COBALT", [("PUMP", 6, "u"), ("FREIGHT", 1, "u")], format_day(4))
    with pytest.raises(TrytonError, match=f"can ship on {format_day(10)}, not on {format_day(4)}"):
        tryton.click_sale(sale_id, "quote")
    quotation = tryton.click_sale(sale_id, "quote", accept_warnings=True)
    assert quotation == {"number": "5", "state": "quotation", "shipping_date": format_day(10)}
    assert not plant.api.List(reference="5").promises
    assert tryton.click_sale(sale_id, "confirm")["state"] == "processing"
    status = plant.get_order("5").status
    assert (status.state, status.handed_over) == (promise_pb2.PROMISE_STATE_CONFIRMED, False)
    plant.sync_and_compare()
    status = plant.get_order("5").status
    assert (status.origin, status.handed_over) == (promise_pb2.PROMISE_ORIGIN_CANSHIP, True)
    return sale_id


def plan_and_place_orders(plant):
    tryton = plant.tryton
    assert tryton.run_planning() == [["PUMP", 6], ["SEAL", 10]]
    plant.sync_and_compare()
    expected = [
        ["production", "2", "PUMP", 6, format_day(10)],
        ["purchase", "2", "SEAL", 10, format_day(9)],
    ]
    assert tryton.place_planned_orders() == expected
    assert tryton.place_planned_orders() == expected
    plant.sync_and_compare()
    assert not plant.api.ListPlannedOrders().orders
    assert tryton.place_planned_orders() == expected
    tryton.run_planning()  # This run still buys for the production request that it then deletes.
    assert tryton.run_planning() == []
    assert not plant.list_risks()


def supply_backlog(plant, sale_ids):
    tryton = plant.tryton
    plant.set_day(4)
    assert tryton.start_production("1") == "running"
    plant.sync_and_compare()
    assert tryton.finish_production("1") == "done"
    plant.sync_and_compare()
    plant.set_day(6)
    assert tryton.ship_sale(sale_ids["BOLT"], "assign_try", "pick", "pack") == "packed"
    plant.sync_and_compare()
    assert tryton.ship_sale(sale_ids["BOLT"], "do") == "done"
    plant.sync_and_compare()
    assert plant.get_order("2").status.state == promise_pb2.PROMISE_STATE_CLOSED
    assert not plant.list_risks()


def delay_component(plant):
    plant.tryton.postpone_purchase("2", format_day(11))
    delayed_output = [("PUMP", format_day(10), -6), ("PUMP", format_day(12), 6)]
    plant.sync_and_compare(delayed_output)
    ((number, (risk,)),) = plant.list_risks().items()
    assert (number, risk.cause_sku, risk.supply_order) == ("5", "PUMP", "production 2")
    assert (risk.promised_date, risk.projected_date) == (format_day(10), format_day(12))


def produce_and_ship(plant, sale_id):
    tryton = plant.tryton
    plant.set_day(11)
    tryton.reschedule_production("2", format_day(11), format_day(12))
    tryton.reschedule_shipment(sale_id, format_day(12))
    tryton.receive_purchase("2")
    overdue_promise = [("PUMP", format_day(11), -6), ("PUMP", format_day(12), 6)]
    plant.sync_and_compare(overdue_promise)
    assert tryton.start_production("2") == "running"
    plant.sync_and_compare(overdue_promise)
    assert list(plant.list_risks()) == ["5"]
    plant.set_day(12)
    assert tryton.finish_production("2") == "done"
    plant.sync_and_compare()
    assert tryton.ship_sale(sale_id) == "done"
    plant.sync_and_compare()
    assert plant.get_order("5").status.state == promise_pb2.PROMISE_STATE_CLOSED
    assert f"5,shipped,{format_day(12)}" in plant.export_rows(
        "closed_promises", "reference,outcome,shipped_on"
    )
    assert not plant.list_risks()
    check_sync_during_receipts(plant)


def check_sync_during_receipts(plant):
    """Tryton commits a receipt of one valve before each query of a sync."""
    receipt_count = 0

    def receive_valve():
        nonlocal receipt_count
        plant.tryton.receive_purchase("1", 1)
        receipt_count += 1

    def read_valves():
        stock = Counter()
        for table, column in (("stock", "on_hand"), ("receipts", "quantity")):
            for row in plant.export_rows(table, f"sku,{column}"):
                stock[table] += Decimal(row.partition(",")[2]) * row.startswith("VALVE,")
        return stock["stock"], stock["receipts"]

    with call_before_each_query(receive_valve):
        plant.sync()
    assert read_valves() == (30, 20)
    plant.sync_and_compare()
    assert receipt_count > 10
    assert read_valves() == (30 + receipt_count, 20 - receipt_count)


def check_refusals_and_release(plant):
    tryton = plant.tryton
    with pytest.raises(TrytonError, match=r"canship cannot promise .*GREASE"):
        tryton.click_sale(tryton.create_sale("BOLT", [("GREASE", 50, "kg")]), "quote")
    sale_id = tryton.create_sale("BOLT", [("GREASE", 500, "g")])
    tryton.set_gateway(f"127.0.0.1:{find_free_port()}")
    with pytest.raises(TrytonError, match="UserError: canship: "):
        tryton.click_sale(sale_id, "quote")
    tryton.set_gateway(plant.address)
    tryton.suspend_sale_processing()
    sale = tryton.click_sale(sale_id, "quote", "confirm")
    assert sale["state"] == "confirmed"
    plant.sync_and_compare([("GREASE", sale["shipping_date"], -0.5)])
    tryton.click_sale(sale_id, "draft")
    assert plant.get_order(sale["number"]).status.state == promise_pb2.PROMISE_STATE_RELEASED
    plant.assert_balances_equal_forecast()

    tryton.create_company("Valve Works", "UTC")
    assert "set `parameters.company` to one of" in plant.run_command("sync", status=1).stderr
    with (plant.home / "canship.toml").open("a") as file:
        file.write('parameters.company = "Pump Works"\n')
    plant.sync_and_compare()
