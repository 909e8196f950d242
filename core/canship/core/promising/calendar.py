"""Sites and their working-day calendars at one instant."""

from collections.abc import Collection
from datetime import UTC, datetime, time
from functools import lru_cache
from math import ceil
from zoneinfo import ZoneInfo

from canship.core.promising.planning_data import PlanningData, SiteRow

NEVER = 10**9  # Greater than any day number.
_DAY_CACHE_SIZE = 4096
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


class SiteCalendar:
    """Working-day arithmetic for one site.

    Attributes:
        today: The site's local date.
        first_day: The working day from which a new order counts, given the cut-off.
        first_work_day: The first day on which a new operation can be scheduled. Without a cut-off
            it is after today, because today's remaining minutes are unknown.
        cutoff_at: Today's cut-off, or the start of today if the site has none.
    """

    def __init__(self, name: str, row: SiteRow, holidays: Collection[int], now: datetime) -> None:
        self.name = name
        self.message_suffix = f" at site {name!r}" if name else ""  # Follows an SKU or work center.
        self.handling_days = row.handling_days or 0
        workdays = row.workdays.split() if row.workdays else _WEEKDAYS[:5]
        self._is_working_weekday = [weekday in workdays for weekday in _WEEKDAYS]
        self._holidays = holidays
        # Planning queries the same few days repeatedly.
        memoize = lru_cache(_DAY_CACHE_SIZE)
        self.get_next_working_day = memoize(self._get_next_working_day)
        self.get_previous_working_day = memoize(self._get_previous_working_day)
        self.add_working_days = memoize(self._add_working_days)
        self.get_ship_day = memoize(self._get_ship_day)
        self.get_ready_day = memoize(self._get_ready_day)

        self._zone = ZoneInfo(row.timezone or "UTC")
        local = now.astimezone(self._zone)
        cutoff = time.fromisoformat(row.cutoff or "00:00")
        is_past_cutoff = row.cutoff is not None and local.time() >= cutoff
        self.today = local.toordinal()
        self.first_day = self.get_next_working_day(self.today + is_past_cutoff)
        self.first_work_day = (
            self.first_day if row.cutoff else self.get_next_working_day(self.today + 1)
        )
        self.cutoff_at = datetime.combine(local.date(), cutoff, local.tzinfo).astimezone(UTC)

    def get_local_day(self, instant: datetime) -> int:
        return instant.astimezone(self._zone).toordinal()

    def is_working_day(self, day: int) -> bool:
        return self._is_working_weekday[(day - 1) % 7] and day not in self._holidays

    def _get_previous_working_day(self, day: int) -> int:
        """Return the last working day on or before `day`."""
        while not self.is_working_day(day):
            day -= 1
        return day

    def count_working_days(self, first_day: int, last_day: int) -> int:
        """Count the working days after `first_day` through `last_day`."""
        return sum(map(self.is_working_day, range(first_day + 1, last_day + 1)))

    def _get_next_working_day(self, day: int) -> int:
        """Return the first working day on or after `day`."""
        while not self.is_working_day(day):
            day += 1
        return day

    def _add_working_days(self, day: int, count: int) -> int:
        """Return the day `count` working days after `day`, or before it if `count` is negative."""
        for _ in range(count):
            day = self._get_next_working_day(day + 1)
        for _ in range(-count):
            day = self.get_previous_working_day(day - 1)
        return day

    def _get_ship_day(self, ready_day: int) -> int:
        """Return the first day on which goods that are ready on `ready_day` can ship."""
        return self._add_working_days(self._get_next_working_day(ready_day), self.handling_days)

    def _get_ready_day(self, ship_by: int) -> int:
        """Return the last day on which goods can be ready and still ship by `ship_by`."""
        return self._add_working_days(self.get_previous_working_day(ship_by), -self.handling_days)


class SiteRegistry:
    """The calendar of every site named in `sites`, `lanes`, `work_centers` or a snapshot.

    If the snapshot names no site, all supply is at the default site, and every name resolves to it.
    """

    def __init__(self, data: PlanningData, now: datetime) -> None:
        work_center_sites = (row.site for rows in data.work_centers.values() for row in rows)
        references = (*data.sites, *data.snapshot_times, *data.lanes, *work_center_sites)
        names = {name for name in references if name}
        candidates = data.sites if len(data.sites) == 1 else names
        self._default_name = next(iter(candidates)) if len(candidates) == 1 else ""
        self._is_single_site = not names or None in data.snapshot_times
        self.names = [self._default_name] if self._is_single_site else sorted(names)
        self._data = data
        self._now = now
        self._by_name: dict[str | None, SiteCalendar] = {}
        self.calendars = [self[name] for name in self.names]

    def __getitem__(self, name: str | None) -> SiteCalendar:
        """Return the calendar of site `name`, or of the default site if `name` is empty."""
        site = self._by_name.get(name)
        if site is None:
            resolved = self._default_name if self._is_single_site or not name else name
            site = self._create_calendar(resolved) if resolved == name else self[resolved]
            self._by_name[name] = site
        return site

    def has_snapshot(self, name: str) -> bool:
        snapshot_times = self._data.snapshot_times
        return bool(snapshot_times) if self._is_single_site else name in snapshot_times

    def set_time(self, now: datetime) -> None:
        """Advance to `now`. Valid only if `get_clock_state()` is the same at `now`."""
        self._now = now

    def count_minutes_to_cutoff(self, site: SiteCalendar) -> int:
        """Count clock minutes until today's cut-off, including the current one. 0 if none."""
        return max(0, ceil((site.cutoff_at - self._now).total_seconds() / 60))

    def get_clock_state(self) -> list[tuple[int, int, int]]:
        """Return every time-dependent value but `count_minutes_to_cutoff`, which is not cached."""
        return [(site.today, site.first_day, site.first_work_day) for site in self.calendars]

    def _create_calendar(self, name: str) -> SiteCalendar:
        holidays = {
            day
            for day, rows in self._data.holidays.items()
            if not name or any(row.site in (None, name) for row in rows)
        }
        return SiteCalendar(name, self._data.sites.get(name, (SiteRow(),))[0], holidays, self._now)
