"""`canship recommend --all`: every customer's lines, as CSV."""

import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import polars as pl

from canship.cli.connection import GatewayConnection
from canship.core.errors import InvalidInputError
from canship.core.importer.formats.csv_export import write_csv
from canship.core.importer.pipeline import read_file
from canship.core.settings import Settings
from canship.core.tables import Column, ColumnType, Table, TableGroup
from canship.server.services.recommendation import MAX_BATCH_LINES, MAX_BATCH_REQUESTS
from canship.v1 import recommendation_pb2 as api
from canship.v1.directory_pb2 import ListCustomersRequest

DraftOrder = tuple[str, list[dict[str, str]]]  # A customer id, and its order lines.

_QUANTITY = Column("quantity", ColumnType.DECIMAL, optional=True, nullable=True)
_DRAFTS = Table("drafts", TableGroup.HISTORY, (), (Column("customer_id"), Column("sku"), _QUANTITY))
_ESTIMATES = ("quantity_low", "quantity_high", "unit_price", "value")
_SCHEMA = {
    "customer_id": pl.String,
    "rank": pl.Int32,
    "sku": pl.String,
    "score": pl.Float32,
    **dict.fromkeys(("name", "quantity", "ship_date", "reason", "fallbacks"), pl.String),
    "probability": pl.Float32,
    **dict.fromkeys(_ESTIMATES, pl.String),
}


def read_drafts(settings: Settings, path: Path) -> Iterator[DraftOrder]:
    by_customer = read_file(settings, path, _DRAFTS).group_by("customer_id", maintain_order=True)
    return by_customer.agg(pl.struct("sku", "quantity")).iter_rows()


def write_all_recommendations(
    connection: GatewayConnection,
    template: api.RecommendRequest,
    drafts: Iterator[DraftOrder] | None,
    output: Path | None,
) -> None:
    orders = drafts or ((customer_id, []) for customer_id in _iter_customer_ids(connection))
    parts = [pl.DataFrame(schema=_SCHEMA)]
    while chunk := list(islice(orders, min(MAX_BATCH_REQUESTS, MAX_BATCH_LINES // template.k))):
        batch = api.BatchRecommendRequest(requests=[template] * len(chunk))
        for request, (customer_id, lines) in zip(batch.requests, chunk, strict=True):
            request.customer_id = customer_id
            for line in lines:
                request.order_lines.add(**line)
        results = connection("BatchRecommend", batch).results
        rows = [row for result in results for row in _iter_rows(result)]
        parts.append(pl.DataFrame(rows, _SCHEMA, orient="row"))
    if output:
        with output.open("wb") as file:
            write_csv(pl.concat(parts), file)
    else:
        write_csv(pl.concat(parts), sys.stdout.buffer)


def _iter_customer_ids(connection: GatewayConnection) -> Iterator[str]:
    request = ListCustomersRequest(page_size=1_000)
    while True:
        page = connection("ListCustomers", request)
        yield from (customer.customer_id for customer in page.customers)
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


def _iter_rows(result: api.RecommendResult) -> Iterator[tuple[object, ...]]:
    if result.error:
        raise InvalidInputError(f"Customer {result.customer_id!r}: {result.error}")
    reply = result.recommendation
    names = map(api.Fallback.Name, reply.fallbacks)
    fallbacks = " ".join(name.removeprefix("FALLBACK_").lower() for name in names) or None
    for rank, line in enumerate(reply.items, 1):
        schedule = line.promise.schedule
        yield (
            result.customer_id,
            rank,
            line.sku,
            line.score,
            line.name or None,
            line.quantity,
            schedule[-1].ship_date if schedule else None,
            line.reason.sentence,
            fallbacks,
            line.probability if line.HasField("probability") else None,
            *(getattr(line, name) or None for name in _ESTIMATES),
        )
