"""Supply as an order sees it when it displaces the orders that rank lower."""

from typing import TypeVar

from canship.core.promising.atp.inventory_position import InventoryPosition
from canship.core.promising.atp.projected_balance import DailyQuantities, add_daily_quantity
from canship.core.promising.atp.work_center_load import WorkCenterLoad
from canship.core.promising.calendar import SiteCalendar
from canship.core.promising.planning_state import PlanningState
from canship.core.promising.promise import Bottleneck, Promise, Rank
from canship.core.promising.ranked_usage import ResourceBalance
from canship.core.promising.reservation import Reservation, Resource

_Balance = TypeVar("_Balance", InventoryPosition, WorkCenterLoad)
_BELOW_BACKLOG: Rank = (True, -(2**63), False, 0, 0, 0)  # And above every other order.


class RankView:
    """Valid for one pass over orders in rank order, in which only the current order changes.

    The lower ranks' usage of a resource is reduced as the pass advances, and summed again only
    after a block of ranks. So a pass takes linear time, however many orders displace others.
    """

    def __init__(self, state: PlanningState) -> None:
        self.sites = state.sites
        self._state = state
        self._lower: dict[
            tuple[ResourceBalance, bool], tuple[DailyQuantities, list[Reservation]]
        ] = {}
        self._views: dict[ResourceBalance, ResourceBalance] = {}

    def reset_views(self) -> None:
        self._views = {}

    def exclude_lower_ranks(self, order: Promise, bottleneck: Bottleneck) -> bool:
        """Ignore the use of `bottleneck` below `order`. Return whether that changes the view.

        A planned order displaces no backlog. Once placed it is the newest backlog itself, so it
        would lose the supply again, and be planned again without end.
        """
        kind, name, site = bottleneck
        is_for_planned_order = order.origin == "backlog" and not any(
            ("sku", line.sku, self.sites[line.site].name) == bottleneck
            for line in order.get_demand()
        )
        rank = _BELOW_BACKLOG if is_for_planned_order else order.rank
        resource: Resource = (kind, name)
        balance = self._state.get_balance(self.sites[site], resource)
        if balance in self._views:
            return False
        usage, nearest = self._lower.get((balance, is_for_planned_order), ({}, []))
        while nearest and nearest[-1].rank <= rank:
            for day, quantity in balance.get_usage(nearest.pop()):
                add_daily_quantity(usage, day, -quantity)
        if not nearest:
            ranked_usage = self._state.get_ranked_usage(self.sites[site], resource)
            usage, nearest = ranked_usage.sum_lower_ranks(rank)
            self._lower[balance, is_for_planned_order] = usage, nearest
        if any(usage.values()):
            self._views[balance] = balance.exclude_usage(usage)
        return balance in self._views

    def get_position(self, site: SiteCalendar, sku: str) -> InventoryPosition:
        return self._get_view(self._state.get_position(site, sku))

    def get_work_center_load(self, site: SiteCalendar, work_center: str) -> WorkCenterLoad:
        return self._get_view(self._state.get_work_center_load(site, work_center))

    def _get_view(self, balance: _Balance) -> _Balance:
        view = self._views.get(balance)
        return view if isinstance(view, type(balance)) else balance
