import re

import pytest

from tests.support.commands import invoke_canship
from tests.support.supply_feeds import apply_snapshot, make_instant
from tests.support.tables import put_tables

RECEIPTS = "sku,quantity,due_on,supply_order_id\nA,5,2027-03-{},PO1\n"


@pytest.fixture
def cli(store, tmp_path):
    """Has one confirmed order, SO1, which takes the only receipt."""
    put_tables(store, items="sku,procurement,lead_time_days\nA,buy,9")
    apply_snapshot(store, make_instant(8), stock="sku,on_hand", receipts=RECEIPTS.format("03"))

    def run_command(*arguments, status=0):
        now = make_instant(9).isoformat()
        result = invoke_canship(tmp_path, "--now", now, *arguments, status=status)
        return re.sub(r"P[0-9A-F]{18}", "P", result.stdout + result.stderr)

    held = invoke_canship(
        tmp_path, "--now", make_instant(9).isoformat(), "promise", "A=5", "--hold"
    )
    run_command.promise_id = re.search(r"Promise (\w+)", held.stdout)[1]
    run_command("confirm", run_command.promise_id, "--reference", "SO1")
    return run_command


def test_preemption_is_previewed_and_then_held(cli):
    order = ("promise", "A=2", "--priority", "1")
    preview = cli(*order, "--preempt")
    assert "With preemption:\n2 A\n  2 ship 2027-03-03" in preview
    assert "Delayed: P: confirmed, order SO1\n  2 of SKU 'A'" in preview
    assert "without --hold first" in cli(*order, "--preempt", "--hold", status=1)
    assert "with --preempt." in cli(*order, "--hold", "--preemption", "0", status=1)
    held = cli(*order, *re.search(r"add (--hold .*)", preview)[1].split())
    assert "Orders delayed: 1. Improved: 0. At risk: 1, from 0." in held
    assert "On time. Before: 2 A by 2027-03-10." in cli("amend", cli.promise_id, "--priority", "2")


def test_dry_run_and_simulate_predict_the_import(cli, store, tmp_path):
    def read_revision():
        with store.begin_read() as transaction:
            return transaction.read_changes(None).revision

    (tmp_path / "receipts.csv").write_text(RECEIPTS.format("08"))
    command, revision = ("import", tmp_path / "receipts.csv", "--keep", "stock"), read_revision()
    predictions = [cli(*command, "--dry-run"), cli("simulate", "--delay", "PO1=5")]
    assert read_revision() == revision
    cli(*command)
    (risk,) = re.findall(r"At risk: (.*)", cli("promises", "--supply-order", "PO1"))
    assert "projected for 2027-03-08" in risk
    assert all(f"Delayed: P: confirmed, order SO1\n  {risk}\n" in text for text in predictions)
    # No process has planned this import yet, and the dry run does not attribute it to its file.
    (tmp_path / "items.csv").write_text("sku,lead_time_days\nA,1")
    cli("import", tmp_path / "items.csv")
    assert "Orders delayed: 0. Improved: 0. At risk: 0, from 0." in cli(*command, "--dry-run")
    assert "ORDER=DAYS" in cli("simulate", "--delay", "PO1", status=1)


def test_delivery_performance_and_export_show_a_closed_order(cli, store):
    assert "No closed order" in cli("delivery-performance")
    closed = "reference,outcome,shipped_on\nSO1,shipped,2027-03-05"
    tables = {"stock": "sku,on_hand", "receipts": "sku,quantity,due_on", "closed_promises": closed}
    apply_snapshot(store, make_instant(9), **tables)
    _, row, _ = cli("delivery-performance", "--by", "cause").splitlines()
    assert row.split() == ["overdue", "1", "0.0%", "0.0%", "100.0%", "1", "2.0", "0"]
    assert "It shipped on 2027-03-05. It shipped late" in cli("promises", cli.promise_id)
    assert ",shipped,2027-03-05,,A,,2027-03-03,5,2027-03-03," in cli("export", "promises")
    assert cli("export", "planned_orders").startswith("kind,sku,site,quantity")
