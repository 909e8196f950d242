import polars as pl
import pytest

from canship.core.errors import InvalidInputError
from canship.core.units import convert_history_to_base_units, get_unit_factor


@pytest.mark.parametrize(("unit", "expected"), [(None, 1), ("", 1), ("each", 1), ("box", 12)])
def test_known_unit_returns_factor(unit, expected):
    assert get_unit_factor("X", unit, "each", {"box": "12"}) == expected


def test_unknown_unit_is_rejected():
    with pytest.raises(InvalidInputError, match="SKU 'X' has no unit 'keg'"):
        get_unit_factor("X", "keg", "each", {"box": "12"})


def test_history_treats_unknown_unit_as_base_unit():
    rows = pl.DataFrame({"sku": "X", "quantity": "2", "unit": ["box", "keg", None]})
    units = pl.DataFrame({"sku": "X", "unit": "box", "base_quantity": "12"})
    converted = convert_history_to_base_units(rows, "quantity", units)
    assert converted["quantity"].to_list() == [24, 2, 2]
