"""Schedules routings against finite capacity, on trial: the tentative plan is not modified.

An operation may be interrupted by days that are fully booked. If long operations took every gap
in a backlog, an order of a few minutes would wait weeks behind them. So an operation that is
interrupted leaves some minutes before the interruption, and ends up to that much later.
"""

from decimal import Decimal
from itertools import islice

from canship.core.promising.atp.work_center_load import WorkCenterLoad
from canship.core.promising.calendar import NEVER, SiteCalendar
from canship.core.promising.ctp.recipe import RoutingStep
from canship.core.promising.ctp.tentative_plan import TentativePlan
from canship.core.promising.promise import ZERO, Operation

GAP_RESERVE = Decimal("0.5")  # The days of capacity that an interrupted operation leaves.
MIN_INTERRUPTION_DAYS = 2  # Days that other orders' plans have filled. Downtime does not count.
MIN_BACKLOG_DAYS = 14  # An interruption that ends sooner from today leaves nothing.

_Steps = list[list[RoutingStep]]


class RoutingScheduler:
    """Remembers the minutes that it has assigned, so that the orders of one trial do not overlap.

    Attributes:
        spans: The days that each step of the last `schedule_backward` call extends over, with its
            work center. A step that did not fit extends to the site's first work day.
    """

    __slots__ = ("_leaves_gaps", "_plan", "_used_minutes", "spans")

    def __init__(self, plan: TentativePlan, leaves_gaps: bool) -> None:
        """Without `leaves_gaps`, as for a day that is requested or promised, any minute is used."""
        self._leaves_gaps = leaves_gaps
        self.spans: list[tuple[int, str]] = []
        self._plan = plan
        self._used_minutes: dict[tuple[SiteCalendar, str], dict[int, Decimal]] = {}

    def schedule_forward(
        self, site: SiteCalendar, steps: _Steps, lot_size: Decimal, start_day: int, last_day: int
    ) -> tuple[int, int]:
        """Return when the last step may begin and when it ends, or `NEVER` if after `last_day`.

        Each step takes the alternative that ends first.
        """
        day, release_day, work_center = start_day, start_day, None
        for alternatives in steps:
            best, end_day = None, NEVER
            for step in alternatives:
                first_day = site.add_working_days(day, step.get_queue_days(work_center))
                days = range(max(first_day, site.first_work_day), last_day + 1)
                operations = self._find_operations(site, step, lot_size, days)
                step_end = operations[-1].day if operations else first_day
                if operations is not None and step_end < end_day:
                    best, end_day, release_day = (step, operations), step_end, first_day
            if not best:
                return release_day, NEVER
            self._assign_operations(site, *best)
            day, work_center = end_day, best[0].work_center
        return release_day, day

    def schedule_backward(
        self, site: SiteCalendar, steps: _Steps, lot_size: Decimal, due_day: int
    ) -> tuple[list[Operation], int] | None:
        """Return the operations by step and day, and the order's latest start day.

        Each step takes the alternative that begins last. Return None if a step does not fit.
        """
        day, next_step, reversed_operations = due_day, None, []
        self.spans = []
        for alternatives in reversed(steps):
            best, begin_day = None, 0
            for step in alternatives:
                queue_days = next_step.get_queue_days(step.work_center) if next_step else 0
                last_day = _subtract_queue_days(site, day, queue_days)
                days = range(last_day, site.first_work_day - 1, -1)
                operations = self._find_operations(site, step, lot_size, days)
                step_begin = operations[-1].day if operations else last_day
                if operations is not None and step_begin > begin_day:
                    best, begin_day = (step, operations), step_begin
            if not best:
                self.spans.append((day + 1 - site.first_day, alternatives[0].work_center))
                return None
            self._assign_operations(site, *best)
            self.spans.append((day - begin_day, best[0].work_center))
            day, next_step = begin_day, best[0]
            reversed_operations += best[1]
        day = _subtract_queue_days(site, day, next_step.get_queue_days(None) if next_step else 0)
        return reversed_operations[::-1], site.get_previous_working_day(day)

    def _find_operations(
        self, site: SiteCalendar, step: RoutingStep, lot_size: Decimal, days: range
    ) -> list[Operation] | None:
        """Take free minutes from `days` in turn. Return None if they do not suffice."""
        operations: list[Operation] = []
        if not (minutes := step.compute_minutes(lot_size)):
            return operations
        work_center = step.work_center
        stacks = self._plan.get_free_minutes(site, work_center)
        used = self._used_minutes.get((site, work_center), {})
        previous_day, run_minutes, reserve = 0, ZERO, ZERO  # A run lies between interruptions.
        for day in days:
            if not (free := stacks[day][-1]) or (
                day in used and (free := free - used[day]) <= ZERO
            ):
                continue
            if previous_day and self._is_interruption(stacks.load, previous_day, day):
                reserve = GAP_RESERVE * stacks.load.get_capacity(min(previous_day, day))
                if days.step > 0:  # The run before the interruption has been taken already.
                    minutes += _release_minutes(operations, min(reserve, run_minutes))
                    reserve = run_minutes = ZERO
            previous_day = day
            if free <= reserve:
                reserve -= free
                continue
            free, reserve = free - reserve, ZERO
            operations.append(Operation(step.step, work_center, day, min(minutes, free)))
            minutes, run_minutes = minutes - free, run_minutes + free
            if minutes <= ZERO:
                return operations
        return None

    def _is_interruption(self, load: WorkCenterLoad, day: int, other_day: int) -> bool:
        if abs(day - other_day) <= MIN_INTERRUPTION_DAYS or not self._leaves_gaps:
            return False
        first_day, last_day = sorted((day, other_day))
        booked_days = filter(load.promised_minutes.get, range(first_day + 1, last_day))
        is_long = len(list(islice(booked_days, MIN_INTERRUPTION_DAYS))) == MIN_INTERRUPTION_DAYS
        return is_long and last_day >= load.site.today + MIN_BACKLOG_DAYS

    def _assign_operations(
        self, site: SiteCalendar, step: RoutingStep, operations: list[Operation]
    ) -> None:
        used = self._used_minutes.setdefault((site, step.work_center), {})
        for operation in operations:
            used[operation.day] = used.get(operation.day, ZERO) + operation.minutes


def _release_minutes(operations: list[Operation], minutes: Decimal) -> Decimal:
    """Remove `minutes` from the end of `operations`, and return them."""
    remaining = minutes
    while remaining and remaining >= operations[-1].minutes:
        remaining -= operations.pop().minutes
    if remaining:
        operations[-1].minutes -= remaining
    return minutes


def _subtract_queue_days(site: SiteCalendar, day: int, queue_days: int) -> int:
    """Return the last day, working or not, that is `queue_days` working days before `day`."""
    if not queue_days:
        return day
    return site.add_working_days(site.get_previous_working_day(day), 1 - queue_days) - 1
