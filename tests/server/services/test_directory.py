import asyncio

import pytest

from canship.core.settings import Settings
from canship.core.store import Store
from canship.core.tables import ITEMS
from canship.server.recommendation.search_index import SearchIndex
from canship.server.services.directory import DirectoryService
from canship.server.transport.access import describe_caller
from canship.v1 import directory_pb2 as api
from tests.support.homes import NOW, import_tables


@pytest.fixture(scope="module")
def list_items(tmp_path_factory):
    settings = Settings(home=tmp_path_factory.mktemp("home"), now=NOW)
    import_tables(
        settings,
        items="sku,name,unit,price\nKIT-1,Kit for PMP-1,pc,\nPMP-1,Pump,pc,10.5\nPMP-10,Big,pc,20",
        units="sku,unit,base_quantity\nPMP-1,box,4",
        orders="""
            order_id,customer_id,sku,quantity,ordered_at,unit_price,unit
            1,C1,PMP-1,1,2026-02-02,9,
            2,C1,PMP-1,1,2026-02-09,34,box
        """,
    )
    with Store(settings) as store:
        service = DirectoryService(store, settings.clock, True, describe_caller)
        yield lambda **fields: asyncio.run(service.ListItems(api.ListItemsRequest(**fields)))


def test_equal_sku_in_any_case_comes_first_and_pages_once(list_items):
    skus, token = [], ""
    for _ in range(3):
        page = list_items(query="pmp-1", page_size=1, page_token=token)
        skus, token = [*skus, page.items[0].sku], page.next_page_token
    assert (skus, token) == (["PMP-1", "KIT-1", "PMP-10"], "")


def test_skus_match_in_any_case_only_on_request(list_items):
    assert not list_items(skus=["pmp-1"]).items
    assert [item.sku for item in list_items(skus=["pmp-1"], ignore_case=True).items] == ["PMP-1"]


def test_items_have_units_and_last_price_per_base_unit(list_items):
    assert [item.unit_price for item in list_items().items] == ["", "10.5", "20"]
    items = list_items(customer_id="C1").items
    assert [item.unit_price for item in items] == ["", "8.5", "20"]
    assert [(each.unit, each.base_quantity) for each in items[1].units] == [("box", "4")]


def test_sku_that_only_history_names_is_found_after_first_search(tmp_path):
    settings = Settings(home=tmp_path, now=NOW)
    import_tables(settings, items="sku\nA\nB")
    with Store(settings) as store:
        index = SearchIndex(store, ITEMS)
        for number, (sku, expected) in enumerate([("A", "AB"), ("B", "AB"), ("C", "ABC")]):
            header = "order_id,customer_id,sku,quantity,ordered_at"
            import_tables(settings, orders=f"{header}\n{number},C1,{sku},1,2026-02-02")
            assert "".join(index.search_rows("", (), None)["sku"]) == expected
