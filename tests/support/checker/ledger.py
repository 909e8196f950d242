"""Verifies one state of the plan: the ERP's rows, the live orders and the listed planned orders.

Where the rules are ambiguous it reserves the least, so each reported violation holds under every
interpretation.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from decimal import Decimal

from canship.v1 import promise_pb2 as api
from tests.support.checker import replies
from tests.support.checker.erp_supply import ErpSupply
from tests.support.checker.flows import Flows, sum_until
from tests.support.checker.plant import ONE_DAY, get_key, parse_date

BACKLOG_ID = ""


@dataclass
class PromiseRecord:
    """A live order of either origin, or the backlog if `promise_id` is BACKLOG_ID."""

    promise_id: str
    lines: list  # LinePromise messages.
    orders: list = field(default_factory=list)  # PlannedOrder messages.
    status: api.PromiseStatus = field(default_factory=api.PromiseStatus)
    risks: list = field(default_factory=list)
    # The caller sets the next two. `request` gives the components of customized lines.
    request: api.HoldRequest = field(default_factory=api.HoldRequest)
    # (Key, ship day, quantity) that is still reserved and in no ERP row. Default: the shipments of
    # each key for which the ERP has no row.
    unacknowledged: list | None = None

    @property
    def reference(self):
        return self.status.reference

    @property
    def is_from_erp(self):
        return self.promise_id == BACKLOG_ID or self.status.origin == api.PROMISE_ORIGIN_ERP


def list_shipments(lines):
    return [
        (
            (replies.get_site(line, each), line.sku),
            parse_date(each.ship_date),
            Decimal(each.quantity),
        )
        for line in lines
        for each in line.schedule
    ]


class DemandAccount:
    """The demand and the dedicated supply of the orders that share one reference."""

    def __init__(self, records):
        self.records, self.rows = records, []
        self.name = "+".join(record.promise_id or "backlog" for record in records)
        self.risks = [risk for record in records for risk in record.risks]
        self.demand = Flows()  # Lines that are not at risk, and components of planned orders.
        self.private_supply, self.shared_supply, self.tagged_supply = Flows(), Flows(), Flows()

    def add_planned_orders(self, plant):
        """The lots of a mere hold, and of a customized line, serve no other order."""
        for record in self.records:
            is_confirmed = record.status.state == api.PROMISE_STATE_CONFIRMED
            is_firm = record.is_from_erp or is_confirmed or bool(self.rows)
            for order in record.orders:
                is_shared = is_firm and not replies.is_customized(plant, record.request, order)
                supply = self.shared_supply if is_shared else self.private_supply
                ready = parse_date(order.ready_date)
                supply.add_entry((order.site, order.sku), ready, order.quantity)
                for part in order.components:
                    key = (part.site, part.sku)
                    self.demand.add_entry(key, parse_date(part.date), part.quantity)

    def compute_claim(self, key, day, after=None):
        """Return the quantity taken from shared supply up to `day`, or given to it if negative.

        With `after`, only the demand that is due after that day counts.
        """
        demand = self.demand.sum_until(key, day, after)
        uncovered = max(0, demand - self.private_supply.sum_until(key, day))
        surplus = self.shared_supply.sum_until(key, day) + self.tagged_supply.sum_until(key, day)
        return uncovered - surplus

    def is_at_risk(self, key):
        return any((risk.site, risk.sku) == key for risk in self.risks)


class LedgerChecker:
    def __init__(self, plant, now, records):
        self._plant, self._now, self._records = plant, now, records
        self._violations = []
        groups = defaultdict(list, {BACKLOG_ID: []})
        for record in records:
            name = record.status.customer_id if record.is_from_erp else record.promise_id
            groups[record.reference or name].append(record)
        accounts = {name: DemandAccount(group) for name, group in groups.items()}
        self._backlog, self._accounts = accounts.pop(BACKLOG_ID), list(accounts.values())
        self._accounts_by_tag = accounts | {
            record.promise_id: account for account in self._accounts for record in account.records
        }
        for row in plant.find_rows("demand"):
            account = self._find_account(row) or accounts.get(row.get("customer_id"))
            if row.get("customer_id") and not account:
                self._violations.append(f"sales row {row} belongs to no listed order")
            (account or self._backlog).rows.append(row)
        shared_planned = Flows()
        for account in (self._backlog, *self._accounts):
            account.add_planned_orders(plant)
            for key, entries in account.shared_supply.entries.items():
                shared_planned.entries[key] += entries
        self._erp = ErpSupply(plant, now, self._backlog.rows, self._backlog, shared_planned)
        for key in {get_key(row) for row in plant.find_rows("receipts")}:
            for row, day, quantity in self._erp.list_receipts(key):
                if account := self._find_account(row):
                    account.tagged_supply.add_entry(key, day, quantity)
        self._accounts_by_key = defaultdict(list)
        for account in self._accounts:
            self._add_open_lines(account)
            supplies = (account.shared_supply, account.tagged_supply)
            for key in {key for flows in (account.demand, *supplies) for key in flows.entries}:
                self._accounts_by_key[key].append(account)

    def find_violations(self):
        """Return a message for each way in which the plan cannot be executed."""
        keys = sorted({*self._accounts_by_key, *self._backlog.demand.entries})
        return [
            *self._violations,
            *self._find_invalid_orders(),
            *(violation for key in keys for violation in self._find_deficits(key)[:1]),
            *self._find_priority_inversions(),
            *self._find_overloads(),
            *self._erp.find_unplanned_backlog(),
        ]

    def compute_available_quantity(self, key, day):
        """Return an upper bound on what a new order can take from shared supply on `day`."""
        days = {day, *(later for later in self._list_days(key) if later > day)}
        balances = (
            max(
                self._compute_balance(key, d, after) - self._erp.backlog.sum_until(key, d, after),
                self._erp.compute_unusable_stock(key, d, after),
            )
            for d in days
            for after in self._list_expiry_days(key, day)
        )
        return max(0, min(balances))

    def find_elapsed_bookings(self, record):
        """Return where the new order `record` books minutes that do not fit before the cut-off.

        Earlier bookings need not fit, since they may have been worked.
        """
        violations, minutes = [], _sum_minutes(self._records)
        for key, day in _sum_minutes([record]):
            if day == self._plant.get_today(key[0], self._now):
                free = self._erp.compute_free_minutes(key, day)[day]
                booked = self._plant.get_capacity(*key, day) - free + minutes[key, day]
                workable = self._plant.count_workable_minutes(*key, self._now)
                if booked > workable:
                    violations.append(f"{key} has {booked} minutes today, {workable} workable")
        return violations

    def _find_account(self, row):
        tags = (row.get("promise_id"), row.get("reference"))
        return next((self._accounts_by_tag[t] for t in tags if t in self._accounts_by_tag), None)

    def _add_open_lines(self, account):
        """Add the lines of `account` that are not at risk to its demand."""
        plant, open_quantities = self._plant, Counter()
        lines = [(get_key(r), r["due_on"], plant.get_base_quantity(r)) for r in account.rows]
        reported_keys = {key for key, _, _ in lines}
        promises = [record for record in account.records if not record.is_from_erp]
        for record in promises:
            if record.unacknowledged is None:
                lines += [s for s in list_shipments(record.lines) if s[0] not in reported_keys]
            else:
                lines += record.unacknowledged
        promised = [s for record in account.records for s in list_shipments(record.lines)]
        for key, day, quantity in _defer_to_promised_days(lines, promised):
            if not plant.is_service(key[1]) and not account.is_at_risk(key):
                # A line that is due on a closed day is on time only if it ships before that day.
                ship_day = plant.add_working_days(key[0], day + ONE_DAY, -1)
                if ship_day < plant.get_today(key[0], self._now):
                    self._violations.append(f"{account.name} is overdue with {key} since {day}")
                ready_day = plant.get_ready_day(key[0], ship_day)
                for part, required in plant.explode_demand(key, ready_day, quantity):
                    account.demand.add_entry(part, ready_day, required)
                open_quantities[key] += quantity
        for record in promises:
            self._violations += self._find_ineligible_lines(account, record, open_quantities)

    def _find_ineligible_lines(self, account, record, open_quantities):
        """Yield the open lines that are restricted, or customized and without their own supply."""
        customer = self._plant.get_customer(record.status.customer_id, record.status.region)
        customized_ids = {line.line_id for line in record.request.lines if line.components}
        standard = Counter()
        standard_lines = [line for line in record.lines if line.line_id not in customized_ids]
        for key, _, quantity in list_shipments(standard_lines):
            standard[key] += quantity
        for key in {key for key, _, _ in list_shipments(record.lines)} & open_quantities.keys():
            if replies.is_restricted(self._plant, customer, key[1]):
                yield f"{account.name} has restricted {key}"
            scheduled = sum(q for other, _, q in list_shipments(record.lines) if other == key)
            supply = account.private_supply.sum_until(key) + account.tagged_supply.sum_until(key)
            if min(scheduled, open_quantities[key]) - standard[key] > supply:
                yield f"{account.name} takes standard {key} for a customized line"

    def _find_invalid_orders(self):
        for record in self._records:
            for order in record.orders:
                try:
                    replies.check_order(self._plant, self._now, record.request, order)
                except AssertionError as error:
                    yield f"{record.promise_id or 'backlog'} has invalid order {order}: {error}"

    def _find_deficits(self, key):
        """The backlog may itself be short, but then no other order may hold shared supply.

        The demand after each expiry day must also be covered without the expired stock.
        """
        violations = []
        periods = [(a, d) for d in self._list_days(key) for a in self._list_expiry_days(key, d)]
        for after, day in periods:
            balance = self._compute_balance(key, day, after)
            backlog = self._erp.backlog.sum_until(key, day, after)
            if self._backlog.shared_supply.list_entries(key):
                # A planned order covers only what receipts never do. So displacing a lower rank
                # makes that order smaller, and the units that wait for a receipt no earlier.
                receipts = self._erp.list_receipts(key)
                backlog = max(0, backlog - sum(n for _, due, n in receipts if due > day))
            remaining = balance - backlog
            accounts = self._accounts_by_key[key]
            holders = [a.name for a in accounts if a.compute_claim(key, day, after) > 0]
            held = sum(max(0, account.compute_claim(key, day, after)) for account in accounts)
            if remaining < 0 and held > self._erp.compute_unusable_stock(key, day, after):
                violations.append(f"{key} is at {remaining} on {day} for {', '.join(holders)}")
            elif balance < 0 < self._backlog.compute_claim(key, day, after):
                violations.append(f"{key} is at {balance} on {day} for planned orders")
        return violations

    def _find_priority_inversions(self):
        """A line that is short must have taken the shared supply of every lower priority."""
        for record in self._records:
            for risk in (risk for risk in record.risks if risk.kind == api.RISK_KIND_SHORTAGE):
                key = (risk.site, risk.sku)
                if any(line.components for line in record.request.lines) or any(
                    self._find_account(row) for row, _, _ in self._erp.list_receipts(key)
                ):
                    continue
                if self._erp.expiring.list_entries(key):
                    continue
                ready = self._plant.get_ready_day(risk.site, parse_date(risk.promised_date))
                for account in self._accounts_by_key[key]:
                    priority = max(other.status.priority for other in account.records)
                    if priority < record.status.priority and account.compute_claim(key, ready) > 0:
                        yield f"{record.promise_id} is short of {key}, which {account.name} holds"

    def _find_overloads(self):
        planned, free_minutes = _sum_minutes(self._records), {}
        for key, day in sorted(planned, reverse=True):
            if key not in free_minutes:
                free_minutes[key] = self._erp.compute_free_minutes(key, day)
            if (remaining := free_minutes[key].get(day, 0) - planned[key, day]) < 0:
                yield f"{key} has {remaining} minutes on {day}"

    def _compute_balance(self, key, day, after):
        """Return the shared supply up to `day` less all claims, before the backlog's rows."""
        untagged = [e[1:] for e in self._erp.list_receipts(key) if not self._find_account(e[0])]
        accounts = (self._backlog, *self._accounts_by_key[key])
        claimed = sum(account.compute_claim(key, day, after) for account in accounts)
        expired = self._erp.expiring.sum_until(key, after) if after else 0
        return self._erp.stock.sum_until(key) - expired + sum_until(untagged, day) - claimed

    def _list_expiry_days(self, key, day):
        """Return None, and each last usable day of a batch that has expired by `day`."""
        return [None, *(last for last, _ in self._erp.expiring.list_entries(key) if last < day)]

    def _list_days(self, key):
        """Return the days on which the balance of `key` can fall."""
        accounts = (self._backlog, *self._accounts_by_key[key])
        demands = (self._erp.backlog, *(account.demand for account in accounts))
        today = self._plant.get_today(key[0], self._now)
        return sorted({max(day, today) for flows in demands for day, _ in flows.list_entries(key)})


def _defer_to_promised_days(lines, promised):
    """Yield `lines`, none of them before its promised day: an earlier ERP date is no risk."""
    for key in {key for key, _, _ in lines}:
        due, shipments = ([s[1:] for s in each if s[0] == key] for each in (lines, promised))
        total, yielded = sum_until(due), 0
        for day in sorted({day for day, _ in due + shipments}):
            promised_later = sum_until(shipments) - sum_until(shipments, day)
            if (quantity := min(sum_until(due, day), total - promised_later) - yielded) > 0:
                yielded += quantity
                yield key, day, quantity


def _sum_minutes(records):
    """Return the planned minutes by (key, day)."""
    minutes = Counter()
    for order in (order for record in records for order in record.orders):
        for step in order.operations:
            minutes[(order.site, step.work_center), parse_date(step.date)] += Decimal(step.minutes)
    return minutes
