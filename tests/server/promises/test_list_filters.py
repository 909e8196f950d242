import pytest

from canship.core.errors import InvalidInputError
from tests.support.plant import format_test_day


def list_references(plant, **filters):
    """Read pages of one promise, and verify the total."""
    promises = plant.list_all_pages("List", "promises", page_size=1, **filters)
    assert plant.call_rpc("List", include_total=True, **filters).total_count == len(promises)
    return [promise.status.reference for promise in promises]


def test_filters_by_sku_work_center_supply_order_and_ship_date(create_plant):
    stock, receipts = "sku,on_hand; B,9", "sku,quantity,due_on,supply_order_id; A,4,@5,PO1"
    plant = create_plant(
        items="sku,procurement,lead_time_days; P,make,1",
        bom="parent_sku,component_sku,quantity; P,A,1",
        routings="sku,step,work_center,run_minutes; P,1,M,1",
        work_centers="work_center,minutes_per_day; M,480",
        stock=stock,
        receipts=receipts,
    )
    made_id = plant.confirm_promise("P=2", reference="made")
    plant.confirm_promise("A=2", "B=1", reference="both")
    plant.confirm_promise("B=1", reference="stock")
    plant.call_rpc("Release", promise_id=plant.confirm_promise("B=1"))
    first, fifth = format_test_day(1), format_test_day(5)
    assert list_references(plant, to_ship_date=first) == ["stock", "both"]
    assert list_references(plant, from_ship_date=fifth, to_ship_date=fifth) == ["both"]
    assert list_references(plant, sku="B", from_ship_date=fifth) == []
    for filters, count in (
        ({"work_center": "M"}, 1),
        ({"promise_id": made_id}, 1),
        ({"sku": "A"}, 0),
    ):
        assert plant.call_rpc("ListPlannedOrders", **filters).total_count == count
    assert list_references(plant, work_center="M") == ["made"]
    for _ in ("with the receipt", "without it"):
        assert list_references(plant, sku="A") == ["both", "made"]
        assert list_references(plant, supply_order_id="PO1") == ["both", "made"]
        plant.put_supply(stock=stock)
    assert list_references(plant, sku="B", filter="PROMISE_FILTER_AT_RISK") == ["both"]
    with pytest.raises(InvalidInputError, match="only held and confirmed"):
        list_references(plant, sku="B", state="PROMISE_STATE_RELEASED")


def test_search_ignores_case_in_any_script_and_has_no_wildcards(create_plant, store_url):
    plant = create_plant(
        {"store_url": store_url},
        customers="customer_id,name; C1,MÜLLER Straßenbau; C2,Οδός AG",
        stock="sku,on_hand; A,9",
    )
    promise_id = plant.confirm_promise("A=1", reference="SO-4711", customer_id="C1")
    plant.confirm_promise("A=1", reference="äb_9%", customer_id="C2")
    expected = {
        "SO-4711": ["so-47", " 711 ", "müller", "STRASSE", "straße", "c1", promise_id[:9].lower()],
        "äb_9%": ["ÄB", "_", "%", "ΟΔΌΣ", "οδός"],
    }
    for filters in ({}, {"sku": "A"}):
        for reference, texts in expected.items():
            for text in texts:
                assert list_references(plant, search=text, **filters) == [reference], text
        assert list_references(plant, search="S_-", **filters) == []


def test_search_finds_long_and_irregular_names(create_plant, store_url):
    cyrillic = "".join(map(chr, range(0x410, 0x430)))
    ideographs = "".join(map(chr, range(0x4E00, 0x4EC8)))
    texts_by_name = {
        cyrillic: [cyrillic.lower()],
        cyrillic[:-1] + "Ё": [cyrillic.lower()[:-1] + "ё"],
        ideographs: [],
        "İnci ILIK": ["inci", "İNCİ", "\u0131l\u0131k"],
        "\xb5Tech a/b": ["\u039cTECH", "A/B"],
        "\ufb01ne \u01c5": [],  # A ligature and a title-case digraph.
    }
    rows = "; ".join(f"K{index},{name}" for index, name in enumerate(texts_by_name))
    plant = create_plant(
        {"store_url": store_url}, customers=f"customer_id,name; {rows}", stock="sku,on_hand; A,9"
    )
    for index in range(len(texts_by_name)):
        plant.confirm_promise("A=1", reference=f"SO{index}", customer_id=f"K{index}")
    for index, (name, texts) in enumerate(texts_by_name.items()):
        for text in (name, *texts):
            assert list_references(plant, search=text) == [f"SO{index}"], text


def test_total_counts_expired_hold_before_that_is_stored(create_plant):
    plant = create_plant(stock="sku,on_hand; A,9")
    for seconds in (60, 600, 600):
        plant.hold_order("A=1", hold_seconds=seconds)
    plant.advance_clock(seconds=61)
    assert len(list_references(plant, state="PROMISE_STATE_HELD")) == 2
    assert len(list_references(plant, state="PROMISE_STATE_EXPIRED")) == 1
