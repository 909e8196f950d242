import pytest

from canship.core.features.sales import add_values, read_item_prices, read_sales
from canship.core.features.stopped_items import find_stopped_items
from tests.support.sales import FIRST_DAY, build_valued_sales
from tests.support.tables import put_tables


def test_sales_are_net_in_base_units_and_valued_at_line_or_item_price(store):
    put_tables(
        store,
        items="sku,price\nA,100\nB,7\nC,",
        units="sku,unit,base_quantity\nA,box,10",
        orders="""
            order_id,customer_id,sku,quantity,ordered_at,unit,unit_price,site,status
            1,X,A,2,2026-01-05T00:00:00,box,30,EAST,
            1,X,B,3,2026-01-05T00:00:00,,,,
            1,X,C,3,2026-01-05T00:00:00,,,,
            2,X,A,-5,2026-01-06T00:00:00,,3,EAST,
            3,X,B,9,2026-01-07T00:00:00,,1,,cancelled
        """,
    )
    with store.begin_read() as transaction:
        sales = add_values(read_sales(transaction), read_item_prices(transaction))
    assert sales.select("sku", "site", "quantity", "value").rows() == [
        ("A", "EAST", 15, 45),
        ("B", "", 3, 21),
        ("C", "", 3, 0),
    ]


def test_unpriced_line_is_valued_at_customers_last_earlier_price(store):
    put_tables(
        store,
        items="sku,price\nA,100",
        orders="""
            order_id,customer_id,sku,quantity,ordered_at,unit_price
            5,X,A,1,2026-01-01T00:00:00,
            4,X,A,1,2026-01-02T00:00:00,30
            3,X,A,1,2026-01-03T00:00:00,0
            2,X,A,1,2026-01-04T00:00:00,
            1,Y,A,1,2026-01-05T00:00:00,
        """,
    )
    with store.begin_read() as transaction:
        sales = add_values(read_sales(transaction), read_item_prices(transaction))
    assert sales.sort("day")["value"].to_list() == [100, 30, 0, 30, 100]


@pytest.mark.parametrize(
    ("weeks", "is_stopped"),
    [
        (range(8), True),
        (range(12), False),
        (range(11), False),  # One order without it.
        (range(3), False),  # Never regular.
        ((0, 3, 6, 9), False),  # In every third order, so two misses are usual.
    ],
)
def test_stopped_item_was_regular_and_is_improbably_absent(weeks, is_stopped):
    lines = [("X", "STAPLE", 7 * week, 1) for week in range(12)]
    stopped = find_stopped_items(build_valued_sales(lines + [("X", "A", 7 * w, 5) for w in weeks]))
    assert stopped.rows() == [("X", "A", FIRST_DAY + 49, 8, 4, 10)] * is_stopped
