"""Sample customers, with their shipping lanes, allocations and sales restrictions."""

from datetime import date, timedelta
from itertools import product

import numpy as np
import polars as pl

from canship.cli.sample_data.master_data import DEPOT, PLANT, parse_csv

_TOWN_PREFIXES = "Ash Brack Cold Dun Elm Fern Glen Haw Kel Lark Mar Oak"
_TOWN_SUFFIXES = "brook combe fell haven mere moor ridge stead vale wick"
_INDUSTRIES = parse_csv("""
industry,segment
Waterworks,utility
District Heating,utility
Dairy,food
Brewery,food
Paper Mill,process
Chemicals,process
Pump Service,distributor
Industrial Supply,distributor
""")
_LANES = parse_csv(f"""
site,region,transit_days
{PLANT},central,1
{PLANT},north,2
{PLANT},west,2
{PLANT},south,4
{DEPOT},central,4
{DEPOT},north,5
{DEPOT},west,3
{DEPOT},south,1
""")


def generate_customers(rng: np.random.Generator, count: int) -> pl.DataFrame:
    """Return `count` customers with unique names, each with a segment and a region."""
    name_parts = product(_TOWN_PREFIXES.split(), _TOWN_SUFFIXES.split())
    towns = pl.DataFrame({"town": ["".join(pair) for pair in name_parts]})
    companies = towns.join(_INDUSTRIES, how="cross", maintain_order="left_right")
    branch_index, company_index = np.divmod(np.arange(count), companies.height)
    regions = _LANES["region"].unique(maintain_order=True)
    return companies[rng.permutation(companies.height)[company_index]].with_columns(
        customer_id=pl.format("C{}", pl.int_range(count) + 1001),
        name=pl.format("{} {}", "town", "industry")
        + pl.Series([f", works {number + 1}" if number else "" for number in branch_index]),
        region=regions.gather(rng.integers(regions.len(), size=count)),
    )


def build_customer_tables(
    items: pl.DataFrame, customers: pl.DataFrame, today: date
) -> dict[str, pl.DataFrame]:
    """Return `customers`, `lanes`, `allocations` and `restrictions`, keyed by table name.

    Per shop, one motor is allocated, one pump is exclusive to a segment, and one valve is
    blocked for a region.
    """
    last_family_items = items.filter(pl.col("family") == pl.col("family").max().over("shop"))
    exclusive = last_family_items.filter(part="PMP").select(
        "sku", kind=pl.lit("only_for"), segment=pl.lit("utility")
    )
    blocked = last_family_items.filter(part="CHK").select(
        "sku", kind=pl.lit("blocked_for"), region=pl.lit("north")
    )
    return {
        "customers": customers,
        "lanes": _LANES,
        "allocations": last_family_items.filter(part="MTR").select(
            "sku",
            from_day=today,
            to_day=today + timedelta(days=60),
            quantity=6,
            segment=pl.lit("distributor"),
        ),
        "restrictions": pl.concat([exclusive, blocked], how="diagonal"),
    }
