"""One order's whole life between an ERP and canship, in JSON over HTTP.

    canship --home /tmp/trial serve --http 127.0.0.1:8051
    python docs/examples/erp_cycle.py http://127.0.0.1:8051

It needs only the standard library, and a gateway on an empty home.
"""

import json
import sys
import uuid
from datetime import UTC, datetime, timedelta
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

GATEWAY = sys.argv[1]
ORDER = "SO-1001"
OPENER = build_opener(ProxyHandler({}))  # Ignores http_proxy: the gateway is on this network.


def call_rpc(name, **fields):
    url = f"{GATEWAY}/canship.v1.{name}"
    request = Request(url, json.dumps(fields).encode(), {"Content-Type": "application/json"})
    try:
        with OPENER.open(request, timeout=30) as reply:
            return json.load(reply)
    except HTTPError as error:
        sys.exit(f"{name} failed: {error.read().decode()}")


def send_write(name, **fields):
    # A real ERP stores this id with the document, and sends the same one in each retry.
    return call_rpc(name, request_id=str(uuid.uuid4()), **fields)


def build_table(name, columns, *rows):
    return {"table": name, "columns": columns.split(), "rows": [{"cells": row} for row in rows]}


def put_snapshot(on_hand, receipts=(), demand=()):
    tables = [
        build_table("stock", "sku on_hand", ["SEAL", on_hand]),
        build_table("receipts", "sku quantity due_on reference", *receipts),
        build_table("demand", "sku quantity due_on reference", *demand),
    ]
    send_write("IngestService/PutSnapshot", as_of=datetime.now(UTC).isoformat(), tables=tables)


def post_movement(**changes):
    send_write("IngestService/PostMovement", occurred_at=datetime.now(UTC).isoformat(), **changes)


def build_changes(quantity, **tags):
    return [{"sku": "SEAL", "quantity": quantity, **tags}]


def print_availability(step):
    (site,) = call_rpc("PromiseService/GetAvailability", sku="SEAL")["sites"]
    at_risk = call_rpc("PromiseService/List", filter="PROMISE_FILTER_AT_RISK")["promises"]
    print(f"{step:<49}{site['days'][-1]['available']:>3} available, {len(at_risk)} at risk")


if call_rpc("PromiseService/ListWorkCenterLoad")["supply"]["known"]:
    sys.exit("This gateway has supply, which the example would replace. Use an empty home.")

seal = build_table("items", "sku procurement lead_time_days min_lot", ["SEAL", "buy", "10", "50"])
send_write("IngestService/PutMasterData", tables=[seal])
put_snapshot(on_hand="100")
print_availability("The first snapshot has 100 in stock")

lines = [{"line_id": "10", "sku": "SEAL", "quantity": "130"}]
offer = call_rpc("PromiseService/Check", lines=lines)
hold = send_write("PromiseService/Hold", lines=lines, accepted=offer["lines"])
send_write("PromiseService/Confirm", promise_id=hold["promise_id"], reference=ORDER)
print_availability("130 are confirmed: 100 now, 30 once bought")

(needed,) = call_rpc("PromiseService/ListPlannedOrders")["orders"]
bought, due = needed["order"]["quantity"], needed["order"]["ready_date"]
schedule = hold["lines"][0]["schedule"]
sales_lines = [["SEAL", part["quantity"], part["ship_date"], ORDER] for part in schedule]
# The purchase has the order's reference, so the order waits for it if it is late.
put_snapshot("100", [["SEAL", bought, due, ORDER]], sales_lines)
print_availability(f"The ERP shows the order, and a purchase of {bought}")

post_movement(stock=build_changes("-100"), demand=build_changes("-100", reference=ORDER))
print_availability("100 are shipped")

later = (datetime.fromisoformat(due) + timedelta(days=14)).date().isoformat()
post_movement(
    receipts=build_changes(f"-{bought}", reference=ORDER)
    + build_changes(bought, reference=ORDER, due_on=later)
)
print_availability("The supplier announces a delay")

post_movement(stock=build_changes(bought), receipts=build_changes(f"-{bought}", reference=ORDER))
print_availability("The goods arrive after all")

closed = [{"reference": ORDER}]
post_movement(
    stock=build_changes("-30"), demand=build_changes("-30", reference=ORDER), closed_promises=closed
)
print_availability("The last 30 are shipped, and the order is closed")
print(call_rpc("PromiseService/Get", promise_id=hold["promise_id"])["status"]["state"])
