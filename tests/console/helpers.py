"""A small data set, its gateway, and page actions for the console tests."""

from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import count

from playwright.sync_api import expect

from tests.support.gateway import RpcStubs, serve_with_endpoints
from tests.support.homes import NOW, import_tables

TABLES = {
    "customers": "customer_id,name\nC1,North Mill\nC2,South Works",
    "items": """
        sku,name,unit,procurement,lead_time_days
        SEAL,Seal,pc,,
        RING,Ring,pc,,
        GLAND,Gland,pc,,
        MOTOR,Motor,pc,buy,14
        PUMP,Pump,pc,make,1
    """,
    "orders": "order_id,customer_id,sku,quantity,ordered_at\n1,C1,SEAL,4,2026-02-02",
    "substitutes": "sku,substitute_sku,kind\nGLAND,RING,alternative",
    "bom": "parent_sku,component_sku,quantity\nPUMP,MOTOR,1\nPUMP,RING,2",
    "routings": "sku,step,work_center,run_minutes\nPUMP,10,BENCH,60",
    "work_centers": "work_center,minutes_per_day\nBENCH,480",
    "stock": "sku,on_hand\nSEAL,10\nRING,500\nGLAND,3",
    "receipts": "sku,quantity,due_on,reference\nGLAND,4,2026-03-09,PO-1",
}
_MOVEMENT_NUMBERS = count(1)


@dataclass(frozen=True)
class ConsoleGateway:
    http: str
    grpc: str
    api: RpcStubs

    def list_promises(self):
        return self.api.List().promises

    def confirm_order(self, sku, quantity, reference, customer_id="C1", **fields):
        lines = [{"sku": sku, "quantity": quantity}]
        held = self.api.Hold(customer_id=customer_id, lines=lines, **fields)
        return self.api.Confirm(promise_id=held.promise_id, reference=reference).promise_id

    def post_movement(self, **changes):
        occurred_at = datetime.fromisoformat(NOW) + timedelta(milliseconds=next(_MOVEMENT_NUMBERS))
        self.api.PostMovement(occurred_at=occurred_at.isoformat(), **changes)


@contextmanager
def start_gateway(settings):
    with serve_with_endpoints(settings) as endpoints, RpcStubs(endpoints.grpc) as api:
        yield ConsoleGateway(endpoints.http, endpoints.grpc, api)


@contextmanager
def start_gateway_with_tables(settings, **tables):
    import_tables(settings, **TABLES | tables)
    with start_gateway(settings) as console_gateway:
        yield console_gateway


def get_region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def get_item_input(page):
    return page.get_by_role("combobox", name="Add an item by SKU or name")


def add_line(page, name, quantity):
    get_item_input(page).fill(name)
    page.keyboard.type(f"\n{quantity}\n")
    expect(page.get_by_label(f"Quantity of {name}")).to_be_visible()


def read_displayed_shipments(page):
    """Return (SKU, quantity, dates and site) of each shipment in the order grid."""
    return page.locator(".order-grid td.line-promise > .shipment").evaluate_all(
        """(shipments) => shipments.map((shipment) => [
            shipment.closest("tr").querySelector(".sku").textContent,
            shipment.children[0].textContent.split(" ")[0],
            shipment.children[1].textContent,
        ])"""
    )


def format_stored_shipments(promise):
    """Return the shipments of `promise` as `read_displayed_shipments` should read them."""

    def format_dates(shipment):
        day = date.fromisoformat(shipment.ship_date)
        return f"ships {day:%a} {day.day} {day:%b}" + (shipment.site and f" from {shipment.site}")

    return [
        [line.sku, each.quantity, format_dates(each)]
        for line in promise.lines
        for each in line.schedule
    ]


def hold_displayed_order(page, gateway):
    """Hold the order, assert that the promise equals the screen, and return the promise."""
    expect(get_button(page, "Hold order")).to_be_enabled()
    displayed = read_displayed_shipments(page)
    hold_order(page)
    promise = gateway.list_promises()[0]
    assert format_stored_shipments(promise) == displayed == read_displayed_shipments(page)
    return promise


def poll_now(page):
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def hold_order(page):
    get_button(page, "Hold order").click()
    expect(page.get_by_role("timer")).to_be_visible()
