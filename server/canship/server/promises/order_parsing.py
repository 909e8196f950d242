"""Parses and validates a request's order against the planning cache."""

from collections.abc import Sequence
from decimal import ROUND_FLOOR, Decimal
from functools import lru_cache
from typing import Protocol

from canship.core.dates import format_day, parse_day
from canship.core.errors import InvalidInputError, NotFoundError
from canship.core.promising.promise import OrderLine
from canship.core.quantity import (
    MAX_DECIMAL_PLACES,
    MAX_WHOLE_DIGITS,
    format_quantity,
    multiply_quantity,
    parse_quantity,
)
from canship.server.promises.planning_cache import PlanningCache

MAX_LINES = 2_000
MAX_COMPONENTS = 500
MAX_ID_LENGTH = 200


class QuantityInput(Protocol):
    sku: str
    quantity: str
    unit: str


class OrderLineInput(QuantityInput, Protocol):
    """An unparsed line. The API's message satisfies this protocol, so lines are not copied."""

    line_id: str
    site: str
    requested_date: str

    @property
    def components(self) -> Sequence[QuantityInput]: ...


def parse_order_lines(
    cache: PlanningCache, lines: Sequence[OrderLineInput], site: str, requested_date: str
) -> list[OrderLine]:
    """Return `lines` in base units. `site` and `requested_date` are each line's defaults."""
    if len(lines) > MAX_LINES:
        raise InvalidInputError(
            f"The order has {len(lines):,} lines, and the limit is {MAX_LINES:,}. Split it."
        )
    site, day = parse_site(cache, site), parse_requested_day(cache, requested_date)
    parsed_lines: list[OrderLine] = []
    for line in lines:
        try:
            sku = line.sku
            quantity = _parse_base_quantity(cache, sku, line)
            if quantity % 1 and cache.state.data.is_indivisible(sku):
                raise InvalidInputError(
                    f"quantity: SKU {sku!r} is ordered in whole base units, and this is "
                    f"{format_quantity(quantity)}. Round it, or set divisible to true in items."
                )
            parsed = OrderLine(sku, quantity, line.line_id, day, site)
            if parsed.line_id or line.site or line.requested_date or line.components:
                _parse_line_options(cache, line, parsed)
        except (InvalidInputError, NotFoundError) as error:
            raise type(error)(f"Line {len(parsed_lines) + 1}: {error}") from None
        parsed_lines.append(parsed)
    return parsed_lines


def parse_site(cache: PlanningCache, site: str) -> str:
    """Return `site` if it exists. While supply is unknown, any other name means no site."""
    names = cache.state.sites.names
    if not site or site in names:
        return site
    if not cache.state.data.snapshot_times:
        return ""
    remedy = f"The sites are {', '.join(names[:20])}." if any(names) else "Omit the site."
    raise NotFoundError(f"There is no site {site[:MAX_ID_LENGTH]!r}. {remedy}")


def validate_region(cache: PlanningCache, region: str) -> None:
    """Raise unless a table names `region`: a misspelled one would evade its restrictions."""
    data = cache.state.data
    for table in (data.lanes, data.restrictions, data.customers):
        if any(row.region == region for rows in table.values() for row in rows):
            return
    raise NotFoundError(
        f"There is no region {region[:MAX_ID_LENGTH]!r} in lanes, restrictions or customers. Check "
        "its spelling, or add a lane to it."
    )


def parse_requested_day(cache: PlanningCache, text: str) -> int | None:
    if not text:
        return None
    day = parse_day(text, "requested_date")
    last_day = max(site.today for site in cache.state.sites.calendars) + cache.settings.horizon_days
    if day > last_day:
        raise InvalidInputError(
            f"requested_date: {text} is after the planning horizon, which ends on "
            f"{format_day(last_day)}. Request an earlier date, or raise the setting horizon_days."
        )
    return day


def validate_sku(cache: PlanningCache, sku: str) -> None:
    if not cache.has_sku(sku):
        if not sku:
            raise InvalidInputError("sku is empty.")
        raise NotFoundError(
            f"There is no SKU {sku[:MAX_ID_LENGTH]!r}. Check the id, or add it to the items table."
        )


def validate_length(text: str, field_name: str) -> str:
    if len(text) > MAX_ID_LENGTH:
        raise InvalidInputError(f"{field_name} is longer than {MAX_ID_LENGTH} characters.")
    return text


def _parse_line_options(cache: PlanningCache, line: OrderLineInput, parsed: OrderLine) -> None:
    validate_length(parsed.line_id, "line_id")
    parsed.site = parse_site(cache, line.site) or parsed.site
    parsed.requested_day = parse_requested_day(cache, line.requested_date) or parsed.requested_day
    if len(components := line.components) > MAX_COMPONENTS:
        raise InvalidInputError(f"The line has more than {MAX_COMPONENTS} components.")
    parsed.components = tuple((c.sku, _parse_base_quantity(cache, c.sku, c)) for c in components)


def _parse_base_quantity(cache: PlanningCache, sku: str, line: QuantityInput) -> Decimal:
    if sku not in cache.state.data.items:
        validate_sku(cache, sku)
    quantity = _parse_positive_quantity(line.quantity)
    if not (unit := line.unit):
        return quantity
    factor = cache.state.data.get_unit_factor(sku, unit)
    base = multiply_quantity(quantity, factor, ROUND_FLOOR)
    if base != multiply_quantity(quantity, factor) or base.adjusted() >= MAX_WHOLE_DIGITS:
        raise InvalidInputError(
            f"{line.quantity} {unit} of {sku!r} has more than {MAX_WHOLE_DIGITS} digits or "
            f"{MAX_DECIMAL_PLACES} decimal places in base units. Pass the quantity in base units."
        )
    return base


@lru_cache(maxsize=4096)
def _parse_positive_quantity(text: str) -> Decimal:
    quantity = parse_quantity(text, "quantity")
    if quantity <= 0:
        raise InvalidInputError(f"quantity: {text} is not above zero.")
    return quantity
