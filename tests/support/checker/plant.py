"""A plant's tables as lists of dicts, with the checker's lookups.

The only site may be named "". Quantities are anything that Decimal takes, and days are dates.
A key is a pair (site, SKU) or (site, work center).
"""

import csv
from collections import Counter, defaultdict
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from math import ceil, floor
from zoneinfo import ZoneInfo

ONE_DAY = timedelta(days=1)
PRECISION = Decimal("1e-9")
COUNT_UNITS = {"pc", "pcs", "ea", "nos", "st", "units", "set", "pair", "box"}
WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
_PARSERS = {
    "due_on day from_day to_day valid_from valid_to": date.fromisoformat,
    "no_supply_before expires_on": date.fromisoformat,
    "lead_time_days handling_days transit_days queue_days step priority": int,
    "quantity base_quantity on_hand safety_stock scrap_rate pack_size": Decimal,
    "min_lot max_lot lot_multiple minutes minutes_per_day run_minutes setup_minutes": Decimal,
    "sellable stocked divisible": {"true": True, "false": False}.__getitem__,
}


def parse_date(text):
    return date.fromisoformat(text)


def round_up(quantity):
    return ceil(Fraction(quantity) / Fraction(PRECISION)) * PRECISION


def read_tables(directory):
    """Read the CSV files of `directory`, which have canship's own names and formats."""
    parsers = {name: parser for names, parser in _PARSERS.items() for name in names.split()}
    tables = {}
    for path in directory.glob("*.csv"):
        with path.open(encoding="utf-8", newline="") as file:
            tables[path.stem] = [
                {name: parsers.get(name, str)(cell) for name, cell in row.items() if cell}
                for row in csv.DictReader(file)
            ]
    if len(sites := tables.get("sites", ())) == 1:
        for name in ("stock", "receipts", "demand", "load"):
            for row in tables.get(name, ()):
                row.setdefault("site", sites[0]["site"])
    return tables


def get_key(row, column="sku"):
    return row.get("site", ""), row[column]


class PlantModel:
    """Lookups are cached: create a new model after `tables` changes."""

    def __init__(self, tables):
        self.tables = tables
        self._indexes, self._working_days = {}, {}

    def find_rows(self, table, **values):
        if (index := self._indexes.get((table, *values))) is None:
            index = self._indexes[table, *values] = defaultdict(list)
            for row in self.tables.get(table, ()):
                index[tuple(row.get(name) or "" for name in values)].append(row)
        return index.get(tuple(values.values()), [])

    def find_row(self, table, **values):
        return next(iter(self.find_rows(table, **values)), {})

    def find_site_rows(self, table, site, **values):
        """Return the rows of `site`, or else the rows that have no site."""
        site_rows = self.find_rows(table, site=site, **values)
        return site_rows or self.find_rows(table, site="", **values)

    def get_item(self, sku, site=""):
        return self.find_row("items", sku=sku) | self.find_row("item_sites", sku=sku, site=site)

    def convert_to_base_units(self, sku, quantity, unit=None):
        factor = self.find_row("units", sku=sku, unit=unit).get("base_quantity", 1)
        return Decimal(quantity) * factor

    def get_base_quantity(self, row, column="quantity"):
        return self.convert_to_base_units(row["sku"], row.get(column, 0), row.get("unit"))

    def get_customer(self, customer_id, region=""):
        """With a ship-to `region`, the customer's own becomes `own_region`."""
        row = self.find_row("customers", customer_id=customer_id)
        return row | {"region": region, "own_region": row.get("region")} if region else row

    def get_local_time(self, site, now):
        return now.astimezone(ZoneInfo(self.find_row("sites", site=site).get("timezone", "UTC")))

    def get_today(self, site, now):
        return self.get_local_time(site, now).date()

    def is_working_day(self, site, day):
        if (site, day) not in self._working_days:
            workdays = self.find_row("sites", site=site).get("workdays", "Mon Tue Wed Thu Fri")
            if "-" in workdays:
                first, last = map(WEEKDAYS.index, workdays.split("-"))
                workdays = (WEEKDAYS * 2)[first : first + (last - first) % 7 + 1]
            holidays = self.find_rows("holidays", day=day)
            is_holiday = any(row.get("site", site) == site for row in holidays)
            self._working_days[site, day] = f"{day:%a}" in workdays and not is_holiday
        return self._working_days[site, day]

    def add_working_days(self, site, day, count):
        step = ONE_DAY if count > 0 else -ONE_DAY
        for _ in range(abs(count)):
            day += step
            while not self.is_working_day(site, day):
                day += step
        return day

    def count_working_days(self, site, start, end):
        """Count the working days after `start`, up to and including `end`."""
        days = (start + number * ONE_DAY for number in range(1, (end - start).days + 1))
        return sum(self.is_working_day(site, day) for day in days)

    def get_order_day(self, site, now):
        """Return the first working day on which an order placed at `now` can be processed."""
        local = self.get_local_time(site, now)
        cutoff = self.find_row("sites", site=site).get("cutoff", "24:00")
        if f"{local:%H:%M}" < cutoff and self.is_working_day(site, local.date()):
            return local.date()
        return self.add_working_days(site, local.date(), 1)

    def get_ready_day(self, site, ship_day):
        handling = self.find_row("sites", site=site).get("handling_days", 0)
        return self.add_working_days(site, ship_day, -handling)

    def get_capacity(self, site, work_center, day):
        centers = self.find_site_rows("work_centers", site, work_center=work_center)
        overrides = [
            (row["to_day"] - row["from_day"], not row.get("site"), Decimal(row["minutes_per_day"]))
            for row in self.find_rows("capacity", work_center=work_center)
            if row.get("site", "") in ("", site) and row["from_day"] <= day <= row["to_day"]
        ]
        if centers and overrides:
            return min(overrides)[-1]
        is_open = centers and self.is_working_day(site, day)
        return Decimal(centers[0]["minutes_per_day"] if is_open else 0)

    def count_workable_minutes(self, site, work_center, now):
        """Return the minutes left before today's cut-off, assuming the fewest machines."""
        local = self.get_local_time(site, now)
        cutoff = time.fromisoformat(self.find_row("sites", site=site).get("cutoff", "00:00"))
        cutoff_at = datetime.combine(local.date(), cutoff, local.tzinfo)
        clock_minutes = cutoff_at.timestamp() // 60 - now.timestamp() // 60
        machine_count = ceil(self.get_capacity(site, work_center, local.date()) / 1440)
        return machine_count * max(0, int(clock_minutes))

    def is_kit(self, sku):
        return not self.get_item(sku).get("stocked", True) and bool(
            self.find_rows("bom", parent_sku=sku)
        )

    def is_service(self, sku):
        return not self.get_item(sku).get("stocked", True) and not self.is_kit(sku)

    def is_divisible(self, sku):
        """Return None for an item with neither `divisible` nor `unit`."""
        item = self.get_item(sku)
        default = item["unit"].lower() not in COUNT_UNITS if "unit" in item else None
        return item.get("divisible", default)

    def round_supply(self, sku, quantity):
        return Decimal(floor(quantity)) if self.is_divisible(sku) is False else quantity

    def round_requirement(self, sku, quantity):
        if self.is_divisible(sku) is False:
            return Decimal(ceil(quantity))
        return round_up(quantity)

    def get_lot_multiple(self, sku, site):
        default = PRECISION if self.is_divisible(sku) else 1
        return Decimal(self.get_item(sku, site).get("lot_multiple", default))

    def compute_usage(self, site, sku, day):
        """Return, by component, the exact base quantity with scrap for one unit started on `day`.

        A phantom is replaced by its components. Returns None if a BOM has no valid row.
        """
        rows = self.find_site_rows("bom", site, parent_sku=sku)
        rows = [r for r in rows if r.get("valid_from", day) <= day <= r.get("valid_to", day)]
        usage = Counter()
        for row in rows:
            part = row["component_sku"]
            quantity = Fraction(self.get_base_quantity(row | {"sku": part}))
            quantity *= 1 + Fraction(row.get("scrap_rate", 0))
            quantity /= Fraction(row.get("base_quantity", 1))
            if self.is_kit(part):
                if (leaves := self.compute_usage(site, part, day)) is None:
                    return None
                usage.update({leaf: quantity * each for leaf, each in leaves.items()})
            elif not self.is_service(part) or "procurement" in self.get_item(part, site):
                usage[part] += quantity
        return usage if rows else None

    def explode_lot(self, site, usage, lot):
        """Return the rounded requirements of `lot`, by key."""
        return {
            (site, sku): self.round_requirement(sku, each * Fraction(lot))
            for sku, each in usage.items()
        }

    def explode_demand(self, key, day, quantity):
        """Return (key, quantity) pairs: the demand itself, or a lower bound on a kit's parts."""
        site, sku = key
        if not self.is_kit(sku):
            return [] if self.is_service(sku) else [(key, quantity)]
        usage = self.compute_usage(site, sku, day) or {}
        return [((site, part), -round_up(-n * Fraction(quantity))) for part, n in usage.items()]
