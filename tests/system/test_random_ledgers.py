"""Random plants go through random calls and ERP changes, and the checker verifies every step.

Set EXTRA_EXAMPLES to run that many more plants.
"""

import os
from copy import copy
from datetime import timedelta
from decimal import Decimal
from itertools import count

import pytest
from hypothesis import Phase, note, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from canship.core.errors import FailedPreconditionError
from canship.v1 import promise_pb2 as api
from tests.support.checker import replies
from tests.support.checker.ledger import LedgerChecker, list_shipments
from tests.support.checker.plant import PlantModel, get_key, parse_date
from tests.support.in_process_gateway import InProcessGateway
from tests.support.random_plants import (
    CUSTOMERS,
    SKUS,
    change_master_data,
    draw_date,
    generate_random_order,
    generate_random_plant,
    generate_random_supply,
    generate_work_order,
    list_sites,
)
from tests.support.supply_feeds import make_instant

RANDOM = st.randoms(use_true_random=True)
SUPPLY_TABLES = ("stock", "receipts", "demand", "load")
TAGS = {"reference", "promise_id", "supply_order_id"}


class TrackedPromise:
    """What the test knows of a promise without asking the service."""

    def __init__(self, request, reply, now):
        self.id = reply.promise_id
        self.request = request
        self.lines = reply.lines
        self.expires_at = now + timedelta(seconds=request.hold_seconds)
        self.reference = ""
        self.unacknowledged = None  # As in PromiseRecord; set when the ERP reports the order.
        self.ended = None

    @property
    def tag(self):
        return {"reference": self.reference} if self.reference else {"promise_id": self.id}


class LedgerMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.gateway = InProcessGateway(make_instant(0), max_supply_age_hours=2_000)
        self.held = []
        self.live = []
        self.numbers = count(1)

    def teardown(self):
        self.gateway.close()

    @initialize(rng=RANDOM)
    def initialize_plant(self, rng):
        self.gateway.now += timedelta(hours=rng.randrange(7 * 24))
        self.tables = generate_random_plant(rng, self.gateway.now.date()) | {"closed_promises": []}
        for _ in range(rng.randint(0, 3)):
            self.add_work_order(rng)
        note(f"At {self.gateway.now}: {self.tables}")
        self.gateway.put_master_data(self.tables)
        self.send_snapshot()
        self.second_gateway = copy(self.gateway)  # The same store and clock, and its own cache.
        self.second_gateway.restart()

    @rule(rngs=st.lists(RANDOM, min_size=1, max_size=3))
    def hold_orders(self, rngs):
        for rng in rngs:
            order = generate_random_order(rng, self.tables, self.gateway.now.date())
            seconds, priority = rng.choice([900, 86_400]), rng.randint(0, 2)
            request = self.gateway.build_request(
                "Hold", **order, hold_seconds=seconds, priority=priority
            )
            checked, plan = self.gateway.call_rpc("Check", **order), read_plan(self.gateway)
            reply = self.gateway.send_request("Hold", request)
            note(f"{order} at {self.gateway.now} gave {reply}")
            assert reply.lines == checked.lines
            goods = [line for line in reply.lines if line.sku != "FREIGHT"]
            assert bool(reply.promise_id) == any(line.schedule for line in goods)
            assert self.gateway.send_request("Hold", request) == reply
            if reply.promise_id:
                self.held.append(TrackedPromise(request, reply, self.gateway.now))
            self.check_reply(request, reply, is_new=True)
            others = [r for r in self.live if r.is_from_erp or r.promise_id != reply.promise_id]
            assert summarize_plan(others) == plan, "a hold changed another order's plan"
            if reply.promise_id and rng.random() < 0.7:
                self.confirm_promise(self.held[-1], rng)

    @precondition(lambda self: self.held)
    @rule(rng=RANDOM)
    def amend_promise(self, rng):
        held = rng.choice(self.held[-4:])
        request = api.HoldRequest.FromString(held.request.SerializeToString())
        line = rng.choice(request.lines)
        line.quantity = str(rng.randint(1, 2 * round(Decimal(line.quantity))))
        fields = {name: getattr(request, name) for name in ("lines", "requested_date", "site")}
        try:
            reply = self.gateway.call_rpc("Amend", promise_id=held.id, **fields)
        except FailedPreconditionError:
            return
        note(f"Amending to {fields} at {self.gateway.now} gave {reply}")
        assert self.is_live(held) and held.unacknowledged is None
        if not any(each.requested_date for each in (request, *request.lines)):
            self.assert_no_worse(held.lines, reply.lines)
        held.request, held.lines = request, reply.lines
        self.check_reply(request, reply)

    @precondition(lambda self: self.held)
    @rule(rng=RANDOM)
    def confirm_random_promise(self, rng):
        self.confirm_promise(rng.choice(self.held), rng)

    @precondition(lambda self: self.held)
    @rule(rng=RANDOM)
    def release_promise(self, rng):
        if self.is_live(held := rng.choice(self.held)):
            at_risk = self.gateway.list_promises_at_risk()
            released = self.gateway.call_rpc("Release", promise_id=held.id)
            assert list_schedules(released.lines) == list_schedules(held.lines)
            self.gateway.call_rpc("Release", promise_id=held.id)
            held.ended = "released"
            if held.unacknowledged is None:
                assert self.gateway.list_promises_at_risk().keys() <= at_risk.keys(), "false alarm"

    @rule(minutes=st.sampled_from([5, 15, 600, 1_440, 4_000]))
    def advance_clock(self, minutes):
        self.gateway.now += timedelta(minutes=minutes)

    @rule(rng=RANDOM)
    def replace_supply_table(self, rng):
        name = rng.choice(SUPPLY_TABLES)
        new_rows = generate_random_supply(rng, self.tables, self.gateway.now.date())[name]
        self.tables[name] = [row for row in self.tables[name] if row.keys() & TAGS] + new_rows
        self.send_snapshot()

    @precondition(lambda self: self.tables["receipts"])
    @rule(rng=RANDOM)
    def delay_or_cancel_receipt(self, rng):
        row = rng.choice(self.tables["receipts"])
        if rng.random() < 0.7:
            row["due_on"] = draw_date(rng, row["due_on"], 1, 10)
        else:
            self.tables["receipts"].remove(row)
        self.send_snapshot()

    @rule(rng=RANDOM)
    def enter_erp_order(self, rng):
        if rng.random() < 0.3:
            self.add_work_order(rng)
        else:
            rows = generate_random_supply(rng, self.tables, self.gateway.now.date())["demand"]
            tags = {"reference": f"ERP-{next(self.numbers)}", "priority": rng.randint(0, 2)}
            tags["customer_id"] = rng.choice(CUSTOMERS)["customer_id"]
            self.tables["demand"] += [row | tags for row in rows[:2]]
        self.send_snapshot()

    @rule(rng=RANDOM)
    def update_master_data(self, rng):
        name = change_master_data(rng, self.tables, self.gateway.now.date())
        note(f"Master data: {name} = {self.tables[name]}")
        if self.tables[name]:
            self.gateway.put_master_data({name: self.tables[name]})
        self.plant = PlantModel(self.tables)

    @precondition(lambda self: self.list_unreported())
    @rule(rng=RANDOM)
    def acknowledge_lines(self, rng):
        """The ERP reports some lines, on other days, or after it has shipped what was due."""
        held, rows = rng.choice(self.list_unreported()), []
        customer = {"customer_id": held.request.customer_id, "priority": held.request.priority}
        shipments = [s for s in list_shipments(held.lines) if s[0][1] != "FREIGHT"]
        omitted_keys = {key for key, _, _ in shipments if rng.random() < 0.1}
        at_risk, is_exact = self.gateway.list_promises_at_risk(), rng.random() < 0.6
        for key, day, quantity in (s for s in shipments if s[0] not in omitted_keys):
            if not is_exact and day <= self.plant.get_today(key[0], self.gateway.now):
                self.add_row("stock", key[0], sku=key[1], on_hand=-(quantity // 2))
                quantity -= quantity // 2
            elif not is_exact:
                day = draw_date(rng, day, -1, 3)
            rows.append({"site": key[0], "sku": key[1], "quantity": quantity, "due_on": day})
        if rows:
            held.unacknowledged = [s for s in shipments if s[0] in omitted_keys]
            self.tables["demand"] += [row | held.tag | customer for row in rows]
            self.send_snapshot()
            if is_exact:
                assert self.gateway.list_promises_at_risk().keys() <= at_risk.keys(), "false alarm"
            else:
                self.follow_erp_dates(held)

    @precondition(lambda self: self.list_sales_rows())
    @rule(rng=RANDOM)
    def change_sales_row(self, rng):
        row, change = rng.choice(self.list_sales_rows()), rng.choice(["extend", "cut", "postpone"])
        if change == "postpone":
            row["due_on"] = draw_date(rng, row["due_on"], 1, 10)
        else:
            row["quantity"] = Decimal(row["quantity"]) * (
                2 if change == "extend" else Decimal("0.5")
            )
        self.send_snapshot()
        for held in self.list_confirmed_promises():
            if held.tag.items() <= row.items():
                self.follow_erp_dates(held)

    @precondition(lambda self: any(record.orders for record in self.live))
    @rule(rng=RANDOM)
    def place_planned_orders(self, rng):
        record = rng.choice([record for record in self.live if record.orders])
        is_exact, at_risk = rng.random() < 0.5, self.gateway.list_promises_at_risk()
        held = next(
            (held for held in self.list_confirmed_promises() if held.id == record.promise_id), None
        )
        is_customized = any(line.components for line in record.request.lines)
        owner = held.tag if held and (is_customized or rng.random() < 0.3) else {}
        for order in record.orders:
            if is_exact or rng.random() < 0.8:
                tag = {"supply_order_id": f"WO-{next(self.numbers)}"}
                due = draw_date(rng, parse_date(order.ready_date), 0, 0 if is_exact else 2)
                receipt = {"sku": order.sku, "quantity": order.quantity, "due_on": due}
                self.add_row("receipts", order.site, **receipt, **tag, **owner)
                for part in order.components:
                    row = {"sku": part.sku, "quantity": part.quantity, **tag}
                    self.add_row("demand", part.site, **row, due_on=parse_date(part.date))
                for step in order.operations:
                    row = {"work_center": step.work_center, "minutes": step.minutes, **tag}
                    self.add_row("load", order.site, **row, day=parse_date(step.date))
        self.send_snapshot()
        if is_exact and held and not at_risk and not self.has_late_backlog():
            assert not self.gateway.list_promises_at_risk(), "false alarm"

    @precondition(lambda self: self.list_confirmed_promises())
    @rule(rng=RANDOM)
    def close_promise(self, rng):
        held = rng.choice(self.list_confirmed_promises())
        for name in ("demand", "receipts"):
            self.tables[name] = [r for r in self.tables[name] if not held.tag.items() <= r.items()]
        self.tables["closed_promises"].append(held.tag)
        held.ended = "closed"
        if rng.random() < 0.6:  # Shipped, or else cancelled.
            for (site, sku), _, quantity in list_shipments(held.lines):
                self.add_row("stock", site, sku=sku, on_hand=-quantity)
        self.send_snapshot()

    @rule()
    def apply_repromise(self):
        at_risk, proposed = self.gateway.list_promises_at_risk(), self.gateway.call_rpc("Repromise")
        self.check_schedules()
        reply = self.gateway.call_rpc("Repromise", apply=True, proposal_id=proposed.proposal_id)
        note(f"Repromising at {self.gateway.now} gave {reply}")
        proposals = {proposal.promise_id: proposal.lines for proposal in reply.proposals}
        for held in self.held:
            held.lines = proposals.get(held.id, held.lines)
            if held.id in proposals and held.unacknowledged is not None:
                keys = {key for key, _, _ in held.unacknowledged}
                held.unacknowledged = [s for s in list_shipments(held.lines) if s[0] in keys]
        assert proposals.keys() <= at_risk.keys()
        assert self.gateway.list_promises_at_risk().keys() <= at_risk.keys(), (
            "another order is at risk"
        )
        if reply.proposals:
            self.enter_new_dates(reply.proposals)

    @rule()
    def check_plan_is_reproducible(self):
        """A second gateway, a restart and a repeated snapshot all give the same plan."""
        expected = read_plan(self.gateway), self.read_availability(self.gateway)
        self.gateway.restart()
        self.second_gateway.ledger.refresh_from_store()
        for gateway in (self.second_gateway, self.gateway):
            assert (read_plan(gateway), self.read_availability(gateway)) == expected
        self.send_snapshot()
        assert read_plan(self.gateway) == expected[0]

    @rule(rng=RANDOM)
    def check_availability(self, rng):
        sku, checker = rng.choice(SKUS), LedgerChecker(self.plant, self.gateway.now, self.live)
        for site in self.gateway.call_rpc("GetAvailability", sku=sku, days=20).sites:
            for day in site.days:
                limit = checker.compute_available_quantity((site.site, sku), parse_date(day.date))
                assert Decimal(day.available) <= limit, (sku, site.site, day.date, limit)

    @invariant()
    def check_ledger(self):
        self.check_schedules()
        violations = LedgerChecker(self.plant, self.gateway.now, self.live).find_violations()
        assert not violations, violations

    def check_schedules(self):
        """No promise changes except by a call or in the ERP."""
        self.read_live_promises()
        expected = {held.id: list_schedules(held.lines) for held in self.held if self.is_live(held)}
        promises = [record for record in self.live if not record.is_from_erp]
        assert {p.promise_id: list_schedules(p.lines) for p in promises} == expected

    def check_reply(self, request, reply, is_new=False):
        self.check_ledger()
        counted = [held for held in self.held if self.is_live(held) or held.ended == "closed"]
        promised = [
            (held.request.customer_id, line)
            for held in counted
            for line in held.lines
            if held.id == reply.promise_id or held.unacknowledged is None
        ]
        replies.check_allocations(self.plant, promised)
        replies.check_lines(self.plant, self.gateway.now, request, reply.lines)
        checker = LedgerChecker(self.plant, self.gateway.now, self.live)
        for record in self.live:
            if is_new and not record.is_from_erp and record.promise_id == reply.promise_id:
                assert not record.risks
                assert checker.find_elapsed_bookings(record) == []

    def has_late_backlog(self):
        """Placed orders are firm supply, which late backlog takes before any promise."""
        return any(
            Decimal(day.balance) < 0
            for reply in self.read_availability(self.gateway)
            for site in reply.sites
            for day in site.days
        )

    def enter_new_dates(self, proposals):
        """Move the ERP's rows of each repromised line to the line's last ship day."""
        for proposal in proposals:
            tags = {proposal.promise_id, proposal.status.reference} - {""}
            for key, day, _ in list_shipments(proposal.lines):
                for row in self.tables["demand"]:
                    if get_key(row) == key and tags & {row.get(name) for name in TAGS}:
                        row["due_on"] = max(row["due_on"], day)
        self.send_snapshot()
        for held in self.list_confirmed_promises():
            if held.id in {proposal.promise_id for proposal in proposals}:
                self.follow_erp_dates(held)

    def follow_erp_dates(self, held):
        held.lines = self.gateway.call_rpc("Get", promise_id=held.id).lines

    def assert_no_worse(self, old_lines, new_lines):
        for old, new in zip(old_lines, new_lines, strict=True):
            assert Decimal(new.unmet_quantity) <= Decimal(old.unmet_quantity)
            for day in (shipment.ship_date for shipment in old.schedule):
                kept = min(
                    replies.sum_scheduled_quantity(old, day), replies.sum_scheduled_quantity(new)
                )
                assert replies.sum_scheduled_quantity(new, day) >= kept

    def confirm_promise(self, held, rng):
        customer = self.plant.get_customer(held.request.customer_id, held.request.region)
        skus = {key[1] for key, _, _ in list_shipments(held.lines)}
        is_restricted = any(replies.is_restricted(self.plant, customer, sku) for sku in skus)
        if not self.is_live(held) or (held.expires_at and is_restricted):
            with pytest.raises(FailedPreconditionError):
                self.gateway.call_rpc("Confirm", promise_id=held.id, accept_risk=True)
        elif held.expires_at:
            held.reference = rng.choice(["", f"SO-{self.held.index(held)}"])
            fields = {"promise_id": held.id, "reference": held.reference}
            if is_at_risk := held.id in self.gateway.list_promises_at_risk():
                with pytest.raises(FailedPreconditionError):
                    self.gateway.call_rpc("Confirm", **fields)
            self.gateway.call_rpc("Confirm", **fields, accept_risk=is_at_risk)
            held.expires_at = None

    def is_live(self, held):
        return not held.ended and (not held.expires_at or self.gateway.now < held.expires_at)

    def list_confirmed_promises(self):
        return [held for held in self.held if not held.ended and not held.expires_at]

    def list_unreported(self):
        return [held for held in self.list_confirmed_promises() if held.unacknowledged is None]

    def list_sales_rows(self):
        return [r for r in self.tables["demand"] if r.get("customer_id") and "reference" in r]

    def read_live_promises(self):
        self.live = self.gateway.list_live_promises()
        tracked = {held.id: held for held in self.held}
        for record in self.live:
            if held := tracked.get(record.promise_id):
                record.request, record.unacknowledged = held.request, held.unacknowledged

    def add_work_order(self, rng):
        today, order_id = self.gateway.now.date(), f"WO-{next(self.numbers)}"
        for name, rows in generate_work_order(rng, self.tables, today, order_id).items():
            self.tables[name] += rows

    def add_row(self, table, site, **row):
        self.tables[table].append({"site": site, **row})

    def send_snapshot(self):
        note(f"Snapshot at {self.gateway.now}: { {n: self.tables[n] for n in SUPPLY_TABLES} }")
        sites = filter(None, list_sites(self.tables))
        self.gateway.put_snapshot(self.tables, self.gateway.now, sites=sites)
        self.plant = PlantModel(self.tables)

    def read_availability(self, gateway):
        return [gateway.call_rpc("GetAvailability", sku=sku, days=30) for sku in SKUS]


def read_plan(gateway):
    return summarize_plan(gateway.list_live_promises())


def summarize_plan(records):
    return {
        record.promise_id: (
            record.orders,
            [(r.sku, r.site, r.quantity, r.promised_date, r.projected_date) for r in record.risks],
        )
        for record in records
    }


def list_schedules(lines):
    return [
        (line.sku, line.site, [(s.ship_date, s.quantity) for s in line.schedule]) for line in lines
    ]


TestLedgerMachine = LedgerMachine.TestCase
# Shrinking would take minutes, and the notes record each step of a failure.
TestLedgerMachine.settings = settings(
    max_examples=15 + int(os.environ.get("EXTRA_EXAMPLES", "0")),
    stateful_step_count=20,
    phases=[Phase.generate],
)
