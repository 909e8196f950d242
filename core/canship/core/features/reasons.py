"""The reason for a recommended line: a code, its supporting values, and a sentence."""

from collections.abc import Mapping
from datetime import date, timedelta
from enum import IntEnum

from msgspec import Struct

from canship.core.dates import EPOCH
from canship.core.features.counts import RECENT_DAYS


class ReasonCode(IntEnum):
    """The numbers are part of the bundle format."""

    IN_CATALOGUE = 0
    DUE_FOR_REORDER = 1
    ORDERED_BEFORE = 2
    ORDERED_WITH = 3
    SIMILAR_TO = 4
    RISING_DEMAND = 5
    POPULAR = 6
    LOOKED_AT = 7


_CODE_NAMES = {code.value: code.name.lower() for code in ReasonCode}
_WINDOW = str(RECENT_DAYS)


class Reason(Struct, gc=False, frozen=True):
    code: str  # The ReasonCode's name in lower case.
    facts: dict[str, str]
    sentence: str


def build_reason(
    code: int,
    first: int,
    second: int,
    skus: list[str],
    names: Mapping[str, str],
    as_of: date = EPOCH,
) -> Reason:
    """Format one row (`code`, `first`, `second`) of the ranker's `reasons` output.

    `skus` maps item indexes to SKUs, and `names` maps SKUs to item names. `as_of` is the reference
    date of an age, or the last day of a window of RECENT_DAYS.
    """
    first_text, second_text = str(first), str(second)
    match code_name := _CODE_NAMES[code]:
        case "ordered_before":
            facts = {
                "order_days": first_text,
                "days_since_last": second_text if second > 0 else "0",
            }
            frequency = "once," if first == 1 else f"on {first_text} days, most recently"
            sentence = f"Ordered {frequency} {_format_age(second, as_of)}."
        case "due_for_reorder":
            facts = {"usual_gap_days": first_text, "days_since_last": second_text}
            interval = "day" if first == 1 else f"{first_text} days"
            age = _format_age(second, as_of)
            sentence = f"Due for reorder: usually every {interval}, last {age}."
        case "ordered_with":
            facts = {"sku": (sku := skus[first]), "orders_together": second_text}
            sentence = f"Often ordered with {names.get(sku, sku)}: {second_text} orders held both."
        case "similar_to":
            facts = {"sku": (sku := skus[first])}
            sentence = f"Similar to {names.get(sku, sku)}."
        case "rising_demand":
            facts = {"recent_orders": first_text, "earlier_orders": second_text, "days": _WINDOW}
            facts["as_of"] = end = as_of.isoformat()
            period = f"the {_WINDOW} days to {end}"
            sentence = f"Rising demand: {first_text} orders in {period}, up from {second_text}."
        case "popular":
            end = as_of.isoformat()
            facts = {"recent_orders": first_text, "days": _WINDOW, "as_of": end}
            noun = "order" if first == 1 else "orders"
            sentence = f"In demand: {first_text} {noun} in the {_WINDOW} days to {end}."
        case "looked_at":
            facts = {"times": first_text, "days_since_last": second_text if second > 0 else "0"}
            frequency = "once," if first == 1 else f"{first_text} times, most recently"
            sentence = f"Looked at {frequency} {_format_age(second, as_of)}."
        case _:
            facts, sentence = {}, "In the catalogue."
    return Reason(code_name, facts, sentence)


def _format_age(days: int, today: date) -> str:
    """`days` is negative if the clock is pinned earlier, or the site's date is ahead of UTC's."""
    if days < 0:
        return f"on {today - timedelta(days)}"
    return "today" if days == 0 else "1 day ago" if days == 1 else f"{days} days ago"
