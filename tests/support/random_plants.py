"""Small random plants, tight enough that orders compete, and random orders for them."""

from datetime import timedelta

from canship.v1 import promise_pb2 as api
from tests.support.checker.plant import PlantModel

# An SKU is made only of later ones. The non-stock KIT comes between VALVE and ROTOR.
SKUS = ["PUMP", "VALVE", "ROTOR", "SHAFT", "SEAL"]
CENTERS = ["MILL", "LATHE"]
CUSTOMERS = [
    {"customer_id": "NORTH-1", "segment": "dealer", "region": "north"},
    {"customer_id": "NORTH-2", "segment": "dealer", "region": "north"},
    {"customer_id": "SOUTH-1", "segment": "direct", "region": "south"},
]


def draw_fields(rng, probability, **values):
    return {name: value for name, value in values.items() if rng.random() < probability}


def draw_date(rng, today, first=-2, last=15):
    return today + timedelta(days=rng.randint(first, last))


def list_sites(tables):
    return [row["site"] for row in tables["sites"]] or [""]


def generate_random_plant(rng, today):
    sites = rng.choice([[], ["EAST"], ["EAST", "WEST"], ["EAST", "WEST"]])
    tables = {
        "sites": [_generate_site(rng, site) for site in sites],
        "holidays": [{"day": draw_date(rng, today, 0)} for _ in range(rng.randint(0, 2))],
        "lanes": [
            {"site": site, "region": "north", "transit_days": rng.randint(0, 3)} for site in sites
        ],
        "customers": CUSTOMERS,
        "items": [
            *(_generate_item(rng, sku, today) for sku in SKUS),
            {"sku": "KIT", "stocked": False}
            | draw_fields(rng, 0.3, procurement="make", unit="set"),
            {"sku": "FREIGHT", "stocked": False},
        ],
        "item_sites": [
            {"sku": sku, "site": to, "procurement": "transfer", "from_site": source}
            | {"lead_time_days": rng.randint(0, 3), **draw_fields(rng, 0.1, safety_stock=2)}
            for sku in SKUS
            for to, source in zip(sites, sites[::-1], strict=True)
            if to != source and rng.random() < (0.5 if to == "WEST" else 0.1)
        ],
        "units": [{"sku": sku, "unit": "box", "base_quantity": 4} for sku in [*SKUS, "KIT"]],
        "bom": [row for sku in [*SKUS[:3], "KIT"] for row in _generate_bom(rng, sku, today)],
        "routings": [row for sku in SKUS[:3] for row in _generate_routing(rng, sku)],
        "work_centers": [
            {"work_center": center, "minutes_per_day": rng.choice([30, 60, 240])}
            for center in CENTERS
        ],
        "capacity": _generate_capacity(rng, sites, today),
        "allocations": [
            {"sku": rng.choice(SKUS), "from_day": draw_date(rng, today, -2, 2), "quantity": 12}
            | {"to_day": draw_date(rng, today, 3, 30)}
            | rng.choice([{"segment": "dealer"}, {"customer_id": "NORTH-1"}])
        ][: rng.randint(0, 1)],
        "restrictions": [
            {"sku": rng.choice(SKUS), "kind": rng.choice(["blocked_for", "only_for"])}
            | rng.choice([{"segment": "dealer"}, {"customer_id": "NORTH-1"}, {"region": "south"}])
        ][: rng.random() < 0.2],
    }
    return tables | generate_random_supply(rng, tables, today)


def generate_random_supply(rng, tables, today):
    def generate_open_lines():
        return [
            {"sku": rng.choice(SKUS), "site": site, "due_on": draw_date(rng, today)}
            | {"quantity": rng.randint(1, 15), **draw_fields(rng, 0.1, unit="box")}
            for site in list_sites(tables)
            for _ in range(rng.randint(0, 6))
        ]

    return {
        "stock": [
            {"sku": sku, "site": site, "on_hand": rng.randint(0, 8 + 12 * depth)}
            | draw_fields(rng, 0.15, unit="box", safety_stock=rng.randint(1, 4))
            for site in list_sites(tables)
            for depth, sku in enumerate([*SKUS, "KIT"])
            if rng.random() < 0.8 or depth == 0
        ]
        + [
            {"sku": rng.choice(SKUS), "site": site, "on_hand": rng.randint(1, 30)}
            | {"expires_on": draw_date(rng, today)}
            for site in list_sites(tables)
            for _ in range(rng.choice([0, 0, 1, 3]))
        ],
        "receipts": generate_open_lines(),
        "demand": generate_open_lines(),
        "load": [
            {"work_center": rng.choice(CENTERS), "site": site, "day": draw_date(rng, today, -1, 8)}
            | {"minutes": rng.randint(5, 70)}
            for site in list_sites(tables)
            for _ in range(rng.randint(0, 5))
        ],
    }


def generate_work_order(rng, tables, today, order_id):
    """Return the rows of one work order by table, linked by either of the two tags."""
    site, sku, quantity = rng.choice(list_sites(tables)), rng.choice(SKUS[:3]), rng.randint(1, 15)
    start = draw_date(rng, today, -1, 8)
    tags = {"site": site, rng.choice(["supply_order_id", "reference"]): order_id}
    components = {row["component_sku"] for row in tables["bom"] if row["parent_sku"] == sku}
    return {
        "receipts": [
            {"sku": sku, "quantity": quantity, "due_on": draw_date(rng, start, 1, 4), **tags}
        ],
        "demand": [
            {"sku": component, "quantity": quantity * rng.randint(1, 3), "due_on": start, **tags}
            for component in sorted(components - {"KIT"})
        ],
        "load": [
            {"work_center": rng.choice(CENTERS), "day": start, "minutes": 5 * quantity, **tags}
        ],
    }


def change_master_data(rng, tables, today):
    """Change one row of `tables` in place, or add one, and return the name of its table."""
    name = rng.choice(
        [
            *("items", "items", "bom", "routings", "work_centers", "capacity"),
            *("holidays", "restrictions", "sites"),
        ]
    )
    if name == "capacity":
        rows = _generate_capacity(rng, list_sites(tables), today)
        tables[name] = _deduplicate_capacity(tables[name] + rows)
    elif name == "holidays":
        day = draw_date(rng, today, 0, 8)
        tables[name] = [row for row in tables[name] if row["day"] != day] + [{"day": day}]
    elif name == "restrictions":
        tables[name] = tables[name] or [
            {"sku": rng.choice(SKUS), "kind": "blocked_for", "region": "north"}
        ]
    elif rows := [row for row in tables[name] if row.get("stocked", True)]:
        values = {
            "items": {
                "lead_time_days": rng.randint(0, 12),
                "min_lot": rng.choice([5, 20]),
                "lot_multiple": rng.choice([2, 6]),
                "no_supply_before": draw_date(rng, today),
                "procurement": "buy",
                "max_lot": 24,
                "safety_stock": rng.randint(1, 9),
            },
            "bom": {"quantity": rng.randint(1, 4), "valid_to": draw_date(rng, today, 15, 20)}
            | {"base_quantity": rng.choice([2, 3])},
            "routings": {"run_minutes": rng.randint(1, 9), "work_center": rng.choice(CENTERS)}
            | {"queue_days": rng.randint(0, 3)},
            "work_centers": {"minutes_per_day": rng.choice([20, 45, 240])},
            "sites": {"handling_days": rng.randint(0, 3), "workdays": "Mon Tue Thu Fri"},
        }[name]
        column = rng.choice(list(values))
        row = rng.choice(rows)
        if row.get("parent_sku") == "KIT" and column == "valid_to":
            column = "quantity"
        elif column == "work_center" and any(
            other is not row and (other["sku"], other["step"]) == (row["sku"], row["step"])
            for other in rows
        ):
            column = "run_minutes"  # A step lists each work center once.
        row[column] = values[column]
        _raise_max_lot(row)
    return name


def generate_random_order(rng, tables, today):
    """Return the fields that CheckRequest and HoldRequest share."""

    def draw_date_and_site(probability):
        site = rng.choice(list_sites(tables))
        day = draw_date(rng, today, 0, rng.choice([25, 25, 300]))
        return draw_fields(rng, probability, requested_date=str(day), site=site)

    lines, plant = [], PlantModel(tables)
    for number in range(rng.choice([1, 1, 2, 3])):
        sku = rng.choice([*SKUS, *SKUS[:2], *SKUS[:3], "KIT", "FREIGHT"])
        quantity = rng.choice([rng.randint(1, 12), rng.randint(1, 40), 12, "2.5"])
        if quantity == "2.5" and plant.is_divisible(sku) is False:
            quantity = 3
        line = {
            "sku": sku,
            "quantity": str(quantity),
            "line_id": str(number),
            **draw_date_and_site(0.15),
        }
        if sku != "FREIGHT":
            line |= draw_fields(rng, 0.1, unit="box")
        if sku == "PUMP":
            line |= draw_fields(
                rng, 0.15, components=[{"sku": rng.choice(SKUS[1:]), "quantity": "1.25"}]
            )
        lines.append(line)
    return {
        "lines": lines,
        "delivery": rng.choice(api.DeliveryPolicy.values()),
        **draw_fields(rng, 0.9, customer_id=rng.choice(CUSTOMERS)["customer_id"]),
        **draw_date_and_site(0.25),
        **draw_fields(rng, 0.15, region=rng.choice(["north", "south"])),
        **draw_fields(rng, 0.3, split_sites=True),
    }


def _generate_site(rng, site):
    return {"site": site} | draw_fields(
        rng,
        0.6,
        timezone=rng.choice(["Europe/Berlin", "America/Los_Angeles", "Pacific/Auckland"]),
        cutoff=rng.choice(["09:00", "14:00", "23:00"]),
        handling_days=rng.randint(0, 2),
        workdays=rng.choice(["Mon Tue Wed Thu Fri Sat Sun", "Mon Wed Fri", "Sun Mon Tue Wed Thu"]),
    )


def _generate_item(rng, sku, today):
    is_made = sku in SKUS[: rng.randint(2, 3)]
    procurement = rng.choice(["make"] * 5 + ["subcontract"]) if is_made else "buy"
    item = {
        "sku": sku,
        **draw_fields(rng, 0.8, procurement=procurement),
        **draw_fields(rng, 0.85, lead_time_days=rng.randint(0, 6)),
        **draw_fields(rng, 0.25, min_lot=rng.choice([5, 20]), lot_multiple=rng.choice([2, 6])),
        **draw_fields(rng, 0.2, max_lot=rng.choice([7, 12, 25])),
        **draw_fields(rng, 0.4, unit=rng.choice(["pc", "pc", "kg"])),
        **draw_fields(rng, 0.1, divisible=rng.random() < 0.5, safety_stock=rng.randint(1, 6)),
        **draw_fields(
            rng, 0.15, pack_size=rng.choice([2, 3]), no_supply_before=draw_date(rng, today)
        ),
    }
    _raise_max_lot(item)
    return item


def _raise_max_lot(item):
    """Make `max_lot` allow the smallest lot."""
    if "max_lot" in item and item.get("min_lot", 0) > 5:
        item["max_lot"] = max(item["max_lot"], 24)


def _generate_bom(rng, sku, today):
    """The rows of KIT are always valid, since the rules do not say on which day it is exploded."""
    later = SKUS[2:] if sku == "KIT" else SKUS[SKUS.index(sku) + 1 :] + ["KIT"] * (sku in SKUS[:2])
    validity = {rng.choice(["valid_from", "valid_to"]): draw_date(rng, today)}
    return [
        {"parent_sku": sku, "component_sku": part, "quantity": rng.choice([1, 1, 2, 3, "0.5"])}
        | draw_fields(rng, 0.15, scrap_rate="0.1", unit="box", base_quantity=rng.choice([3, 6]))
        | draw_fields(rng, 0.1 * (sku != "KIT"), **validity)
        for part in rng.sample(later, rng.randint(1, 2))
    ]


def _generate_routing(rng, sku):
    return [
        {"sku": sku, "step": 10 * number, "work_center": center}
        | {"run_minutes": rng.choice([1, "2.5", 6]), **draw_fields(rng, 0.4, setup_minutes=15)}
        | draw_fields(rng, 0.25, queue_days=rng.choice([0, 0, 2]))
        for number in range(1, rng.randint(1, 4))
        for center in rng.sample(CENTERS, rng.choice([1, 1, 2]))
    ]


def _generate_capacity(rng, sites, today):
    """Downtime and extra shifts, which may overlap and may cover closed days."""
    return _deduplicate_capacity(
        {"work_center": rng.choice(CENTERS), "from_day": day, "to_day": draw_date(rng, day, 0, 5)}
        | {"minutes_per_day": rng.choice([0, 0, 45, 480])}
        | draw_fields(rng, 0.3 * any(sites), site=rng.choice(sites or [""]))
        for day in [draw_date(rng, today) for _ in range(rng.choice([0, 1, 3]))]
    )


def _deduplicate_capacity(rows):
    return list({(r["work_center"], r["from_day"], r.get("site")): r for r in rows}.values())
