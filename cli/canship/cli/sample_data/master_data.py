"""Sample items, BOMs, routings and sites. A product family is one pump, its valves and parts."""

from datetime import date, timedelta

import numpy as np
import polars as pl

PLANT, DEPOT = "PLANT", "DEPOT"
NOMINAL_SIZES = (25, 40, 50, 80, 100)
FAMILIES_PER_SHOP = 10
MACHINES = ("LATHE", "ASSEMBLY", "TEST")
MINUTES_PER_DAY = 900

_SERIES = ("Aldra", "Borea", "Calda", "Dorna", "Elva", "Fenna", "Garda", "Helma", "Isara", "Jorda")


def parse_csv(text: str) -> pl.DataFrame:
    return pl.read_csv(text.strip().encode())


# `order_size` is the quantity of a small order. `at_depot` marks parts that the depot also stocks.
PARTS = parse_csv("""
part,name,category,price,procurement,lead_time_days,min_lot,lot_multiple,pack_size,order_size,at_depot
PMP,Centrifugal pump,Pumps,1840,make,3,,,,1,false
VLV,Gate valve,Valves,265,make,2,5,,,2,false
CHK,Check valve,Valves,142,buy,21,10,,,2,false
WET,Wet end assembly,Pump spares,720,make,2,,,,1,false
IMP,Impeller,Pump spares,188,make,2,4,2,,1,false
SHF,Pump shaft,Pump spares,96,make,1,4,,,1,false
MTR,Electric motor,Drives,510,buy,35,2,,,1,false
SEL,Mechanical seal,Seals,74,buy,14,20,10,,2,true
GLD,Gland seal,Seals,41,,,,,,2,false
ORG,O-ring,Seals,1.2,buy,7,200,100,10,10,true
GSK,Flange gasket,Seals,4.6,buy,10,100,50,,4,true
BRG,Ball bearing,Bearings,23,buy,14,24,12,,2,true
BRS,Sealed ball bearing,Bearings,31,buy,21,12,12,,2,false
GRS,Grease cartridge,Consumables,8.9,buy,5,48,12,6,6,true
CPL,Coupling insert,Drives,17,buy,14,20,,,1,false
STR,Strainer screen,Consumables,12.5,buy,10,50,,,3,true
SEA,Valve seat,Valve spares,28,subcontract,21,20,,,2,false
STM,Stem packing,Valve spares,6.4,buy,14,50,25,,4,false
CST,Iron casting,Raw material,38,buy,28,20,10,,,false
BAR,Steel bar,Raw material,21,buy,14,6,6,,,false
""").with_row_index("part_index")

_BOM = parse_csv("""
part,component,quantity,scrap_rate,base_quantity
PMP,WET,1,,
PMP,MTR,1,,
PMP,BRG,2,,
PMP,CPL,1,,
WET,IMP,1,,
WET,SHF,1,,
WET,CST,1,,
WET,SEL,1,,
WET,ORG,2,,
IMP,CST,1,0.05,
SHF,BAR,0.45,0.02,
VLV,CST,1,,
VLV,SEA,2,,
VLV,STM,1,,
SEA,BAR,1,,60
""")
# A valve's leak test needs no queue, and can also run, more slowly, on the assembly line.
_ROUTINGS = parse_csv("""
part,step,machine,run_minutes,setup_minutes,queue_days
PMP,10,ASSEMBLY,75,20,
PMP,20,TEST,40,15,
WET,10,ASSEMBLY,35,10,
IMP,10,LATHE,22.5,45,
SHF,10,LATHE,14,30,
VLV,10,LATHE,12,30,
VLV,20,ASSEMBLY,18,10,
VLV,30,TEST,6,,0
VLV,30,ASSEMBLY,9,,0
""")
_SITES = parse_csv(f"""
site,timezone,cutoff,handling_days,workdays
{PLANT},Europe/Berlin,14:00,1,Mon Tue Wed Thu Fri
{DEPOT},Europe/Madrid,16:00,0,Mon Tue Wed Thu Fri Sat
""")
_HOLIDAYS = ((1, 1, None), (5, 1, None), (10, 3, PLANT), (10, 12, DEPOT), (12, 25, None))
_FREIGHT = pl.DataFrame(
    {"sku": "FREIGHT", "name": "Freight", "category": "Services", "price": 45.0, "stocked": False}
)
_KIT = pl.DataFrame(
    {"sku": "KIT-101", "name": "Service kit", "category": "Seals", "price": 99.0, "stocked": False}
)
_KIT_BOM = parse_csv("""
parent_sku,component_sku,quantity
KIT-101,SEL-101,1
KIT-101,ORG-101,2
KIT-101,GSK-101,2
""")


def generate_items(rng: np.random.Generator, family_count: int) -> pl.DataFrame:
    """Return one row per SKU, at row index `family * PARTS.height + part_index`."""
    family = np.arange(family_count)
    series_indices, size_indices = np.divmod(family, len(NOMINAL_SIZES))
    revisions, series_indices = np.divmod(series_indices, len(_SERIES))
    models = [
        f"{_SERIES[series]}{f' Mk{revision + 1}' if revision else ''} DN{NOMINAL_SIZES[size]}"
        for series, revision, size in zip(series_indices, revisions, size_indices, strict=True)
    ]
    price_factor = (0.8 + 0.2 * size_indices) * rng.uniform(0.9, 1.1, family_count)
    return (
        pl.DataFrame({"family": family, "model": models, "price_factor": price_factor})
        .join(PARTS, how="cross", maintain_order="left_right")
        .with_columns(
            sku=_format_sku(pl.col("part")),
            name=pl.format("{} {}", "name", "model"),
            price=(pl.col("price") * pl.col("price_factor")).round(2),
            sellable=pl.col("order_size").is_not_null(),
            stocked=True,
            unit=pl.when(part="BAR").then(pl.lit("m")).otherwise(pl.lit("pc")),
            divisible=pl.when(part="BAR").then(True),
            max_lot=pl.when(part="PMP").then(20),
            safety_stock=pl.when(part="BAR").then(2),
            shop=pl.col("family") // FAMILIES_PER_SHOP,
        )
    )


def _format_sku(part: pl.Expr) -> pl.Expr:
    return pl.format("{}-{}", part, pl.col("family") + 101)


def build_work_centers(items: pl.DataFrame) -> pl.DataFrame:
    """Return one work center per production shop and machine type."""
    return (
        items.select(pl.col("shop").unique(maintain_order=True))
        .join(pl.DataFrame({"machine": MACHINES}), how="cross", maintain_order="left_right")
        .with_columns(work_center=_WORK_CENTER, minutes_per_day=MINUTES_PER_DAY, site=pl.lit(PLANT))
    )


_WORK_CENTER = pl.format("{}-{}", "machine", pl.col("shop") + 1)


def _build_capacity(items: pl.DataFrame, today: date) -> pl.DataFrame:
    """Return one day of maintenance for each lathe, and a Saturday shift for each assembly line."""
    monday = today + timedelta(days=21 - today.weekday())
    days = [monday + timedelta(days=2), monday + timedelta(days=5)]
    rows = pl.DataFrame({"machine": MACHINES[:2], "from_day": days, "minutes_per_day": [0, 450]})
    work_centers = build_work_centers(items).drop("minutes_per_day")
    return work_centers.join(rows, "machine", maintain_order="left").with_columns(to_day="from_day")


def build_master_tables(items: pl.DataFrame, today: date) -> dict[str, pl.DataFrame]:
    """Return the master-data tables for `items`, keyed by table name."""

    def repeat_per_family(rows: pl.DataFrame) -> pl.DataFrame:
        keys = items.select("sku", "family", "shop", "part")
        return keys.join(rows, on="part", maintain_order="left_right")

    substitutes = {
        "part": ["GLD", "BRG"],
        "substitute_part": ["SEL", "BRS"],
        "kind": ["supersedes", "alternative"],
        "valid_from": [today - timedelta(days=30), None],
    }
    bom = repeat_per_family(_BOM).with_columns(
        parent_sku="sku", component_sku=_format_sku(pl.col("component"))
    )
    boxes = {"part": ["ORG", "GSK", "GRS"], "unit": "box", "base_quantity": [100, 50, 12]}
    holidays = [
        {"day": date(year, month, day), "site": site}
        for year in (today.year, today.year + 1)
        for month, day, site in _HOLIDAYS
    ]
    return {
        "items": pl.concat([items, _FREIGHT, _KIT], how="diagonal"),
        # The depot is replenished only by transfer from the plant.
        "item_sites": items.filter(pl.col("procurement").is_not_null(), "sellable").select(
            "sku",
            site=pl.lit(DEPOT),
            procurement=pl.lit("transfer"),
            from_site=pl.lit(PLANT),
            lead_time_days=pl.when("at_depot").then(3).otherwise(5),
        ),
        "units": repeat_per_family(pl.DataFrame(boxes)),
        "substitutes": repeat_per_family(pl.DataFrame(substitutes)).with_columns(
            substitute_sku=_format_sku(pl.col("substitute_part"))
        ),
        "bom": pl.concat([bom, _KIT_BOM], how="diagonal_relaxed"),
        "routings": repeat_per_family(_ROUTINGS).with_columns(work_center=_WORK_CENTER),
        "work_centers": build_work_centers(items),
        "capacity": _build_capacity(items, today),
        "sites": _SITES,
        "holidays": pl.DataFrame(holidays),
    }
