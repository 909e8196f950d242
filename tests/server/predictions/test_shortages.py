"""Day 1 is today, and each week's forecast is due on its fourth day: days 4, 11, 18 and 25."""

from datetime import date

import polars as pl
import pytest

from canship.core.errors import FailedPreconditionError
from canship.core.promising.calendar import NEVER
from canship.server.predictions.forecast import DemandForecast
from canship.server.predictions.live_models import PredictionBasis
from canship.server.predictions.shortages import predict_shortages
from tests.support.plant import format_test_day

TODAY = date.fromisoformat(format_test_day(1))
BOUGHT = "sku,procurement,lead_time_days; A,buy,5"


def list_shortages(plant, is_high_demand=False, **medians):
    """Return (short day, act-by day, quantity, revenue, late revenue) by kind and name."""
    totals = pl.DataFrame({"sku": list(medians), "p50": [float(q) for q in medians.values()]})
    forecast = DemandForecast(
        totals.with_columns(p90=2 * pl.col("p50")),
        totals.select("sku", site=pl.lit(""), share=1.0, price=10.0),
        PredictionBasis(0, True, "", TODAY, 28, None, []),
    )
    offset = TODAY.toordinal() - 1
    return {
        (each.kind, each.name): (
            each.short_day - offset,
            None if each.act_by_day == NEVER else each.act_by_day - offset,
            *(each.quantity, each.revenue, each.late_revenue),
        )
        for each in predict_shortages(plant.ledger.copy_cache()[0], forecast, is_high_demand)
    }


def test_purchased_sku_runs_short_and_nothing_is_reserved(create_plant):
    plant = create_plant(items=BOUGHT, stock="sku,on_hand; A,25")
    assert list_shortages(plant, A=24) == {}
    assert list_shortages(plant, A=40) == {("sku", "A"): (18, 13, 15, 150, 0)}
    assert list_shortages(plant, is_high_demand=True, A=20) == list_shortages(plant, A=40)
    assert plant.get_atp("A") == [25] and not plant.list_live_promises()


def test_receipt_covers_only_later_weeks(create_plant):
    plant = create_plant(
        items="sku,procurement,lead_time_days; A,buy,20",
        stock="sku,on_hand; A,10",
        receipts="sku,quantity,due_on; A,100,@15",
    )
    assert list_shortages(plant, A=40) == {("sku", "A"): (11, -9, 10, 100, 100)}


@pytest.mark.parametrize("due_day", [2, 25])
def test_open_orders_consume_forecast(create_plant, due_day):
    plant = create_plant(items=BOUGHT, stock="sku,on_hand; A,40")
    plant.confirm_promise("A=30", requested_date=format_test_day(due_day))
    assert list_shortages(plant, A=40) == {}
    assert list_shortages(plant, A=48)["sku", "A"][2] == 8


def test_lot_covers_later_weeks_once(create_plant):
    plant = create_plant(
        items="sku,procurement,lead_time_days,min_lot; A,make,1,50; PART,buy,1,",
        bom="parent_sku,component_sku,quantity; A,PART,1",
        stock="sku,on_hand; PART,50",
    )
    shortages = list_shortages(plant, A=40)
    assert list(shortages) == [("sku", "A")] and shortages["sku", "A"][2:] == (40, 400, 0)


def test_shared_component_runs_short_in_the_week_of_its_total_demand(create_plant):
    plant = create_plant(
        items="sku,procurement,lead_time_days; A,make,2; B,make,2; PART,buy,30",
        bom="parent_sku,component_sku,quantity; A,PART,2; B,PART,1",
        stock="sku,on_hand; PART,90",
    )
    assert list_shortages(plant, A=40, B=40)["component", "PART"] == (23, -7, 30, 200, 200)


def test_kit_is_short_of_its_component(create_plant):
    plant = create_plant(
        items="sku,stocked,procurement,lead_time_days; KIT,false,,; PART,,buy,5",
        bom="parent_sku,component_sku,quantity; KIT,PART,2",
        stock="sku,on_hand; PART,40",
    )
    assert list_shortages(plant, KIT=40) == {("component", "PART"): (18, 13, 40, 200, 0)}


def test_work_order_is_placed_as_late_as_possible(create_plant):
    plant = create_plant(
        settings={"schedule_buffer_days": 0},
        items="sku,procurement,lead_time_days; A,make,3; PART,buy,5",
        bom="parent_sku,component_sku,quantity; A,PART,1",
        stock="sku,on_hand; A,30",
    )
    assert list_shortages(plant, A=40) == {
        ("component", "PART"): (22, 17, 10, 100, 0),
        ("sku", "A"): (25, 22, 10, 100, 0),
    }


def test_unreplenishable_sku_has_no_day_to_act(create_plant):
    plant = create_plant(items="sku,sellable; A,; B,false", stock="sku,on_hand; A,30")
    assert list_shortages(plant, A=40, B=40) == {("sku", "A"): (25, None, 10, 100, 100)}


def test_work_center_is_listed_only_if_it_delays_demand(create_plant):
    plant = create_plant(
        items="sku,procurement; A,make",
        bom="parent_sku,component_sku,quantity; A,PART,1",
        routings="sku,step,work_center,run_minutes; A,1,SAW,1; A,2,LATHE,10",
        work_centers="work_center,minutes_per_day; SAW,400; LATHE,100",
        stock="sku,on_hand; PART,1000",
    )
    assert list(list_shortages(plant, A=40)) == [("sku", "A")]
    shortages = list_shortages(plant, A=400)
    assert set(shortages) == {("sku", "A"), ("work_center", "LATHE")}
    assert shortages["work_center", "LATHE"][2] >= 4000 - 28 * 100


def test_successor_gets_forecast_despite_restrictions(create_plant):
    plant = create_plant(
        items=BOUGHT,
        substitutes="sku,substitute_sku,kind; OLD,A,supersedes",
        restrictions="sku,kind,customer_id; A,only_for,C1",
        stock="sku,on_hand; A,25",
    )
    assert list_shortages(plant, OLD=40) == {("sku", "A"): (18, 13, 15, 150, 0)}
    assert plant.check_line("A=1").unmet_quantity == "1"


def test_shortages_require_snapshot(create_plant):
    with pytest.raises(FailedPreconditionError, match="supply snapshot"):
        list_shortages(create_plant(items=BOUGHT), A=1)
