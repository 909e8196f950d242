"""The order of a table's rows changes no date.

Set EXTRA_EXAMPLES to run that many more seeds.
"""

import os
import random
from collections import defaultdict
from itertools import count

import pytest

from tests.support.checker.ledger import list_shipments
from tests.support.in_process_gateway import InProcessGateway
from tests.support.random_plants import (
    CUSTOMERS,
    generate_random_order,
    generate_random_plant,
    generate_work_order,
    list_sites,
)
from tests.support.supply_feeds import MONDAY


def generate_tables(rng):
    """Return a random plant that also has work orders and the ERP's own sales orders."""
    tables, numbers = generate_random_plant(rng, MONDAY.date()), count(1)
    for row in tables["demand"][::3]:
        row |= {
            "reference": f"SO-{next(numbers)}",
            "customer_id": rng.choice(CUSTOMERS)["customer_id"],
        }
    for order_id in ("WO-1", "WO-2"):
        for name, rows in generate_work_order(rng, tables, MONDAY.date(), order_id).items():
            tables[name] += rows
    return tables


def shuffle_rows(rng, tables):
    """The alternatives of a step keep their order, which is their preference."""
    shuffled = {name: rng.sample(rows, len(rows)) for name, rows in tables.items()}
    alternatives = defaultdict(list)
    for row in tables["routings"]:
        alternatives[row["sku"], row["step"]].append(row)
    shuffled["routings"] = [alternatives[r["sku"], r["step"]].pop(0) for r in shuffled["routings"]]
    return shuffled


def collect_dates(tables, orders):
    """Hold `orders`. Return their shipments, all planned orders, and all projected dates."""
    with InProcessGateway(MONDAY) as gateway:
        gateway.put_master_data(tables)
        gateway.put_snapshot(tables, MONDAY, sites=filter(None, list_sites(tables)))
        shipments = [list_shipments(gateway.call_rpc("Hold", **order).lines) for order in orders]
        records = gateway.list_live_promises()
    planned_orders = sorted(
        (order.site, order.sku, order.start_date, order.ready_date, order.quantity)
        for record in records
        for order in record.orders
    )
    risks = sorted(
        (record.reference, risk.site, risk.sku, risk.projected_date, risk.quantity)
        for record in records
        for risk in record.risks
    )
    return shipments, planned_orders, risks


@pytest.mark.parametrize("seed", range(8 + int(os.environ.get("EXTRA_EXAMPLES", "0"))))
def test_shuffled_tables_give_same_dates(seed):
    rng = random.Random(seed)
    tables = generate_tables(rng)
    orders = [generate_random_order(rng, tables, MONDAY.date()) for _ in range(6)]
    assert collect_dates(shuffle_rows(rng, tables), orders) == collect_dates(tables, orders)
