"""Finds the reservations that use a resource, and those that wait for more of it."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from typing import NamedTuple

from canship.core.promising.promise import Rank
from canship.core.promising.reservation import Reservation, Resource


class WaitingOrder(NamedTuple):
    """An order that more supply at `site` on `probe_day` would improve.

    Late orders sort first, by rank. The others could drop a planned order, and sort by `day`.
    """

    day: int  # Zero for a late order, and otherwise `probe_day`.
    rank: Rank
    probe_day: int
    site: str
    promise_id: str
    start_day: int = 0  # Of the planned order.


class ReservationIndex:
    def __init__(self) -> None:
        self.users: dict[Resource, dict[str, Reservation]] = {}  # Then by promise id.
        self.waiting: dict[Resource, list[WaitingOrder]] = {}  # Sorted.
        self.pinning_ids: dict[str, set[str]] = {}  # By SKU: promises with tagged receipts.

    def create_copy(self) -> "ReservationIndex":
        copy = ReservationIndex()
        for name, containers in vars(self).items():
            setattr(copy, name, {key: each.copy() for key, each in containers.items()})
        return copy

    def add_reservation(self, reservation: Reservation, resources: list[Resource]) -> None:
        for resource in resources:
            self.users.setdefault(resource, {})[reservation.promise.promise_id] = reservation
        for sku in reservation.pinned:
            self.pinning_ids.setdefault(sku, set()).add(reservation.promise.promise_id)
        for resource, entry in _list_waiting_entries(reservation):
            insort(self.waiting.setdefault(resource, []), entry)

    def remove_reservation(self, reservation: Reservation, resources: list[Resource]) -> None:
        for resource in resources:
            del self.users[resource][reservation.promise.promise_id]
            if not self.users[resource]:
                del self.users[resource]
        for sku in reservation.pinned:
            self.pinning_ids[sku].remove(reservation.promise.promise_id)
        for resource, entry in _list_waiting_entries(reservation):
            entries = self.waiting[resource]
            del entries[bisect_left(entries, entry)]
            if not entries:
                del self.waiting[resource]


def _list_waiting_entries(reservation: Reservation) -> Iterator[tuple[Resource, WaitingOrder]]:
    promise = reservation.promise
    promise_id = promise.promise_id
    if promise.plan and promise.plan.bottlenecks:
        for (kind, name, site), day in promise.plan.bottlenecks:
            entry = WaitingOrder(0, reservation.rank, day, site, promise_id)
            yield (kind, name), entry
    if reservation.planned_quantities and promise.is_firm:
        # A mere hold keeps its planned orders: the ERP's receipts are for firm orders.
        for index, day in reservation.due_days.items():
            if (order := promise.current_orders[index]).is_new_supply:
                entry = WaitingOrder(
                    day, reservation.rank, day, order.site, promise_id, order.start_day
                )
                yield ("sku", order.sku), entry
