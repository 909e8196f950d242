import pytest

from canship.core.errors import InvalidInputError
from canship.v1 import promise_pb2 as api

TEN_IN_STOCK = "sku,on_hand; A,10"


def test_list_paginates_and_filters(create_plant):
    plant = create_plant(stock=TEN_IN_STOCK)
    expired_id = plant.hold_order("A=1", hold_seconds=1).promise_id
    held = [plant.hold_order("A=1", customer_id=f"C{n % 2}").promise_id for n in range(4)]
    plant.advance_clock(seconds=1)

    def list_ids(**fields):
        return [
            p.promise_id for p in plant.list_all_pages("List", "promises", page_size=2, **fields)
        ]

    assert list_ids() == [*held[::-1], expired_id]
    assert list_ids(state=api.PROMISE_STATE_HELD) == held[::-1]
    assert list_ids(state=api.PROMISE_STATE_EXPIRED) == [expired_id]
    assert list_ids(customer_id="C1") == [held[3], held[1]]
    with pytest.raises(InvalidInputError, match="page_token"):
        plant.call_rpc("List", page_token="x")


@pytest.mark.parametrize(
    ("name", "field", "options"),
    [
        ("ListPlannedOrders", "orders", {}),
        ("List", "promises", {"filter": "PROMISE_FILTER_NOT_TAKEN_OVER"}),
        ("List", "promises", {"filter": "PROMISE_FILTER_AT_RISK"}),
    ],
)
def test_pagination_skips_no_row_after_deletion(create_plant, name, field, options):
    plant = create_plant(items="sku,procurement,lead_time_days;A,buy,2", stock="sku,on_hand;A,0")
    promise_ids = {plant.confirm_promise("A=1") for _ in range(3)}
    plant.advance_clock(days=1)  # The purchases are not placed, so all are at risk.
    first = plant.call_rpc(name, page_size=1, **options)
    (first_id,) = (row.promise_id for row in getattr(first, field))
    plant.call_rpc("Release", promise_id=first_id)
    second = plant.call_rpc(name, page_token=first.next_page_token, **options)
    assert {row.promise_id for row in getattr(second, field)} == promise_ids - {first_id}
