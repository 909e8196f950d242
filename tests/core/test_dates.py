from datetime import date

import polars as pl
import pytest

from canship.core import dates
from canship.core.errors import InvalidInputError


def test_day_number_conversions_agree():
    day = date(2027, 3, 31)
    assert dates.to_epoch_day(day) == pl.Series([day]).cast(pl.Int32).item()
    assert dates.from_epoch_day(dates.to_epoch_day(day)) == day
    ordinal_day = pl.select(dates.to_ordinal_days(pl.lit(day))).item()
    assert ordinal_day == dates.parse_day("2027-03-31", "day") == day.toordinal()
    assert dates.format_day(ordinal_day) == "2027-03-31"


@pytest.mark.parametrize("text", ["", "20270331", "2027-W13-3", "2027-02-30"])
def test_parse_day_rejects_other_formats(text):
    with pytest.raises(InvalidInputError, match=r"due_on: .* is not a date"):
        dates.parse_day(text, "due_on")


def test_instant_is_formatted_in_utc():
    instant = dates.parse_instant("2027-03-01T10:00+01:00", "as_of")
    assert dates.format_instant(instant) == "2027-03-01T09:00:00Z"
