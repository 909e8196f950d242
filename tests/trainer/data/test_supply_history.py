from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pytest

from canship.core.dates import to_epoch_day
from canship.core.features.supply_signals import read_supply_signals
from canship.core.settings import Settings
from canship.trainer.training.dataset import prepare_data
from tests.support.histories import (
    START,
    build_kit_orders,
    build_orders,
    build_training_data,
    ignore_progress,
)
from tests.support.tables import put_tables

STOCK = """
    sku,day,on_hand,site
    A,2026-01-05,10,NORTH
    A,2026-01-06,290,SOUTH
    A,2026-01-20,0,NORTH
    A,2026-01-25,0,SOUTH
"""
MASTER = {
    "routings": "sku,step,work_center,run_minutes\nB,1,LATHE,5",
    "work_centers": "work_center,minutes_per_day\nLATHE,100",
}


def build_two_item_data(**tables):
    return build_training_data(
        orders=build_orders([("C1", "A", 0, 1), ("C1", "B", 0, 1)]), **tables
    )


def test_stock_level_persists_until_next_row_of_same_site():
    data = build_two_item_data(stock_history=STOCK)
    days = np.array([to_epoch_day(date(2026, 1, day)) for day in (4, 5, 24, 25, 31)])
    is_empty = data.supply_history.is_out_of_stock(data.id_maps, np.tile([0, 1, 2], (5, 1)), days)
    assert is_empty[:, 1].tolist() == [False, False, False, True, True]
    assert not is_empty[:, [0, 2]].any()


def test_historical_and_live_supply_give_equal_offsets(store):
    load = "work_center,day,minutes\nLATHE,2026-01-{:02},350"
    data = build_two_item_data(stock_history=STOCK, load_history=load.format(8), **MASTER)
    id_maps = replace(data.id_maps, daily_demand=[0.0, 1.0, 0.0], plant_weights=[2.0, -1.0])
    units = "sku,unit,base_quantity\nA,BOX,10"
    put_tables(
        store, stock="sku,on_hand,unit\nA,30,BOX", units=units, load=load.format(12), **MASTER
    )
    day = date(2026, 1, 10)
    with store.begin_read() as transaction:
        live = read_supply_signals(transaction).compute_score_offsets(id_maps, day)
    assert live.tolist() == pytest.approx([0, 2, -0.5])
    signals = data.supply_history.build_supply_signals(day)
    assert signals.compute_score_offsets(id_maps, day).tolist() == live.tolist()


def test_out_of_stock_item_is_not_a_negative_sample():
    stock = f"sku,day,on_hand\nP00,{START - timedelta(1)},0"
    data = build_training_data(orders=build_kit_orders(), stock_history=stock)
    examples = prepare_data(data, Settings(), ignore_progress).dataset.training
    is_unstocked, other = (examples.items == data.id_maps.item_index[sku] for sku in ("P00", "P01"))
    assert is_unstocked.any() and examples.labels[is_unstocked].all()
    assert not examples.labels[other].all()
