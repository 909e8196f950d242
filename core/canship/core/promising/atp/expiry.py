"""Stock that expires, consumed earliest expiry first.

Let F(b) be the balance on day b without expiry, and W(t) the stock that has expired unused before
day t. The balance is F(b) - W(b). New demand on day t is taken first from stock that would expire
later, so the ATP is the minimum of F(b) over b >= t, less W(t). It can decrease from day to day.
"""

from decimal import Decimal
from itertools import accumulate

from canship.core.promising.atp.projected_balance import (
    DailyQuantities,
    ProjectedBalance,
    add_daily_quantity,
)
from canship.core.promising.promise import ZERO


def compute_expiry_flows(expiring: DailyQuantities, usage: DailyQuantities) -> DailyQuantities:
    """Return the negative flow of unused stock on the day after each expiry.

    `expiring` is the stock by `expires_on`. `usage` is the net flows of all demand, so stock that
    is borrowed and replaced counts as expiring again, which errs toward a later promise.
    """
    flows, unused, expired = {}, ZERO, ZERO
    for day in sorted(expiring.keys() | usage.keys()):
        unused += usage.get(day, ZERO) + expiring.get(day, ZERO)
        if day in expiring and unused > expired:
            flows[day + 1], expired = expired - unused, unused
    return flows


class ExpiringBalance(ProjectedBalance):
    """`balances` are net of `expiry_flows`."""

    __slots__ = ("_atp_minimums", "_expired")

    def __init__(self, flows: DailyQuantities, expiry_flows: DailyQuantities) -> None:
        flows = flows.copy()
        for day, quantity in expiry_flows.items():
            add_daily_quantity(flows, day, quantity)
        super().__init__(flows)
        self._expired = list(accumulate(-expiry_flows.get(day, ZERO) for day in self.days))
        # Taking stock that would expire does not deepen a later deficit, so that counts as zero.
        pairs = zip(self.balances, self._expired, strict=True)
        totals = [max(ZERO, balance) + expired for balance, expired in pairs]
        self._atp_minimums = list(accumulate(reversed(totals), min))[::-1]

    def get_expired_quantity(self, day: int) -> Decimal:
        """Return the stock that has expired unused before `day`."""
        return self._expired[self._find_index(day)]

    def get_atp(self, day: int) -> Decimal:
        index = self._find_index(day)
        return self._atp_minimums[index] - self._expired[index]
