"""Pruning sites by their arrival bound must not change which site is selected."""

import random
from decimal import Decimal

import pytest

from tests.support.in_process_gateway import InProcessGateway
from tests.support.random_plants import SKUS, generate_random_plant
from tests.support.supply_feeds import MONDAY


def compute_line_cost(line):
    last = line.schedule[-1] if line.schedule else None
    last_day = (last.arrive_date or last.ship_date) if last else "never"
    return Decimal(line.unmet_quantity), last_day, len(line.schedule), line.site


def generate_plant_with_transfers(rng):
    while not (tables := generate_random_plant(rng, MONDAY.date()))["item_sites"]:
        pass
    return tables | {"restrictions": []}


@pytest.mark.parametrize("seed", range(12))
def test_site_selection_matches_exhaustive_search(seed):
    rng = random.Random(seed)
    tables = generate_plant_with_transfers(rng)
    with InProcessGateway(MONDAY) as gateway:
        gateway.put_master_data(tables)
        gateway.put_snapshot(tables, MONDAY)

        def check_lines(*lines):
            return gateway.call_rpc("Check", customer_id="NORTH-1", lines=lines).lines

        for _ in range(40):
            before, line, after = (
                {"sku": rng.choice(SKUS), "quantity": str(rng.randint(1, 40))} for _ in range(3)
            )
            by_site = [
                check_lines(before, line | {"site": site}, after) for site in ("EAST", "WEST")
            ]
            # `after` verifies that only the selected site's reservations remain.
            expected = min(by_site, key=lambda lines: compute_line_cost(lines[1]))
            assert check_lines(before, line, after) == expected
