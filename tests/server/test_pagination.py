"""A row inserted between two pages causes no duplicate and no gap."""

import pytest
from grpc import StatusCode

from canship.core.settings import Settings
from tests.support.gateway import RpcStubs, get_status_code, serve_in_thread
from tests.support.homes import NOW, import_tables
from tests.support.supply_feeds import build_table_rows

PAGINATED_METHODS = (
    "ListCustomers",
    "ListItems",
    "ListPurchases",
    "ListWorkCenterLoad",
    "ListPlannedOrders",
)


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    settings = Settings(home=tmp_path_factory.mktemp("home"), now=NOW)
    lines = [f"{day},B,{sku},1,2026-02-0{day}" for day in (1, 2, 3) for sku in "DCB"[:day]]
    import_tables(
        settings,
        orders="\n".join(["order_id,customer_id,sku,quantity,ordered_at", *lines]),
        customers="customer_id,name\nC,\nD,\nE1,Seal\nX2,Seal\nSeal,\nx3,Seal",
        work_centers="work_center,minutes_per_day\nD,1\nB,1\nC,1",
    )
    with serve_in_thread(settings) as address, RpcStubs(address) as api:
        yield api


def iter_ids(call, field, key, **fields):
    token = ""
    for _ in range(20):
        page = call(page_size=1, page_token=token, **fields)
        yield from (getattr(row, key) for row in getattr(page, field))
        if not (token := page.next_page_token):
            return


@pytest.mark.parametrize(
    ("name", "table", "key", "new_row"),
    [
        ("ListCustomers", "customers", "customer_id", "customer_id\nA"),
        ("ListItems", "items", "sku", "sku\nA"),
        ("ListWorkCenterLoad", "work_centers", "work_center", "work_center,minutes_per_day\nA,1"),
    ],
)
def test_row_inserted_between_pages_causes_no_duplicate(api, name, table, key, new_row):
    ids = iter_ids(getattr(api, name), table, key)
    assert next(ids) == "B"
    api.PutMasterData(tables=[build_table_rows(table, new_row)])
    assert list(ids)[:2] == ["C", "D"]
    assert next(iter_ids(getattr(api, name), table, key)) == "A"


@pytest.mark.parametrize(("query", "ids"), [("Seal", "Seal E1 X2 x3"), ("x", "X2 x3")])
def test_search_pages_continue_after_exact_match(api, query, ids):
    assert [*iter_ids(api.ListCustomers, "customers", "customer_id", query=query)] == ids.split()


def test_purchases_are_sorted_by_order_count(api):
    assert "".join(iter_ids(api.ListPurchases, "purchases", "sku", customer_id="B")) == "DCB"


@pytest.mark.parametrize("token", ["x", "-1", "9" * 30, "[{}]", "[" * 100_000], ids=range(5))
def test_invalid_page_token_is_rejected(api, token):
    for name in ("List", *PAGINATED_METHODS):
        assert get_status_code(getattr(api, name), page_token=token) == StatusCode.INVALID_ARGUMENT
