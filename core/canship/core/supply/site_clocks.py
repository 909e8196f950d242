"""The time zone of each site, which defines its stored timestamps and its current date."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import polars as pl

from canship.core.errors import InvalidInputError
from canship.core.store import Transaction
from canship.core.tables import SITES


@dataclass(frozen=True)
class SiteClocks:
    now: datetime
    zones: Mapping[str, str | None]  # By site.

    def merge_sites(self, sites: pl.DataFrame) -> "SiteClocks":
        """Return the clocks that apply after the validated rows `sites` are stored."""
        if "timezone" in sites:
            zones = {**self.zones, **dict(sites.select("site", "timezone").iter_rows())}
        else:
            zones = {**dict.fromkeys(sites["site"]), **self.zones}
        return SiteClocks(self.now, zones)

    def convert_to_local_time(self, instant: pl.Expr, site: pl.Expr) -> pl.Expr:
        """Rows with a null `site` use the zone that all sites share, or else UTC."""
        zones = {name: zone or "UTC" for name, zone in self.zones.items()}
        distinct_zones = set(zones.values())

        def convert_to_zone(zone: str) -> pl.Expr:
            return instant.dt.convert_time_zone(zone).dt.replace_time_zone(None)

        if len(distinct_zones) == 1:
            return convert_to_zone(distinct_zones.pop())
        cases = []
        for zone in distinct_zones:
            is_in_zone = site.is_in([name for name in zones if zones[name] == zone])
            cases.append(pl.when(is_in_zone).then(convert_to_zone(zone)))
        return pl.coalesce(*cases, convert_to_zone("UTC"))

    def resolve_instant(self, timestamp: datetime, sites: Collection[str], field: str) -> datetime:
        """Return `timestamp` in UTC. A naive one uses the zone of `sites`, or else of all sites."""
        if timestamp.tzinfo is None:
            zones = {self.zones.get(site) or "UTC" for site in sites or self.zones} or {"UTC"}
            if len(zones) > 1:
                raise InvalidInputError(
                    f"{field} names no zone, and the sites are in several. Add one, as in "
                    "2026-03-14T06:00:00Z or 2026-03-14T07:00:00+01:00."
                )
            timestamp = timestamp.replace(tzinfo=ZoneInfo(zones.pop()))
        return timestamp.astimezone(UTC)

    def get_local_date(self, site: pl.Expr) -> pl.Expr:
        return self.convert_to_local_time(pl.lit(self.now), site).dt.date()


def read_site_clocks(transaction: Transaction, now: datetime) -> SiteClocks:
    return SiteClocks(
        now, dict(transaction.read_rows(SITES, columns=["site", "timezone"]).iter_rows())
    )
