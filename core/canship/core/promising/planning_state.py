"""Planning data and live promises, with lazily computed positions and work-center loads."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal

from canship.core.promising.atp.firm_supply import FirmSupply, LateReceiptPolicy, get_order_key
from canship.core.promising.atp.inventory_position import InventoryPosition
from canship.core.promising.atp.work_center_load import WorkCenterLoad
from canship.core.promising.calendar import SiteCalendar, SiteRegistry
from canship.core.promising.planning_data import PlanningData
from canship.core.promising.promise import OPEN_STATES, ZERO, Promise, Risk
from canship.core.promising.ranked_usage import RankedUsage, ResourceBalance
from canship.core.promising.reservation import Reservation, Resource
from canship.core.promising.reservation_index import ReservationIndex

ShippedQuantities = dict[tuple[str, int], Decimal]  # By customer id and ship day.


class PlanningState:
    """The plan: all open demand against firm supply. Not thread-safe.

    After modifying `data`, call `mark_supply_changed` or `invalidate_all`. After that or any
    change of ERP demand, call `refresh_supply`.

    Attributes:
        reservations: By promise id.
        unplanned_ids: The promises whose demand has changed since they were planned.
        at_risk, allocation_excess: The caches of `risk.py`, by promise id and by SKU.
        unassessed_ids: The promises whose entry in `at_risk` is out of date.
    """

    def __init__(self, data: PlanningData, now: datetime, late_policy: LateReceiptPolicy) -> None:
        self.data = data
        self.reservations: dict[str, Reservation] = {}
        self.index = ReservationIndex()
        self.unplanned_ids: set[str] = set()
        self.unassessed_ids: set[str] = set()
        self.at_risk: dict[str, list[Risk]] = {}
        self._ids_by_reference: dict[str, tuple[str, ...]] = {}
        self._late_policy = late_policy
        self._changed_supply: set[Resource] = set()
        self._blocked_orders: dict[tuple[str, str], Promise] = {}
        self.invalidate_all(now)

    def copy_promises(self, source: "PlanningState") -> None:
        """Take over the promises and risks of `source`, and share only what is immutable.

        This state must be new, and have computed no balance.
        """
        self.reservations = source.reservations.copy()
        self.index = source.index.create_copy()
        self.unplanned_ids = source.unplanned_ids.copy()
        self.unassessed_ids = source.unassessed_ids.copy()
        self.at_risk = source.at_risk.copy()
        self._ids_by_reference = source._ids_by_reference.copy()
        self._blocked_orders.update(source._blocked_orders)

    def list_balances(self) -> list[tuple[Resource, ResourceBalance]]:
        """Return the balances that have been computed so far, in that order for each kind."""
        balances: list[tuple[Resource, ResourceBalance]] = []
        for name, loads in self._loads.items():
            balances += ((("work_center", name), load) for load in loads.values())
        for sku, positions in self._positions.items():
            balances += ((("sku", sku), position) for position in positions.values())
        return balances

    @contextmanager
    def substitute_balances(self, views: Iterable[ResourceBalance]) -> Iterator[None]:
        """Answer with `views`, results of `exclude_usage`, in a block that changes no promise."""
        originals = [self._swap_balance(view) for view in views]
        try:
            yield
        finally:
            for balance in originals:
                self._swap_balance(balance)

    def get_position(self, site: SiteCalendar, sku: str) -> InventoryPosition:
        try:
            return self._positions[sku][site]
        except KeyError:
            position = InventoryPosition(self.sites, site, sku)
            self._initialize_balance(position, ("sku", sku))
            return self._positions.setdefault(sku, {}).setdefault(site, position)

    def get_work_center_load(self, site: SiteCalendar, work_center: str) -> WorkCenterLoad:
        by_site = self._loads.setdefault(work_center, {})
        if site not in by_site:
            by_site[site] = WorkCenterLoad(self.sites, site, work_center)
            self._initialize_balance(by_site[site], ("work_center", work_center))
        return by_site[site]

    def get_balance(self, site: SiteCalendar, resource: Resource) -> ResourceBalance:
        kind, name = resource
        return (self.get_position if kind == "sku" else self.get_work_center_load)(site, name)

    def get_ranked_usage(self, site: SiteCalendar, resource: Resource) -> RankedUsage:
        """It is built on first use only, since most resources are never short."""
        by_site = self._ranked_usages.setdefault(resource, {})
        if site not in by_site:
            users = self.index.users.get(resource, {}).values()
            by_site[site] = RankedUsage(self.get_balance(site, resource), users)
        return by_site[site]

    def get_shipped_quantities(self, sku: str) -> ShippedQuantities:
        """Return the shipments of live and ended promises that consume allocations of `sku`."""
        if sku not in self._shipped:
            shipped = self._shipped[sku] = {}
            for row in self.data.ended_shipments.get(sku, ()):
                key = (row.customer_id, row.ship_day)
                shipped[key] = shipped.get(key, ZERO) + Decimal(row.quantity)
            for reservation in self.index.users.get(("sku", sku), {}).values():
                self._apply_shipments(reservation.promise, sku, 1)
        return self._shipped[sku]

    def get_promise(self, promise_id: str) -> Promise | None:
        reservation = self.reservations.get(promise_id)
        return reservation.promise if reservation else None

    def find_promises_by_tag(self, tag: str) -> list[Promise]:
        """Return the live promises whose id or reference is `tag`."""
        promise_ids = sorted({tag, *self._ids_by_reference.get(tag, ())})
        return list(filter(None, map(self.get_promise, promise_ids)))

    def put_promise(self, promise: Promise, *, is_provisional: bool = False) -> None:
        """Insert or replace `promise`, or remove it if it has ended.

        If `is_provisional`, its plan is about to be replaced, so it delays no work order.
        """
        promise_id = promise.promise_id
        if promise.state not in OPEN_STATES:
            self.remove_promise(promise_id)
            return
        if previous := self.reservations.get(promise_id):
            self._apply_reservation(previous, -1)
        reservation = self.reservations[promise_id] = Reservation(promise)
        self._apply_reservation(reservation, 1)
        self.unassessed_ids.add(promise_id)
        if promise.origin == "backlog" and not (is_provisional or promise.needs_planning):
            plan = promise.plan
            is_late = plan and (plan.bottlenecks or any(line.cause for line in plan.lines))
            self._set_blocked_order(promise, bool(is_late))

    def remove_promise(self, promise_id: str) -> None:
        if reservation := self.reservations.pop(promise_id, None):
            self._apply_reservation(reservation, -1)
            if reservation.promise.origin == "backlog":
                self._set_blocked_order(reservation.promise, False)
            self.unassessed_ids.discard(promise_id)
            self.at_risk.pop(promise_id, None)

    def mark_supply_changed(self, resources: Iterable[Resource]) -> None:
        self._changed_supply.update(resources)

    def refresh_supply(self) -> set[Resource]:
        """Recompute the firm supply that has changed, and return its resources."""
        changed, self._changed_supply = self._changed_supply, set()
        skus = {name for kind, name in changed if kind == "sku"}
        changed.update(("work_center", name) for name in self.firm_supply.index_receipts(skus))
        work_centers = [name for kind, name in changed if kind == "work_center"]
        skus |= self.firm_supply.index_load(work_centers)
        balances: list[ResourceBalance] = []
        for name in work_centers:
            skus |= self.firm_supply.find_delayed_skus(name)
            balances += self._loads.get(name, {}).values()
        for sku in skus:
            changed.add(("sku", sku))
            balances += self._positions.get(sku, {}).values()
        for balance in balances:
            balance.load_supply(self.data, self.firm_supply)
        return changed

    def invalidate_shipped_quantities(self, skus: Iterable[str] | None) -> None:
        for sku in list(self._shipped) if skus is None else skus:
            self._shipped.pop(sku, None)
            self.allocation_excess.pop(sku, None)

    def invalidate_risks(self) -> None:
        self.unassessed_ids = set(self.reservations)
        self.at_risk = {}
        self.allocation_excess: dict[str, dict[str, list[Risk]]] = {}

    def invalidate_all(self, now: datetime) -> None:
        self.sites = SiteRegistry(self.data, now)
        self.firm_supply = FirmSupply(self.data, self.sites, self._late_policy)
        self.firm_supply.blocked_orders = self._blocked_orders
        self._positions: dict[str, dict[SiteCalendar, InventoryPosition]] = {}
        self._loads: dict[str, dict[SiteCalendar, WorkCenterLoad]] = {}
        self._ranked_usages: dict[Resource, dict[SiteCalendar, RankedUsage]] = {}
        self._shipped: dict[str, ShippedQuantities] = {}
        self.invalidate_risks()

    def _swap_balance(self, new: ResourceBalance) -> ResourceBalance:
        old: ResourceBalance
        if isinstance(new, InventoryPosition):
            old, self._positions[new.sku][new.site] = self._positions[new.sku][new.site], new
        else:
            loads = self._loads[new.work_center]
            old, loads[new.site] = loads[new.site], new
        return old

    def _initialize_balance(self, balance: ResourceBalance, resource: Resource) -> None:
        balance.load_supply(self.data, self.firm_supply)
        for reservation in self.index.users.get(resource, {}).values():
            balance.apply_reservation(reservation, 1)

    def _apply_reservation(self, reservation: Reservation, sign: int) -> None:
        promise, index = reservation.promise, self.index
        update_index = index.add_reservation if sign > 0 else index.remove_reservation
        update_index(reservation, resources := reservation.resources)
        for resource in resources if self._ranked_usages else ():
            for ranked_usage in self._ranked_usages.get(resource, {}).values():
                ranked_usage.apply_reservation(reservation, sign)
        for sku in reservation.flows:
            for position in self._positions.get(sku, {}).values():
                position.apply_reservation(reservation, sign)
            if sku in self._shipped:
                self._apply_shipments(promise, sku, sign)
        for work_center in reservation.minutes:
            for load in self._loads.get(work_center, {}).values():
                load.apply_reservation(reservation, sign)
        update_set = set.add if sign > 0 else set.remove
        if promise.needs_planning:
            update_set(self.unplanned_ids, promise.promise_id)
        if reference := promise.reference:
            promise_ids = set(self._ids_by_reference.pop(reference, ()))
            update_set(promise_ids, promise.promise_id)
            if promise_ids:
                self._ids_by_reference[reference] = tuple(promise_ids)

    def _set_blocked_order(self, promise: Promise, is_blocked: bool) -> None:
        key = get_order_key(promise)
        was_blocked = self._blocked_orders.pop(key, None)
        if is_blocked and any(key):
            self._blocked_orders[key] = promise
        if was_blocked or is_blocked:
            firm_supply = self.firm_supply
            self.mark_supply_changed(("sku", sku) for sku in firm_supply.find_skus([key]))
            work_centers = firm_supply.work_centers_by_key.get(key, ())
            self.mark_supply_changed(("work_center", name) for name in work_centers)

    def _apply_shipments(self, promise: Promise, sku: str, sign: int) -> None:
        shipped = self._shipped[sku]
        self.allocation_excess.pop(sku, None)
        for line in promise.lines if promise.origin == "canship" else ():
            if line.requested.sku == sku:
                for shipment in line.shipments:
                    key = (promise.customer_id, shipment.ship_day)
                    shipped[key] = shipped.get(key, ZERO) + sign * shipment.requirement.quantity
