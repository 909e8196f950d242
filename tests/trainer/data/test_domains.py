from dataclasses import replace

from canship.trainer.data.domains import MAX_DOMAINS, index_domains
from tests.support.histories import build_orders, build_training_data
from tests.support.tables import parse_frame


def compute_domains(rows, buyers):
    data = build_training_data(orders=build_orders((buyer, "A", 0, 1) for buyer in buyers))
    customers = parse_frame("customers", "\n".join(["customer_id,segment,region", *rows]))
    return index_domains(replace(data, customers=customers)).tolist()


def test_domain_is_segment_with_region_as_fallback():
    rows = ["A,,north", "B,north,south", "C,north,", "D,,", "no buyer,,south"]
    assert compute_domains(rows, "ABCDE") == [0, 2, 1, 1, 0, 0]


def test_domains_beyond_limit_map_to_zero():
    buyers = [f"C{number:02}" for number in range(MAX_DOMAINS + 5)]
    indexes = compute_domains([f"{buyer},{buyer}," for buyer in buyers], buyers)
    assert indexes == [0, *range(1, MAX_DOMAINS + 1), 0, 0, 0, 0, 0]
