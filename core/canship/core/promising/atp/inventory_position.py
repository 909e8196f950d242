"""The inventory position of one SKU at one site: firm supply, net of all reservations."""

import copy
from collections.abc import Collection, Iterable, Iterator
from decimal import Decimal
from typing import Self

from canship.core.dates import format_day
from canship.core.promising.atp.expiry import ExpiringBalance, compute_expiry_flows
from canship.core.promising.atp.firm_supply import FirmSupply, Receipt
from canship.core.promising.atp.projected_balance import (
    DailyQuantities,
    ProjectedBalance,
    add_daily_quantity,
    subtract_daily_quantities,
)
from canship.core.promising.atp.stock import compute_site_stock
from canship.core.promising.calendar import NEVER, SiteCalendar, SiteRegistry
from canship.core.promising.planning_data import PlanningData
from canship.core.promising.promise import ZERO, Pegging
from canship.core.promising.reservation import Flow, Reservation
from canship.core.quantity import format_quantity


class InventoryPosition:
    """Every operation is independent of the number of reservations.

    Attributes:
        flows: Inflow minus outflow by day, without future expiry. Anything overdue counts today.
        on_hand: The stock, without the `expired` quantity.
        expiring: The part of `on_hand` that will expire, by `expires_on`.
        receipts_by_day: The ERP's receipts.
    """

    __slots__ = (
        "_due_receipts",
        "_firm_flows",
        "_free_stock",
        "_pinned_flows",
        "_projected_balance",
        "_receipts_by_tag",
        "_sites",
        "_surplus",
        "expired",
        "expiring",
        "flows",
        "on_hand",
        "receipts_by_day",
        "safety_stock",
        "site",
        "sku",
    )

    def __init__(self, sites: SiteRegistry, site: SiteCalendar, sku: str) -> None:
        """Call `load_supply` before any other method."""
        self.site = site
        self.sku = sku
        self.flows: DailyQuantities = {}
        self._sites = sites
        self._firm_flows: DailyQuantities = {}
        self._pinned_flows: DailyQuantities = {}
        self._surplus: DailyQuantities = {}

    def load_supply(self, data: PlanningData, firm_supply: FirmSupply) -> None:
        """Replace the stock and the receipts, and keep the reservations."""
        sku = self.sku
        stock = compute_site_stock(data, self._sites, self.site, sku)
        self.on_hand, self.safety_stock = stock.on_hand, stock.safety_stock
        self.expired, self.expiring = stock.expired, stock.expiring
        self.flows = subtract_daily_quantities(self.flows, self._firm_flows)
        self._firm_flows = {self.site.today: self.on_hand - self.safety_stock}
        self.receipts_by_day: dict[int, list[Receipt]] = {}
        self._due_receipts = ZERO  # Those that count by `site.first_day`.
        for receipt in firm_supply.list_receipts(self.site, sku) if sku in data.receipts else ():
            self.receipts_by_day.setdefault(receipt.day, []).append(receipt)
            add_daily_quantity(self._firm_flows, receipt.day, receipt.quantity)
            if receipt.day <= self.site.first_day:
                self._due_receipts += receipt.quantity
        for day, quantity in self._firm_flows.items():
            add_daily_quantity(self.flows, day, quantity)
        self._receipts_by_tag: dict[str, list[Receipt]] | None = None
        self._projected_balance: ProjectedBalance | None = None
        self._free_stock: Decimal | None = None

    @property
    def has_expiring_stock(self) -> bool:
        return bool(self.expiring)

    @property
    def projected_balance(self) -> ProjectedBalance:
        """The balance of `flows`, less the stock that expires unused."""
        if self._projected_balance is None:
            self._projected_balance = self._build_balance()
        return self._projected_balance

    @property
    def free_stock(self) -> Decimal:
        """The on-hand quantity that is available to promise on every day from `site.first_day`."""
        if self._free_stock is None:
            self._free_stock = self._compute_free_stock(NEVER)
        return self._free_stock

    def get_free_stock(self, day: int) -> Decimal:
        """Return the on-hand quantity that is available to promise on `day`."""
        return self._compute_free_stock(day) if self.expiring else self.free_stock

    def compute_expiry_flows(self, usage: DailyQuantities) -> DailyQuantities:
        """Return the negative flows of the stock that expires unused, given the extra `usage`."""
        usage = usage.copy()
        for day, quantity in self.flows.items():
            add_daily_quantity(usage, day, quantity)
        for supply in (self._firm_flows, self._pinned_flows, self._surplus):
            for day, quantity in supply.items():
                add_daily_quantity(usage, day, -quantity)
        return compute_expiry_flows(self.expiring, usage)

    @property
    def receipts_by_tag(self) -> dict[str, list[Receipt]]:
        """The receipts by name, `reference` and `promise_id`. Unnamed ones are under ""."""
        if self._receipts_by_tag is None:
            self._receipts_by_tag = {}
            for receipts in self.receipts_by_day.values():
                for receipt in receipts:
                    for tag in {receipt.name, *filter(None, receipt.tags)}:
                        self._receipts_by_tag.setdefault(tag, []).append(receipt)
        return self._receipts_by_tag

    def describe_expiry(self) -> str:
        """Return a clause on the expired and expiring stock, to follow the on-hand quantity."""
        clauses = [f"; {format_quantity(self.expired)} more has expired"] if self.expired else []
        if self.expiring:
            quantity = format_quantity(sum(self.expiring.values(), ZERO))
            clauses.append(f"; {quantity} expires by {format_day(max(self.expiring))}")
        return "".join(clauses)

    def list_free_inflows(self, last_day: int) -> Iterator[Pegging]:
        """Yield the unreserved part of each receipt and lot surplus through `last_day`.

        Demand is assumed to use the latest supply that is in time for it.
        """
        assigned = self.get_free_stock(last_day)
        for day in sorted(self.receipts_by_day.keys() | self._surplus.keys()):
            if day > last_day:
                return
            first_day = max(day, self.site.first_day)
            available = self.projected_balance.get_atp(first_day)
            if self.expiring:
                available -= self._get_expired(last_day) - self._get_expired(first_day)
            for receipt in self.receipts_by_day.get(day, ()):
                if available <= assigned:
                    break
                if free := min(receipt.quantity, available - assigned):
                    assigned += free
                    yield Pegging("receipt", free, day, receipt.name)
            if (free := min(self._surplus.get(day, ZERO), available - assigned)) > ZERO:
                assigned += free
                yield Pegging("surplus", free, day)

    def apply_reservation(self, reservation: Reservation, sign: int) -> None:
        """Add `reservation` if `sign` is 1, or remove it if `sign` is -1."""
        free_stock, first_day = self._free_stock if sign > 0 else None, self.site.first_day
        usage = self.get_usage(reservation)
        if len(usage) > 1:  # What a planned order covers on its day leaves the balance as it is.
            totals: DailyQuantities = {}
            for day, quantity in usage:
                add_daily_quantity(totals, day, quantity)
            usage = [(day, quantity) for day, quantity in totals.items() if quantity]
        if not (usage or reservation.pinned or self.sku in reservation.surplus):
            return
        for day, quantity in usage:
            add_daily_quantity(self.flows, day, sign * quantity)
            # An immediate shipment lowers every balance alike, so a hold needs no new projection.
            is_immediate = day <= first_day and quantity < ZERO
            free_stock = free_stock + quantity if free_stock and is_immediate else None
        if reservation.pinned or reservation.surplus or self.expiring:
            free_stock = None
            for day, quantity in self._select_flows(reservation.pinned.get(self.sku, ())):
                add_daily_quantity(self.flows, day, sign * quantity)
                add_daily_quantity(self._pinned_flows, day, sign * quantity)
            for day, quantity in self._select_flows(reservation.surplus.get(self.sku, ())):
                add_daily_quantity(self._surplus, day, sign * quantity)
        self._projected_balance = None
        self._free_stock = free_stock and max(ZERO, free_stock)

    def get_usage(self, reservation: Reservation) -> list[tuple[int, Decimal]]:
        """Return the flows of `reservation` at this site that a higher rank could displace."""
        return self._select_flows(reservation.flows.get(self.sku, ()))

    def compute_excess(self) -> DailyQuantities:
        """Return the reserved quantity that supply does not cover, by day."""
        # A new projection is not cached, since a snapshot calls this for every SKU with demand.
        balance = self._projected_balance or self._build_balance()
        if balance.get_minimum_balance(self.site.today) >= ZERO:
            return {}
        excess, fixed = {}, ZERO
        for day, quantity in zip(balance.days, balance.balances, strict=True):
            fixed += self._firm_flows.get(day, ZERO) + self._pinned_flows.get(day, ZERO)
            unreserved = fixed
            for expires_on, batch in self.expiring.items():
                unreserved -= batch if expires_on < day else ZERO
            if quantity < min(ZERO, unreserved):  # No reservation causes a deficit in firm supply.
                excess[day] = min(ZERO, unreserved) - quantity
        return excess

    def is_affected(self, usage_days: Iterable[int], days: Collection[int]) -> bool:
        """Whether usage on `usage_days` changes the balance on any of `days`."""
        return min(usage_days) <= max(days)

    def compute_shares(self, reservation: Reservation, days: Iterable[int]) -> DailyQuantities:
        """Return by how much `reservation` lowers the balance on each of `days`.

        Usage before a day on which stock expires unused has no share: it only reduces that loss.
        """
        usage, shares = self.get_usage(reservation), {}
        expiry_days = self.compute_expiry_flows({}) if self.expiring else ()
        for day in days:
            first_day = max((each for each in expiry_days if each <= day), default=0)
            shares[day] = -sum((flow for due, flow in usage if first_day <= due <= day), ZERO)
        return shares

    def has_slack(self, day: int) -> bool:
        """Whether a requirement of the next day could be met earlier, at least in part."""
        day = max(day, self.site.today)
        return self.projected_balance.get_balance(day) > ZERO or self._get_expired(day) > ZERO

    def find_first_free_day(self) -> int | None:
        balance = self.projected_balance
        return next((day for day in balance.days if balance.get_atp(day)), None)

    def exclude_usage(self, usage: DailyQuantities) -> Self:
        """Return a read-only copy without `usage`, a sum of results of `get_usage`."""
        position = copy.copy(self)
        position.flows = subtract_daily_quantities(self.flows, usage)
        position._projected_balance = position._free_stock = None
        return position

    def _build_balance(self) -> ProjectedBalance:
        if self.expiring:
            return ExpiringBalance(self.flows, self.compute_expiry_flows({}))
        return ProjectedBalance(self.flows)

    def _get_expired(self, day: int) -> Decimal:
        """Return the part of `expiring` that expires unused before `day`."""
        balance = self.projected_balance
        return balance.get_expired_quantity(day) if isinstance(balance, ExpiringBalance) else ZERO

    def _compute_free_stock(self, day: int) -> Decimal:
        first_day = self.site.first_day
        free = self.projected_balance.get_atp(first_day)
        if self.expiring:
            free -= self._get_expired(max(day, first_day)) - self._get_expired(first_day)
        if self._surplus:
            free -= sum(quantity for due, quantity in self._surplus.items() if due <= first_day)
        return free - self._due_receipts if free > self._due_receipts else ZERO

    def _select_flows(self, flows: Iterable[Flow]) -> list[tuple[int, Decimal]]:
        site, today = self.site, self.site.today
        return [
            (day if day > today else today, quantity)
            for name, day, quantity in flows
            if name == site.name or self._sites[name] is site
        ]
