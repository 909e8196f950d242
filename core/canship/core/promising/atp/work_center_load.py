"""The capacity and load of one work center at one site, in minutes."""

import copy
from collections.abc import Collection, Iterable
from decimal import Decimal
from math import ceil
from typing import Self

from canship.core.promising.atp.firm_supply import FirmSupply
from canship.core.promising.atp.projected_balance import (
    DailyQuantities,
    add_daily_quantity,
    subtract_daily_quantities,
)
from canship.core.promising.calendar import SiteCalendar, SiteRegistry
from canship.core.promising.planning_data import PlanningData
from canship.core.promising.promise import ZERO
from canship.core.promising.reservation import Reservation

_CLOCK_MINUTES_PER_DAY = 24 * 60
_MAX_SEARCH_DAYS = 3650  # The longest horizon. A downtime may end in the year 9999.


class WorkCenterLoad:
    """Overdue load counts today. Load above a day's capacity carries over to the next day."""

    def __init__(self, sites: SiteRegistry, site: SiteCalendar, work_center: str) -> None:
        """Call `load_supply` before any other method."""
        self.site = site
        self.work_center = work_center
        self.promised_minutes: DailyQuantities = {}
        self._sites = sites

    def load_supply(self, data: PlanningData, firm_supply: FirmSupply) -> None:
        """Replace the capacity and the ERP's load, and keep the reservations."""
        schedule = firm_supply.get_load_schedule(self.site, self.work_center)
        self.capacity, self.erp_minutes = schedule.capacity, schedule.minutes
        self._net_minutes: list[Decimal] = []  # A cache, indexed by days from today.

    def get_capacity(self, day: int) -> Decimal:
        return self.capacity.get_minutes(day)

    def get_free_minutes(self, day: int) -> Decimal:
        """Return the minutes that a new promise can reserve on `day`, given today's cut-off."""
        free = self.get_net_minutes(day)
        if day == self.site.today:
            capacity = self.get_capacity(day)
            reserved = capacity - free
            machine_count = ceil(capacity / _CLOCK_MINUTES_PER_DAY)  # A lower bound.
            until_cutoff = machine_count * self._sites.count_minutes_to_cutoff(self.site)
            free = min(free, until_cutoff - reserved)
        return free if free > ZERO else ZERO

    def get_net_minutes(self, day: int) -> Decimal:
        """Return capacity minus load on `day`. A negative value carries over to the next day.

        It is independent of the time of day, so elapsed time creates no overload.
        """
        net, today = self._net_minutes, self.site.today
        for next_day in range(today + len(net), day + 1):
            minutes = self.capacity.get_minutes(next_day)
            if next_day in self.erp_minutes:
                minutes -= self.erp_minutes[next_day]
            if next_day in self.promised_minutes:
                minutes -= self.promised_minutes[next_day]
            net.append(minutes + net[-1] if net and net[-1] < ZERO else minutes)
        return net[day - today]

    def apply_reservation(self, reservation: Reservation, sign: int) -> None:
        """Add `reservation` if `sign` is 1, or remove it if `sign` is -1."""
        for day, minutes in self.get_usage(reservation):
            add_daily_quantity(self.promised_minutes, day, sign * minutes)
            net, index = self._net_minutes, day - self.site.today
            if index < len(net) and ZERO <= net[index] >= sign * minutes:  # Nothing carries over.
                net[index] -= sign * minutes
            else:
                del net[index:]

    def get_usage(self, reservation: Reservation) -> list[tuple[int, Decimal]]:
        return [
            (max(self.site.today, day), minutes)
            for name, day, minutes in reservation.minutes.get(self.work_center, ())
            if self._sites[name] is self.site
        ]

    def compute_excess(self) -> DailyQuantities:
        """Return the reserved minutes that do not fit beside the ERP's load, by day."""
        erp_only = self.exclude_usage(self.promised_minutes)
        return {
            day: excess
            for day, minutes in self.promised_minutes.items()
            if (excess := minutes - max(ZERO, erp_only.get_net_minutes(day))) > ZERO
        }

    def is_affected(self, usage_days: Iterable[int], days: Collection[int]) -> bool:
        """Whether usage on `usage_days` changes the reserved minutes on any of `days`."""
        return any(day in days for day in usage_days)

    def compute_shares(self, reservation: Reservation, days: Iterable[int]) -> DailyQuantities:
        """Return the minutes of `reservation` on each of `days`."""
        usage = self.get_usage(reservation)
        return {day: sum((minutes for due, minutes in usage if due == day), ZERO) for day in days}

    def has_slack(self, day: int) -> bool:
        """Whether any minutes are free by `day`."""
        first_day = self.site.first_work_day
        override_day = min(self.capacity.last_override_day, first_day + _MAX_SEARCH_DAYS)
        busy_days = (first_day, override_day, *self.promised_minutes, *self.erp_minutes)
        last_day = min(day, max(busy_days) + 7)
        return any(map(self.get_free_minutes, range(first_day, last_day + 1)))

    def exclude_usage(self, usage: DailyQuantities) -> Self:
        """Return a read-only copy without `usage`, a sum of results of `get_usage`."""
        load = copy.copy(self)
        load.promised_minutes = subtract_daily_quantities(self.promised_minutes, usage)
        load._net_minutes = []
        return load
