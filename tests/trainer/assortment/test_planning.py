from datetime import date

import pytest

from canship.cli.reports.assortment import build_text_sections, render_assortment
from canship.core.errors import InvalidInputError, NotFoundError
from canship.core.settings import Settings
from canship.core.store import Store
from canship.trainer.assortment.loading import AssortmentConfig
from canship.trainer.assortment.planning import plan_assortment
from tests.support.homes import NOW, import_tables

ORDERS = """
    order_id,customer_id,sku,quantity,ordered_at,site,status
    1,north,A,1,2026-02-02,Hub,
    1,north,B,1,2026-02-02,Hub,
    1,north,FREIGHT,1,2026-02-02,Hub,
    2,north,A,1,2026-02-02,Hub,
    2,north,B,1,2026-02-02,Hub,
    2,north,C,1,2026-02-02,Hub,cancelled
    3,,A,1,2026-02-02,Hub,
    3,,B,1,2026-02-02,Hub,
    3,,C,-1,2026-02-02,Hub,
    4,south,C,1,2026-02-02,Depot,
    4,south,D,1,2026-02-02,Hub,
    5,south,C,1,2026-02-02,Depot,
    5,south,D,1,2026-02-02,Depot,
"""
ITEMS = """
    sku,name,sellable,stocked
    A,<b>Axle</b>,,
    E,Never ordered,,
    FREIGHT,,,false
    RAW,,false,
"""
STOCK = """
    sku,on_hand,site
    A,5,Depot
    B,2,Depot
    B,-2,Depot
    C,1,Depot
    RAW,9,Depot
    D,1,Hub
"""


@pytest.fixture
def settings(tmp_path):
    settings = Settings(home=tmp_path, now=NOW)
    customers = "customer_id,region\nnorth,North\nsouth,South\nidle,West"
    import_tables(settings, orders=ORDERS, items=ITEMS, customers=customers, stock=STOCK)
    return settings


def build_plan(settings, size, **options):
    with Store(settings) as store:
        config = AssortmentConfig(size, **options)
        return plan_assortment(store, config, settings.clock().date(), lambda message: None)


def select_skus(settings, size, **options):
    return "".join(sorted(build_plan(settings, size, **options).skus["sku"]))


def test_plan_ignores_freight_returns_and_cancelled_lines(settings):
    plan = build_plan(settings, 2)
    assert plan.skus["sku", "recent_orders"].rows() == [("A", 3), ("B", 3)]
    assert plan.selected.fill_rate == 3 / 5
    assert plan.changes is None
    assert "no backtest" in build_text_sections(plan, 5)[0].text


def test_region_and_site_filters_keep_complete_orders(settings):
    assert select_skus(settings, 2, regions=["South"]) == "CD"
    assert build_plan(settings, 2, site="Depot").skus["recent_orders"].to_list() == [2, 2]
    assert (
        build_plan(settings, 4, regions=["North", "South"]).selected.is_filled.tolist()
        == [True] * 4
    )


def test_changes_compare_with_site_stock_and_ignore_raw_material(settings):
    plan = build_plan(settings, 2, regions=["North"], site="Depot")
    assert plan.skus["sku", "action"].rows() == [("A", "keep"), ("B", "add")]
    assert plan.changes["sku", "action"].rows() == [("B", "add"), ("C", "drop")]
    assert "&lt;b&gt;Axle" in render_assortment(plan)
    assert "<b>" not in render_assortment(plan)


def test_spare_slots_are_filled_with_skus_ordered_in_other_regions(settings):
    plan = build_plan(settings, 3, regions=["South"])
    assert (plan.skus["sku"].to_list(), plan.spare_slot_count) == (["C", "D", "A"], 1)
    assert select_skus(settings, 5) == "ABCDE"


def test_plan_respects_included_and_excluded_skus(settings):
    assert select_skus(settings, 2, include=["C"]) == "CD"
    assert select_skus(settings, 3, exclude=["A"], include=["RAW"]) == "CDRAW"
    assert select_skus(settings, 1, include=["E"]) == "E"
    assert build_plan(settings, 4, exclude=["A"]).selected.fill_rate == 2 / 5


def test_orders_of_superseded_sku_count_for_final_effective_successor(settings):
    substitutes = """
        sku,substitute_sku,kind,valid_from
        A,M,supersedes,
        M,N,supersedes,2026-03-01
        N,O,supersedes,2026-04-01
        B,E,alternative,
    """
    import_tables(settings, substitutes=substitutes)
    assert select_skus(settings, 2) == "BN"
    assert select_skus(settings, 5) == "BCDEN"
    assert select_skus(settings, 2, include=["A"]) == "AB"


@pytest.mark.parametrize(
    ("size", "options", "error_type", "field", "pattern"),
    [
        (0, {}, InvalidInputError, "size", "at least 1"),
        (6, {}, InvalidInputError, "size", "catalog's 5 SKUs"),
        (2, {"regions": ["North", "West"]}, NotFoundError, "region", "in West has.*North, South"),
        (2, {"site": "Moon"}, NotFoundError, "site", "The sites are Depot, Hub"),
        (2, {"include": ["a"]}, NotFoundError, "include", "Unknown SKU a"),
        (2, {"exclude": ["Q"]}, NotFoundError, "exclude", "Unknown SKU Q"),
        (2, {"include": ["A"], "exclude": ["A"]}, InvalidInputError, None, "both"),
        (1, {"include": ["A", "B"]}, InvalidInputError, "size", "less than the 2 SKUs"),
        (2, {"method": "magic"}, InvalidInputError, "method", "expected forecast"),
        (2, {"until": date(2026, 2, 2)}, InvalidInputError, "until", "no orders before"),
        (2, {"requires_stock": True}, InvalidInputError, "site", "no stock"),
    ],
)
def test_invalid_config_raises_error_with_field(
    settings, size, options, error_type, field, pattern
):
    with pytest.raises(error_type, match=pattern) as raised:
        build_plan(settings, size, **options)
    assert raised.value.field == field


def test_empty_store_and_site_without_orders_raise_error_with_remedy(tmp_path):
    settings = Settings(home=tmp_path, now=NOW)
    with pytest.raises(InvalidInputError, match="canship import"):
        build_plan(settings, 1)
    import_tables(settings, orders=ORDERS, sites="site\nNew")
    with pytest.raises(InvalidInputError, match="Specify the regions"):
        build_plan(settings, 1, site="New")
