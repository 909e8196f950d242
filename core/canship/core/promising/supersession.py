"""Resolves chains of superseded SKUs."""

from collections.abc import Iterable

from canship.core.promising.planning_data import SubstituteRow


def resolve_final_successors(
    substitutes: Iterable[tuple[str, SubstituteRow]], day: int
) -> dict[str, str]:
    """Map each SKU that is superseded on `day` to the last SKU of its supersession chain.

    `substitutes` pairs an SKU with each of its rows. The valid row with the latest `valid_from`
    gives an SKU's direct successor.
    """
    latest: dict[str, tuple[int, str]] = {}
    for sku, row in substitutes:
        if row.kind == "supersedes" and (valid_from := row.valid_from or 0) <= day:
            latest[sku] = max(latest.get(sku, (0, "")), (valid_from, row.substitute_sku))
    successors: dict[str, str] = {}
    for sku in latest:
        chain = set()
        while sku in latest and sku not in successors and sku not in chain:
            chain.add(sku)
            sku = latest[sku][1]
        successors |= dict.fromkeys(chain, successors.get(sku, sku))
    return successors
