import zoneinfo
from datetime import UTC, datetime

import polars as pl

from canship.core.importer.parsing import calendars
from canship.core.supply.site_clocks import SiteClocks

CLOCKS = SiteClocks(datetime(2026, 6, 1, tzinfo=UTC), {})


def test_site_calendar_is_normalized(importer):
    importer.import_tables(
        sites="site,timezone,cutoff,workdays\nX,europe/berlin,2:30 PM,Sun - Thu\n"
        'Y,,9:05:00,"sat,Monday"'
    )
    assert importer.read_rows("sites", "timezone,cutoff,workdays") == [
        "Europe/Berlin,14:30,Mon Tue Wed Thu Sun",
        ",09:05,Mon Sat",
    ]


def test_accepted_timezones_support_conversion():
    for zone in filter(None, map(calendars.normalize_timezone, zoneinfo.available_timezones())):
        assert (
            pl.select(SiteClocks(CLOCKS.now, {"X": zone}).get_local_date(pl.lit("X"))).item().year
            == 2026
        )
