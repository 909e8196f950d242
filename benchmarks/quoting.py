"""Promised dates and CPU per quote, beside the dates of another planning engine.

python -m benchmarks.quoting DIRECTORY

DIRECTORY holds the tables in `plant/`, and `quotes.csv` with the columns sequence, sku, quantity,
requested_date and peer_ship_date. Each sequence is held in order on a new store, each line whole.
The independent checker verifies each reply, and the plan of each sequence.
"""

import argparse
import asyncio
import csv
import statistics
import time
from collections.abc import Iterator
from datetime import date, datetime
from itertools import groupby
from pathlib import Path

from canship.server.services.promise import PromiseService
from canship.v1 import promise_pb2 as api
from tests.support.checker.ledger import LedgerChecker
from tests.support.checker.plant import PlantModel, read_tables
from tests.support.checker.replies import check_lines
from tests.support.in_process_gateway import InProcessGateway

Rows = list[dict[str, str]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--now", type=datetime.fromisoformat, default="2014-06-02T00:01:00Z")
    parser.add_argument("--rounds", type=int, default=5, help="Each quote's least CPU counts.")
    options = parser.parse_args()
    tables = read_tables(options.directory / "plant")
    quotes = read_rows(options.directory / "quotes.csv")
    for name, group in groupby(quotes, lambda quote: quote["sequence"]):
        sequence = list(group)
        rounds = [list(hold_quotes(tables, sequence, options.now)) for _ in range(options.rounds)]
        ship_dates, seconds = zip(*map(min, zip(*rounds, strict=True)), strict=True)
        print(f"{name}: median {statistics.median(seconds) * 1000:.2f} ms of CPU a quote")
        peer_dates = [date.fromisoformat(quote["peer_ship_date"]) for quote in sequence]
        for engine, dates in (("canship", ship_dates), ("peer", peer_dates)):
            pairs = list(zip(sequence, dates, strict=True))
            waits = [(day - options.now.date()).days for q, day in pairs if not q["requested_date"]]
            missed = sum(str(day) > (q["requested_date"] or "9999") for q, day in pairs)
            print(
                f"  {engine:8}{statistics.mean(waits):5.1f} mean days to ship with no requested "
                f"date, {missed} requested dates missed"
            )


def read_rows(path: Path) -> Rows:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def hold_quotes(
    tables: dict[str, list[dict[str, object]]], quotes: Rows, now: datetime
) -> Iterator[tuple[date, float]]:
    """Yield each quote's ship date, and the CPU seconds of its Check."""
    plant = PlantModel(tables)
    with InProcessGateway(now) as gateway:
        gateway.put_master_data(tables)
        gateway.put_snapshot(tables, now)
        gateway.ledger.refresh_from_store()
        for quote in quotes:
            order = {
                "lines": [{"sku": quote["sku"], "quantity": quote["quantity"]}],
                "requested_date": quote["requested_date"],
                "delivery": api.DELIVERY_POLICY_LINE,
            }
            seconds = asyncio.run(time_check(gateway, api.CheckRequest(**order)))
            (line,) = gateway.call_rpc("Hold", **order).lines
            check_lines(plant, now, api.HoldRequest(**order), [line])
            yield date.fromisoformat(line.schedule[0].ship_date), seconds
        violations = LedgerChecker(plant, now, gateway.list_live_promises()).find_violations()
        assert not violations, violations


async def time_check(gateway: InProcessGateway, request: api.CheckRequest) -> float:
    """Return the CPU seconds from the request to the serialized reply."""
    service = PromiseService(gateway.ledger)
    start = time.process_time()
    (await service.Check(request)).SerializeToString()
    return time.process_time() - start


if __name__ == "__main__":
    main()
