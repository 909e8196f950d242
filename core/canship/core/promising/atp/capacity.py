"""The minutes that one work center has at one site, by day."""

from decimal import Decimal

from canship.core.dates import format_day
from canship.core.promising.calendar import SiteCalendar
from canship.core.promising.planning_data import CapacityRow, PlanningData
from canship.core.promising.promise import ZERO

_MAX_DESCRIBED_ROWS = 3


class CapacityCalendar:
    """`minutes_per_day` on working days, unless a row of `capacity` covers the day.

    Of overlapping rows, the shortest period applies, then one with a site, then the fewest minutes.

    Attributes:
        minutes_per_day: None if the work center does not exist at the site.
        last_override_day: The last day that a row covers, or 0.
    """

    def __init__(self, data: PlanningData, site: SiteCalendar, work_center: str) -> None:
        self.minutes_per_day = data.get_minutes_per_day(site.name, work_center)
        rows = data.capacity.get(work_center, ()) if self.minutes_per_day is not None else ()
        self._rows = sorted(
            (row for row in rows if row.site in (None, site.name) and row.to_day >= site.today),
            key=_get_precedence,
        )
        self.last_override_day = max((row.to_day for row in self._rows), default=0)
        self._site = site
        self._overrides: dict[int, Decimal | None] = {}

    def get_minutes(self, day: int) -> Decimal:
        if day <= self.last_override_day and (minutes := self.get_override(day)) is not None:
            return minutes
        return (self.minutes_per_day or ZERO) if self._site.is_working_day(day) else ZERO

    def get_override(self, day: int) -> Decimal | None:
        """Return the minutes that `capacity` gives for `day`, or None if no row covers it."""
        if day not in self._overrides:
            rows = (row for row in self._rows if row.from_day <= day <= row.to_day)
            self._overrides[day] = next((Decimal(row.minutes_per_day) for row in rows), None)
        return self._overrides[day]

    def describe_minutes(self, last_day: int) -> str:
        """Describe the usual minutes, and the rows that reduce them through `last_day`."""
        usual = self.minutes_per_day or ZERO
        reductions = [
            f"{row.minutes_per_day} from {format_day(row.from_day)} to {format_day(row.to_day)}"
            for row in sorted(self._rows, key=lambda row: (row.from_day, row.to_day))
            if row.from_day <= last_day and Decimal(row.minutes_per_day) < usual
        ]
        listed = ", ".join(reductions[:_MAX_DESCRIBED_ROWS])
        suffix = f", which the capacity table reduces to {listed}" if reductions else ""
        return f"{usual} minutes a day{suffix}"


def _get_precedence(row: CapacityRow) -> tuple[int, bool, Decimal]:
    return row.to_day - row.from_day, row.site is None, Decimal(row.minutes_per_day)
