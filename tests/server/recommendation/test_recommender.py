"""Line selection over gRPC. With no model, the ranking is by counts and is deterministic."""

from contextlib import contextmanager

import pytest
from grpc import StatusCode

from canship.core.settings import Settings
from canship.v1 import recommendation_pb2 as pb
from tests.support.gateway import RpcStubs, get_status_code, serve_in_thread
from tests.support.homes import NOW, import_tables

SKUS = "ABCDEFGHIJ"  # Best seller first.
ORDERS = "\n".join(
    [
        "order_id,customer_id,sku,quantity,ordered_at",
        *(
            f"{sku}{order},other,{sku},5,2026-02-{order + 10}"
            for rank, sku in enumerate(SKUS)
            for order in range(12 - rank)
        ),
        "own,regular,J,7,2026-02-01",
    ]
)
ITEMS = "sku,name,category\n" + "\n".join(
    f"{sku},Item {sku},{'seals' if sku in 'ABCH' else 'pumps'}" for sku in SKUS
)


def format_stock(**on_hand):
    return "sku,on_hand\n" + "\n".join(
        f"{sku},{on_hand.get(sku, 100)}" for sku in {*SKUS, *on_hand}
    )


@contextmanager
def start_gateway(home, settings=None, **tables):
    settings = Settings(home=home, now=NOW, **(settings or {}))
    import_tables(settings, **{"orders": ORDERS, "items": ITEMS, **tables})
    with serve_in_thread(settings) as address, RpcStubs(address) as api:
        yield api


def get_skus(reply):
    return "".join(line.sku for line in reply.items)


def put_rows(api, table, columns, *rows):
    rows = [{"cells": row.split(",")} for row in rows]
    api.PutMasterData(tables=[{"table": table, "columns": columns.split(","), "rows": rows}])


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with start_gateway(tmp_path_factory.mktemp("home")) as api:
        yield api


def test_without_model_own_purchases_rank_first_and_fallback_is_reported(api):
    reply = api.Recommend(customer_id="regular", k=3)
    assert [(line.sku, line.quantity) for line in reply.items] == [
        ("J", "7"),
        ("A", "5"),
        ("B", "5"),
    ]
    assert [line.reason.code for line in reply.items] == ["ordered_before", "popular", "popular"]
    assert (reply.model_version, reply.fallbacks) == (0, [pb.FALLBACK_NO_MODEL])


def test_without_supply_data_lines_have_no_schedule(api):
    reply = api.Recommend(customer_id="nobody")
    assert get_skus(reply) == SKUS
    assert pb.FALLBACK_UNKNOWN_CUSTOMER in reply.fallbacks
    assert all(line.promise.supply_unknown and not line.promise.schedule for line in reply.items)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"only_new": True}, "ABCDEFGHI"),
        ({"categories": ["seals"]}, "ABCH"),
        ({"excluded_skus": ["J", "B", "no such"], "k": 2}, "AC"),
        ({"candidate_skus": ["F", "J", "no such", "C", "F"]}, "JCF"),
        ({"max_per_category": 2}, "JABD"),
        ({"order_lines": [{"sku": "A"}, {"sku": "no such"}], "k": 2}, "JB"),
    ],
)
def test_request_filters_restrict_lines(api, fields, expected):
    assert get_skus(api.Recommend(customer_id="regular", **fields)) == expected


def test_reply_lists_unknown_skus(api):
    reply = api.Recommend(order_lines=[{"sku": "a"}], candidate_skus=["B", "b"])
    assert reply.unknown_skus == ["a", "b"]


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"k": 0}, StatusCode.INVALID_ARGUMENT),
        ({"k": 101}, StatusCode.INVALID_ARGUMENT),
        ({"requested_date": "tomorrow"}, StatusCode.INVALID_ARGUMENT),
        ({"order_lines": [{"sku": "A", "quantity": "NaN"}]}, StatusCode.INVALID_ARGUMENT),
        ({"candidate_skus": ["A"] * 501}, StatusCode.INVALID_ARGUMENT),
        ({"categories": ["Seals"]}, StatusCode.NOT_FOUND),
    ],
)
def test_invalid_request_fails_only_its_batch_entry(api, fields, status):
    assert get_status_code(api.Recommend, **fields) == status
    valid, invalid = api.BatchRecommend(
        requests=[{"customer_id": "regular", "k": 1}, fields]
    ).results
    assert get_skus(valid.recommendation) == "J"
    assert invalid.WhichOneof("outcome") == "error"


def test_similar_items_require_model_and_known_sku(api):
    assert get_status_code(api.ListSimilarItems, sku="A") == StatusCode.FAILED_PRECONDITION
    assert get_status_code(api.ListSimilarItems, sku="a") == StatusCode.NOT_FOUND


def test_out_of_stock_lines_are_skipped_and_short_lines_reduced(tmp_path):
    with start_gateway(tmp_path, stock=format_stock(A=0, B=0, C=2)) as api:
        lines = api.Recommend(k=3).items
    assert [(line.sku, line.quantity) for line in lines] == [("C", "2"), ("D", "5"), ("E", "5")]
    assert {line.promise.schedule[0].ship_date for line in lines} == {"2026-03-02"}


def test_blocked_sku_is_excluded_from_next_reply(tmp_path):
    with start_gateway(tmp_path) as api:
        assert get_skus(api.Recommend(customer_id="regular", k=2)) == "JA"
        put_rows(api, "restrictions", "sku,kind,customer_id", "J,blocked_for,regular")
        put_rows(api, "items", "sku,sellable", "A,false")
        assert get_skus(api.Recommend(customer_id="regular", k=2)) == "BC"
        assert get_skus(api.Recommend(customer_id="regular", candidate_skus=["J", "A"])) == ""


def test_last_component_is_reserved_once_with_order_lines_first(tmp_path):
    with start_gateway(
        tmp_path,
        items="sku,procurement,lead_time_days,sellable\nA,make,1,\nB,make,1,\nZ,,,false",
        bom="parent_sku,component_sku,quantity\nA,Z,1\nB,Z,1",
        stock=format_stock(A=0, B=0, Z=1),
    ) as api:
        assert get_skus(api.Recommend(k=2)) == "AC"
        assert get_skus(api.Recommend(k=2, order_lines=[{"sku": "B", "quantity": "1"}])) == "CD"


def test_successor_inherits_history_immediately(tmp_path):
    with start_gateway(tmp_path) as api:
        put_rows(api, "items", "sku,name", "K,Item K")
        put_rows(api, "substitutes", "sku,substitute_sku,kind", "J,K,supersedes")
        first = api.Recommend(customer_id="regular").items[0]
        assert (first.sku, first.quantity, first.replaces_sku) == ("K", "7", "J")
        assert get_skus(api.Recommend(customer_id="regular", only_new=True)) == "ABCDEFGHI"
        for candidate in ("K", "J"):
            lines = api.Recommend(customer_id="regular", candidate_skus=["A", candidate]).items
            assert [(line.sku, line.quantity) for line in lines] == [("K", "7"), ("A", "5")]
        put_rows(api, "items", "sku,category", "K,valves")
        (only_line,) = api.Recommend(customer_id="regular", categories=["valves"]).items
        assert (only_line.sku, only_line.quantity) == ("K", "7")
        assert "K" not in get_skus(api.Recommend(customer_id="regular", categories=["pumps"]))


def test_quantities_round_to_packs_and_non_stocked_items_are_excluded(tmp_path):
    items = "sku,pack_size,stocked\nA,12,\nB,,false\nC,2.5,"
    with start_gateway(tmp_path, items=items, stock=format_stock()) as api:
        lines = api.Recommend(k=2).items
    assert [(line.sku, line.quantity) for line in lines] == [("A", "12"), ("C", "5")]


def test_new_order_affects_next_reply(tmp_path):
    with start_gateway(tmp_path) as api:
        lines = [{"sku": "brand new", "quantity": "0.25"}]
        api.RecordOrders(orders=[{"order_id": "n", "customer_id": "first", "lines": lines}])
        reply = api.Recommend(customer_id="first")
        assert (reply.items[0].sku, reply.items[0].quantity) == ("brand new", "0.25")
        assert pb.FALLBACK_UNKNOWN_CUSTOMER not in reply.fallbacks
        assert "brand new" not in get_skus(api.Recommend(customer_id="first", only_new=True, k=20))
        api.RecordOrders(
            orders=[{"order_id": "m", "customer_id": "first", "lines": [{**lines[0], "sku": "Z"}]}]
        )
        assert not api.Recommend(order_lines=[{"sku": "Z"}]).unknown_skus


def test_empty_store_returns_empty_reply(tmp_path):
    with serve_in_thread(Settings(home=tmp_path)) as address, RpcStubs(address) as api:
        assert get_skus(api.Recommend(customer_id="anyone")) == ""
        assert not api.ListCustomers().customers


def test_directory_searches_and_paginates(api):
    assert [item.sku for item in api.ListItems(query="ITEM c").items] == ["C"]
    assert [item.sku for item in api.ListItems(query="I").items][:2] == ["I", "A"]
    assert not api.ListItems(query=".*").items
    first = api.ListCustomers(page_size=1)
    second = api.ListCustomers(page_size=1, page_token=first.next_page_token)
    assert [entry.customer_id for entry in (*first.customers, *second.customers)] == [
        "other",
        "regular",
    ]
    assert not second.next_page_token
    (purchase,) = api.ListPurchases(customer_id="regular").purchases
    assert (purchase.name, purchase.usual_quantity, purchase.last_ordered_on) == (
        "Item J",
        "7",
        "2026-02-01",
    )


def test_price_is_customers_last_per_base_unit_or_else_list_price(tmp_path):
    orders = """order_id,customer_id,sku,quantity,ordered_at,unit_price,unit
        3,regular,A,2,2026-02-02 15:00:00,30.6,box
        4,regular,A,12,2026-02-02 09:00:00,4,
        5,regular,A,36,2026-02-03,0,
        6,other,B,3,2026-02-03,99,
        7,other,C,1,2026-02-03,99,""".replace("        ", "")
    items, units = "sku,price\nA,5\nB,1234567.89\nC,", "sku,unit,base_quantity\nA,box,12"
    with start_gateway(tmp_path, orders=orders, items=items, units=units) as api:
        lines = api.Recommend(customer_id="regular").items
        assert [(line.sku, line.quantity, line.unit_price, line.value) for line in lines] == [
            ("A", "36", "2.55", "91.8"),
            ("B", "3", "1234567.89", "3703703.67"),
            ("C", "1", "", ""),
        ]
        assert not any(line.HasField("probability") or line.quantity_low for line in lines)
        put_rows(api, "items", "sku,price", "B,7")
        assert api.Recommend(customer_id="regular").items[1].unit_price == "7"
