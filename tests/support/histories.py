"""Order histories for the trainer's tests, as frames that need no store."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl

from canship.core.features.interactions import Interactions
from canship.core.tables import ORDERS, TABLES
from canship.trainer.data.supply_history import SupplyHistory
from canship.trainer.data.training_data import TrainingData
from canship.trainer.embeddings.text_embeddings import TextEmbeddings
from canship.trainer.item_features.builder import PointInTimeFeatureBuilder
from tests.support.tables import parse_frame

START = date(2025, 1, 6)
KITS, PARTS = 8, 6


def build_training_data(**tables):
    """`tables` holds frames or CSV text, by table name."""

    def get_table(name):
        table = tables.get(name, TABLES[name].create_empty_frame())
        return parse_frame(name, table) if isinstance(table, str) else table

    supply = map(get_table, ("stock_history", "load_history", "routings", "work_centers"))
    interactions = Interactions.from_tables(
        get_table("orders"), get_table("events"), get_table("units")
    )
    return TrainingData(
        interactions, get_table("items"), get_table("reviews"), SupplyHistory.from_tables(*supply)
    )


def build_orders(lines):
    """`lines` holds (customer, SKU, days after START, quantity)."""
    midnight = datetime.combine(START, datetime.min.time())
    rows = [
        {
            "order_id": f"{customer}-{day}",
            "customer_id": customer,
            "sku": sku,
            "quantity": str(quantity),
            "ordered_at": midnight + timedelta(int(day)),
        }
        for customer, sku, day, quantity in lines
    ]
    return pl.concat([ORDERS.create_empty_frame(), pl.DataFrame(rows)], how="diagonal")


def get_kit_skus(customer_id):
    return [get_part_sku(int(customer_id[1:]) % KITS, number) for number in range(PARTS)]


def get_part_sku(kit, number):
    """The SKUs are permuted, so their spelling does not reveal the kit."""
    return f"P{(kit * PARTS + number) * 29 % (KITS * PARTS):02}"


def build_kit_orders(customers=80, weeks=6):
    """A synthetic pattern: each week, a customer orders four of the six parts of their kit."""
    rng = np.random.default_rng(0)
    return build_orders(
        (f"C{customer}", sku, 7 * week + customer % 5, 1 + customer % 3)
        for customer in range(customers)
        for week in range(customer // KITS % weeks, weeks)
        for sku in rng.permutation(get_kit_skus(f"C{customer}"))[:4].tolist()
    )


def ignore_progress(message):
    pass


def create_feature_builder(data, span_days, settings):
    text = TextEmbeddings(data, settings.text_encoder, settings.home, ignore_progress)
    return PointInTimeFeatureBuilder(data, span_days, settings, text)
