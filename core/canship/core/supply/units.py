"""Converts supply quantities to base units, with the factors in the store."""

from collections import defaultdict
from collections.abc import Collection
from decimal import Context, Decimal

from canship.core.store import Transaction
from canship.core.tables import ITEMS, UNITS
from canship.core.units import get_unit_factor

EXACT_CONTEXT = Context(prec=100)  # Exceeds the digits of any sum of products of quantities.


class UnitConverter:
    def __init__(self, transaction: Transaction, skus: Collection[str]) -> None:
        self._factors: dict[str, dict[str, str]] = defaultdict(dict)
        self._base_units: dict[str, str | None] = {}
        if skus:
            for sku, unit, factor in transaction.read_rows(UNITS, ("sku", skus)).iter_rows():
                self._factors[sku][unit] = factor
            items = transaction.read_rows(ITEMS, ("sku", skus), ["sku", "unit"])
            self._base_units = dict(items.iter_rows())

    def convert_to_base_units(self, sku: str, quantity: str | Decimal, unit: str | None) -> Decimal:
        factor = get_unit_factor(sku, unit, self._base_units.get(sku), self._factors[sku])
        return EXACT_CONTEXT.multiply(Decimal(quantity), factor)
