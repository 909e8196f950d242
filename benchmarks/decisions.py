"""Measures the CPU time of lists, previews and delivery performance with many open orders.

    python -m benchmarks.decisions [--orders N] [--shape SHAPE]

The plant is that of `benchmarks.open_orders`, with every order entered in the ERP. As many orders
again are closed. The gateway runs in this process.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial

from benchmarks.open_orders import NOW, SHAPES, Plant, format_day
from tests.support.in_process_gateway import InProcessGateway

REPETITIONS = 3


def measure_milliseconds(call: Callable[[], object]) -> float:
    samples = []
    for _ in range(REPETITIONS):
        start = time.process_time()
        call()
        samples.append(1_000 * (time.process_time() - start))
    return statistics.median(samples)


def load_plant(gateway: InProcessGateway, plant: Plant) -> None:
    customers = [{"customer_id": f"C-{n}", "name": f"Müller {n} GmbH"} for n in range(1_000)]
    gateway.put_master_data(plant.build_master_data() | {"customers": customers})
    closed_orders = range(plant.order_count, 2 * plant.order_count)
    gateway.put_snapshot(plant.build_snapshot(closed_orders) | {"closed_promises": []}, gateway.now)
    gateway.now += timedelta(seconds=1)
    closed = [{"reference": f"SO-{n}", "shipped_on": format_day(0)} for n in closed_orders]
    tables = plant.build_snapshot(range(plant.order_count)) | {"closed_promises": closed}
    gateway.put_snapshot(tables, gateway.now, force=True)


def list_calls(gateway: InProcessGateway, plant: Plant) -> dict[str, Callable[[], object]]:
    list_promises = partial(gateway.call_rpc, "List", include_total=True)
    line = {"sku": plant.get_sku(2), "quantity": "5", "requested_date": format_day(20)}
    scrap = {"stock": [{"sku": plant.get_stocked_sku(3), "quantity": "-5"}]}

    def preview_preemption() -> None:
        if not gateway.call_rpc("Check", lines=[line], priority=1, preempt=True).preemption.lines:
            raise SystemExit(f"{plant}: there is nothing to preempt.")

    return {
        "List": list_promises,
        "List by SKU": partial(list_promises, sku=plant.get_sku(2)),
        "List by work center": partial(list_promises, work_center="LINE"),
        "List by supply order": partial(list_promises, supply_order_id="PO-1"),
        "List by ship date": partial(list_promises, to_ship_date=format_day(21)),
        "Search for an order": partial(list_promises, search="o-471"),
        "Search for a name": partial(list_promises, search="MÜLLER 47"),
        "Copy of the plan": gateway.ledger.copy_cache,
        "Preemption preview": preview_preemption,
        "Repromise preview": partial(gateway.call_rpc, "Repromise"),
        "Simulated movement": partial(gateway.call_rpc, "SimulateChanges", movement=scrap),
        "Delivery performance": partial(gateway.call_rpc, "GetDeliveryPerformance"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--orders", type=int, default=50_000)
    parser.add_argument("--shape", choices=SHAPES, default="spread")
    arguments = parser.parse_args()
    plant = Plant(arguments.shape, arguments.orders)
    with InProcessGateway(NOW) as gateway:
        load_plant(gateway, plant)
        for name, call in list_calls(gateway, plant).items():
            print(f"{name}: {measure_milliseconds(call):,.0f} ms", flush=True)


if __name__ == "__main__":
    main()
