"""Plans the supply of one line at one site, and reserves it as shipments."""

from decimal import Decimal

from msgspec import Struct, structs

from canship.core.promising.ctp.eligibility import AllocationWindow
from canship.core.promising.ctp.item_supply import ItemSupply
from canship.core.promising.ctp.master_data import ItemAttributes
from canship.core.promising.ctp.solver import CtpSolver
from canship.core.promising.promise import ZERO, Constraint, Requirement
from canship.core.quantity import format_quantity

_Parts = list[tuple[int, Decimal]]  # The ready day and quantity of each shipment.


class ShipmentSplitter(Struct, gc=False):
    """The solver knows no packs or allocations, and may count on stock that expires before its
    shipment. So what is still missing is planned again from each of `_list_start_days`.
    """

    solver: CtpSolver
    supply: ItemSupply
    item: ItemAttributes
    windows: list[AllocationWindow]  # Reserving reduces them.
    ready_day: int  # No shipment is ready earlier,
    ready_by: int  # and none later.

    def reserve_single_shipment(self, quantity: Decimal, is_forward: bool) -> list[Requirement]:
        """Reserve all of `quantity` on one day, or nothing."""
        plan, savepoint = self.solver.plan, self.solver.plan.create_savepoint()
        for day in self._list_start_days():
            if self._apply_limits(quantity, day, self.windows) == quantity:
                self.solver.plan_full_supply(self.supply, quantity, day, is_forward)
                if parts := self._split_supply(quantity, day, min_part=quantity):
                    return [plan.reserve_supply(self.supply, quantity, parts[0][0])]
                plan.roll_back(savepoint)
        return []

    def reserve_shipments(self, requested: Decimal) -> tuple[list[Requirement], Constraint | None]:
        """Reserve as much of `requested` as possible, each part as early as possible."""
        requirements, missing, constraint = list[Requirement](), requested, None
        start_days = self._list_start_days()
        for day in start_days:
            if requirements and requirements[-1].day > day:
                day = requirements[-1].day
            while quantity := self._apply_limits(missing, day, self.windows):
                parts, binding = self._plan_parts(quantity, day)
                constraint = constraint or binding
                for day, part in parts:
                    self._reserve_part(requirements, day, part)
                    missing -= part
                if not parts or (binding and len(start_days) == 1):
                    break
        return requirements, constraint or self._explain_limit(missing) if missing else None

    def _plan_parts(self, quantity: Decimal, day: int) -> tuple[_Parts, Constraint | None]:
        """Plan up to `quantity` from `day`, and split it.

        If less can ship than was planned, plan again for that total, so no excess is reserved.
        """
        solver, supply, constraint = self.solver, self.supply, None
        savepoint = solver.plan.create_savepoint()
        while quantity:
            binding = solver.plan_maximum_supply(supply, quantity, day, self.ready_by)
            parts, constraint = self._split_supply(quantity, day), constraint or binding
            total = _sum_parts(parts)
            if total == quantity or solver.plan.create_savepoint() == savepoint:
                return parts, constraint
            if total == _sum_parts(supply.list_earliest_parts(quantity, day, self.ready_by)):
                return parts, constraint
            solver.plan.roll_back(savepoint)
            quantity = total
        return [], constraint

    def _split_supply(self, quantity: Decimal, first_day: int, min_part: Decimal = ZERO) -> _Parts:
        """Return the earliest parts that supply, packs and allocations allow."""
        supply, site = self.supply, self.supply.site
        atp_days = supply.list_atp_days(first_day, self.ready_by)
        days = {*map(site.get_next_working_day, atp_days), *self._list_start_days()}
        windows, parts = [structs.replace(window) for window in self.windows], _Parts()
        for day in sorted(day for day in days if first_day <= day <= self.ready_by):
            part = self._apply_limits(min(quantity, supply.get_atp(day, parts)), day, windows)
            if part and part >= min_part:
                parts.append((day, part))
                self._consume_allocations(part, day, windows)
                if not (quantity := quantity - part):
                    break
        return parts

    def _reserve_part(self, requirements: list[Requirement], day: int, quantity: Decimal) -> None:
        requirement = self.solver.plan.reserve_supply(self.supply, quantity, day)
        self._consume_allocations(quantity, day, self.windows)
        if requirements and requirements[-1].day == day:
            requirements[-1].quantity += quantity
            requirements[-1].peggings += requirement.peggings
        else:
            requirements.append(requirement)

    def _list_start_days(self) -> list[int]:
        """Return `ready_day`, and the first ready day after each allocation and each expiry."""
        site, expiring = self.supply.site, self.supply.position.expiring
        if not (self.windows or expiring):
            return [self.ready_day]
        ship_by = site.get_ship_day(self.ready_by)
        days = {site.get_next_working_day(day + 1) for day in expiring if day < self.ready_by}
        for window in (window for window in self.windows if window.last_day < ship_by):
            days.add(site.get_ready_day(site.get_next_working_day(window.last_day + 1)))
        return [self.ready_day, *sorted(d for d in days if self.ready_day < d <= self.ready_by)]

    def _apply_limits(
        self, quantity: Decimal, day: int, windows: list[AllocationWindow]
    ) -> Decimal:
        """Return the whole packs of `quantity` that `windows` allow to be ready on `day`."""
        for window in self._select_windows(day, windows):
            quantity = min(quantity, max(ZERO, window.remaining))
        return self.item.round_down_to_packs(quantity)

    def _consume_allocations(
        self, quantity: Decimal, day: int, windows: list[AllocationWindow]
    ) -> None:
        for window in self._select_windows(day, windows):
            window.remaining -= quantity

    def _select_windows(self, day: int, windows: list[AllocationWindow]) -> list[AllocationWindow]:
        ship_day = self.supply.site.get_ship_day(day)
        return [window for window in windows if window.first_day <= ship_day <= window.last_day]

    def _explain_limit(self, missing: Decimal) -> Constraint:
        sku, multiple = self.supply.sku, self.item.shipping_multiple or ZERO
        if self.windows and missing >= multiple:
            message = f"The customer's allocation of SKU {sku!r} is exhausted."
            return Constraint("allocation", message, sku)
        message = f"SKU {sku!r} ships only in multiples of pack_size {format_quantity(multiple)}."
        return Constraint("pack_size", message, sku)


def _sum_parts(parts: _Parts) -> Decimal:
    return sum((quantity for _, quantity in parts), ZERO)
