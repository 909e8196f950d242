"""The ERP's receipts and load, adjusted for the components and capacity of its work orders."""

from collections.abc import Iterable, Iterator
from decimal import ROUND_FLOOR, Decimal
from typing import NamedTuple

from canship.core.dates import format_day
from canship.core.promising.atp.capacity import CapacityCalendar
from canship.core.promising.atp.projected_balance import DailyQuantities, add_daily_quantity
from canship.core.promising.calendar import NEVER, SiteCalendar, SiteRegistry
from canship.core.promising.planning_data import LoadRow, PlanningData, ReceiptRow
from canship.core.promising.promise import ZERO, Cause, DemandLine, Promise
from canship.core.quantity import multiply_quantity

_MAX_DELAY_DAYS = 3650  # Load that takes longer than this is never finished.

# Identifies the rows of one ERP supply order: (`supply_order_id`, ""), or else ("", `reference`).
OrderKey = tuple[str, str]


class LateReceiptPolicy(NamedTuple):
    """Receipts up to `days` overdue count `delay` days from today. Later ones do not count."""

    days: int = 0
    delay: int = 1


class Receipt(NamedTuple):
    day: int
    quantity: Decimal  # In base units.
    name: str  # The ERP's order number, if the row has one.
    tags: tuple[str, str]  # `reference` and `promise_id`, either of which may name a promise.
    cause: Cause | None = None  # Why `day` or `quantity` is worse than in the row.


def get_order_key(row: ReceiptRow | LoadRow | Promise) -> OrderKey:
    return (row.supply_order_id, "") if row.supply_order_id else ("", row.reference or "")


class FirmSupply:
    """Links the rows of each work order, and derives when and how much it delivers.

    A work order's receipt is late by as many working days as its latest component or operation,
    and delivers no more than its components allow. Its load moves with its components.
    """

    def __init__(self, data: PlanningData, sites: SiteRegistry, policy: LateReceiptPolicy) -> None:
        self._data = data
        self._sites = sites
        self._policy = policy
        self.skus_by_key: dict[OrderKey, set[str]] = {}
        self._keys_by_sku: dict[str, set[OrderKey]] = {}
        # It only grows, so every use compares the key with the rows again.
        self.work_centers_by_key: dict[OrderKey, set[str]] = {}
        self.blocked_orders: dict[OrderKey, Promise] = {}  # ERP demand that is late or unmet.
        self._schedules: dict[str, dict[SiteCalendar, _LoadSchedule]] = {}
        self.index_receipts(data.receipts)
        self.index_load(data.load)

    def index_receipts(self, skus: Iterable[str]) -> set[str]:
        """Take in changed receipts, and return the work centers whose load they may move."""
        changed_keys: set[OrderKey] = set()
        for sku in skus:
            rows = self._data.receipts.get(sku, ())
            keys = {get_order_key(row) for row in rows if row.supply_order_id or row.reference}
            for key in keys ^ self._keys_by_sku.pop(sku, set()):
                self.skus_by_key.setdefault(key, set()).symmetric_difference_update([sku])
                changed_keys.add(key)
            if keys:
                self._keys_by_sku[sku] = keys
        blocked_keys = (key for key in changed_keys if key in self.blocked_orders)
        return {name for key in blocked_keys for name in self.work_centers_by_key.get(key, ())}

    def index_load(self, work_centers: Iterable[str]) -> set[str]:
        """Take in changed load, and return the SKUs whose receipts it delayed until now."""
        delayed_keys: set[OrderKey] = set()
        for name in work_centers:
            for schedule in self._schedules.pop(name, {}).values():
                delayed_keys.update(schedule.delays)
            for row in self._data.load.get(name, ()):
                if row.supply_order_id or row.reference:
                    self.work_centers_by_key.setdefault(get_order_key(row), set()).add(name)
        return self.find_skus(delayed_keys)

    def find_skus(self, keys: Iterable[OrderKey]) -> set[str]:
        return {sku for key in keys for sku in self.skus_by_key.get(key, ())}

    def find_delayed_skus(self, work_center: str) -> set[str]:
        """Return the SKUs whose receipts the capacity of `work_center` delays."""
        sites = {self._sites[row.site] for row in self._data.load.get(work_center, ())}
        return self.find_skus(
            key for site in sites for key in self.get_load_schedule(site, work_center).delays
        )

    def get_required_day(self, promise: Promise, line: DemandLine) -> int:
        """Return the day on which the goods of `line` must be ready. It may be in the past."""
        if self.is_component(promise, line):
            return line.target_day
        return self._sites[line.site].get_ready_day(line.target_day)

    def is_component(self, promise: Promise, line: DemandLine) -> bool:
        """Whether `line` is consumed by a work order, and so has no handling time."""
        if promise.origin != "backlog":
            return False
        key = get_order_key(promise)
        return any(
            sku != line.sku and self._is_linked(key, sku, line)
            for sku in self.skus_by_key.get(key, ())
        )

    def list_receipts(self, site: SiteCalendar, sku: str) -> list[Receipt]:
        """Return the receipts that count, by day. One that delivers nothing has quantity 0."""
        if self._data.is_kit(sku):
            return []
        receipts, today = [], site.today
        for row in self._data.receipts.get(sku, ()):
            if self._sites[row.site] is not site:
                continue
            quantity = self._data.convert_to_base_units(sku, row.quantity, row.unit, ROUND_FLOOR)
            if quantity % 1 and self._data.is_indivisible(sku):
                quantity //= 1
            name = row.supply_order_id or row.reference or ""
            day = row.due_on if row.due_on >= today else today + self._policy.delay
            receipt = Receipt(day, quantity, name, (row.reference or "", row.promise_id or ""))
            if row.due_on < today - self._policy.days:
                cause = Cause("shortage", f"It is overdue since {format_day(row.due_on)}.", sku)
                receipt = receipt._replace(quantity=ZERO, cause=cause)
            elif name:
                receipt = self._apply_work_order(site, sku, get_order_key(row), receipt)
            receipts.append(receipt)
        return sorted(receipts, key=lambda receipt: receipt[:4])

    def get_load_schedule(self, site: SiteCalendar, work_center: str) -> "_LoadSchedule":
        by_site = self._schedules.setdefault(work_center, {})
        if site not in by_site:
            entries = []
            for row in self._data.load.get(work_center, ()):
                if self._sites[row.site] is site:
                    key, day = get_order_key(row), max(site.today, row.day)
                    skus = self.skus_by_key.get(key, ()) if key in self.blocked_orders else ()
                    delays = (
                        delay for sku in skus for delay, _ in self._list_delays(site, sku, key)
                    )
                    start_day = site.add_working_days(day, max(delays, default=0))
                    entries.append((start_day, key, Decimal(row.minutes), day))
            capacity = CapacityCalendar(self._data, site, work_center)
            by_site[site] = _LoadSchedule(site, capacity, sorted(entries))
        return by_site[site]

    def describe_overload(self, site: SiteCalendar, work_center: str, last_day: int) -> str:
        minutes = self.get_load_schedule(site, work_center).capacity.describe_minutes(last_day)
        return f"Work center {work_center!r}{site.message_suffix} is overloaded at {minutes}."

    def _apply_work_order(
        self, site: SiteCalendar, sku: str, key: OrderKey, receipt: Receipt
    ) -> Receipt:
        if key not in self.blocked_orders and key not in self.work_centers_by_key:
            return receipt
        delays = list(self._list_delays(site, sku, key))
        if key[0] or sku in self._data.bom:
            for name in sorted(self.work_centers_by_key.get(key, ())):
                if delay := self.get_load_schedule(site, name).delays.get(key):
                    message = self.describe_overload(site, name, receipt.day)
                    delays.append((delay, Cause("overload", message, work_center=name)))
        delay, cause = max(delays, key=lambda pair: pair[0], default=(0, None))
        if delay == NEVER:
            return receipt._replace(quantity=ZERO, cause=cause)
        quantity = receipt.quantity
        for limit, limit_cause in self._list_output_limits(site, sku, key, receipt.quantity):
            if limit < quantity:
                quantity, cause = limit, limit_cause
        day = site.add_working_days(receipt.day, delay)
        return receipt._replace(day=day, quantity=quantity, cause=cause)

    def _list_delays(
        self, site: SiteCalendar, sku: str, key: OrderKey
    ) -> Iterator[tuple[int, Cause | None]]:
        """Yield the working days by which each late component delays the output `sku`."""
        for order, index in self._list_components(site, sku, key):
            line, plan = order.get_demand()[index], order.get_line_plans()[index]
            ready_day = max((requirement.day for requirement in plan.requirements), default=0)
            if ready_day > (required_day := self.get_required_day(order, line)):
                start_day = site.get_next_working_day(ready_day)
                if delay := site.count_working_days(required_day, start_day):
                    yield delay, plan.cause

    def _list_output_limits(
        self, site: SiteCalendar, sku: str, key: OrderKey, quantity: Decimal
    ) -> Iterator[tuple[Decimal, Cause | None]]:
        """Yield the most of `quantity` that each component with unmet demand allows."""
        totals: dict[str, tuple[Decimal, Decimal, Cause | None]] = {}
        for order, index in self._list_components(site, sku, key):
            line, plan = order.get_demand()[index], order.get_line_plans()[index]
            required, unmet, cause = totals.get(line.sku, (ZERO, ZERO, None))
            unmet += line.quantity - plan.quantity
            totals[line.sku] = required + line.quantity, unmet, cause or plan.cause
        for component, (required, unmet, cause) in totals.items():
            if unmet:
                # The BOM determines how much of the output the components already issued cover.
                usage = max(
                    (
                        self._data.convert_to_base_units(component, row.quantity, row.unit)
                        / Decimal(row.base_quantity or 1)
                        for row in self._data.bom.get(sku, ())
                        if row.component_sku == component
                    ),
                    default=ZERO,
                )
                lost = unmet / usage if usage * quantity > required else quantity * unmet / required
                limit = multiply_quantity(quantity - lost, Decimal(1), ROUND_FLOOR)
                yield limit if quantity % 1 else limit // 1, cause

    def _list_components(
        self, site: SiteCalendar, sku: str, key: OrderKey
    ) -> Iterator[tuple[Promise, int]]:
        """Yield the order with the index of each line that supplies the output `sku`."""
        if order := self.blocked_orders.get(key):
            for index, line in enumerate(order.get_demand()):
                is_rework = line.sku == sku and self._sites[line.site] is site
                if not is_rework and self._is_linked(key, sku, line):
                    yield order, index

    def _is_linked(self, key: OrderKey, sku: str, line: DemandLine) -> bool:
        """A mere `reference` links only a BOM's rows, since ERPs number each order type from 1."""
        return bool(key[0]) or line.sku in self._data.list_component_skus(sku)


class _LoadSchedule:
    """The ERP's load on one work center, worked off in order of start day.

    Attributes:
        capacity: The work center's minutes by day.
        minutes: The load by start day.
        delays: The working days by which each order finishes late, or `NEVER`.
    """

    def __init__(
        self,
        site: SiteCalendar,
        capacity: CapacityCalendar,
        entries: list[tuple[int, OrderKey, Decimal, int]],
    ) -> None:
        """Each of `entries` is a start day, an order, its minutes and the day in the ERP."""
        self.capacity, self.entries = capacity, entries
        self.minutes: DailyQuantities = {}
        self.delays: dict[OrderKey, int] = {}
        day, backlog = 0, ZERO  # The day being worked, and the minutes assigned to it.
        last_day = site.today + _MAX_DELAY_DAYS
        for start_day, key, minutes, erp_day in entries:
            add_daily_quantity(self.minutes, start_day, minutes)
            if capacity.minutes_per_day is None or not minutes:
                continue
            if start_day > day:
                day, backlog = start_day, ZERO
            backlog += minutes
            while backlog > (available := capacity.get_minutes(day)) and day < last_day:
                day, backlog = day + 1, backlog - available
            if any(key) and day > site.get_next_working_day(start_day):
                finish_day = site.get_next_working_day(day)
                delay = site.count_working_days(erp_day, finish_day)
                delay = NEVER if backlog > available else delay
                self.delays[key] = max(delay, self.delays.get(key, 0))
