"""The locking rules: a read waits neither for a reload nor for a commit."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from canship.core.store import promises
from canship.server.promises import ledger as ledger_module

TIMEOUT_SECONDS = 60


@pytest.mark.parametrize(
    ("module", "function_name", "expected_atp"),
    [(ledger_module, "read_planning_update", 10), (promises, "save_promises", 3)],
    ids=["reload", "commit"],
)
def test_read_proceeds_during_store_access(
    create_plant, monkeypatch, module, function_name, expected_atp
):
    plant, original, observed = (
        create_plant(stock="sku,on_hand; A,10"),
        getattr(module, function_name),
        [],
    )

    def read_atp():
        with plant.ledger.begin_read() as cache:
            site = cache.state.sites["MAIN"]
            return cache.state.get_position(site, "A").projected_balance.get_atp(site.today)

    def read_then_call(*arguments):
        observed.append(executor.submit(read_atp).result(TIMEOUT_SECONDS))
        return original(*arguments)

    with plant.store.begin_write() as transaction:
        transaction.record_change("stock")
    with ThreadPoolExecutor(1) as executor:
        monkeypatch.setattr(module, function_name, read_then_call)
        plant.hold_order("A=7")
    assert observed[-1] == expected_atp
