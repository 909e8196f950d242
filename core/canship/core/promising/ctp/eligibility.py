"""Customer eligibility for an SKU: restrictions and allocations."""

from collections.abc import Sequence
from decimal import Decimal

from msgspec import Struct

from canship.core.promising.calendar import NEVER
from canship.core.promising.ctp.master_data import MasterData
from canship.core.promising.planning_data import (
    AllocationRow,
    CustomerRow,
    PlanningData,
    RestrictionRow,
)
from canship.core.promising.planning_state import PlanningState
from canship.core.promising.promise import Constraint, Shipment

_DEFAULT_CUSTOMER_ROWS = (CustomerRow(),)


class CustomerAttributes(Struct, frozen=True, gc=False):
    customer_id: str
    segment: str | None
    region: str | None  # The ship-to region.
    is_known: bool  # Whether `customers` has a row for `customer_id`.
    home_region: str | None = None  # From `customers`. Its blocks apply wherever the goods go.


class AllocationWindow(Struct):
    """The quantity that an allocation still allows to ship from `first_day` through `last_day`."""

    first_day: int
    last_day: int
    remaining: Decimal
    row: AllocationRow


def get_customer(data: PlanningData, customer_id: str, region: str = "") -> CustomerAttributes:
    """A non-empty `region` is the ship-to region, in place of the customer's own."""
    row = data.customers.get(customer_id, _DEFAULT_CUSTOMER_ROWS)[0]
    is_known = customer_id in data.customers
    return CustomerAttributes(customer_id, row.segment, region or row.region, is_known, row.region)


def find_restriction(
    master_data: MasterData, customer: CustomerAttributes, sku: str
) -> Constraint | None:
    """Return the constraint that denies `customer` any quantity of `sku`, if there is one."""
    if not master_data.get_item(sku).sellable:
        return Constraint("restriction", f"SKU {sku!r} is not sellable.", sku)
    for each in master_data.data.list_kit_skus(sku):
        if cause := _find_restriction_cause(master_data, customer, each):
            kit = "" if each == sku else f", a component of kit {sku!r},"
            return Constraint("restriction", f"SKU {each!r}{kit} is {cause}.", each)
    for row in () if customer.is_known else master_data.data.allocations.get(sku, ()):
        if (row.to_day or NEVER) < master_data.today:
            continue
        if not customer.customer_id:
            return Constraint("allocation", f"SKU {sku!r} has allocations: set customer_id.", sku)
        if row.segment:
            cause = _describe_missing_column(customer, "segment")
            message = f"SKU {sku!r} has allocations for a segment, and {cause}."
            return Constraint("allocation", message, sku)
    return None


def compute_allocation_windows(
    state: PlanningState, customer: CustomerAttributes, sku: str, pending: Sequence[Shipment]
) -> list[AllocationWindow]:
    """Return the allocations of `sku` that apply to `customer`, net of all promises' shipments.

    `pending` holds the current order's shipments of `sku`, which `state` does not contain.
    """
    if sku not in state.data.allocations:
        return []
    rows = [row for row in state.data.allocations[sku] if _is_allocated_to(row, customer)]
    if not rows:
        return []
    shipped = [
        (get_customer(state.data, customer_id), day, quantity)
        for (customer_id, day), quantity in state.get_shipped_quantities(sku).items()
    ]
    shipped += [(customer, each.ship_day, each.requirement.quantity) for each in pending]
    windows = []
    for row in rows:
        window = AllocationWindow(row.from_day, row.to_day or NEVER, Decimal(row.quantity), row)
        for recipient, day, quantity in shipped:
            if window.first_day <= day <= window.last_day and _is_allocated_to(row, recipient):
                window.remaining -= quantity
        windows.append(window)
    return windows


def _find_restriction_cause(
    master_data: MasterData, customer: CustomerAttributes, sku: str
) -> str | None:
    rows = master_data.data.restrictions.get(sku, ())
    for row in rows:
        matches = _match_columns(row, customer)
        if row.kind != "blocked_for":
            continue
        if row.region and row.region == customer.region != customer.home_region:
            return f"blocked for region {row.region!r}"
        if any(matches) or not matches or (row.region and row.region == customer.home_region):
            return "blocked for this customer"
    for row in rows:
        if row.kind == "blocked_for" and (column := _find_missing_column(row, customer)):
            return f"blocked for a {column}, and {_describe_missing_column(customer, column)}"
    exclusive = [_match_columns(row, customer) for row in rows if row.kind == "only_for"]
    if exclusive and not any(matches and all(matches) for matches in exclusive):
        return "exclusive to other customers"
    return None


def _match_columns(row: RestrictionRow, customer: CustomerAttributes) -> list[bool]:
    """Compare each of `customer_id`, `segment` and `region` that `row` sets with `customer`."""
    pairs = (
        (row.customer_id, customer.customer_id),
        (row.segment, customer.segment),
        (row.region, customer.region),
    )
    return [expected == actual for expected, actual in pairs if expected]


def _find_missing_column(row: RestrictionRow, customer: CustomerAttributes) -> str | None:
    """Return a column that `row` tests and `customer` lacks, in which case `row` may apply."""
    if row.segment and not customer.segment:
        return "segment"
    return "region" if row.region and not (customer.region and customer.is_known) else None


def _describe_missing_column(customer: CustomerAttributes, column: str) -> str:
    if not customer.customer_id:
        return "customer_id is not set"
    if customer.is_known:
        return f"customer {customer.customer_id!r} has no {column} in the customers table"
    return f"customer {customer.customer_id[:200]!r} is not in the customers table"


def _is_allocated_to(row: AllocationRow, customer: CustomerAttributes) -> bool:
    if row.customer_id:
        return row.customer_id == customer.customer_id
    return row.segment is None or row.segment == customer.segment
