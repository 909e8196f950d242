"""Decides which orders to plan again, and in which order.

The plan's invariant is that no reservation takes a balance below zero or a work center above its
capacity. Each round restores it for the resources that have changed, in three steps:

1. Free supply is offered to late orders, by rank, and then replaces planned orders.
2. The lowest ranks are evicted from each resource that is oversubscribed.
3. The evicted orders, and those whose demand has changed, are planned in rank order.

An order that would be late with free supply displaces lower ranks, which the next round evicts. So
the work grows with the orders that a change affects, not with all that are open.
"""

import heapq
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cache

from msgspec.structs import replace

from canship.core.promising.atp.inventory_position import InventoryPosition
from canship.core.promising.calendar import NEVER, SiteCalendar
from canship.core.promising.ctp.master_data import MasterData
from canship.core.promising.ctp.tentative_plan import SupplyView
from canship.core.promising.planning_state import PlanningState
from canship.core.promising.promise import ZERO, Bottleneck, LinePlan, Promise, SupplyPlan
from canship.core.promising.replanning.causes import CauseFinder
from canship.core.promising.replanning.order_attempt import OrderAttempt, compute_score
from canship.core.promising.replanning.rank_view import RankView
from canship.core.promising.replanning.retention import align_plan, find_order_fault, is_on_schedule
from canship.core.promising.replanning.tagged_supply import (
    is_received,
    iterate_pins,
    list_tagged_supply,
)
from canship.core.promising.reservation import Resource
from canship.core.promising.reservation_index import WaitingOrder

# A round follows one more level of work orders or displacement. Work orders that delay each other
# can oscillate. So later rounds plan on free supply alone, and the last ones only evict.
_MAX_DISPLACING_ROUNDS = 100
_MAX_PLANNING_ROUNDS = 130
# Free supply that this many waiting orders in a row cannot use is offered to no further one, unless
# the run is exhaustive. It bounds the cost of a goods movement.
_MAX_FAILED_OFFERS = 20


@dataclass(frozen=True)
class PlanChanges:
    """What has changed since the plan was last consistent, apart from `state.unplanned_ids`."""

    resources: Collection[Resource] = ()  # Their supply or their reservations have changed.
    is_exhaustive: bool = False  # Offer their free supply to every waiting order.
    is_global: bool = False  # The date or the master data has changed, so any order may be invalid.


def replan_orders(
    state: PlanningState, master_data: MasterData, changes: PlanChanges
) -> list[Promise]:
    """Repair the plan in `state`, and return the promises whose plan has changed."""
    return _Replanner(state, master_data, changes).run_rounds()


class _Replanner:
    def __init__(self, state: PlanningState, master_data: MasterData, changes: PlanChanges) -> None:
        self._state = state
        self._master_data = master_data
        self._changes = changes
        self._causes = CauseFinder(state, master_data)
        self._stored: dict[str, Promise] = {}  # Each changed promise as it was before this run.
        self._previous: dict[str, Promise] = {}  # The same, with its plan aligned to its demand.
        self._round_number = 0
        self._queued_ids: set[str] = set()
        self._evicted_from: dict[str, Bottleneck] = {}
        self._changed: set[Resource] = set(changes.resources)

    def run_rounds(self) -> list[Promise]:
        state = self._state
        for promise_id in sorted(state.unplanned_ids):
            self._align_order(state.reservations[promise_id].promise)
        for kind, name in self._changes.resources:
            if kind == "work_center":
                self._changed.update(
                    ("sku", sku) for sku in state.firm_supply.find_delayed_skus(name)
                )
        if self._changes.is_exhaustive:  # `resources` omits the SKUs whose delay has ended.
            self._changed.update(
                key for key, each in state.index.waiting.items() if not each[0].day
            )
        if self._changes.is_global:
            self._queue_invalid_orders()
        while (resources := sorted(self._changed | state.refresh_supply())) or self._queued_ids:
            self._changed = set()
            self._round_number += 1
            if self._round_number <= _MAX_DISPLACING_ROUNDS:
                self._update_tagged_receipts(resources)
                self._replace_planned_orders(resources, is_due_only=True)
                self._improve_late_orders(resources)
                unsupplied = self._list_unsupplied_resources()
                supplied = [each for each in resources if each not in unsupplied]
                self._replace_planned_orders(supplied, is_due_only=False)
            self._evict_orders(resources)
            self._plan_queued_orders()
        promises = (state.reservations[promise_id].promise for promise_id in self._stored)
        return [promise for promise in promises if promise != self._stored[promise.promise_id]]

    def _align_order(self, promise: Promise) -> None:
        """Release at once what the order no longer requires, so that it causes no eviction."""
        aligned = align_plan(self._state, promise)
        is_final = not aligned.current_orders and is_on_schedule(self._state, aligned)
        self._stored[promise.promise_id], self._previous[promise.promise_id] = promise, aligned
        self._put_promise(aligned, is_provisional=not is_final)
        if not is_final:
            self._queued_ids.add(promise.promise_id)

    def _queue_invalid_orders(self) -> None:
        self._changed.update(self._state.index.users)
        for promise_id, reservation in self._state.reservations.items():
            promise = reservation.promise
            requirements = (each for plan in promise.get_line_plans() for each in plan.requirements)
            was_non_stock = not all(each.peggings for each in requirements)
            if (
                was_non_stock
                or not is_on_schedule(self._state, promise)
                or any(
                    find_order_fault(self._master_data, promise.current_orders[index])
                    for index in reservation.planned_quantities
                )
            ):
                self._queued_ids.add(promise_id)

    def _update_tagged_receipts(self, resources: list[Resource]) -> None:
        """Plan again each order whose tagged receipts differ from those in its plan."""
        state, promise_ids = self._state, set()
        for kind, sku in resources:
            if kind != "sku" or not (users := state.index.users.get((kind, sku))):
                continue
            rows = state.data.receipts.get(sku, ())
            tags = {tag for row in rows for tag in (row.reference, row.promise_id) if tag}
            owners = {p.promise_id for tag in tags for p in state.find_promises_by_tag(tag)}
            for promise_id in (owners | state.index.pinning_ids.get(sku, set())) & users.keys():
                if self._has_new_tagged_receipts(users[promise_id].promise, sku):
                    promise_ids.add(promise_id)
        self._plan_orders_by_rank(promise_ids)

    def _has_new_tagged_receipts(self, promise: Promise, sku: str) -> bool:
        state = self._state
        sites = {site for site, each in self._list_positions(promise) if each == sku}
        for position in (state.get_position(site, sku) for site in sites):
            totals: dict[int, Decimal] = defaultdict(Decimal)  # By due day. Stock has day 0.
            for pin in iterate_pins(state, position, promise):
                totals[0 if is_received(pin) else pin.ready_day] += pin.quantity
            for inflow in list_tagged_supply(state, position, promise):
                totals[0 if inflow.kind == "stock" else inflow.day] -= inflow.quantity
            if any(totals.values()):
                return True
        return False

    def _improve_late_orders(self, resources: list[Resource]) -> None:
        view, failures = RankView(self._state), Counter[Resource]()
        offers = heapq.merge(*(self._list_late_offers(each, failures) for each in resources))
        offered_ids = set()
        for entry, resource in offers:
            if entry.promise_id not in offered_ids:
                offered_ids.add(entry.promise_id)
                is_improved = self._improve_order(entry.promise_id, view)
                failures[resource] = 0 if is_improved else failures[resource] + 1

    def _list_late_offers(
        self, resource: Resource, failures: Counter[Resource]
    ) -> Iterator[tuple[WaitingOrder, Resource]]:
        """Yield the late orders for which `resource` has slack when their turn comes."""
        state, entries = self._state, self._state.index.waiting.get(resource, [])

        @cache
        def has_slack(site: str, day: int) -> bool:
            return state.get_balance(state.sites[site], resource).has_slack(day)

        for entry in entries[: bisect_left(entries, (1,))]:  # Late orders have day 0.
            if has_slack(entry.site, entry.probe_day):
                yield entry, resource
                if failures[resource] >= _MAX_FAILED_OFFERS and not self._changes.is_exhaustive:
                    return
                has_slack.cache_clear()

    def _list_unsupplied_resources(self) -> set[Resource]:
        """Return the SKUs that queued orders lack. What they leave is offered in the next round."""
        promises = (self._state.reservations[id_].promise for id_ in self._queued_ids)
        return {
            ("sku", line.sku)
            for promise in promises
            for line, plan in zip(promise.get_demand(), promise.get_line_plans(), strict=True)
            if plan.quantity < line.quantity
        }

    def _replace_planned_orders(self, resources: list[Resource], is_due_only: bool) -> None:
        """Offer free supply to planned orders by start day, as the ERP will have placed them.

        `is_due_only` selects those that it may have placed, whose receipts no late order should
        take. All of the backlog's count as such: its planned order would otherwise keep the
        components from the ERP's copy of that order, which ranks lower.
        """
        failures = Counter[InventoryPosition]()
        offers = [o for each in resources for o in self._list_replacements(each, is_due_only)]
        for entry, position in sorted(offers, key=lambda offer: (offer[0].start_day, offer[0])):
            if failures[position] < _MAX_FAILED_OFFERS:
                if not (free_day := position.find_first_free_day()):
                    failures[position] = _MAX_FAILED_OFFERS
                elif entry.day >= free_day:
                    is_improved = self._improve_order(entry.promise_id, None, entry.start_day)
                    failures[position] = 0 if is_improved else failures[position] + 1

    def _list_replacements(
        self, resource: Resource, is_due_only: bool
    ) -> Iterator[tuple[WaitingOrder, InventoryPosition]]:
        state, entries = self._state, self._state.index.waiting.get(resource, [])
        for site in self._list_sites(resource) if entries and resource[0] == "sku" else ():
            position = state.get_position(site, resource[1])
            if free_day := position.find_first_free_day():
                in_time = entries[bisect_left(entries, (free_day,)) :]
                last_day = site.add_working_days(site.today, 1) if is_due_only else NEVER
                last_day = max(
                    [last_day, *(each.start_day for each in in_time if not each.rank[0])]
                )
                for entry in in_time:
                    if entry.start_day <= last_day and state.sites[entry.site] is site:
                        yield entry, position

    def _improve_order(
        self, promise_id: str, view: RankView | None, last_start: int = NEVER
    ) -> bool:
        """Plan the order again, and keep the result only if it is better.

        Free supply replaces no planned order that starts after day `last_start`.
        """
        current = self._state.reservations[promise_id]
        attempt = self._find_best_attempt(current.promise, view, last_start)
        if attempt.score < compute_score(self._state, current):
            self._changed.update(current.resources)
            self._accept_attempt(attempt)
            if view or attempt.is_on_time:  # Otherwise it may yet displace a lower rank.
                self._queued_ids.discard(promise_id)
            return True
        self._state.put_promise(current.promise, is_provisional=True)
        return False

    def _evict_orders(self, resources: list[Resource]) -> None:
        state = self._state
        for resource, site in ((r, site) for r in resources for site in self._list_sites(r)):
            balance = state.get_balance(site, resource)
            if not (excess := balance.compute_excess()):
                continue
            # A work order's load moves with its planned components, and can evict them without
            # end. The overload then stays, and delays new promises.
            keeps_backlog = resource[0] != "sku" and self._round_number > _MAX_DISPLACING_ROUNDS
            evicted = []
            for reservation in state.get_ranked_usage(site, resource).iterate_affecting_users(
                excess
            ):
                if keeps_backlog and reservation.promise.origin == "backlog":
                    break
                shares = balance.compute_shares(reservation, excess)
                if any(share > ZERO for share in shares.values()):
                    evicted.append(reservation)
                    for day, share in shares.items():
                        excess[day] -= share
                        if excess[day] <= ZERO:
                            del excess[day]
                    if not excess:
                        break
            for reservation in evicted:
                promise_id = reservation.promise.promise_id
                self._changed.update(reservation.resources)
                self._release_supply(reservation.promise, keeps_pins=True)
                self._evicted_from[promise_id] = (*resource, site.name)
                self._queued_ids.add(promise_id)

    def _plan_queued_orders(self) -> None:
        promise_ids, self._queued_ids = self._queued_ids, set()
        if self._round_number <= _MAX_PLANNING_ROUNDS:
            # What an eviction has released is not free: it must replace no planned order yet.
            self._plan_orders_by_rank(promise_ids, last_start=0)
            return
        for promise_id in promise_ids:
            promise = self._state.reservations[promise_id].promise
            assert promise.plan
            bottlenecks: set[tuple[Bottleneck, int]] = {
                (("sku", line.sku, line.site), NEVER) for line in promise.get_demand()
            }
            plan = replace(promise.plan, bottlenecks=tuple(sorted(bottlenecks)))
            self._put_promise(replace(promise, plan=plan))

    def _plan_orders_by_rank(self, promise_ids: Collection[str], last_start: int = NEVER) -> None:
        view = RankView(self._state) if self._round_number <= _MAX_DISPLACING_ROUNDS else None
        reservations = self._state.reservations
        for promise_id in sorted(promise_ids, key=lambda id_: reservations[id_].rank):
            current = reservations[promise_id]
            self._changed.update(current.resources)
            self._accept_attempt(self._find_best_attempt(current.promise, view, last_start))
            self._queued_ids.discard(promise_id)

    def _find_best_attempt(
        self, promise: Promise, view: RankView | None, last_start: int = NEVER
    ) -> OrderAttempt:
        """Release the order's supply, and try what disturbs the plan least first."""
        self._release_supply(promise, keeps_pins=False)
        previous = self._previous[promise.promise_id]
        positions = sorted(
            self._list_positions(previous) | self._list_positions(promise),
            key=lambda position: (position[0].name, position[1]),
        )
        best = self._plan_order_in_view(self._state, previous, positions, last_start)
        if view and not best.is_on_time:
            view.reset_views()
            attempt = best
            while not attempt.is_on_time and attempt.promise.plan:
                bottlenecks = attempt.promise.plan.bottlenecks
                if not sum(view.exclude_lower_ranks(promise, each) for each, _ in bottlenecks):
                    break
                attempt = self._plan_order_in_view(view, previous, positions, last_start)
                best = attempt if attempt.is_earlier_than(best) else best
        return best

    def _plan_order_in_view(
        self,
        view: SupplyView,
        previous: Promise,
        positions: list[tuple[SiteCalendar, str]],
        last_start: int,
    ) -> OrderAttempt:
        """Keep the previous planned orders that are still required, unless they make it late."""
        state, master_data = self._state, self._master_data
        kept = {
            index
            for index, order in enumerate(previous.current_orders)
            if order.is_new_supply and not find_order_fault(master_data, order)
        }
        attempt = OrderAttempt(state, view, master_data, previous, kept, positions, last_start)
        while attempt.stale_indexes:
            kept -= attempt.stale_indexes
            smaller = OrderAttempt(state, view, master_data, previous, kept, positions, last_start)
            if attempt.is_earlier_than(smaller):  # It is too late to replace an oversized order.
                break
            attempt = smaller
        if (kept or attempt.stale_indexes) and not attempt.is_on_time:
            fresh = OrderAttempt(state, view, master_data, previous, (), positions)
            return fresh if fresh.is_earlier_than(attempt) else attempt
        return attempt

    def _accept_attempt(self, attempt: OrderAttempt) -> None:
        promise_id = attempt.promise.promise_id
        previous, evicted_from = self._previous[promise_id], self._evicted_from.get(promise_id)
        is_edited = self._stored[promise_id].needs_planning
        self._put_promise(self._causes.explain_attempt(attempt, previous, evicted_from, is_edited))

    def _release_supply(self, promise: Promise, keeps_pins: bool) -> None:
        """Free what the order reserves: with `keeps_pins`, all but its tagged receipts."""
        self._stored.setdefault(promise.promise_id, promise)
        self._previous.setdefault(promise.promise_id, promise)
        pins = tuple(o for o in promise.current_orders if keeps_pins and o.kind == "receipt")
        plan = SupplyPlan((LinePlan(()),) * len(promise.get_demand()), pins)
        self._state.put_promise(replace(promise, plan=plan), is_provisional=True)

    def _put_promise(self, promise: Promise, is_provisional: bool = False) -> None:
        reservations = self._state.reservations
        self._changed.update(reservations[promise.promise_id].resources)
        self._state.put_promise(promise, is_provisional=is_provisional)
        self._changed.update(reservations[promise.promise_id].resources)

    def _list_sites(self, resource: Resource) -> list[SiteCalendar]:
        """Return at least the sites at which `resource` is reserved, whichever is less work."""
        sites, users = self._state.sites, self._state.index.users.get(resource, {}).values()
        if len(users) >= len(sites.calendars):
            return sites.calendars
        kind, name = resource
        flows = (user.flows[name] if kind == "sku" else user.minutes[name] for user in users)
        used = {sites[site] for each in flows for site, _, _ in each}
        return [site for site in sites.calendars if site in used]

    def _list_positions(self, promise: Promise) -> set[tuple[SiteCalendar, str]]:
        return {(self._state.sites[site], sku) for site, sku in promise.list_positions()}
