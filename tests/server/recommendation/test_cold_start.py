"""Routing of a new customer, from no history to the main model, over gRPC."""

from datetime import timedelta

import pytest
from typer.testing import CliRunner

from canship.cli.main import app
from canship.core.settings import Settings
from canship.core.store import Store
from canship.trainer.pipeline import train_and_publish
from canship.v1 import recommendation_pb2 as pb
from tests.support.gateway import RpcStubs, serve_in_thread
from tests.support.histories import KITS, PARTS, START, build_kit_orders, get_kit_skus, get_part_sku
from tests.support.homes import NOW, import_tables
from tests.support.tables import put_tables
from tests.support.triton import start_triton

SOLD_OUT = get_part_sku(4, 5)
# Each SKU's buyers: customer ids whose letters are their segment and region.
BUYERS = {
    "A": ["zz1", "zz2", "zz3", "zz4"],
    "B": ["sn1", "sn2"],
    "C": ["sw1", "sw2", "sn1"],
    "D": ["tn1", "tn2", "tn3"],
    "E": ["sn2"],
}


def get_skus(reply):
    return [line.sku for line in reply.items]


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    """The stubs and address of a gateway that scores on a real Triton."""
    home = tmp_path_factory.mktemp("home")
    now = f"{START + timedelta(40)}T08:00:00Z"
    settings = Settings(home=home, now=now, cold_start="mcsr", max_epochs=1)
    with Store(settings) as store:
        put_tables(store, orders=build_kit_orders())
    parts = [get_part_sku(kit, number) for kit in range(KITS) for number in range(PARTS)]
    stock = "".join(f"\n{sku},{0 if sku == SOLD_OUT else 100}" for sku in parts)
    import_tables(settings, stock=f"sku,on_hand{stock}")
    assert train_and_publish(settings, force=True).is_live
    with (
        start_triton(home) as triton,
        serve_in_thread(settings.model_copy(update={"triton": triton})) as address,
        RpcStubs(address) as api,
    ):
        yield api, address


def record_views(api, customer_id, viewed):
    api.RecordEvents(
        events=[{"customer_id": customer_id, "sku": sku, "kind": "view"} for sku in viewed]
    )


def test_events_change_next_reply_of_their_customer_only(gateway):
    api, _ = gateway
    record_views(api, "other", get_kit_skus("C5")[:3])
    others = [api.Recommend(customer_id=id_).items for id_ in ("other", "C1")]
    before = api.Recommend(customer_id="new", k=PARTS)
    assert before.answered_by == pb.ANSWERED_BY_COUNTS
    assert pb.FALLBACK_UNKNOWN_CUSTOMER in before.fallbacks

    kit = get_kit_skus("C2")
    record_views(api, "new", kit[:3])
    after = api.Recommend(customer_id="new", k=PARTS)
    assert (after.answered_by, after.fallbacks) == (pb.ANSWERED_BY_COLD_START, [])
    assert set(get_skus(after)) == set(kit) != set(get_skus(before))
    for line in after.items:
        assert line.reason.code == ("looked_at" if line.sku in kit[:3] else "ordered_with")
        assert line.promise.schedule and float(line.quantity) > 0
    assert others == [api.Recommend(customer_id=id_).items for id_ in ("other", "C1")]


def test_cold_start_reply_applies_filters_and_availability(gateway):
    api, _ = gateway
    kit = get_kit_skus("C4")
    lines = [{"sku": kit[0], "quantity": "7"}]
    api.RecordOrders(orders=[{"order_id": "first", "customer_id": "buyer", "lines": lines}])
    default, new, restricted = replies = [
        api.Recommend(customer_id="buyer", **fields)
        for fields in (
            {"k": 5},
            {"k": 3, "only_new": True, "excluded_skus": [kit[1]]},
            {"candidate_skus": [get_part_sku(0, 0), kit[2], SOLD_OUT]},
        )
    ]
    assert {reply.answered_by for reply in replies} == {pb.ANSWERED_BY_COLD_START}
    assert set(get_skus(default)) == set(kit) - {SOLD_OUT}
    assert default.items[get_skus(default).index(kit[0])].quantity == "7"
    assert set(get_skus(new)) == set(kit[2:5]) and get_skus(restricted) == [
        kit[2],
        get_part_sku(0, 0),
    ]


def test_customer_routes_to_main_model_at_sixth_line(gateway):
    api, address = gateway
    sources = []
    for sku in get_kit_skus("C3"):
        lines = [{"sku": sku, "quantity": "1"}]
        api.RecordOrders(orders=[{"order_id": sku, "customer_id": "growing", "lines": lines}])
        sources.append(api.Recommend(customer_id="growing").answered_by)
    assert sources == [pb.ANSWERED_BY_COLD_START] * 5 + [pb.ANSWERED_BY_MAIN_MODEL]
    result = CliRunner().invoke(app, ["recommend", "growing", "--server", address])
    assert "Answered by the main model of version 1." in result.stderr


def test_basket_of_unmapped_skus_falls_back_to_counts(gateway):
    api, _ = gateway
    lines = [{"sku": "launched since", "quantity": "1"}]
    api.RecordOrders(orders=[{"order_id": "launch", "customer_id": "C7", "lines": lines}])
    unknown, known = (
        api.Recommend(customer_id="stranger", order_lines=[{"sku": sku}])
        for sku in (lines[0]["sku"], get_part_sku(0, 0))
    )
    assert (unknown.answered_by, unknown.unknown_skus) == (pb.ANSWERED_BY_COUNTS, [])
    assert known.answered_by == pb.ANSWERED_BY_MAIN_MODEL


def test_customer_without_history_gets_segment_and_region_popularity(tmp_path):
    settings = Settings(home=tmp_path, now=NOW)
    lines = [f"{id_},{id_},{sku},1,2026-02-20" for sku, ids in BUYERS.items() for id_ in ids]
    known = sorted({id_ for ids in BUYERS.values() for id_ in ids if id_[0] != "z"})
    import_tables(
        settings,
        orders="\n".join(["order_id,customer_id,sku,quantity,ordered_at", *lines]),
        customers="\n".join(
            ["customer_id,segment,region", "both,s,n", "segment,s,", "apart,x,y"]
            + [f"{id_},{id_[0]},{id_[1]}" for id_ in known]
        ),
    )
    with serve_in_thread(settings) as address, RpcStubs(address) as api:

        def get_ranking(customer_id, **fields):
            reply = api.Recommend(customer_id=customer_id, **fields)
            return "".join(get_skus(reply)), reply.answered_by

        # E has one buyer in their group, which does not make it popular there.
        assert get_ranking("both") == ("BCDAE", pb.ANSWERED_BY_PEERS)
        assert get_ranking("segment") == ("CBADE", pb.ANSWERED_BY_PEERS)
        assert get_ranking("both", candidate_skus=["A", "D"]) == ("DA", pb.ANSWERED_BY_PEERS)
        assert get_ranking("apart") == get_ranking("nobody") == ("ACDBE", pb.ANSWERED_BY_COUNTS)
        columns, rows = ["customer_id", "region"], [{"cells": ["nobody", "n"]}]
        api.PutMasterData(tables=[{"table": "customers", "columns": columns, "rows": rows}])
        assert get_ranking("nobody") == ("DBACE", pb.ANSWERED_BY_PEERS)
