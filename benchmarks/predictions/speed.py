"""The CPU time of a page of opportunities, beside that of a Recommend call, in one process.

    python -m benchmarks.predictions.speed [--home DIR] [--size 100000]

The sample plant is trained, and its store is then padded to `--size` customers and SKUs. Each added
customer repeats the last orders of a sample customer, and orders one added SKU.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import polars as pl

from benchmarks.homes import NOW, open_trained_home
from canship.cli.connection import open_connection
from canship.core.settings import Settings
from canship.core.store import Store
from canship.core.tables import ITEMS, ORDERS
from canship.v1.ingest_pb2 import RecordOrdersRequest
from canship.v1.prediction_pb2 import ListOpportunitiesRequest
from canship.v1.recommendation_pb2 import RecommendRequest


def pad_store(settings, size):
    with Store(settings) as store, store.begin_write() as transaction:
        recent = transaction.read_rows(ORDERS).group_by("customer_id", maintain_order=True).tail(6)
        templates = recent["customer_id"].unique(maintain_order=True)
        copies = pl.select(index=pl.int_range(size)).with_columns(
            customer_id=pl.lit(templates).gather(pl.col("index") % len(templates))
        )
        added_sku = pl.format("X{}", "index")
        orders = copies.join(recent, on="customer_id").with_columns(
            order_id=pl.format("{}-{}", "order_id", "index"),
            customer_id=pl.format("P{}", "index"),
            sku=pl.when(pl.col("index").is_first_distinct()).then(added_sku).otherwise("sku"),
        )
        transaction.insert_rows(ORDERS, orders.drop("index"))
        transaction.insert_rows(ITEMS, copies.select(sku=added_sku))
        return len(orders)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", type=Path, help="A trained sample plant, which is only read.")
    parser.add_argument("--size", type=int, default=100_000)
    options = parser.parse_args()
    with open_trained_home(options.home, scale=1) as trained, tempfile.TemporaryDirectory() as home:
        shutil.copytree(trained, home, dirs_exist_ok=True)
        settings = Settings(home=home, now=NOW)
        print(f"Added {pad_store(settings, options.size):,} order lines.")
        with open_connection(settings, None) as connection:

            def measure_call(name, request):
                start = time.process_time()
                reply = connection(name, request)
                return 1000 * (time.process_time() - start), reply

            first_ms, page = measure_call(
                "ListOpportunities", ListOpportunitiesRequest(line_count=0)
            )
            print(f"First call: {first_ms / 1000:.1f} s, for {page.total_count:,} customers.")
            samples, token = {"Recommend": [], "page": [], "page, no lines": []}, ""
            for _ in range(60):
                request = ListOpportunitiesRequest(page_token=token)
                milliseconds, page = measure_call("ListOpportunities", request)
                samples["page"].append(milliseconds)
                request.line_count, token = 0, page.next_page_token
                samples["page, no lines"].append(measure_call("ListOpportunities", request)[0])
                for row in page.opportunities[:3]:
                    request = RecommendRequest(customer_id=row.customer_id)
                    samples["Recommend"].append(measure_call("Recommend", request)[0])
            samples["page after an order"] = []
            for index in range(5):
                order = {"order_id": f"new{index}", "customer_id": f"P{index}", "ordered_at": NOW}
                order["lines"] = [{"sku": "SEL-101", "quantity": "1"}]
                connection(
                    "RecordOrders", RecordOrdersRequest(request_id=f"{index}", orders=[order])
                )
                milliseconds, _ = measure_call("ListOpportunities", ListOpportunitiesRequest())
                samples["page after an order"].append(milliseconds)
    unit = statistics.median(samples["Recommend"])
    for name, values in samples.items():
        median = statistics.median(values)
        print(f"{name:<24}{median:8.1f} ms of CPU{median / unit:8.1f} Recommend calls")


if __name__ == "__main__":
    main()
