"""The promise aggregate: its stored records and all its state transitions.

The JSON keys are a stored format: pin a renamed field with `field(name=...)`, and give a new field
a default.
"""

import secrets
from collections import defaultdict
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from msgspec import Struct, field, structs

from canship.core.dates import format_day, format_instant
from canship.core.errors import FailedPreconditionError

ZERO = Decimal(0)

DeliveryPolicy = Literal["partial", "line", "order"]
PromiseState = Literal["held", "confirmed", "released", "expired", "closed"]
OPEN_STATES: tuple[PromiseState, ...] = ("held", "confirmed")  # These have reservations.
# "erp" is a sales order that only the ERP knows. "backlog" is ERP demand that names no customer,
# such as a work order's components: it is planned like any order, but not listed as a promise.
Origin = Literal["canship", "erp", "backlog"]
# "receipt" is no new supply: it moves an ERP receipt that is tagged for the promise, its one
# requirement, out of the shared supply. A "kit" is none either: it only groups its components.
OrderKind = Literal["purchase", "production", "transfer", "subcontract", "receipt", "kit"]
RiskKind = Literal[
    "shortage", "not_placed", "overload", "master_data", "restriction", "overdue", "erp_date"
]
Rank = tuple[bool, int, bool, int, int, int]
Bottleneck = tuple[Literal["sku", "work_center"], str, str]  # With its name and its site.


class StoredRecord(Struct, omit_defaults=True, gc=False):
    """Immutable by convention once it is part of a promise: replace it, never modify it."""


class OrderLine(StoredRecord):
    sku: str
    quantity: Decimal
    line_id: str = ""
    requested_day: int | None = None
    site: str = ""
    components: tuple[tuple[str, Decimal], ...] = ()  # Of one unit of a customized line.


class Pegging(StoredRecord):
    """The supply that covers part of a requirement.

    For `kind` "planned", `day` is when the order must be ready. If that is after the requirement's
    day, the quantity is borrowed from stock until then. "surplus" is the unused output of a lot
    that is planned for another order.
    """

    kind: Literal["stock", "receipt", "planned", "surplus"]
    quantity: Decimal
    day: int = 0
    reference: str = ""
    order_index: int = field(default=-1, name="order")  # Into the same plan's orders.


class Requirement(StoredRecord):
    """A quantity that must be ready on `day`, for a shipment, a production order or a transfer."""

    site: str
    sku: str
    day: int
    quantity: Decimal
    peggings: tuple[Pegging, ...] = field(name="sources")  # Empty for a non-stock item.


class Shipment(StoredRecord):
    requirement: Requirement = field(name="need")
    ship_day: int
    arrive_day: int | None = None

    @property
    def last_day(self) -> int:
        return self.arrive_day or self.ship_day


class Operation(StoredRecord):
    step: int
    work_center: str
    day: int
    minutes: Decimal


class PlannedOrder(StoredRecord):
    kind: OrderKind
    site: str
    sku: str
    quantity: Decimal
    start_day: int
    ready_day: int
    requirements: tuple[Requirement, ...] = field(default=(), name="needs")
    operations: tuple[Operation, ...] = ()
    waits_for: str = ""
    customized: bool = False
    on_hand: Decimal = ZERO  # For a customized line's receipt, the SKU's stock when it was pinned.

    @property
    def is_new_supply(self) -> bool:
        """Whether the ERP has to place it."""
        return self.kind not in ("receipt", "kit")


class Constraint(StoredRecord):
    kind: Literal[
        "supply", "capacity", "horizon", "pack_size", "allocation", "restriction", "other_line"
    ]
    message: str
    sku: str = ""
    work_center: str = ""
    available: Decimal = ZERO  # What a line that must ship complete could have in part.


class PromiseLine(StoredRecord):
    requested: OrderLine = field(name="asked")
    site: str  # That of the first shipment, if the line is split among sites.
    shipments: tuple[Shipment, ...]
    unmet: Decimal | None = ZERO  # None if supply is unknown.
    constraint: Constraint | None = None
    backorder: Decimal = ZERO  # The part of `unmet` that was promised, and is still owed.


class StockLine(PromiseLine):
    """A line that ships complete from stock. It is stored as a `PromiseLine`."""


class HistoryEntry(StoredRecord):
    changed_at: datetime
    kind: str
    note: str = ""


class DemandLine(StoredRecord):
    """A quantity that is still to ship."""

    site: str
    sku: str
    quantity: Decimal
    ship_day: int  # As promised.
    arrive_day: int | None = None
    line_index: int = -1  # Into `Promise.lines`.
    erp_day: int | None = None  # The ERP's due day. None until the ERP acknowledges the line.
    is_backorder: bool = False  # Repromise found no date for it.
    sequence: int = 0  # For the ERP's own orders, when the ERP first reported this quantity.

    @property
    def target_day(self) -> int:
        """The ship day to plan for: the ERP may ship before the promised day."""
        return min(self.ship_day, self.erp_day or self.ship_day)

    @property
    def planning_order(self) -> tuple[bool, int]:
        """The sort key within an order. A backorder gets what the dated lines leave."""
        return self.is_backorder, self.target_day


class Cause(StoredRecord):
    """Why a line is late. `sku` and `work_center` name the resource that is short."""

    kind: RiskKind
    message: str
    sku: str = ""
    work_center: str = ""
    supply_order: str = ""  # The receipt that has changed.
    blocking_order: str = ""  # An order that ranks higher.
    outlook: str = ""  # What the line waits for, or why it is unmet.

    @classmethod
    def from_erp_day(cls, day: int) -> "Cause":
        return cls("erp_date", f"The ERP has the order for {format_day(day)}.")


class LinePlan(StoredRecord):
    """The supply of one demand line, by day. Any quantity beyond it is unmet."""

    requirements: tuple[Requirement, ...]
    cause: Cause | None = None

    @property
    def quantity(self) -> Decimal:
        return sum((requirement.quantity for requirement in self.requirements), ZERO)


class SupplyPlan(StoredRecord):
    lines: tuple[LinePlan, ...]  # One for each demand line.
    orders: tuple[PlannedOrder, ...] = ()  # In topological order.
    # If it is late: the resources of which more might help, each with a day on which it would.
    bottlenecks: tuple[tuple[Bottleneck, int], ...] = ()
    spare_components: tuple[Requirement, ...] = ()  # Reserved for kits that lack another one.


class PromisedDays(StoredRecord):
    """The day of a SKU's last shipment, as first confirmed and as promised now."""

    sku: str
    first_day: int
    last_day: int


class Risk(NamedTuple):
    cause: Cause
    message: str
    site: str
    sku: str
    quantity: Decimal
    promised_day: int
    projected_day: int | None  # None if some of `quantity` has no date.
    projection: tuple[tuple[int, Decimal], ...] = ()  # The parts of `quantity` that have a day.

    @property
    def days_late(self) -> int:
        """Calendar days from the promised day to the last part that has a day."""
        return self.projection[-1][0] - self.promised_day if self.projection else 0


_Lines = tuple[PromiseLine, ...]
_Orders = tuple[PlannedOrder, ...]


class Promise(StoredRecord):
    """Each transition returns a new promise, or `self` if it changes nothing.

    `lines` and `planned_orders` are what was promised, with the explanation of that time. `demand`
    is what of it is still open, and `plan` is how that is supplied now. Both are None while
    they equal what was promised, which keeps a hold cheap.

    No other module sets `state`. A forbidden transition raises `FailedPreconditionError`.

        hold:             -> held
        from_erp_order:   -> confirmed
        amend, change_priority, repromise, apply_erp_demand: held or confirmed, unchanged
        confirm:          held or confirmed -> confirmed
        expire:           held -> expired
        release, release_to_promise: held or confirmed -> released
        close:            held or confirmed -> closed
    """

    promise_id: str
    state: PromiseState
    sequence: int  # Increases with each hold and confirmation, independently of the clock.
    created_at: datetime
    lines: tuple[PromiseLine, ...]
    # In topological order: each follows the orders that supply it.
    planned_orders: tuple[PlannedOrder, ...] = field(default=(), name="orders")
    customer_id: str = ""
    policy: DeliveryPolicy = "partial"
    priority: int = 0
    reference: str = ""
    expires_at: datetime | None = None
    confirmed_at: datetime | None = None
    history: tuple[HistoryEntry, ...] = ()
    origin: Origin = "canship"
    supply_order_id: str = ""  # Of a backlog order.
    sequence_index: int = 0  # Orders the ERP's orders that share a `sequence`.
    first_sequence: int = 0  # The hold's `sequence`, once a confirmation has replaced it.
    is_handed_over: bool = False  # The ERP has acknowledged some of it.
    demand: tuple[DemandLine, ...] | None = None
    plan: SupplyPlan | None = None
    needs_planning: bool = False  # `plan` is for an earlier `demand`.
    promised_days: tuple[PromisedDays, ...] = ()  # Empty while `lines` imply them.
    delay_cause: Cause | None = None  # Of the first line that shipped or moved while it was late.
    region: str = ""  # The ship-to region, if the request named one.
    split_sites: bool = False  # A line may ship from several sites.

    @property
    def is_firm(self) -> bool:
        """Whether it is confirmed or acknowledged, so that the ERP may place its planned orders."""
        return bool(self.confirmed_at) or self.is_handed_over

    @property
    def rank(self) -> Rank:
        """The sort key for scarce supply: a lower value is served first."""
        since = round((self.confirmed_at or self.created_at).timestamp() * 1e6)
        is_held, order = self.confirmed_at is None, (self.sequence, self.sequence_index)
        return self.origin != "backlog", -self.priority, is_held, since, *order

    @property
    def hold_sequence(self) -> int:
        return self.sequence if self.state == "held" else self.first_sequence

    @property
    def current_orders(self) -> tuple[PlannedOrder, ...]:
        return self.plan.orders if self.plan else self.planned_orders

    @property
    def is_awaiting_erp(self) -> bool:
        """Whether it is confirmed, and the ERP has not acknowledged all its open demand."""
        return self.state == "confirmed" and any(d.erp_day is None for d in self.get_demand())

    def get_demand(self) -> tuple[DemandLine, ...]:
        if self.demand is not None:
            return self.demand
        return tuple(
            DemandLine(need.site, need.sku, need.quantity, each.ship_day, each.arrive_day, index)
            for index, line in enumerate(self.lines)
            for each in line.shipments
            if (need := each.requirement).peggings
        )

    def get_line_plans(self) -> tuple[LinePlan, ...]:
        """Return the supply of each line of `get_demand()`, unless `needs_planning`."""
        if self.plan:
            return self.plan.lines
        requirements = (each.requirement for line in self.lines for each in line.shipments)
        return tuple(LinePlan((each,)) for each in requirements if each.peggings)

    def get_promised_days(self) -> tuple[PromisedDays, ...]:
        if self.promised_days:
            return self.promised_days
        days = self._list_last_days()
        return tuple(PromisedDays(sku, days[sku], days[sku]) for sku in days)

    def list_positions(self) -> set[tuple[str, str]]:
        """Return each site and SKU that it requires, at any level of its planned orders."""
        inputs = (each for order in self.current_orders for each in order.requirements)
        return {(d.site, d.sku) for d in self.get_demand()} | {(r.site, r.sku) for r in inputs}

    def get_components(self, line: DemandLine) -> tuple[tuple[str, Decimal], ...]:
        """Return the components of `line` if it is customized."""
        return self.lines[line.line_index].requested.components if self.lines else ()

    def compute_acknowledged_quantity(self, sku: str, site: str | None = None) -> Decimal:
        """Return how much of `sku` the ERP has ever acknowledged, at `site` or at all sites."""
        total = ZERO
        for line in self.lines if self.is_handed_over else ():
            if line.requested.sku == sku:
                requirements = (shipment.requirement for shipment in line.shipments)
                total += sum(each.quantity for each in requirements if site in (None, each.site))
                total += line.backorder if site in (None, line.site) else ZERO
        for each in self.get_demand() if self.is_handed_over else ():
            if each.sku == sku and site in (None, each.site) and each.erp_day is None:
                total -= each.quantity
        return total

    @property
    def full_history(self) -> list[HistoryEntry]:
        """`history` with the hold and the expiry, which are not stored as entries."""
        entries = [HistoryEntry(self.created_at, "held"), *self.history]
        if self.state == "expired" and self.expires_at:
            entries.append(HistoryEntry(self.expires_at, "expired"))
        return entries

    @classmethod
    def hold(
        cls, now: datetime, sequence: int, lines: _Lines, orders: _Orders, **terms: Any
    ) -> "Promise":
        """Create a hold. `terms` are fields such as `customer_id`, `policy` and `expires_at`."""
        promise_id = f"P{secrets.token_hex(9).upper()}"
        return cls(promise_id, "held", sequence, now, lines, orders, **terms)

    @classmethod
    def from_erp_order(
        cls, promise_id: str, now: datetime, sequence: int, **numbers: Any
    ) -> "Promise":
        """Create an order with no demand. `numbers` are its `customer_id` and order numbers."""
        origin: Origin = "erp" if numbers["customer_id"] else "backlog"
        return cls(
            promise_id, "confirmed", sequence, now, (), confirmed_at=now, origin=origin, **numbers
        )

    def apply_erp_demand(self, demand: tuple[DemandLine, ...], lines: _Lines) -> "Promise":
        """Take over the open quantities and dates that the ERP reports."""
        promise = structs.replace(
            self, demand=demand, lines=lines, is_handed_over=True, needs_planning=True
        )
        return self._track_delivery(promise)

    def amend(
        self, now: datetime, lines: _Lines, orders: _Orders, old_schedule: str, **terms: Any
    ) -> "Promise":
        """Replace the plan. `old_schedule` is for the history, and `terms` are as for `hold`."""
        self.validate_amendable()
        note = f"It was {old_schedule}."
        terms |= {"lines": lines, "planned_orders": orders, "demand": None, "plan": None}
        promise = self.record_change(now, "amended", note, **terms)
        return self._track_delivery(promise, is_amendment=True)

    def change_priority(self, now: datetime, priority: int) -> "Promise":
        self.validate_priority_change()
        if priority == self.priority:
            return self
        note = f"Its priority was {self.priority}."
        return self.record_change(now, "amended", note, priority=priority)

    def repromise(
        self, now: datetime, lines: _Lines, demand: tuple[DemandLine, ...], old_schedule: str
    ) -> "Promise":
        """Change the dates of a promise at risk, even if the ERP has acknowledged it."""
        self._validate_open("repromised")
        promise = self.record_change(now, "repromised", f"It was {old_schedule}.", lines=lines)
        orders = self.current_orders
        return self._track_delivery(
            structs.replace(promise, planned_orders=orders, demand=demand, needs_planning=True)
        )

    def confirm(self, now: datetime, sequence: int, reference: str) -> "Promise":
        """Confirm a hold, or change the reference. An empty `reference` keeps the current one."""
        self._validate_open("confirmed")
        reference = reference or self.reference
        if reference != self.reference and self.reference and self.is_handed_over:
            raise FailedPreconditionError(
                f"The ERP has taken over promise {self.promise_id} as order {self.reference}, "
                "so its reference cannot change."
            )
        if self.state == "confirmed" and reference == self.reference:
            return self
        note = f"Its order in the ERP is {reference}." if reference else ""
        promise = self.record_change(now, "confirmed", note, reference=reference)
        if self.state == "confirmed":
            return promise
        promise.first_sequence = self.sequence
        return structs.replace(
            promise, state="confirmed", sequence=sequence, confirmed_at=now, expires_at=None
        )

    def release(self, now: datetime) -> "Promise":
        if self.state not in OPEN_STATES:
            return self
        if self.origin != "canship":
            raise FailedPreconditionError(
                f"Order {self.promise_id} was entered in the ERP. Cancel it there."
            )
        return self.record_change(now, "released", state="released", plan=None)

    def release_to_promise(self, now: datetime, promise_id: str) -> "Promise":
        """End an ERP order whose lines have acknowledged `promise_id`. The sale is still open."""
        note = f"Promise {promise_id} has taken it over."
        return self.record_change(now, "released", note, state="released", plan=None)

    def expire(self) -> "Promise":
        return structs.replace(self, state="expired") if self.state == "held" else self

    def expire_if_due(self, now: datetime) -> "Promise":
        return self.expire() if self.is_past_expiry(now) else self

    def close(self, now: datetime) -> "Promise":
        """End it, since the ERP has finished or cancelled the order."""
        if self.state not in OPEN_STATES:
            return self
        cause = self.delay_cause or self._find_delay_cause(())
        return self.record_change(now, "closed", state="closed", plan=None, delay_cause=cause)

    def is_past_expiry(self, now: datetime) -> bool:
        return self.state == "held" and self.expires_at is not None and self.expires_at <= now

    def validate_amendable(self) -> None:
        self._validate_open("amended")
        if self.is_handed_over:
            raise FailedPreconditionError(
                f"The ERP has taken over promise {self.promise_id}. Amend it in the ERP."
            )

    def validate_priority_change(self) -> None:
        self._validate_open("amended")
        if self.origin != "canship":
            raise FailedPreconditionError(
                f"Order {self.promise_id} was entered in the ERP. Change its priority there."
            )

    def record_change(self, now: datetime, kind: str, note: str = "", **fields: Any) -> "Promise":
        """Return a copy with `fields` replaced and one more history entry."""
        history = (*self.history, HistoryEntry(now, kind, note))
        return structs.replace(self, history=history, **fields)

    def _list_last_days(self) -> dict[str, int]:
        """Return the last ship day in `lines`, by SKU."""
        days: dict[str, int] = {}
        for line in self.lines:
            for shipment in line.shipments:
                sku = line.requested.sku
                days[sku] = max(days.get(sku, 0), shipment.ship_day)
        return days

    def _track_delivery(self, successor: "Promise", is_amendment: bool = False) -> "Promise":
        """Set what `successor`, a new object, must keep of this promise's days and delays.

        A SKU that leaves `lines` has shipped and keeps its days, except in an amendment.
        """
        if not (self.is_firm and self.lines):
            return successor
        if not (self.delay_cause or is_amendment):
            successor.delay_cause = self._find_delay_cause(successor.get_demand())
        if successor.lines is not self.lines:
            scheduled = successor._list_last_days()
            last_days = dict(scheduled)
            for line in (line for line in successor.demand or () if line.is_backorder):
                last_days[line.sku] = max(last_days.get(line.sku, 0), line.ship_day)
            old = {days.sku: days for days in self.get_promised_days()}
            new = {} if is_amendment else dict(old)
            for sku, day in last_days.items():
                is_first = sku not in old or self._is_extension(successor, old[sku])
                new[sku] = PromisedDays(sku, day if is_first else old[sku].first_day, day)
            is_implied = all(
                days.first_day == days.last_day == scheduled.get(sku) for sku, days in new.items()
            )
            successor.promised_days = () if is_implied else tuple(new.values())
        return successor

    def _is_extension(self, successor: "Promise", days: PromisedDays) -> bool:
        """Whether `successor` adds units of a SKU, and ships the old ones as first promised."""
        old_total = self._sum_quantity(days.sku)
        in_time = successor._sum_quantity(days.sku, days.first_day)
        return ZERO < old_total <= in_time and old_total < successor._sum_quantity(days.sku)

    def _sum_quantity(self, sku: str, last_day: int | None = None) -> Decimal:
        """Return the promised units of `sku` that ship by `last_day`, by default all."""
        total = ZERO
        for line in (line for line in self.lines if line.requested.sku == sku):
            shipments = (s for s in line.shipments if s.ship_day <= (last_day or s.ship_day))
            total += sum(s.requirement.quantity for s in shipments)
            total += ZERO if last_day else line.backorder
        return total

    def _find_delay_cause(self, remaining: tuple[DemandLine, ...]) -> Cause | None:
        """Return the cause of a late line that has shipped or moved, since `remaining` lacks it."""
        demand, plans = self.demand or (), self.plan.lines if self.plan else ()
        causes = [plan.cause for plan in plans]
        if not any(causes) and all((line.erp_day or 0) <= line.ship_day for line in demand):
            return None
        demand, decrease = self.get_demand(), defaultdict[tuple[str, int], Decimal](Decimal)
        for sign, lines in ((1, demand), (-1, remaining)):
            for line in lines:
                decrease[line.sku, line.ship_day] += sign * line.quantity
        if self.needs_planning or not plans:  # The causes are those of other lines.
            causes = [next(filter(None, causes), None)] * len(demand)
        for line, cause in zip(demand, causes, strict=True):
            if decrease[line.sku, line.ship_day] > ZERO:
                if cause:
                    return structs.replace(cause, outlook="")
                if line.erp_day and line.erp_day > line.ship_day:
                    return Cause.from_erp_day(line.erp_day)
        return None

    def _validate_open(self, action: str) -> None:
        if self.state not in OPEN_STATES:
            cause = "was released" if self.state == "released" else "was closed by the ERP"
            if self.state == "expired" and self.expires_at:
                cause = f"expired at {format_instant(self.expires_at)}"
            raise FailedPreconditionError(
                f"Promise {self.promise_id} {cause}, and cannot be {action}. Hold the order again."
            )
