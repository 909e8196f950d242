"""Routes from the sites to a customer's region, and their dates."""

from msgspec import Struct

from canship.core.promising.calendar import SiteCalendar, SiteRegistry
from canship.core.promising.planning_data import PlanningData


class ShippingRoute(Struct, frozen=True, gc=False):
    """A site's route to the customer, with the dates of a shipment that supply does not delay."""

    site: SiteCalendar
    site_name: str
    transit_days: int | None  # None if the site has no lane to the customer's region.
    ready_day: int
    ship_day: int
    arrive_day: int | None
    last_day: int  # `arrive_day`, or `ship_day` if there is no lane.
    horizon_day: int  # The last ship day that can be promised.


def get_last_ready_day(horizon_days: int, site: SiteCalendar) -> int:
    """Return the last day on which goods can be ready and ship within `horizon_days`."""
    return site.get_ready_day(site.today + horizon_days)


def find_routes(
    data: PlanningData,
    sites: SiteRegistry,
    horizon_days: int,
    region: str | None,
    site_name: str,
    requested_day: int | None,
    ship_from: int,
) -> list[ShippingRoute]:
    """Return a route to `region` from each site that has a snapshot, sorted by `last_day`.

    A non-empty `site_name` selects one site. Goods ship as late as still meets `requested_day`,
    and not before day `ship_from`.
    """
    routes = []
    for site in [sites[site_name]] if site_name else sites.calendars:
        if not sites.has_snapshot(site.name):
            continue
        lanes = data.lanes.get(site.name, ())
        transit = next((lane.transit_days for lane in lanes if lane.region == region), None)
        ready, horizon = site.first_day, site.today + horizon_days
        if requested_day:
            arrive_by = site.get_previous_working_day(requested_day)
            ship_by = site.add_working_days(arrive_by, -(transit or 0))
            ready = max(ready, site.get_ready_day(min(ship_by, horizon)))
        if ship_from:
            ready = max(ready, site.get_ready_day(site.get_next_working_day(ship_from)))
        ship = site.get_ship_day(ready)
        arrive = None if transit is None else site.add_working_days(ship, transit)
        routes.append(
            ShippingRoute(site, site.name, transit, ready, ship, arrive, arrive or ship, horizon)
        )
    return sorted(routes, key=lambda route: (route.last_day, route.site_name))
