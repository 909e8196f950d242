"""The supply and capacity that one order has reserved so far, with savepoints and rollback."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Protocol

from canship.core.promising.atp.inventory_position import InventoryPosition
from canship.core.promising.atp.projected_balance import add_daily_quantity
from canship.core.promising.atp.work_center_load import WorkCenterLoad
from canship.core.promising.calendar import SiteCalendar, SiteRegistry
from canship.core.promising.ctp.item_supply import NO_USAGE, ItemSupply, PlannedLot, SupplyUsage
from canship.core.promising.ctp.recipe import CustomComponents
from canship.core.promising.promise import (
    ZERO,
    Operation,
    Pegging,
    PlannedOrder,
    Requirement,
    Shipment,
)

RedoLog = list[tuple[list[Any], Any]]  # A list and the value popped from it, newest first.


class SupplyView(Protocol):
    """The supply that an order may use: a `PlanningState`, or that without the lower ranks."""

    sites: SiteRegistry

    def get_position(self, site: SiteCalendar, sku: str) -> InventoryPosition: ...

    def get_work_center_load(self, site: SiteCalendar, work_center: str) -> WorkCenterLoad: ...


class FreeMinutes(dict[int, list[Decimal]]):
    """The free minutes of `load`, as a stack for each day."""

    __slots__ = ("load",)

    def __init__(self, load: WorkCenterLoad) -> None:
        self.load = load

    def __missing__(self, day: int) -> list[Decimal]:
        stack = self[day] = [self.load.get_free_minutes(day)]
        return stack


class TentativePlan:
    """An overlay on a `SupplyView`.

    Every mutation appends to a list, and the undo log records which list. Rollback pops from those
    lists, so a value that changes is stored as a stack whose top is the current value.
    """

    __slots__ = ("_undo_log", "free_minutes", "planned_orders", "shipments", "state", "supplies")

    def __init__(self, state: SupplyView) -> None:
        self.state = state
        self.planned_orders: list[PlannedOrder] = []
        self.supplies: dict[tuple[SiteCalendar, str], ItemSupply] = {}
        self.shipments: dict[str, list[Shipment]] = {}  # By SKU, if they consume an allocation.
        # Of each work center that was tried, in a plan that was kept or not.
        self.free_minutes: dict[tuple[SiteCalendar, str], FreeMinutes] = {}
        self._undo_log: list[list[Any]] = []

    def create_savepoint(self) -> int:
        return len(self._undo_log)

    def roll_back(self, savepoint: int) -> RedoLog:
        """Undo every change since `savepoint`, and return them for `redo_changes`."""
        redo_log = []
        while len(self._undo_log) > savepoint:
            values = self._undo_log.pop()
            redo_log.append((values, values.pop()))
        return redo_log

    def redo_changes(self, savepoint: int, redo_log: RedoLog) -> None:
        """Replace every change since `savepoint` with those that `roll_back(savepoint)` undid."""
        self.roll_back(savepoint)
        for values, value in reversed(redo_log):
            self._append_value(values, value)

    def get_supply(self, site: SiteCalendar, sku: str) -> ItemSupply:
        supply = self.supplies.get(key := (site, sku))
        if supply is None:
            position = self.state.get_position(site, sku)
            supply = self.supplies[key] = ItemSupply(position, site, sku, [NO_USAGE])
        return supply

    def create_line_supply(
        self, site: SiteCalendar, sku: str, components: CustomComponents
    ) -> ItemSupply:
        """Return a new, empty supply for a line with `components`, or else the order's own."""
        supply = self.get_supply(site, sku)
        return (
            ItemSupply(supply.position, site, sku, [NO_USAGE], components) if components else supply
        )

    def get_free_minutes(self, site: SiteCalendar, work_center: str) -> FreeMinutes:
        if (key := (site, work_center)) not in self.free_minutes:
            self.free_minutes[key] = FreeMinutes(self.state.get_work_center_load(*key))
        return self.free_minutes[key]

    def reserve_stock(self, supply: ItemSupply, quantity: Decimal, day: int) -> Requirement | None:
        """Run the fast path of `reserve_supply`. Return None if free stock is below `quantity`."""
        if peggings := self._peg_stock(supply, quantity, day):
            return Requirement(supply.site.name, supply.sku, day, quantity, peggings)
        return None

    def reserve_supply(self, supply: ItemSupply, quantity: Decimal, day: int) -> Requirement:
        peggings = self.peg_supply(supply, quantity, day)
        return Requirement(supply.site.name, supply.sku, day, quantity, peggings)

    def peg_supply(self, supply: ItemSupply, quantity: Decimal, day: int) -> tuple[Pegging, ...]:
        """Reserve `quantity` on `day` from tagged receipts, shared supply, and then lots.

        `quantity` must not exceed `supply.get_atp(day)`.
        """
        if not supply.components and (from_stock := self._peg_stock(supply, quantity, day)):
            return from_stock
        lots, peggings, missing = list(supply.usages[-1].lots), list[Pegging](), quantity
        if has_precedence := bool(lots) and lots[0].precedence < 0:
            lots.sort(key=lambda lot: lot.ready_day > day)
            while missing and lots and lots[0].precedence < 0 and lots[0].ready_day <= day:
                missing -= _peg_first_lot(lots, missing, day, peggings)
        if missing and (shared := min(missing, supply.get_shared_atp(day))):
            peggings += supply.peg_shared_supply(shared, day)
            missing -= shared
        if missing and has_precedence:
            lots.sort(key=lambda lot: lot.ready_day)
        while missing:
            missing -= _peg_first_lot(lots, missing, day, peggings)
        self.add_peggings(supply, peggings, day, sorted(lots) if len(lots) > 1 else lots)
        return tuple(peggings)

    def add_peggings(
        self, supply: ItemSupply, peggings: Sequence[Pegging], day: int, lots: Sequence[PlannedLot]
    ) -> None:
        """Record the `peggings` of a requirement on `day`, after which `lots` remain."""
        old = supply.usages[-1]
        flows, pegged = old.flows.copy(), old.pegged_inflows
        shared_quantity, stock_quantity = old.shared_quantity, old.stock_quantity
        for pegging in peggings:
            quantity = pegging.quantity
            if pegging.kind == "planned":
                if pegging.day == day:
                    continue
                add_daily_quantity(flows, pegging.day, quantity)
            elif pegging.kind == "stock":
                stock_quantity += quantity
            else:
                key = (pegging.day, pegging.reference)
                pegged = {**pegged, key: pegged.get(key, ZERO) + quantity}
            add_daily_quantity(flows, day, -quantity)
            shared_quantity += quantity
        usage = SupplyUsage(flows, shared_quantity, stock_quantity, pegged, tuple(lots))
        if shared_quantity is old.shared_quantity:
            usage.shared_balance = old.shared_balance
        self._append_value(supply.usages, usage)

    def add_planned_order(
        self, supply: ItemSupply, order: PlannedOrder, is_preferred: bool = False
    ) -> None:
        old = supply.usages[-1]
        precedence = -2 if order.kind == "receipt" else -1 if is_preferred else 0
        lot = PlannedLot(precedence, order.ready_day, order.quantity, len(self.planned_orders))
        lots = tuple(sorted((*old.lots, lot))) if old.lots else (lot,)
        quantities = (old.shared_quantity, old.stock_quantity, old.pegged_inflows)
        supply.usages.append(SupplyUsage(old.flows, *quantities, lots, old.shared_balance))
        self.planned_orders.append(order)
        self._undo_log += (supply.usages, self.planned_orders)

    def add_pegged_order(self, order: PlannedOrder, requirement: Requirement) -> None:
        """Add an `order` that is all for `requirement` and in time, so no balance changes."""
        index = len(self.planned_orders)
        requirement.peggings = (Pegging("planned", order.quantity, requirement.day, "", index),)
        self._append_value(self.planned_orders, order)

    def add_shipment(self, shipment: Shipment) -> None:
        self._append_value(self.shipments.setdefault(shipment.requirement.sku, []), shipment)

    def reserve_operation(self, site: SiteCalendar, operation: Operation) -> bool:
        """Reserve `operation`, and return whether it fits, however much of today has passed."""
        free_minutes = self.get_free_minutes(site, operation.work_center)
        stack = free_minutes[operation.day]
        self._append_value(stack, stack[-1] - operation.minutes)
        if stack[-1] >= ZERO:
            return True
        return stack[0] - stack[-1] <= free_minutes.load.get_net_minutes(operation.day)

    def _peg_stock(self, supply: ItemSupply, quantity: Decimal, day: int) -> tuple[Pegging, ...]:
        old = supply.usages[-1]
        taken = old.shared_quantity + quantity
        if supply.position.free_stock < taken or (old.lots and old.lots[0].precedence < 0):
            return ()
        if old is NO_USAGE:
            usage = SupplyUsage({day: -quantity}, quantity, quantity, old.pegged_inflows, ())
        else:
            flows = {**old.flows, day: old.flows.get(day, ZERO) - quantity}
            stock_quantity = old.stock_quantity + quantity
            usage = SupplyUsage(flows, taken, stock_quantity, old.pegged_inflows, old.lots)
        supply.usages.append(usage)
        self._undo_log.append(supply.usages)
        return (Pegging("stock", quantity),)

    def _append_value(self, values: list[Any], value: object) -> None:
        values.append(value)
        self._undo_log.append(values)


def _peg_first_lot(
    lots: list[PlannedLot], quantity: Decimal, day: int, peggings: list[Pegging]
) -> Decimal:
    """Move up to `quantity` from the first of `lots` to `peggings`, and return how much."""
    lot = lots[0]
    if quantity < lot.remaining:
        remaining = lot.remaining - quantity
        lots[0] = PlannedLot(lot.precedence, lot.ready_day, remaining, lot.order_index)
    else:
        quantity = lots.pop(0).remaining
    peggings.append(Pegging("planned", quantity, max(lot.ready_day, day), "", lot.order_index))
    return quantity
