"""DirectoryService."""

import asyncio
from collections.abc import Callable
from decimal import Decimal

import polars as pl

from canship.core.dates import Clock
from canship.core.features.counts import (
    aggregate_daily_lines,
    count_customer_purchases,
    rank_recent_demand,
    select_last_price,
)
from canship.core.features.interactions import read_interactions
from canship.core.quantity import format_quantity
from canship.core.store import Store, Transaction
from canship.core.store.summaries import list_nonempty_tables
from canship.core.tables import CUSTOMERS, ITEMS, UNITS
from canship.server.pagination import (
    PagedRequest,
    RowIndex,
    get_page_size,
    parse_page_token,
    split_page,
)
from canship.server.recommendation.line_selection import convert_to_decimal
from canship.server.recommendation.search_index import SearchIndex
from canship.v1 import directory_pb2 as api


class DirectoryService:
    def __init__(
        self,
        store: Store,
        clock: Clock,
        is_clock_pinned: bool,
        describe_caller: Callable[[], tuple[str, list[str]]],
    ) -> None:
        self._describe_caller = describe_caller
        self._store = store
        self._clock = clock
        self._is_clock_pinned = is_clock_pinned
        self._customers = SearchIndex(store, CUSTOMERS)
        self._items = SearchIndex(store, ITEMS)

    async def ListCustomers(self, request: api.ListCustomersRequest) -> api.ListCustomersResponse:
        arguments = (request.query, request.customer_ids, parse_page_token(request, str))
        matches = await asyncio.to_thread(self._customers.search_rows, *arguments)
        page, token = _slice_page(matches, "customer_id", request)
        rows = page.select("customer_id", "name", "segment", "region").to_dicts()
        customers = [api.Customer(**row) for row in rows]
        return api.ListCustomersResponse(customers=customers, next_page_token=token)

    async def ListItems(self, request: api.ListItemsRequest) -> api.ListItemsResponse:
        return await asyncio.to_thread(self._list_items, request)

    async def ListPurchases(self, request: api.ListPurchasesRequest) -> api.ListPurchasesResponse:
        return await asyncio.to_thread(self._list_purchases, request)

    async def GetOverview(self, _: api.GetOverviewRequest) -> api.GetOverviewResponse:
        caller_name, allowed_calls = self._describe_caller()
        return api.GetOverviewResponse(
            filled_tables=await asyncio.to_thread(self._list_filled_tables),
            now=self._clock().isoformat(timespec="milliseconds"),
            clock_is_pinned=self._is_clock_pinned,
            allowed_calls=allowed_calls,
            caller_name=caller_name,
        )

    def _list_items(self, request: api.ListItemsRequest) -> api.ListItemsResponse:
        after = parse_page_token(request, str)
        matches = self._items.search_rows(request.query, request.skus, after, request.ignore_case)
        page, token = _slice_page(matches, "sku", request)
        with self._store.begin_read() as transaction:
            units = transaction.read_rows(UNITS, ("sku", page["sku"].to_list()))
            prices = _read_last_prices(transaction, request.customer_id)
        sellable, items = pl.col("sellable").fill_null(True), {}
        reply = api.ListItemsResponse(next_page_token=token)
        columns = ("sku", "name", "category", "unit", "pack_size", "price", sellable)
        for row in page.select(columns).to_dicts():
            list_price = Decimal(row.pop("price") or 0)
            price = prices.get(row["sku"], list_price)
            unit_price = format_quantity(price) if price > 0 else ""
            items[row["sku"]] = reply.items.add(**row, unit_price=unit_price)
        for sku, unit, base_quantity in units.select("sku", "unit", "base_quantity").iter_rows():
            items[sku].units.add(unit=unit, base_quantity=base_quantity)
        return reply

    def _list_filled_tables(self) -> list[str]:
        with self._store.begin_read() as transaction:
            return list_nonempty_tables(transaction)

    def _list_purchases(self, request: api.ListPurchasesRequest) -> api.ListPurchasesResponse:
        with self._store.begin_read() as transaction:
            purchases = read_interactions(transaction, [request.customer_id]).purchases
            # A new order reorders this list, so the page token is an offset rather than a key.
            ranked = count_customer_purchases(purchases, rank_recent_demand(purchases))
            offset = parse_page_token(request, RowIndex) or 0
            remaining = ranked.with_row_index("rank", 1).slice(offset)
            page, token = _slice_page(remaining, "rank", request)
            items = transaction.read_rows(ITEMS, ("sku", page["sku"].to_list()), ("sku", "name"))
        names = dict(items.iter_rows())
        reply = api.ListPurchasesResponse(next_page_token=token)
        for row in page.iter_rows(named=True):
            reply.purchases.add(
                sku=row["sku"],
                name=names.get(row["sku"]),
                orders=row["orders"],
                usual_quantity=format_quantity(convert_to_decimal(row["quantity"])),
                last_ordered_on=row["last_day"].isoformat(),
            )
        return reply


def _read_last_prices(transaction: Transaction, customer_id: str) -> dict[str, Decimal]:
    if not customer_id:
        return {}
    lines = aggregate_daily_lines(read_interactions(transaction, [customer_id]).purchases)
    prices = lines.group_by("sku").agg(select_last_price()).drop_nulls()
    return {sku: convert_to_decimal(price) for sku, price in prices.iter_rows()}


def _slice_page(rows: pl.DataFrame, key: str, request: PagedRequest) -> tuple[pl.DataFrame, str]:
    size = get_page_size(request)
    _, token = split_page([(value, None) for value in rows[key].head(size + 1)], size)
    return rows.head(size), token
