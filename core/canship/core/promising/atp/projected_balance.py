"""An item's projected balance by day, and the quantity available to promise (ATP)."""

from bisect import bisect_right
from decimal import Decimal
from itertools import accumulate

from canship.core.promising.promise import ZERO

DailyQuantities = dict[int, Decimal]  # By day. As flows: inflow minus outflow.


def add_daily_quantity(quantities: DailyQuantities, day: int, quantity: Decimal) -> None:
    quantities[day] = quantities.get(day, ZERO) + quantity


def subtract_daily_quantities(minuend: DailyQuantities, other: DailyQuantities) -> DailyQuantities:
    return minuend | {day: minuend.get(day, ZERO) - quantity for day, quantity in other.items()}


class ProjectedBalance:
    """A step function: `balances[i]` applies from `days[i]`. Undefined before `days[0]`."""

    __slots__ = ("balances", "days", "suffix_minimums")

    def __init__(self, flows: DailyQuantities) -> None:
        self.days = sorted(flows)
        self.balances = list(accumulate(map(flows.__getitem__, self.days)))
        self.suffix_minimums = minimums = self.balances.copy()
        for index in range(len(minimums) - 2, -1, -1):
            if minimums[index] > minimums[index + 1]:
                minimums[index] = minimums[index + 1]

    def get_balance(self, day: int) -> Decimal:
        return self.balances[bisect_right(self.days, day) - 1]

    def get_minimum_balance(self, day: int) -> Decimal:
        """Return the minimum balance on or after `day`."""
        return self.suffix_minimums[bisect_right(self.days, day) - 1]

    def get_atp(self, day: int) -> Decimal:
        """Return the quantity that can be consumed on `day` with no later balance negative."""
        minimum = self.suffix_minimums[bisect_right(self.days, day) - 1]
        return minimum if minimum > ZERO else ZERO

    def _find_index(self, day: int) -> int:
        return bisect_right(self.days, day) - 1
