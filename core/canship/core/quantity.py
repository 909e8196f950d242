"""Exact quantities, and their canonical text form."""

import re
from decimal import ROUND_CEILING, Context, Decimal

from canship.core.errors import InvalidInputError

MAX_WHOLE_DIGITS = 15
MAX_DECIMAL_PLACES = 9
QUANTUM = Decimal(1).scaleb(-MAX_DECIMAL_PLACES)
QUANTITY_LIMIT = Decimal(10) ** MAX_WHOLE_DIGITS  # Greater than any valid quantity.

_EXACT_CONTEXT = Context(prec=100)
_PLAIN_DECIMAL = re.compile(rf"-?[0-9]{{1,{MAX_WHOLE_DIGITS}}}(\.[0-9]{{1,{MAX_DECIMAL_PLACES}}})?")


def parse_quantity(text: str, field: str) -> Decimal:
    """Parse a decimal string of the API. `field` is the location for the error message."""
    if not _PLAIN_DECIMAL.fullmatch(text):
        raise InvalidInputError(
            f"{field}: {text[:40]!r} is not a quantity. Use a number such as 12 or 2.5, with at "
            f"most {MAX_WHOLE_DIGITS} digits before the point and {MAX_DECIMAL_PLACES} after it."
        )
    return Decimal(text)


def multiply_quantity(quantity: Decimal, factor: Decimal, rounding: str = ROUND_CEILING) -> Decimal:
    """Multiply exactly, applying `rounding` only beyond `MAX_DECIMAL_PLACES`."""
    exact = _EXACT_CONTEXT.multiply(quantity, factor)
    rounded = exact.quantize(QUANTUM, rounding, _EXACT_CONTEXT)
    return exact if exact == rounded else rounded


def format_quantity(quantity: Decimal) -> str:
    """Format `quantity` with no exponent and no trailing zeros: 1200, 2.5."""
    text = f"{quantity:f}"
    return text.rstrip("0").rstrip(".") if "." in text else text
