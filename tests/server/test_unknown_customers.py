"""A block for a segment or region applies to every customer who may be in it."""

import pytest

from canship.core.settings import Settings
from tests.support.commands import invoke_canship
from tests.support.gateway import RpcStubs, serve_in_thread
from tests.support.supply_feeds import apply_snapshot, make_instant
from tests.support.tables import put_tables

SKUS = ["BY_CUSTOMER", "BY_REGION", "BY_SEGMENT"]
WARNING = "is not in the customers table, so"


@pytest.fixture
def settings(store, tmp_path):
    put_tables(
        store,
        items="\n".join(["sku", *SKUS]),
        customers="customer_id,segment,region\nFULL,OEM,north\nNO_REGION,OEM,\nNO_SEGMENT,,north",
        restrictions="sku,kind,customer_id,segment,region\nBY_CUSTOMER,blocked_for,OTHER,,\n"
        "BY_REGION,blocked_for,,,south\nBY_SEGMENT,blocked_for,,retail,",
    )
    apply_snapshot(
        store, make_instant(8), stock="sku,on_hand\n" + "\n".join(f"{sku},99" for sku in SKUS)
    )
    return Settings(home=tmp_path, now=make_instant(9))


@pytest.mark.parametrize(
    ("customer_id", "expected_skus", "is_unknown", "cause"),
    [
        ("FULL", SKUS, False, ""),
        ("NO_REGION", ["BY_CUSTOMER", "BY_SEGMENT"], False, "'NO_REGION' has no region"),
        ("NO_SEGMENT", ["BY_CUSTOMER", "BY_REGION"], False, "'NO_SEGMENT' has no segment"),
        ("full", ["BY_CUSTOMER"], True, "'full' is not in the customers table"),
        ("", ["BY_CUSTOMER"], True, "customer_id is not set"),
    ],
)
def test_promises_and_recommendations_withhold_same_skus(
    settings, customer_id, expected_skus, is_unknown, cause
):
    lines = [{"sku": sku, "quantity": "1"} for sku in SKUS]
    with serve_in_thread(settings) as address, RpcStubs(address) as api:
        checked = api.Check(customer_id=customer_id, lines=lines)
        held = api.Hold(customer_id=customer_id, lines=lines)
        amended = api.Amend(promise_id=held.promise_id, lines=lines)
        recommended = api.Recommend(customer_id=customer_id, candidate_skus=SKUS)
    for reply in (checked, held, amended):
        assert [line.sku for line in reply.lines if line.schedule] == expected_skus
        assert all(cause in line.constraint.message for line in reply.lines if not line.schedule)
        assert reply.customer_unknown == is_unknown
    assert sorted(item.sku for item in recommended.items) == expected_skus
    assert recommended.customer_unknown == is_unknown


def test_similar_items_report_unknown_customer(new_trained_plant):
    with serve_in_thread(new_trained_plant()) as address, RpcStubs(address) as api:
        assert api.ListSimilarItems(sku="STR-101", customer_id="c1001").customer_unknown
        assert not api.ListSimilarItems(sku="STR-101", customer_id="C1001 ").customer_unknown


@pytest.mark.parametrize("arguments", [("promise", "BY_CUSTOMER=1", "--customer"), ("recommend",)])
def test_commands_report_customer_missing_from_customers_table(settings, arguments):
    assert f"'full' {WARNING}" in invoke_canship(settings.home, *arguments, "full").stderr
    assert WARNING not in invoke_canship(settings.home, *arguments, "FULL").stderr


def test_recommend_without_customers_table_warns_only_with_restrictions(store, tmp_path):
    header = "order_id,customer_id,sku,quantity,ordered_at"
    put_tables(store, orders=f"{header}\n1,C1,A,1,2026-01-05 09:00:00")
    assert WARNING not in invoke_canship(tmp_path, "recommend", "C1").stderr
    put_tables(store, restrictions="sku,kind,segment\nA,blocked_for,retail")
    assert WARNING in invoke_canship(tmp_path, "recommend", "C1").stderr
