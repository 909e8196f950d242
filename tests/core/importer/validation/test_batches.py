from datetime import UTC, datetime

import polars as pl
import pytest

from canship.core.errors import InvalidInputError
from canship.core.importer.validation.batches import validate_cells
from canship.core.supply.site_clocks import SiteClocks
from canship.core.tables import RECEIPTS, TABLES

CLOCKS = SiteClocks(datetime(2026, 6, 1, tzinfo=UTC), {})


def build_receipts(**overrides):
    return pl.DataFrame(
        {"sku": ["A", "B"], "quantity": ["1.50", "2"], "due_on": ["2026-06-01"] * 2, **overrides}
    )


def test_validate_cells_types_only_present_columns():
    batch = validate_cells(RECEIPTS, build_receipts(unit=["", "EA"]), CLOCKS, "receipts")
    assert batch.frame.drop("due_on").rows() == [("A", "1.5", None), ("B", "2", "EA")]
    assert batch.to_full_frame().schema == RECEIPTS.schema
    for table in TABLES.values():
        assert (
            validate_cells(table, pl.DataFrame(), CLOCKS, "none")
            .to_full_frame()
            .equals(table.create_empty_frame())
        )


@pytest.mark.parametrize(
    ("overrides", "expected_error"),
    [
        ({"quantity": ["1", "1e3"]}, "call, row 2, column quantity"),
        ({"quantity": ["1,5", "1"]}, "call, row 1, column quantity"),
        ({"due_on": ["2026-06-01", "2026-6-1"]}, "row 2, column due_on"),
        ({"sku": ["A", "B\tC"]}, "row 2, column sku"),
        ({"colour": ["red", "red"]}, "no column 'colour'"),
    ],
)
def test_validate_cells_rejects_non_canonical_text(overrides, expected_error):
    with pytest.raises(InvalidInputError, match=expected_error):
        validate_cells(RECEIPTS, build_receipts(**overrides), CLOCKS, "call")
