"""The ERP's stock, receipts, backlog and load, with its work orders exploded.

The rules do not say which of two work orders gets a scarce component or machine. So each work order
is evaluated as if it came first: the result is an upper bound on supply and a lower bound on load.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from fractions import Fraction
from math import ceil

from tests.support.checker.flows import Flows, sum_until
from tests.support.checker.plant import ONE_DAY, get_key, round_up


@dataclass
class WorkOrderRows:
    components: list = field(default_factory=list)
    load: list = field(default_factory=list)


class ErpSupply:
    def __init__(self, plant, now, backlog_rows, backlog_plan, shared_planned):
        """`backlog_plan` is the backlog's DemandAccount, without `backlog_rows`.

        `shared_planned` is the Flows of all planned orders whose surplus a work order may take.
        """
        self._plant, self._now = plant, now
        self._backlog_plan, self._shared_planned = backlog_plan, shared_planned
        self.backlog, self.stock = Flows(), Flows()
        self.expiring = Flows()  # The part of `stock` that expires, by its last usable day.
        self._receipt_rows, self._receipts = defaultdict(list), {}
        self._work_orders = defaultdict(WorkOrderRows)
        stock_rows = defaultdict(list)
        for row in plant.find_rows("stock"):
            stock_rows[get_key(row)].append(row)
        sites = {row.get("site", "") for row in plant.find_rows("sites")} or {""}
        for row in plant.find_rows("items") + plant.find_rows("item_sites"):
            for site in sites if "safety_stock" in row else ():
                stock_rows.setdefault((site, row["sku"]), [])
        for key, rows in stock_rows.items():
            if not plant.is_kit(key[1]):
                self._add_stock(key, rows)
        for row in plant.find_rows("receipts"):
            is_overdue = row["due_on"] < plant.get_today(row.get("site", ""), now)
            if not is_overdue and not plant.is_kit(row["sku"]):
                self._receipt_rows[get_key(row)].append(row)
        for row in backlog_rows:
            day = row["due_on"]
            if not (order_id := self._find_work_order_id(row)):
                ship_day = plant.add_working_days(row.get("site", ""), day + ONE_DAY, -1)
                day = plant.get_ready_day(row.get("site", ""), ship_day)
            for key, quantity in plant.explode_demand(
                get_key(row), day, plant.get_base_quantity(row)
            ):
                self.backlog.add_entry(key, day, quantity)
                if order_id:
                    part = {"site": key[0], "sku": key[1], "quantity": quantity, "due_on": day}
                    self._work_orders[order_id].components.append(part)
        for row in plant.find_rows("load"):
            if row.get("supply_order_id") or row.get("reference") in self._work_orders:
                self._work_orders[_get_order_id(row)].load.append(row)

    def list_receipts(self, key):
        """Return (row, day, quantity) for the receipts of `key`, after work order delays."""
        if key not in self._receipts:
            rows = self._receipt_rows[key]
            # A transfer cycle reads the undelayed receipts, which are an upper bound too.
            self._receipts[key] = [(r, r["due_on"], self._plant.get_base_quantity(r)) for r in rows]
            self._receipts[key] = [(row, *e) for row in rows for e in self._explode_receipt(row)]
        return self._receipts[key]

    def compute_free_minutes(self, key, last_day):
        """Return, by day up to `last_day`, the capacity less the load that cannot have moved."""
        rows = [
            row
            for row in self._list_load(key)
            if not (order := self._work_orders.get(_get_order_id(row)))
            or all(self._is_covered_in_time(get_key(part)) for part in order.components)
        ]
        free_minutes, day = {}, self._plant.get_today(key[0], self._now)
        remaining = sum_until(((row["day"], Decimal(row["minutes"])) for row in rows), day)
        while day <= last_day:
            capacity = self._plant.get_capacity(*key, day)
            free_minutes[day] = max(0, capacity - remaining)
            day += ONE_DAY
            remaining = max(0, remaining - capacity)
            remaining += sum(Decimal(row["minutes"]) for row in rows if row["day"] == day)
        return free_minutes

    def compute_unusable_stock(self, key, day, after):
        """Return the stock that expires between `after` and `day`, before the backlog needs it."""
        return max(
            [0]
            + [
                self.expiring.sum_until(key, last, after) - self.backlog.sum_until(key, last, after)
                for last, _ in self.expiring.list_entries(key)
                if last < day
            ]
        )

    def find_unplanned_backlog(self):
        """Return the backlog that has no supply although one more lot could be bought or made."""
        violations = []
        for key in self.backlog.entries:
            shortfall = self.backlog.sum_until(key) - self._compute_supply(key, date.max)
            if shortfall > 0 and self._is_replenishable(key, min(shortfall, 1), Counter()):
                violations.append(f"{key} has a backlog of {shortfall} with no planned order")
        return violations

    def _add_stock(self, key, rows):
        plant, today = self._plant, self._plant.get_today(key[0], self._now)
        batches = sorted(
            (row.get("expires_on", date.max), plant.get_base_quantity(row, "on_hand"))
            for row in rows
            if row.get("expires_on", today) >= today
        )
        given = [plant.get_base_quantity(r, "safety_stock") for r in rows if "safety_stock" in r]
        safety_stock = (
            sum(given) if given else plant.get_item(key[1], key[0]).get("safety_stock", 0)
        )
        on_hand = plant.round_supply(key[1], sum_until(batches))
        self.stock.add_entry(key, date.min, on_hand - Decimal(safety_stock))
        # A negative quantity with no `expires_on` takes the batches that expire first.
        issued = max(0, -sum(quantity for day, quantity in batches if day == date.max))
        for day, quantity in (batch for batch in batches if batch[0] < date.max):
            self.expiring.add_entry(key, day, max(0, quantity - issued))
            issued = max(0, issued - quantity)

    def _is_replenishable(self, key, quantity, consumed, path=()):
        """Explode a lot of `quantity`. `consumed` is the free supply that it has already taken."""
        site, sku = key
        item = self._plant.get_item(sku, site)
        multiple = self._plant.get_lot_multiple(sku, site)
        lot = ceil(Decimal(max(quantity, item.get("min_lot", 0))) / multiple) * multiple
        bom = self._plant.find_site_rows("bom", site, parent_sku=sku)
        is_undated = bom and not any(row.keys() & {"valid_from", "valid_to"} for row in bom)
        match item.get("procurement"):
            case "buy":
                return "lead_time_days" in item
            case "transfer" if key not in path:
                requirements = [((item["from_site"], sku), lot)]
            case "make" | "subcontract" as kind if is_undated:
                usage = self._plant.compute_usage(site, sku, date.max)
                if usage is None or (kind == "subcontract" and "lead_time_days" not in item):
                    return False
                requirements = self._plant.explode_lot(site, usage, lot).items()
            case _:
                return False
        for part, required in requirements:
            free = self._compute_certain_balance(part, date.max) - consumed[part]
            consumed[part] += min(required, max(0, free))
            if required > free and not self._is_replenishable(
                part, required - free, consumed, (*path, key)
            ):
                return False
        return True

    def _explode_receipt(self, row):
        """Return the entries (day, quantity) that the receipt `row` supplies at best."""
        site = row.get("site", "")
        quantity = self._plant.round_supply(row["sku"], self._plant.get_base_quantity(row))
        order = self._work_orders.get(_get_order_id(row), WorkOrderRows())
        # For each constraint, the share of the receipt that each delay in working days allows.
        limits = [self._compute_component_shares(row, part) for part in order.components]
        limits += [{self._compute_load_delay(site, load): 1} for load in order.load]
        entries = []
        for delay in sorted({0, *(delay for shares in limits for delay in shares)}):
            share = min(
                (max((s for d, s in shares.items() if d <= delay), default=0) for shares in limits),
                default=1,
            )
            day = self._plant.add_working_days(site, row["due_on"], delay)
            entries.append((day, quantity * share - sum_until(entries)))
        return entries

    def _compute_component_shares(self, receipt, row):
        site, key, required = get_key(receipt)[0], get_key(row), self._plant.get_base_quantity(row)
        # What the BOM requires beyond the open `row` has already been issued.
        usage = self._compute_max_usage(receipt["sku"], row["sku"])
        issued = max(
            0, round_up(usage * Fraction(self._plant.get_base_quantity(receipt))) - required
        )
        days = [day for _, day, _ in self.list_receipts(key)]
        days += [day for day, _ in self._shared_planned.list_entries(key)]
        # If all of the component comes, the whole receipt waits for its last unit.
        is_complete = self._compute_certain_balance(key, date.max) >= 0
        today, shares = self._plant.get_today(key[0], self._now), {}
        for day in sorted({date.min, *days}):
            share = min(1, (issued + self._compute_supply(key, day)) / (issued + required))
            if share == 1 or not is_complete:
                delay = self._plant.count_working_days(site, row["due_on"], day)
                shares[delay if day > today else 0] = share
        return shares

    def _compute_max_usage(self, sku, component):
        """Sum the BOM rows of all sites and dates, through phantoms, without scrap."""
        usage = Fraction(0)
        for row in self._plant.find_rows("bom", parent_sku=sku):
            part = row["component_sku"]
            each = Fraction(self._plant.get_base_quantity(row | {"sku": part}))
            each /= Fraction(row.get("base_quantity", 1))
            if self._plant.is_kit(part):
                usage += each * self._compute_max_usage(part, component)
            elif part == component:
                usage += each
        return usage

    def _compute_supply(self, key, day):
        """Return what the backlog can have by `day`. Planned orders refill no safety stock."""
        receipts = sum_until((entry[1:] for entry in self.list_receipts(key)), day)
        return max(0, self.stock.sum_until(key) + receipts) + self._shared_planned.sum_until(
            key, day
        )

    def _compute_load_delay(self, site, row):
        """Count the working days by which `row` is late behind load that no work order has."""
        key = get_key(row, "work_center")
        today = self._plant.get_today(key[0], self._now)
        due = self._plant.add_working_days(site, max(today, row["day"]) - ONE_DAY, 1)
        earlier = [
            (other["day"], Decimal(other["minutes"]))
            for other in self._list_load(key)
            if max(today, other["day"]) < row["day"]
            and _get_order_id(other) not in self._work_orders
        ]
        queue, day, worked = [*earlier, (due, Decimal(row["minutes"]))], today, 0
        while True:
            worked = min(worked + self._plant.get_capacity(*key, day), sum_until(queue, day))
            if worked == sum_until(queue):
                return self._plant.count_working_days(site, due, day)
            day += ONE_DAY

    def _compute_certain_balance(self, key, day):
        """Return the backlog's balance of `key` from the supply that no other order can affect."""
        receipts = [
            (row["due_on"], self._plant.round_supply(key[1], self._plant.get_base_quantity(row)))
            for row in self._receipt_rows[key]
            if _get_order_id(row) not in self._work_orders
            and not row.keys() & {"promise_id", "reference"}
        ]
        supply = self.stock.sum_until(key) - self.expiring.sum_until(key) + sum_until(receipts, day)
        demand = self.backlog.sum_until(key, day) + self._backlog_plan.compute_claim(key, day)
        return supply - demand

    def _is_covered_in_time(self, key):
        entries = self.backlog.list_entries(key) + self._backlog_plan.demand.list_entries(key)
        return all(self._compute_certain_balance(key, day) >= 0 for day, _ in entries)

    def _list_load(self, key):
        return self._plant.find_rows("load", site=key[0], work_center=key[1])

    def _find_work_order_id(self, row):
        """Return the id of the work order of which the demand `row` is a component, if any."""
        if row.get("supply_order_id"):
            return row["supply_order_id"]
        for receipt in self._plant.find_rows("receipts", reference=row.get("reference")):
            bom = self._plant.find_site_rows("bom", get_key(receipt)[0], parent_sku=receipt["sku"])
            if any(line["component_sku"] == row["sku"] for line in bom):
                return row["reference"]
        return None


def _get_order_id(row):
    return row.get("supply_order_id") or row.get("reference")
