"""Measures how snapshots, movements, Get and /metrics scale with the number of open orders.

    python -m benchmarks.open_orders [--orders N] [--shapes SHAPE...]

Each size runs in a gateway process of its own. Every second order is confirmed through canship,
the others are known only to the ERP, and one in a hundred has no supply. Shapes:

    spread       ten orders for each SKU, from stock
    sku          every order is for one SKU, from stock
    component    ten orders for each SKU; all SKUs are made of one component
    work-center  ten orders for each SKU; all SKUs are made on one work center, which is
                 fully booked for 60 days
    work-orders  every order is for one SKU, and has a work order in the ERP on one work center

The first read after a write repairs the plan, so a snapshot's time includes one Get.
"""

import argparse
import re
import statistics
import tempfile
import time
import urllib.request
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from itertools import count
from typing import Any

from canship.v1 import ingest_pb2, ingest_pb2_grpc
from tests.support.gateway import RpcStubs, start_gateway_process
from tests.support.supply_feeds import build_table_rows
from tests.support.uploads import read_peak_megabytes

SHAPES = ("spread", "sku", "component", "work-center", "work-orders")
NOW = datetime.fromisoformat("2027-03-01T06:00:00Z")
ORDER_QUANTITY = 2
ORDERS_PER_SKU = 10
SHORT_ORDER_INTERVAL = 100
FIRST_DUE_DAY, DUE_DAY_COUNT = 15, 100
BACKLOG_DAYS = 60  # The time in which the work center makes all orders.
TURNOVER = 0.05  # The share of the orders that ship, and that are new, between two snapshots.
CHUNK_ROW_COUNT = 10_000
CONCURRENT_CALLS = 32
MAX_SNAPSHOT_RATIO, MAX_CALL_RATIO, MAX_MEGABYTES = 12, 5, 1_500

Rows = list[dict[str, Any]]


def format_day(offset: int) -> str:
    return (NOW.date() + timedelta(offset)).isoformat()


@dataclass(frozen=True)
class Plant:
    """The tables of one shape. Orders are numbered from 0, and new ones from `order_count`."""

    shape: str
    order_count: int

    @property
    def sku_count(self) -> int:
        return 1 if self.shape in ("sku", "work-orders") else self.order_count // ORDERS_PER_SKU

    @property
    def has_work_center(self) -> bool:
        return self.shape in ("work-center", "work-orders")

    def get_sku(self, order: int) -> str:
        return f"SKU-{order % self.sku_count}"

    def get_stocked_sku(self, order: int) -> str:
        """Return the SKU whose stock supplies `order`: its own, or its component."""
        if self.has_work_center:
            return f"PART-{self.get_sku(order)}"
        return "PART" if self.shape == "component" else self.get_sku(order)

    def is_promised(self, order: int) -> bool:
        return order < self.order_count and order % 2 == 0

    def build_demand_row(self, order: int, quantity: int = ORDER_QUANTITY) -> dict[str, str]:
        return {
            "sku": self.get_sku(order),
            "quantity": str(quantity),
            "due_on": format_day(FIRST_DUE_DAY + order * DUE_DAY_COUNT // self.order_count),
            "reference": f"SO-{order}",
            "customer_id": f"C-{order % 1_000}",
        }

    def build_work_order(self, order: int, sign: int = 1) -> dict[str, Rows]:
        """Return the rows of the work order for `order`, or with `sign` -1 their reductions."""
        quantity, tag = str(sign * ORDER_QUANTITY), {"supply_order_id": f"WO-{order}"}
        day = format_day(FIRST_DUE_DAY - 5 + order * DUE_DAY_COUNT // self.order_count)
        line = {"quantity": quantity, "due_on": day, **tag}
        return {
            "receipts": [{"sku": self.get_sku(order), "reference": f"SO-{order}", **line}],
            "demand": [{"sku": self.get_stocked_sku(order), **line}],
            "load": [{"work_center": "LINE", "minutes": quantity, "day": day, **tag}],
        }

    def build_master_data(self) -> dict[str, Rows]:
        tables: dict[str, Rows] = defaultdict(list)
        tables["sites"] = [{"site": "PLANT", "workdays": "Mon Tue Wed Thu Fri Sat Sun"}]
        if self.has_work_center:
            minutes = self.order_count * ORDER_QUANTITY // BACKLOG_DAYS + 1
            tables["work_centers"] = [{"work_center": "LINE", "minutes_per_day": minutes}]
        for order in range(self.sku_count):
            sku, part = self.get_sku(order), self.get_stocked_sku(order)
            tables["items"].append({"sku": sku, "procurement": None if part == sku else "make"})
            if part != sku:
                tables["bom"].append({"parent_sku": sku, "component_sku": part, "quantity": 1})
            if self.has_work_center:
                step = {"step": 1, "work_center": "LINE", "run_minutes": 1}
                tables["routings"].append({"sku": sku, **step})
        return tables

    def build_stock(self, orders: range) -> Rows:
        """Return exactly the stock that `orders` require."""
        counts = Counter(map(self.get_stocked_sku, orders))
        return [{"sku": sku, "on_hand": n * ORDER_QUANTITY} for sku, n in counts.items()]

    def build_snapshot(self, orders: range) -> dict[str, Rows]:
        """The orders before `orders` have shipped."""
        short_counts = Counter(map(self.get_stocked_sku, orders[::SHORT_ORDER_INTERVAL]))
        stock = self.build_stock(orders)
        for row in stock:
            row["on_hand"] -= short_counts[row["sku"]] * ORDER_QUANTITY
        purchase = {"quantity": 1_000, "due_on": format_day(300), "supply_order_id": "PO-1"}
        tables: dict[str, Rows] = {
            "stock": stock,
            "receipts": [{"sku": self.get_stocked_sku(1), **purchase}],
            "demand": [*map(self.build_demand_row, orders)],
            "load": [],
            "closed_promises": [{"reference": f"SO-{order}"} for order in range(orders.start)],
        }
        for order in orders if self.shape == "work-orders" else ():
            for name, rows in self.build_work_order(order).items():
                tables[name] += rows
        return tables

    def build_movements(self, index: int) -> dict[str, dict[str, Rows]]:
        """Return the changes of each kind of movement, for the repetition `index`."""

        def adjust_stock(order: int, sign: int) -> Rows:
            return [{"sku": self.get_stocked_sku(order), "quantity": str(sign * ORDER_QUANTITY)}]

        shipped = self.build_demand_row(index, -ORDER_QUANTITY)
        movements = {
            "shipment": {
                "stock": adjust_stock(index, -1),
                "demand": [{name: shipped[name] for name in ("sku", "quantity", "reference")}],
            },
            "scrap": {"stock": adjust_stock(1, -1)},
            "receipt": {
                "stock": adjust_stock(1, 1),
                "receipts": [adjust_stock(1, -1)[0] | {"supply_order_id": "PO-1"}],
            },
            "new order": {"demand": [self.build_demand_row(self.order_count + index)]},
        }
        if self.has_work_center:
            load = {"work_center": "LINE", "minutes": str(ORDER_QUANTITY), "day": format_day(2)}
            movements["load"] = {"load": [load]}
        if self.shape == "work-orders":
            output = {"sku": shipped["sku"], "quantity": str(ORDER_QUANTITY)}
            completion = {"stock": [output, *adjust_stock(index, -1)]}
            movements["shipment"]["stock"] = [output | {"quantity": shipped["quantity"]}]
            return {"completion": completion | self.build_work_order(index, -1), **movements}
        return movements


class Erp:
    """Sends the calls of an ERP and its order desk to one gateway."""

    def __init__(self, api: RpcStubs, plant: Plant) -> None:
        self._api, self._plant = api, plant
        start = NOW - timedelta(minutes=4)
        self._instants = ((start + timedelta(milliseconds=n)).isoformat() for n in count())

    def put_master_data(self) -> None:
        tables = self._plant.build_master_data().items()
        self._api.PutMasterData(tables=[build_table_rows(*table) for table in tables])

    def confirm_order(self, order: int) -> str:
        row = self._plant.build_demand_row(order)
        held = self._api.Hold(
            customer_id=row["customer_id"],
            lines=[{"sku": row["sku"], "quantity": row["quantity"]}],
            requested_date=row["due_on"],
        )
        self._api.Confirm(promise_id=held.promise_id, reference=row["reference"])
        return held.promise_id

    def prepare_snapshot(self, tables: dict[str, Rows]) -> Callable[[], object]:
        """Build the messages, and return a function that sends them."""
        chunks: Rows = [{"request_id": str(uuid.uuid4()), "as_of": next(self._instants)}]
        for name, rows in tables.items():
            whole = build_table_rows(name, rows)
            for start in range(0, len(rows) or 1, CHUNK_ROW_COUNT):
                part = whole.rows[start : start + CHUNK_ROW_COUNT]
                table = ingest_pb2.TableRows(table=name, columns=whole.columns, rows=part)
                chunks.append({"tables": [table]})
        messages = [
            ingest_pb2.StreamSnapshotRequest(chunk=chunk, last=chunk is chunks[-1])
            for chunk in chunks
        ]
        stub = ingest_pb2_grpc.IngestServiceStub(self._api.channel)
        return partial(stub.StreamSnapshot, iter(messages))

    def post_movement(self, changes: dict[str, Rows]) -> None:
        reply = self._api.PostMovement(occurred_at=next(self._instants), **changes)
        if reply.unmatched or reply.already_counted:
            raise SystemExit(f"The movement {changes} was not applied in full: {reply}")


@dataclass(frozen=True)
class Measurement:
    snapshot_seconds: dict[str, float]
    call_seconds: dict[str, float]  # Medians.
    at_risk_count: int
    peak_megabytes: int


def measure_seconds(*calls: Callable[[], object]) -> float:
    start = time.perf_counter()
    for call in calls:
        call()
    return time.perf_counter() - start


def fetch_at_risk_count(url: str) -> int:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{url}/metrics") as response:
        text = response.read().decode()
    return int(float(re.findall(r"^canship_promises_at_risk\S* (\S+)", text, re.MULTILINE)[0]))


def measure_plant(plant: Plant, repetitions: int) -> Measurement:
    with (
        tempfile.TemporaryDirectory() as home,
        start_gateway_process(home, env={"CANSHIP_NOW": NOW.isoformat()}) as (process, address),
        RpcStubs(address) as api,
    ):
        erp, orders = Erp(api, plant), range(plant.order_count)
        erp.put_master_data()
        erp.prepare_snapshot({"stock": plant.build_stock(orders)})()
        with ThreadPoolExecutor(CONCURRENT_CALLS) as threads:
            promise_ids = list(threads.map(erp.confirm_order, filter(plant.is_promised, orders)))
        get_promise = partial(api.Get, promise_id=promise_ids[-1])
        scrape_metrics = partial(fetch_at_risk_count, process.http)

        send_snapshot = erp.prepare_snapshot(plant.build_snapshot(orders))
        snapshot_seconds = {"first snapshot": measure_seconds(send_snapshot, get_promise)}
        if not (at_risk_count := scrape_metrics()):
            raise SystemExit(f"{plant}: the snapshot is short of stock, but no order is at risk.")

        samples = defaultdict(list)
        for index in range(2 * repetitions):
            read_name, read = ("/metrics", scrape_metrics) if index % 2 else ("Get", get_promise)
            for name, changes in plant.build_movements(index).items():
                samples[name].append(measure_seconds(partial(erp.post_movement, changes)))
                samples[f"{name}, then {read_name}"].append(measure_seconds(read))

        turnover = max(2 * repetitions, int(TURNOVER * plant.order_count))
        next_orders = range(turnover, plant.order_count + turnover)
        send_snapshot = erp.prepare_snapshot(plant.build_snapshot(next_orders))
        snapshot_seconds["next snapshot"] = measure_seconds(send_snapshot, get_promise)
        peak_megabytes = read_peak_megabytes(process.pid)
    call_seconds = {name: statistics.median(samples[name]) for name in sorted(samples)}
    return Measurement(snapshot_seconds, call_seconds, at_risk_count, peak_megabytes)


def print_ratios(
    seconds: dict[int, dict[str, float]], baseline: int, size: int, max_ratio: float
) -> None:
    print(f"{'ms, by open orders':28}{baseline:10,}{size:10,}   ratio (target: {max_ratio}×)")
    for name, large in seconds[size].items():
        small = seconds[baseline][name]
        suffix = "" if large / small <= max_ratio else "  MISSED"
        print(f"  {name:26}{1e3 * small:10.1f}{1e3 * large:10.1f}{large / small:7.1f}×{suffix}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--orders", type=int, default=50_000)
    parser.add_argument("--snapshot-baseline", type=int, help="default: a tenth of --orders")
    parser.add_argument("--call-baseline", type=int, default=1_000)
    parser.add_argument("--repetitions", type=int, default=9, help="of each read and movement")
    options = parser.parse_args()
    size, call_baseline = options.orders, options.call_baseline
    snapshot_baseline = options.snapshot_baseline or size // 10
    sizes = sorted({size, snapshot_baseline, call_baseline})
    if sizes[0] < (min_size := max(SHORT_ORDER_INTERVAL, 4 * options.repetitions)):
        parser.error(f"each size must be at least {min_size} orders; got {sizes[0]}")
    for shape in options.shapes:
        results = {n: measure_plant(Plant(shape, n), options.repetitions) for n in sizes}
        at_risk_count, megabytes = results[size].at_risk_count, results[size].peak_megabytes
        print(f"\n{shape}: {at_risk_count:,} of {size:,} orders are at risk")
        snapshot_seconds = {n: result.snapshot_seconds for n, result in results.items()}
        print_ratios(snapshot_seconds, snapshot_baseline, size, MAX_SNAPSHOT_RATIO)
        call_seconds = {n: result.call_seconds for n, result in results.items()}
        print_ratios(call_seconds, call_baseline, size, MAX_CALL_RATIO)
        suffix = "" if megabytes <= MAX_MEGABYTES else "  MISSED"
        print(f"Peak memory: {megabytes:,} MB (target: {MAX_MEGABYTES:,}){suffix}", flush=True)


if __name__ == "__main__":
    main()
