"""Plants whose products all consist of the same parts, and orders of one line for each product."""

# What each part has, and whether the products share a work center.
SHAPES = ("stock", "purchases", "receipts", "work center")


def build_plant(shape, product_count, part_count, site_count=1):
    """Return the tables, in the text form of `PlantDriver`."""
    products, parts = [f"P{n}" for n in range(product_count)], [f"C{n}" for n in range(part_count)]
    sites = [f"S{n}" for n in range(site_count)]
    on_hand = 10**6 if shape == "stock" else 7
    tables = {
        "sites": ["site,cutoff,workdays", *(f"{site},14:00,Mon-Sun" for site in sites)],
        "items": [
            "sku,procurement,lead_time_days",
            *(f"{sku},make,1" for sku in products),
            *(f"{sku},buy,{10 + number % 5}" for number, sku in enumerate(parts)),
        ],
        "bom": [
            "parent_sku,component_sku,quantity",
            *(f"{p},{c},2" for p in products for c in parts),
        ],
        "stock": ["sku,site,on_hand", *(f"{c},{site},{on_hand}" for c in parts for site in sites)],
    }
    if shape == "receipts":
        rows = (f"{c},S0,{product_count // 2},@{day}" for c in parts for day in range(2, 40, 3))
        tables["receipts"] = ["sku,site,quantity,due_on", *rows]
    if shape == "work center":
        tables["work_centers"] = ["work_center,minutes_per_day", "MILL,480"]
        tables["routings"] = [
            "sku,step,work_center,run_minutes",
            *(f"{p},1,MILL,7" for p in products),
        ]
    return {name: ";".join(rows) for name, rows in tables.items()}


def build_request_lines(line_count):
    return [{"sku": f"P{n}", "quantity": str(1 + n % 5)} for n in range(line_count)]
