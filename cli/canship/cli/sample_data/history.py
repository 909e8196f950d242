"""Sample orders, events and reviews, from each customer's periodic maintenance of its pumps."""

from datetime import date

import numpy as np
import polars as pl
from numpy.typing import NDArray

from canship.cli.sample_data.master_data import DEPOT, NOMINAL_SIZES, PARTS, PLANT, parse_csv

# A job recurs about every `period` days, and a `share` of installations does it in-house.
_JOBS = parse_csv("""
job,period,share
clean strainer,36,0.8
regrease,52,0.6
change seal,62,0.8
change bearings,105,0.7
service valve,90,0.5
overhaul,300,0.8
extend,420,0.9
""").with_row_index("job_index")
_JOB_PARTS = (
    parse_csv("""
job,part,probability
clean strainer,STR,1
clean strainer,GSK,0.12
regrease,GRS,1
change seal,SEL,0.85
change seal,GLD,0.1
change seal,ORG,0.85
change seal,GSK,0.6
change bearings,BRG,0.8
change bearings,BRS,0.2
change bearings,GRS,0.6
change bearings,CPL,0.55
service valve,SEA,0.85
service valve,STM,0.9
service valve,GSK,0.5
overhaul,IMP,0.8
overhaul,SHF,0.6
overhaul,WET,0.25
overhaul,MTR,0.3
overhaul,SEL,0.7
overhaul,BRG,0.6
extend,PMP,0.9
extend,VLV,0.75
extend,CHK,0.65
extend,GSK,0.6
""")
    .join(_JOBS, on="job", maintain_order="left")
    .join(PARTS, on="part", maintain_order="left")
    .select("job_index", "part_index", "probability", "order_size")
)
_REVIEWS = parse_csv("""
text,rating
Fitted first time and has run without trouble since.,5
Well packed and exactly as drawn.,5
Does the job. We keep one on the shelf now.,4
Good quality but dearer than last year.,4
Wore sooner than we expected in hot service.,2
""")


def generate_demand(
    rng: np.random.Generator, items: pl.DataFrame, customer_count: int, today: date, day_count: int
) -> pl.DataFrame:
    """Return the unconstrained demand lines of the last `day_count` days, oldest first.

    The columns `customer` and `item` are row indices, and `age` is in days before `today`.
    """
    schedules = _generate_schedules(rng, customer_count, items.height // PARTS.height, day_count)
    period = schedules["period"].to_numpy()
    first_age = schedules["installed_age"].to_numpy() - rng.random(schedules.height) * period
    row, occurrence = _expand_counts(np.ceil(np.maximum(first_age, 0) / period).astype(np.int64))
    age = first_age[row] - period[row] * (occurrence + rng.normal(0, 0.1, row.size))

    day = np.datetime64(today) - np.ceil(age).astype("timedelta64[D]")
    day = np.busday_offset(day, 0, roll="backward")
    lines = (
        schedules[row]
        .select("customer", "family", "job_index", "multiplier", day=pl.Series(day))
        .with_columns(age=(pl.lit(today) - pl.col("day")).dt.total_days())
        .filter(pl.col("age").is_between(1, day_count))
        .join(_JOB_PARTS, on="job_index", maintain_order="left_right")
    )
    minute = 7 * 60 + (pl.col("customer") * 37 + pl.col("age") * 101) % 600
    increment = pl.Series(rng.random(lines.height) < 0.2)
    return (
        lines.with_columns(quantity=pl.col("order_size") * (pl.col("multiplier") + increment))
        .filter(pl.Series(rng.random(lines.height)) < pl.col("probability"))
        .select(
            "customer",
            "age",
            "quantity",
            item=pl.col("family") * PARTS.height + pl.col("part_index"),
            timestamp=pl.col("day").cast(pl.Datetime("us")) + pl.duration(minutes=minute),
        )
        .unique(["customer", "age", "item"], keep="first")
        .sort("timestamp", "customer", "item")
    )


def build_orders(sales: pl.DataFrame, items: pl.DataFrame, customers: pl.DataFrame) -> pl.DataFrame:
    """Return the `orders` table for `sales`, the demand lines that were not lost."""
    sites = customers["region"].replace_strict({"south": DEPOT}, default=PLANT)
    return _add_ids(sales, items, customers).with_columns(
        order_id=pl.format("SO{}", pl.struct("timestamp", "customer").rle_id() + 100_001),
        ordered_at="timestamp",
        unit_price=items["price"].cast(pl.String).gather(sales["item"]),
        site=sites.gather(sales["customer"]),
    )


def generate_events(
    rng: np.random.Generator,
    sales: pl.DataFrame,
    lost_sales: pl.DataFrame,
    items: pl.DataFrame,
    customers: pl.DataFrame,
) -> pl.DataFrame:
    """Return a browsing event before 10% of `sales`, and a search for each of `lost_sales`."""
    browsed = sales.filter(rng.random(sales.height) < 0.1)
    kinds = pl.Series(["view", "view", "click", "cart"])
    browsed = browsed.with_columns(
        kinds.gather(rng.integers(kinds.len(), size=browsed.height)).alias("kind"),
        pl.col("timestamp") - pl.duration(hours=pl.lit(rng.integers(1, 120, browsed.height))),
    )
    events = pl.concat([browsed, lost_sales.with_columns(kind=pl.lit("search"))]).unique(
        ["customer", "item", "kind", "timestamp"], maintain_order=True
    )
    return _add_ids(events, items, customers).rename({"timestamp": "occurred_at"})


def generate_reviews(
    rng: np.random.Generator, sales: pl.DataFrame, items: pl.DataFrame, customers: pl.DataFrame
) -> pl.DataFrame:
    """Return reviews of 1% of `sales`, each written 14 days after the order."""
    reviewed = sales.filter(rng.random(sales.height) < 0.01, pl.col("age") > 14).unique(
        ["customer", "item"], keep="first", maintain_order=True
    )
    reviews = _REVIEWS[rng.integers(_REVIEWS.height, size=reviewed.height)]
    return _add_ids(reviewed, items, customers).with_columns(
        *reviews, written_at=pl.col("timestamp") + pl.duration(days=14)
    )


def _generate_schedules(
    rng: np.random.Generator, customer_count: int, family_count: int, day_count: int
) -> pl.DataFrame:
    """Return one row per customer, family and job, with `period` and `installed_age` in days."""
    popularity = rng.lognormal(0, 0.6, family_count)
    first_family = rng.choice(family_count, customer_count, p=popularity / popularity.sum())
    customer, offset = _expand_counts(
        np.minimum(rng.geometric(0.61, customer_count), min(len(NOMINAL_SIZES), family_count))
    )
    # 30% of the pumps were installed during the history, so some SKUs are new to their customer.
    is_recent = rng.random(offset.size) < 0.3
    schedules = pl.DataFrame(
        {
            "customer": customer,
            "family": (first_family[customer] + offset) % family_count,
            "installed_age": np.where(is_recent, rng.uniform(0, day_count, offset.size), day_count),
            "multiplier": rng.geometric(0.6, customer_count)[customer],
        }
    ).join(_JOBS, how="cross", maintain_order="left_right")
    return schedules.with_columns(
        pl.col("period") * pl.Series(rng.lognormal(0, 0.3, schedules.height))
    ).filter(pl.Series(rng.random(schedules.height)) < pl.col("share"))


def _expand_counts(counts: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For `counts` 2, 3, return the group indices 0, 0, 1, 1, 1 and the offsets 0, 1, 0, 1, 2."""
    groups = np.repeat(np.arange(counts.size), counts)
    return groups, np.arange(groups.size) - (counts.cumsum() - counts)[groups]


def _add_ids(lines: pl.DataFrame, items: pl.DataFrame, customers: pl.DataFrame) -> pl.DataFrame:
    return lines.with_columns(
        customers["customer_id"].gather(lines["customer"]), items["sku"].gather(lines["item"])
    )
