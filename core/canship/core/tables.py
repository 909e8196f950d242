"""The input tables: their columns, types and keys. The store's schema derives from these."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import polars as pl


class ColumnType(Enum):
    ID = auto()
    TEXT = auto()
    DECIMAL = auto()
    INTEGER = auto()
    BOOLEAN = auto()
    DATE = auto()
    TIMESTAMP = auto()


# Decimals stay text, in the form of `format_quantity`, so that no float rounds them.
# Timestamps are the site's wall-clock time.
DTYPES: dict[ColumnType, pl.DataType] = {
    ColumnType.ID: pl.String(),
    ColumnType.TEXT: pl.String(),
    ColumnType.DECIMAL: pl.String(),
    ColumnType.INTEGER: pl.Int64(),
    ColumnType.BOOLEAN: pl.Boolean(),
    ColumnType.DATE: pl.Date(),
    ColumnType.TIMESTAMP: pl.Datetime("us"),
}


class TableGroup(Enum):
    HISTORY = auto()
    MASTER = auto()
    SUPPLY = auto()


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType = ColumnType.ID
    optional: bool = False  # A file need not have the column.
    choices: tuple[str, ...] = ()
    nullable: bool = False


@dataclass(frozen=True)
class Table:
    name: str
    group: TableGroup
    key: tuple[str, ...]
    columns: tuple[Column, ...]
    rows_share_keys: bool = False

    @cached_property
    def schema(self) -> pl.Schema:
        return pl.Schema({column.name: DTYPES[column.type] for column in self.columns})

    @cached_property
    def required(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns if not column.optional)

    def get_column(self, name: str) -> Column:
        return next(column for column in self.columns if column.name == name)

    def create_empty_frame(self) -> pl.DataFrame:
        return pl.DataFrame(schema=self.schema)


def _create_optional_column(
    name: str, type_: ColumnType = ColumnType.ID, choices: tuple[str, ...] = ()
) -> Column:
    return Column(name, type_, optional=True, choices=choices, nullable=True)


_SKU = Column("sku")
_SITE = _create_optional_column("site")
_UNIT = _create_optional_column("unit")
_QUANTITY = Column("quantity", ColumnType.DECIMAL)
_ERP_TAGS = (_create_optional_column("reference"), _create_optional_column("promise_id"))
_ROW_TAGS = (*_ERP_TAGS, _create_optional_column("supply_order_id"))
TAG_COLUMNS = tuple(column.name for column in _ROW_TAGS)  # Of `receipts`, `demand` and `load`.
_OPEN_LINE = (_SKU, _QUANTITY, Column("due_on", ColumnType.DATE), _SITE, _UNIT, *_ROW_TAGS)
_PROCUREMENT_KINDS = ("make", "buy", "transfer", "subcontract")
_PLANNING = (
    _create_optional_column("procurement", ColumnType.TEXT, _PROCUREMENT_KINDS),
    _create_optional_column("from_site"),
    _create_optional_column("lead_time_days", ColumnType.INTEGER),
    _create_optional_column("min_lot", ColumnType.DECIMAL),
    _create_optional_column("lot_multiple", ColumnType.DECIMAL),
    _create_optional_column("no_supply_before", ColumnType.DATE),
    _create_optional_column("max_lot", ColumnType.DECIMAL),
    _create_optional_column("safety_stock", ColumnType.DECIMAL),
)
EVENT_KINDS = ("view", "click", "search", "cart", "rate", "return")

ORDERS = Table(
    "orders",
    TableGroup.HISTORY,
    ("order_id", "sku"),
    (
        Column("order_id"),
        Column("customer_id", nullable=True),  # The line still shows what is bought together.
        _SKU,
        _QUANTITY,
        Column("ordered_at", ColumnType.TIMESTAMP),
        _create_optional_column("line_id"),
        _create_optional_column("status", ColumnType.TEXT),
        _create_optional_column("unit_price", ColumnType.DECIMAL),
        _UNIT,
        _SITE,
    ),
    rows_share_keys=True,
)
EVENTS = Table(
    "events",
    TableGroup.HISTORY,
    ("customer_id", "sku", "kind", "occurred_at"),
    (
        Column("customer_id"),
        _SKU,
        Column("kind", ColumnType.TEXT, choices=EVENT_KINDS),
        Column("occurred_at", ColumnType.TIMESTAMP),
        _create_optional_column("value", ColumnType.DECIMAL),
    ),
)
REVIEWS = Table(
    "reviews",
    TableGroup.HISTORY,
    ("sku", "text", "customer_id"),
    (
        _SKU,
        Column("text", ColumnType.TEXT, nullable=True),  # A rating alone.
        _create_optional_column("customer_id"),
        _create_optional_column("rating", ColumnType.DECIMAL),
        _create_optional_column("written_at", ColumnType.TIMESTAMP),
    ),
)
# Training inputs that snapshots write automatically. A stock row is valid until the SKU's next one.
STOCK_HISTORY = Table(
    "stock_history",
    TableGroup.HISTORY,
    ("sku", "day", "site"),
    (_SKU, Column("day", ColumnType.DATE), Column("on_hand", ColumnType.DECIMAL), _SITE),
)
LOAD_HISTORY = Table(
    "load_history",
    TableGroup.HISTORY,
    ("work_center", "day", "site"),
    (
        Column("work_center"),
        Column("day", ColumnType.DATE),
        Column("minutes", ColumnType.DECIMAL),
        _SITE,
    ),
)
ITEMS = Table(
    "items",
    TableGroup.MASTER,
    ("sku",),
    (
        _SKU,
        _create_optional_column("name", ColumnType.TEXT),
        _create_optional_column("category", ColumnType.TEXT),
        _create_optional_column("price", ColumnType.DECIMAL),
        _create_optional_column("sellable", ColumnType.BOOLEAN),
        _create_optional_column("stocked", ColumnType.BOOLEAN),
        _UNIT,
        _create_optional_column("pack_size", ColumnType.DECIMAL),
        *_PLANNING,
        _create_optional_column("divisible", ColumnType.BOOLEAN),
    ),
)
ITEM_SITES = Table(
    "item_sites", TableGroup.MASTER, ("sku", "site"), (_SKU, Column("site"), *_PLANNING)
)
CUSTOMERS = Table(
    "customers",
    TableGroup.MASTER,
    ("customer_id",),
    (
        Column("customer_id"),
        _create_optional_column("name", ColumnType.TEXT),
        _create_optional_column("segment"),
        _create_optional_column("region"),
    ),
)
UNITS = Table(
    "units",
    TableGroup.MASTER,
    ("sku", "unit"),
    (_SKU, Column("unit"), Column("base_quantity", ColumnType.DECIMAL)),
)
SUBSTITUTES = Table(
    "substitutes",
    TableGroup.MASTER,
    ("sku", "substitute_sku"),
    (
        _SKU,
        Column("substitute_sku"),
        Column("kind", ColumnType.TEXT, choices=("supersedes", "alternative")),
        _create_optional_column("valid_from", ColumnType.DATE),
    ),
)
BOM = Table(
    "bom",
    TableGroup.MASTER,
    ("parent_sku", "site"),
    (
        Column("parent_sku"),
        Column("component_sku"),
        _QUANTITY,
        _SITE,
        _UNIT,
        _create_optional_column("scrap_rate", ColumnType.DECIMAL),
        _create_optional_column("valid_from", ColumnType.DATE),
        _create_optional_column("valid_to", ColumnType.DATE),
        _create_optional_column("base_quantity", ColumnType.DECIMAL),
    ),
    rows_share_keys=True,
)
ROUTINGS = Table(
    "routings",
    TableGroup.MASTER,
    ("sku", "site"),
    (
        _SKU,
        Column("step", ColumnType.INTEGER),
        Column("work_center"),
        Column("run_minutes", ColumnType.DECIMAL),
        _SITE,
        _create_optional_column("setup_minutes", ColumnType.DECIMAL),
        _create_optional_column("queue_days", ColumnType.INTEGER),
    ),
    rows_share_keys=True,
)
WORK_CENTERS = Table(
    "work_centers",
    TableGroup.MASTER,
    ("work_center", "site"),
    (Column("work_center"), Column("minutes_per_day", ColumnType.DECIMAL), _SITE),
)
CAPACITY = Table(
    "capacity",
    TableGroup.MASTER,
    ("work_center", "from_day", "site"),
    (
        Column("work_center"),
        Column("from_day", ColumnType.DATE),
        Column("to_day", ColumnType.DATE),
        Column("minutes_per_day", ColumnType.DECIMAL),
        _SITE,
    ),
)
SITES = Table(
    "sites",
    TableGroup.MASTER,
    ("site",),
    (
        Column("site"),
        _create_optional_column("timezone", ColumnType.TEXT),
        _create_optional_column("cutoff", ColumnType.TEXT),  # HH:MM
        _create_optional_column("handling_days", ColumnType.INTEGER),
        _create_optional_column("workdays", ColumnType.TEXT),  # Mon Tue Wed Thu Fri
    ),
)
HOLIDAYS = Table(
    "holidays", TableGroup.MASTER, ("day", "site"), (Column("day", ColumnType.DATE), _SITE)
)
LANES = Table(
    "lanes",
    TableGroup.MASTER,
    ("site", "region"),
    (Column("site"), Column("region"), Column("transit_days", ColumnType.INTEGER)),
)
ALLOCATIONS = Table(
    "allocations",
    TableGroup.MASTER,
    ("sku", "from_day", "customer_id", "segment"),
    (
        _SKU,
        Column("from_day", ColumnType.DATE),
        Column("to_day", ColumnType.DATE),
        _QUANTITY,
        _create_optional_column("customer_id"),
        _create_optional_column("segment"),
    ),
)
RESTRICTIONS = Table(
    "restrictions",
    TableGroup.MASTER,
    ("sku", "customer_id", "segment", "region"),
    (
        _SKU,
        Column("kind", ColumnType.TEXT, choices=("blocked_for", "only_for")),
        _create_optional_column("customer_id"),
        _create_optional_column("segment"),
        _create_optional_column("region"),
    ),
)
STOCK = Table(
    "stock",
    TableGroup.SUPPLY,
    (),
    (
        _SKU,
        Column("on_hand", ColumnType.DECIMAL),
        _SITE,
        _UNIT,
        _create_optional_column("safety_stock", ColumnType.DECIMAL),
        _create_optional_column("expires_on", ColumnType.DATE),
    ),
)
RECEIPTS = Table("receipts", TableGroup.SUPPLY, (), _OPEN_LINE)
DEMAND = Table(
    "demand",
    TableGroup.SUPPLY,
    (),
    (
        *_OPEN_LINE,
        _create_optional_column("customer_id"),
        _create_optional_column("priority", ColumnType.INTEGER),
    ),
)
LOAD = Table(
    "load",
    TableGroup.SUPPLY,
    (),
    (
        Column("work_center"),
        Column("day", ColumnType.DATE),
        Column("minutes", ColumnType.DECIMAL),
        _SITE,
        *_ROW_TAGS,
    ),
)
CLOSED_PROMISES = Table(
    "closed_promises",
    TableGroup.SUPPLY,
    (),
    (
        *_ERP_TAGS,
        _create_optional_column("outcome", ColumnType.TEXT, ("shipped", "cancelled")),
        _create_optional_column("shipped_on", ColumnType.DATE),
    ),
)

TABLES: dict[str, Table] = {
    table.name: table
    for table in (
        *(ORDERS, EVENTS, REVIEWS, STOCK_HISTORY, LOAD_HISTORY),
        *(ITEMS, ITEM_SITES, CUSTOMERS, UNITS, SUBSTITUTES, BOM, ROUTINGS, WORK_CENTERS),
        *(CAPACITY, SITES, HOLIDAYS, LANES, ALLOCATIONS, RESTRICTIONS),
        *(STOCK, RECEIPTS, DEMAND, LOAD, CLOSED_PROMISES),
    )
}
