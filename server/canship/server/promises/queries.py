"""Handlers of Get, List and ListPlannedOrders. A list is returned with its next page token."""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import accumulate
from operator import itemgetter
from typing import Literal, NamedTuple

from msgspec import Struct

from canship.core.errors import InvalidInputError
from canship.core.promising.delivery import ClosingResult, Delivery, build_delivery
from canship.core.promising.promise import OPEN_STATES, Promise, Risk
from canship.core.promising.reservation import Reservation
from canship.core.promising.risk import assess_risks, find_risks
from canship.core.store import Transaction
from canship.core.store import promises as repository
from canship.core.store.closings import read_closing_results
from canship.core.store.promise_search import (
    StoredFilter,
    count_promises,
    read_promise_page,
    search_open_promises,
)
from canship.server.pagination import (
    RowIndex,
    get_page_size,
    parse_page_token,
    select_rows_after_token,
    split_page,
)
from canship.server.promises.commands import require_promise
from canship.server.promises.ledger import Ledger
from canship.server.promises.order_parsing import parse_site
from canship.server.promises.orders import OrderResult
from canship.server.promises.plan_filters import PlanFilter

_MAX_PAGE_LINES = 10_000  # Keeps a reply well below the 4 MB that gRPC clients accept.

PromiseFilter = Literal["at_risk", "awaiting_erp"]
_SortKey = tuple[int, ...]
_Rows = Sequence[tuple[int | _SortKey, Promise]]  # A page and one more, each with its sort key.


class PromiseListQuery(Struct):
    filter: PromiseFilter | None
    stored: StoredFilter
    plan: PlanFilter
    include_total: bool
    page_size: int
    page_token: str


class PlannedOrderQuery(Struct):
    site: str  # Empty means any, as for the next three.
    sku: str
    work_center: str
    promise_id: str
    kinds: Collection[str]
    include_held: bool
    page_size: int
    page_token: str
    sum_by_sku: bool = False


class PromiseListEntry(NamedTuple):
    promise: Promise
    age_seconds: int  # Since the confirmation, or else since the hold.
    risks: Sequence[Risk]


class PromisePage(NamedTuple):
    entries: list[PromiseListEntry]
    next_page_token: str
    total_count: int | None  # Of all pages, if the query asks for it.
    risk_totals: Mapping[str, list[int]]  # By risk kind, the days late of each promise.


class PlannedOrderPage(NamedTuple):
    # Each order is an index into its promise's orders. A row has several only if `is_summed`.
    rows: list[list[tuple[Reservation, int]]]
    next_page_token: str
    total_count: int
    is_summed: bool


class PromiseDetails(NamedTuple):
    result: OrderResult
    risks: Sequence[Risk]
    delivery: Delivery | None


def get_promise(ledger: Ledger, promise_id: str) -> PromiseDetails:
    ledger.refresh_from_store()
    with ledger.store.begin_read() as transaction:
        promise = require_promise(repository.find_promise(transaction, promise_id), promise_id)
        delivery = _read_delivery(transaction, promise)
    with ledger.begin_read() as cache:
        risks = find_risks(cache.state, cache.master_data, promise_id)
        result = OrderResult.from_promise(cache, promise.expire_if_due(cache.now))
    return PromiseDetails(result, risks, delivery)


def list_promises(ledger: Ledger, query: PromiseListQuery) -> PromisePage:
    ledger.refresh_from_store()
    with ledger.begin_read() as cache:
        now = cache.now
    is_live = query.filter or not query.plan.is_empty
    rows, total_count = (_select_live_page if is_live else _read_stored_page)(ledger, query)
    line_counts = list(accumulate(len(promise.lines) for _, promise in rows))
    page_size = min(get_page_size(query), bisect_right(line_counts, _MAX_PAGE_LINES) + 1)
    page, token = split_page(rows, page_size)
    with ledger.begin_read() as cache:
        risks = {
            p.promise_id: find_risks(cache.state, cache.master_data, p.promise_id) for p in page
        }
    entries = []
    for promise in (stored.expire_if_due(now) for stored in page):
        if _is_match(promise, query.stored):
            age = max(0, int((now - (promise.confirmed_at or promise.created_at)).total_seconds()))
            entries.append(PromiseListEntry(promise, age, risks[promise.promise_id]))
    has_risk_totals = query.include_total and query.filter == "at_risk"
    risk_totals = _group_days_late(ledger, query) if has_risk_totals else {}
    return PromisePage(entries, token, total_count if query.include_total else None, risk_totals)


def list_planned_orders(ledger: Ledger, query: PlannedOrderQuery) -> PlannedOrderPage:
    """Return the open planned orders by start day."""
    ledger.refresh_from_store()
    with ledger.begin_read() as cache:
        site, sites = parse_site(cache, query.site), cache.state.sites
        reservations = list(cache.state.reservations.values())
    work_center = query.work_center
    rows = [
        ((order.start_day, promise.sequence, promise.sequence_index, index), (reservation, index))
        for reservation in reservations
        for index in reservation.planned_quantities
        for promise in [reservation.promise]
        for order in [promise.current_orders[index]]
        if query.sku in ("", order.sku) and query.promise_id in ("", promise.promise_id)
        if order.is_new_supply and (query.include_held or promise.state != "held")
        if site in ("", sites[order.site].name) and order.kind in query.kinds
        if not work_center or any(step.work_center == work_center for step in order.operations)
    ]
    groups = _group_by_sku(rows) if query.sum_by_sku else [(key, [each]) for key, each in rows]
    page = split_page(select_rows_after_token(groups, query, _SortKey), get_page_size(query))
    return PlannedOrderPage(*page, len(groups), query.sum_by_sku)


def _group_by_sku(
    rows: Iterable[tuple[_SortKey, tuple[Reservation, int]]],
) -> list[tuple[_SortKey, list[tuple[Reservation, int]]]]:
    """Group planned orders by SKU, site and kind. A group has the sort key of its first order."""
    groups: dict[tuple[str, ...], tuple[_SortKey, list[tuple[Reservation, int]]]] = {}
    for key, (reservation, index) in sorted(rows, key=itemgetter(0)):
        order = reservation.promise.current_orders[index]
        _, orders = groups.setdefault((order.sku, order.site, order.kind), (key, []))
        orders.append((reservation, index))
    return list(groups.values())


def _read_delivery(transaction: Transaction, promise: Promise) -> Delivery | None:
    """For a closed promise, include the others that are closed under its reference."""
    if promise.state != "closed":
        return build_delivery([(promise, ClosingResult())])
    others = repository.read_promises_by(transaction, "reference", [promise.reference])
    closed = [each for each in others if each.state == "closed"] or [promise]
    results = read_closing_results(transaction, closed)
    return build_delivery([(each, results.find_result(each)) for each in closed])


def _read_stored_page(ledger: Ledger, query: PromiseListQuery) -> tuple[_Rows, int]:
    """An expired hold is stored as held until the next write."""
    states, size = query.stored.states, get_page_size(query) + 1
    selection = query.stored._replace(states=[*states, *["held"] * ("expired" in states)])
    with ledger.begin_read() as cache:
        expired_ids = list(cache.expired_holds)
    before, total_count = parse_page_token(query, RowIndex), 0
    with ledger.store.begin_read() as transaction:
        rows = read_promise_page(transaction, selection, before, size)
        if before is None and len(rows) < size and not states:
            total_count = len(rows)  # A search scans every promise, so a count would double it.
        elif query.include_total:
            total_count = count_promises(transaction, query.stored)
            if sign := ("expired" in states) - ("held" in states):
                held = query.stored._replace(states=["held"])
                total_count += sign * count_promises(transaction, held, expired_ids)
        return rows, total_count


def _select_open_promises(
    ledger: Ledger, query: PromiseListQuery, plan: PlanFilter
) -> tuple[Iterable[Reservation], Mapping[str, Sequence[Risk]]]:
    """Return those that match `query` with `plan` as its plan filter, and all risks by id."""
    stored = query.stored
    if not (plan.is_empty or set(stored.states) <= set(OPEN_STATES)):
        raise InvalidInputError(
            "The filters by SKU, work center, supply order and ship date select only held and "
            "confirmed promises. `canship export promises` has the ended ones."
        )
    with ledger.begin_read() as cache:
        reservations = dict(cache.state.reservations)
        risks = dict(assess_risks(cache.state, cache.master_data))
    promise_ids = (risks if query.filter == "at_risk" else reservations).keys()
    if stored.search:
        with ledger.store.begin_read() as transaction:
            found_ids = search_open_promises(transaction, stored.search)
    selected: Iterable[Reservation] = (
        reservations[id_] for id_ in promise_ids if not stored.search or id_ in found_ids
    )
    if not plan.is_empty:
        selected = (r for r in selected if plan.is_match(r, risks.get(r.promise.promise_id, ())))
    selected = (
        r for r in selected if r.promise.origin != "backlog" and _is_match(r.promise, stored)
    )
    return selected, risks


def _group_days_late(ledger: Ledger, query: PromiseListQuery) -> dict[str, list[int]]:
    selected, risks = _select_open_promises(ledger, query, query.plan._replace(risk_kind=""))
    days_by_kind: dict[str, list[int]] = {}
    for reservation in selected:
        own_risks = sorted(risks[reservation.promise.promise_id], key=lambda risk: risk.days_late)
        for kind, days in {risk.cause.kind: risk.days_late for risk in own_risks}.items():
            days_by_kind.setdefault(kind, []).append(days)
    return days_by_kind


def _select_live_page(ledger: Ledger, query: PromiseListQuery) -> tuple[_Rows, int]:
    selected, _ = _select_open_promises(ledger, query, query.plan)
    if query.filter == "at_risk":  # The lowest rank first.
        rows = [(tuple(-part for part in r.rank), r.promise) for r in selected]
    elif query.filter:  # The oldest first.
        rows = [(r.rank[3:], r.promise) for r in selected if r.promise.is_awaiting_erp]
    else:  # The newest first.
        rows = [((-r.rank[3], -r.rank[4], -r.rank[5]), r.promise) for r in selected]
    return select_rows_after_token(rows, query, _SortKey), len(rows)


def _is_match(promise: Promise, selection: StoredFilter) -> bool:
    return (
        (not selection.states or promise.state in selection.states)
        and selection.customer_id in ("", promise.customer_id)
        and selection.reference in ("", promise.reference)
    )
