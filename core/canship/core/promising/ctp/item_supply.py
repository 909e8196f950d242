"""The supply of one SKU at one site, from the viewpoint of the order being planned."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from decimal import Decimal

from msgspec import Struct

from canship.core.promising.atp.inventory_position import InventoryPosition
from canship.core.promising.atp.projected_balance import (
    DailyQuantities,
    ProjectedBalance,
    add_daily_quantity,
    subtract_daily_quantities,
)
from canship.core.promising.calendar import NEVER, SiteCalendar
from canship.core.promising.ctp.recipe import CustomComponents, Recipe
from canship.core.promising.promise import ZERO, Pegging
from canship.core.quantity import QUANTITY_LIMIT

DatedQuantities = Sequence[tuple[int, Decimal]]  # Days and quantities, by day.
PeggedInflows = dict[tuple[int, str], Decimal]  # By due day and reference.


class PlannedLot(Struct, gc=False, order=True):
    """The unused output of one planned order. Lots are used in their sort order."""

    precedence: int  # Negative if it is used before shared supply.
    ready_day: int
    remaining: Decimal
    order_index: int


class SupplyUsage(Struct, gc=False):
    """What the order has done with one item so far. Immutable, apart from its two caches."""

    flows: DailyQuantities  # Its requirements, net of the planned lots that are pegged to them.
    shared_quantity: Decimal  # What it takes or borrows from the shared supply.
    stock_quantity: Decimal  # The part of that which is pegged to stock.
    pegged_inflows: PeggedInflows
    lots: tuple[PlannedLot, ...]  # Sorted.
    shared_balance: ProjectedBalance | None = None
    total_balance: ProjectedBalance | None = None


NO_USAGE = SupplyUsage({}, ZERO, ZERO, {}, ())


class ItemSupply(Struct, eq=False, gc=False):
    """Shared supply (`position`), minus the order's requirements, plus its planned lots.

    Only `TentativePlan` modifies it. A customized line has its own instance, with `components`
    set, and no access to shared supply. No query depends on the number of requirements.
    """

    position: InventoryPosition
    site: SiteCalendar
    sku: str
    usages: list[SupplyUsage]  # A stack, whose top is current.
    components: CustomComponents = ()
    is_short: bool = False  # The solver found it insufficient, in a plan that it kept or not.
    pinned_flows: DailyQuantities | None = None  # The flows of tagged receipts: they use no stock.
    recipe: Recipe | None = None  # A cache for `MasterData.get_recipe`.

    def get_free_stock(self) -> Decimal:
        """Return a lower bound on the quantity that is available on every day."""
        if self.components:
            return ZERO
        return self.position.free_stock - self.usages[-1].shared_quantity

    def get_atp(self, day: int, pending: DatedQuantities = ()) -> Decimal:
        """Return the quantity available on `day`, with lots, after the earlier parts `pending`."""
        if self.position.expiring:
            atp = self._get_balance((*pending, (day, QUANTITY_LIMIT))).get_atp(day)
        else:
            atp = self._get_balance().get_atp(day)
        return max(ZERO, atp - sum(quantity for _, quantity in pending)) if pending else atp

    def get_shared_atp(self, day: int) -> Decimal:
        """Return the quantity available on `day` without the unused output of lots."""
        if self.position.expiring:
            return self._project_balance((), ((day, QUANTITY_LIMIT),)).get_atp(day)
        return self._get_shared_balance().get_atp(day)

    def list_atp_days(self, first_day: int, last_day: int) -> list[int]:
        """Return `first_day`, and the days through `last_day` on which the ATP may increase."""
        balance = self._get_balance(((first_day, QUANTITY_LIMIT),))
        days, minimums = balance.days, balance.suffix_minimums
        indexes = range(bisect_right(days, first_day), bisect_right(days, last_day))
        return [first_day, *(days[i] for i in indexes if minimums[i] > minimums[i - 1])]

    def list_earliest_parts(
        self, quantity: Decimal, first_day: int, last_day: int
    ) -> list[tuple[int, Decimal]]:
        """Return up to `quantity` in parts, each on the first day on which it is available."""
        parts: list[tuple[int, Decimal]] = []
        for day in self.list_atp_days(first_day, last_day):
            if part := min(quantity, self.get_atp(day, parts)):
                parts.append((day, part))
                if not (quantity := quantity - part):
                    break
        return parts

    def find_earliest_day(
        self, quantity: Decimal, first_day: int, unlimited_from: int = NEVER
    ) -> int:
        """Return the first day from `first_day` on which `quantity` is available, or `NEVER`.

        Supply is assumed to be unlimited from day `unlimited_from`. If stock expires, the result
        is a lower bound.
        """
        balance = self._get_balance(((first_day, QUANTITY_LIMIT),))
        days, balances = balance.days, balance.balances
        day, index = unlimited_from, bisect_left(days, unlimited_from)
        while index and day > first_day and balances[index - 1] >= quantity:
            index -= 1
            day = days[index]
        return day if day > first_day else first_day

    def compute_shortfalls(self, requirements: DatedQuantities) -> list[tuple[int, Decimal]]:
        """Return the new supply that `requirements` call for, each part as late as possible.

        The earliest requirement is served first. A part is due after its requirement's day if
        stock can be borrowed until then.
        """
        balance = self._get_balance(requirements)
        days, balances, minimums = balance.days, balance.balances, balance.suffix_minimums
        shortfalls, uncovered, count = [], ZERO, len(requirements)
        for number, (day, quantity) in enumerate(requirements, 1):
            uncovered += quantity
            end = requirements[number][0] if number < count else NEVER
            index = bisect_right(days, day) - 1
            while day < end:
                available = balances[index] if balances[index] > ZERO else ZERO
                if uncovered > available:
                    shortfalls.append((day, uncovered - available))
                    uncovered = available
                if uncovered <= minimums[index] or available <= minimums[index] or not uncovered:
                    break
                index += 1
                day = days[index]
        return shortfalls

    def peg_shared_supply(self, quantity: Decimal, day: int) -> list[Pegging]:
        """Peg `quantity` to free stock, then to free receipts due by `day`.

        Supply that the order's earlier requirements are pegged to is skipped.
        """
        usage, peggings = self.usages[-1], []
        remaining = quantity - max(ZERO, self.position.free_stock - usage.stock_quantity)
        if remaining <= ZERO:
            return [Pegging("stock", quantity)]
        pegged = usage.pegged_inflows.copy()
        for inflow in self.position.list_free_inflows(day):
            key, free = (inflow.day, inflow.reference), inflow.quantity
            if used := pegged.get(key):
                pegged[key], free = max(ZERO, used - free), free - used
            if free > ZERO:
                inflow.quantity = remaining if remaining < free else free
                peggings.append(inflow)
                remaining, quantity = remaining - inflow.quantity, quantity - inflow.quantity
                if not remaining:
                    break
        return [Pegging("stock", quantity), *peggings] if quantity else peggings

    def project_usage(self, usage: DailyQuantities) -> ProjectedBalance:
        """Project the shared balance with the order's net flows `usage`."""
        flows = self.position.flows.copy()
        for day, quantity in (*usage.items(), *self._compute_expiry_flows(usage).items()):
            add_daily_quantity(flows, day, quantity)
        return ProjectedBalance(flows)

    def _get_balance(self, pending: DatedQuantities = ()) -> ProjectedBalance:
        """Return the balance with lots, less the stock that expires in spite of `pending`."""
        usage = self.usages[-1]
        if pending and self.position.expiring:
            return self._project_balance(usage.lots, pending)
        if usage is NO_USAGE and not self.components:
            return self.position.projected_balance
        if not usage.lots:
            return self._get_shared_balance()
        if not usage.total_balance:
            usage.total_balance = self._project_balance(usage.lots, ())
        return usage.total_balance

    def _get_shared_balance(self) -> ProjectedBalance:
        if self.components:
            return ProjectedBalance({self.site.today: ZERO})
        if not (usage := self.usages[-1]).flows:
            return self.position.projected_balance
        if not usage.shared_balance:
            usage.shared_balance = self.project_usage(usage.flows)
        return usage.shared_balance

    def _project_balance(
        self, lots: Sequence[PlannedLot], pending: DatedQuantities
    ) -> ProjectedBalance:
        """Add `lots` to the shared balance, and the stock that `pending` saves from expiry.

        The shared balance is clamped at zero first, so a lot never covers a pre-existing deficit.
        It does make stock available that it replaces before other demand requires that stock.
        """
        shared, flows, previous = self._get_shared_balance(), {}, ZERO
        for day, balance in zip(shared.days, shared.balances, strict=True):
            balance = balance if balance > ZERO else ZERO
            flows[day], previous = balance - previous, balance
        for lot in lots:
            add_daily_quantity(flows, max(lot.ready_day, self.site.today), lot.remaining)
        if pending and not self.components:
            usage = self.usages[-1].flows.copy()
            for day, quantity in self._compute_expiry_flows(usage).items():
                add_daily_quantity(flows, day, -quantity)
            for day, quantity in pending:
                add_daily_quantity(usage, day, -quantity)
            for day, quantity in self._compute_expiry_flows(usage).items():
                add_daily_quantity(flows, day, quantity)
        return ProjectedBalance(flows)

    def _compute_expiry_flows(self, usage: DailyQuantities) -> DailyQuantities:
        if not self.position.expiring:
            return {}
        demand = subtract_daily_quantities(usage, self.pinned_flows) if self.pinned_flows else usage
        return self.position.compute_expiry_flows(demand)
