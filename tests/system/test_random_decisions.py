"""On random plants, each preview predicts what applying it does, and changes nothing.

Set EXTRA_EXAMPLES to run that many more plants.
"""

import os
import random
from collections import Counter
from contextlib import contextmanager
from datetime import timedelta
from decimal import Decimal

import pytest
from hypothesis import Phase, given, note, settings
from hypothesis import strategies as st

from canship.core.errors import FailedPreconditionError
from tests.support.in_process_gateway import InProcessGateway
from tests.support.random_plants import generate_random_order
from tests.system import test_random_ledgers as ledgers

SCENARIO_FIELDS = {"PutMasterData": "master_data", "PutSnapshot": "snapshot"}
MIN_PLANT_COUNT = 2 + int(os.environ.get("EXTRA_EXAMPLES", "0"))
STEP_COUNT = 15


class PredictingGateway(InProcessGateway):
    """Simulates each snapshot and each change of master data before it sends it."""

    def send_request(self, name, request):
        if name not in SCENARIO_FIELDS:
            return super().send_request(name, request)
        impact = self.preview_call("SimulateChanges", **{SCENARIO_FIELDS[name]: request}).impact
        with self.verify_impact(impact, name):
            return super().send_request(name, request)

    def preview_call(self, name, **fields):
        before = self.read_state()
        reply = self.call_rpc(name, **fields)
        assert self.read_state() == before
        return reply

    def read_state(self):
        self.ledger.refresh_from_store()
        with self.store.begin_read() as transaction, self.ledger.begin_read() as cache:
            return transaction.read_changes(None).revision, dict(cache.state.reservations)

    @contextmanager
    def verify_impact(self, impact, label, excluded_ids=()):
        """Assert that the block changes the risks of exactly the orders in `impact`, as shown."""
        before = self.list_promises_at_risk()
        yield
        after, expected = self.list_promises_at_risk(), {}
        for id_ in (before.keys() | after.keys()) & self.read_state()[1].keys():
            old, new = (side[id_].risks if id_ in side else [] for side in (before, after))
            days = {day for risk in (*old, *new) for day in list_risk_dates(risk)}
            old_late, late = count_late_units(old, days), count_late_units(new, days)
            if late != old_late and id_ not in excluded_ids:
                expected[id_] = (bool(late - old_late), summarize_risks(old), summarize_risks(new))
        assert expected == {
            o.promise_id: (o.delayed, summarize_risks(o.old_risks), summarize_risks(o.risks))
            for o in impact.orders
        }
        assert (impact.old_at_risk_count, impact.at_risk_count) == (len(before), len(after))
        self.impact_counts[label] += bool(expected)


def list_risk_dates(risk):
    return [risk.promised_date, *(part.ship_date for part in risk.projected_schedule)]


def count_late_units(risks, days):
    late = Counter()
    for risk, day in ((risk, day) for risk in risks for day in days if day >= risk.promised_date):
        shipped = sum(Decimal(p.quantity) for p in risk.projected_schedule if p.ship_date <= day)
        late[risk.site, risk.sku, day] += Decimal(risk.quantity) - shipped
    return +late


def summarize_risks(risks):
    """Omit the texts and `blocking_order`, which may have the random id of a new hold."""
    return [
        (r.kind, r.sku, r.site, r.quantity, r.promised_date, [*r.projected_schedule], r.cause_sku)
        for r in risks
    ]


class DecisionMachine(ledgers.LedgerMachine):
    """The test draws the steps itself: Hypothesis would seldom reach a shortage and a decision."""

    def __init__(self, impact_counts):
        super().__init__()
        self.gateway.__class__ = PredictingGateway
        self.gateway.impact_counts = impact_counts  # Of previews that list an order, by kind.

    def run_steps(self, rng):
        self.initialize_plant(rng)
        for _ in range(STEP_COUNT):
            while sum(map(self.is_live, self.held)) < 3 and rng.random() < 0.95:
                self.hold_orders([rng])
            steps = [self.replace_supply_table, self.update_master_data, self.enter_erp_order]
            steps += [lambda _: self.advance_clock(600), lambda _: self.apply_repromise()]
            if any(map(self.is_live, self.held)):
                steps += [self.preempt_supply, self.change_priority] * 3
            if any("supply_order_id" in row for row in self.tables["receipts"]):
                steps += [self.delay_supply_order] * 2
            steps += [self.acknowledge_lines] * bool(self.list_unreported())
            steps += [self.place_planned_orders] * any(record.orders for record in self.live)
            rng.choice(steps)(rng)
            self.check_ledger()

    def preempt_supply(self, rng):
        gateway = self.gateway
        for _ in range(4):
            order = generate_random_order(rng, self.tables, gateway.now.date())
            if rng.random() < 0.7:  # Compete with an earlier hold.
                order["lines"] = rng.choice(self.held).request.lines
            order["priority"] = rng.randint(1, 3)
            checked = gateway.preview_call("Check", **order, preempt=True)
            if checked.HasField("preemption"):
                break
        else:
            return
        note(f"Preempting {order} at {gateway.now} gave {checked.preemption}")
        preemption = checked.preemption
        delayed = [each for each in preemption.impact.orders if each.delayed]
        assert all(each.status.priority < order["priority"] for each in delayed)
        request = gateway.build_request("Hold", **order, hold_seconds=86_400, preemption_id="0")
        with pytest.raises(FailedPreconditionError):
            gateway.send_request("Hold", request)
        request.preemption_id = preemption.preemption_id
        with gateway.verify_impact(preemption.impact, "preemption"):
            reply = gateway.send_request("Hold", request)
        assert reply.lines == preemption.lines
        self.held.append(ledgers.TrackedPromise(request, reply, gateway.now))
        self.check_reply(request, reply, is_new=True)

    def change_priority(self, rng):
        live, at_risk = [*filter(self.is_live, self.held)], self.gateway.list_promises_at_risk()
        held = rng.choice(live + [held for held in live if held.id in at_risk] * 3)
        held.request.priority = rng.randint(-1, 4)
        fields = {"promise_id": held.id, "priority": held.request.priority}
        preview = self.gateway.preview_call("Amend", **fields, dry_run=True)
        with self.gateway.verify_impact(preview.impact, "priority"):
            assert self.gateway.call_rpc("Amend", **fields) == preview

    def delay_supply_order(self, rng):
        rows = [row for row in self.tables["receipts"] if "supply_order_id" in row]
        order_id, days, changes = rng.choice(rows)["supply_order_id"], rng.randint(-2, 14), []
        for row in (row for row in rows if row["supply_order_id"] == order_id):
            changes.append(row | {"quantity": -Decimal(row["quantity"])})
            row["due_on"] += timedelta(days=days)
            changes.append(row)
        self.gateway.now += timedelta(seconds=1)
        delays = [{"supply_order_id": order_id, "days": days}]
        impact = self.gateway.preview_call("SimulateChanges", delays=delays).impact
        receipts = [{name: str(cell or "") for name, cell in row.items()} for row in changes]
        with self.gateway.verify_impact(impact, "delay"):
            self.gateway.call_rpc(
                "PostMovement", occurred_at=self.gateway.now.isoformat(), receipts=receipts
            )
        self.plant = ledgers.PlantModel(self.tables)

    def apply_repromise(self):
        preview = self.gateway.preview_call("Repromise")
        proposals = {proposal.promise_id: proposal for proposal in preview.proposals}
        enter_new_dates, self.enter_new_dates = self.enter_new_dates, lambda _: None
        with self.gateway.verify_impact(preview.impact, "repromise", proposals):
            super().apply_repromise()
        del self.enter_new_dates
        for record in self.gateway.list_live_promises():
            if shown := proposals.get(record.promise_id):
                assert (record.lines, record.risks) == (shown.lines, shown.remaining_risks)
                assert sorted(record.orders, key=lambda o: o.number) == [*shown.planned_orders]
        if proposals:
            enter_new_dates(preview.proposals)


@settings(phases=[Phase.generate])
@given(st.none())  # For the notes of a failure.
def test_previews_predict_their_commands(_):
    """Run plants until each kind of preview has listed an order."""
    impact_counts, kinds = Counter(), {"preemption", "priority", "PutSnapshot"}
    for seed in range(MIN_PLANT_COUNT + 20):
        if seed >= MIN_PLANT_COUNT and kinds <= (+impact_counts).keys():
            break
        machine = DecisionMachine(impact_counts)
        note(f"Seed {seed}")
        with machine.gateway:
            machine.run_steps(random.Random(seed))
    print(f"Previews that listed an order: {impact_counts}")
    assert kinds <= (+impact_counts).keys()
