"""The handler of GetDeliveryPerformance."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from canship.core.dates import format_day
from canship.core.promising.delivery import Delivery, DeliveryTotals, build_delivery
from canship.core.store import Store, Transaction
from canship.core.store.closings import read_closing_results
from canship.core.store.promise_search import iterate_closed_orders

MAX_GROUPS = 1_000
MAX_MISSED_ORDERS = 100

Grouping = Literal["month", "customer", "sku", "cause"]
_GroupKey = tuple[str, str]  # For a cause, its kind and its subject. Otherwise a name and "".


class PerformanceQuery(NamedTuple):
    grouping: Grouping
    days: range  # Of `Delivery.day`.
    customer_id: str  # Empty means any, as for `sku`.
    sku: str


class PerformanceReport(NamedTuple):
    totals: DeliveryTotals
    groups: list[tuple[_GroupKey, DeliveryTotals]]
    group_count: int
    missed_orders: list[Delivery]  # The latest first.


def compute_performance(store: Store, query: PerformanceQuery) -> PerformanceReport:
    totals, groups = DeliveryTotals(), defaultdict[_GroupKey, DeliveryTotals](DeliveryTotals)

    def count_deliveries(transaction: Transaction) -> Iterator[Delivery]:
        """Add each order to the totals, and yield those that missed their first promise."""
        for delivery in _read_deliveries(transaction, query):
            totals.add_delivery(delivery)
            for key in _list_group_keys(delivery, query):
                groups[key].add_delivery(delivery)
            if delivery.find_cause():
                yield delivery

    with store.begin_read() as transaction:
        missed = heapq.nlargest(
            MAX_MISSED_ORDERS, count_deliveries(transaction), lambda each: each.days_late
        )
    ordered = sorted(groups.items(), key=lambda pair: pair[0])
    if query.grouping != "month":
        ordered.sort(key=lambda pair: pair[1].kept_first_count - pair[1].shipped_count)
    return PerformanceReport(totals, ordered[:MAX_GROUPS], len(groups), missed)


def _read_deliveries(transaction: Transaction, query: PerformanceQuery) -> Iterator[Delivery]:
    results = read_closing_results(transaction)
    for promises in iterate_closed_orders(transaction, query.customer_id):
        delivery = build_delivery([(each, results.find_result(each)) for each in promises])
        if delivery and delivery.day in query.days and query.sku in ("", *delivery.skus):
            yield delivery


def _list_group_keys(delivery: Delivery, query: PerformanceQuery) -> list[_GroupKey]:
    match query.grouping:
        case "month":
            return [(format_day(delivery.day)[:7], "")]
        case "customer":
            return [(delivery.customer_id, "")]
        case "sku":
            return [(sku, "") for sku in delivery.skus]
        case "cause":
            return [(cause.kind, cause.subject)] if (cause := delivery.find_cause()) else []
