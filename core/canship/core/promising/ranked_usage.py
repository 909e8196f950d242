"""The reservations of one balance in rank order, for displacement and eviction."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Collection, Iterable, Iterator
from operator import attrgetter

from canship.core.promising.atp.inventory_position import InventoryPosition
from canship.core.promising.atp.projected_balance import DailyQuantities, add_daily_quantity
from canship.core.promising.atp.work_center_load import WorkCenterLoad
from canship.core.promising.promise import Rank
from canship.core.promising.reservation import Reservation

ResourceBalance = InventoryPosition | WorkCenterLoad

BLOCK_SIZE = 256
_get_rank = attrgetter("rank")


class _Block:
    """Users of consecutive ranks, and their total usage. A day stays in it with total 0."""

    def __init__(self, balance: ResourceBalance, users: Iterable[Reservation]) -> None:
        self.users = list(users)
        self.usage: DailyQuantities = {}
        for user in self.users:
            self.apply_usage(balance, user, 1)

    def apply_usage(self, balance: ResourceBalance, user: Reservation, sign: int) -> None:
        for day, quantity in balance.get_usage(user):
            add_daily_quantity(self.usage, day, sign * quantity)


class RankedUsage:
    """Keeps totals by block, so that no query visits every user. No block is empty."""

    def __init__(self, balance: ResourceBalance, reservations: Iterable[Reservation]) -> None:
        self._balance = balance
        users = sorted(filter(balance.get_usage, reservations), key=_get_rank)
        self._blocks = self._build_blocks(users)

    def apply_reservation(self, reservation: Reservation, sign: int) -> None:
        """Add `reservation` if `sign` is 1, or remove it if `sign` is -1."""
        if not self._balance.get_usage(reservation):
            return
        if not self._blocks:
            self._blocks = self._build_blocks([reservation])
            return
        index = self._find_block(reservation.rank)
        block = self._blocks[index]
        block.apply_usage(self._balance, reservation, sign)
        if sign > 0:
            insort(block.users, reservation, key=_get_rank)
        else:
            del block.users[bisect_left(block.users, reservation.rank, key=_get_rank)]
        if not 0 < len(block.users) < 2 * BLOCK_SIZE:
            self._blocks[index : index + 1] = self._build_blocks(block.users)

    def sum_lower_ranks(self, rank: Rank) -> tuple[DailyQuantities, list[Reservation]]:
        """Return the total usage below `rank`, and the first few of its users, lowest first."""
        usage: DailyQuantities = {}
        nearest: list[Reservation] = []
        for block in self._blocks[self._find_block(rank) :]:
            if not nearest:
                nearest = block.users[bisect_right(block.users, rank, key=_get_rank) :]
                usage = _Block(self._balance, nearest).usage
                continue
            for day, quantity in block.usage.items():
                add_daily_quantity(usage, day, quantity)
        return usage, nearest[::-1]

    def iterate_affecting_users(self, days: Collection[int]) -> Iterator[Reservation]:
        """Yield the users that affect the balance on `days`, which may shrink meanwhile."""
        balance = self._balance
        for block in reversed(self._blocks):
            for user in reversed(block.users) if balance.is_affected(block.usage, days) else ():
                if balance.is_affected((day for day, _ in balance.get_usage(user)), days):
                    yield user

    def find_next_higher_user(self, rank: Rank) -> Reservation | None:
        for block in reversed(self._blocks[: self._find_block(rank) + 1]):
            if index := bisect_left(block.users, rank, key=_get_rank):
                return block.users[index - 1]
        return None

    def _find_block(self, rank: Rank) -> int:
        return max(0, bisect_right(self._blocks, rank, key=lambda block: block.users[0].rank) - 1)

    def _build_blocks(self, users: list[Reservation]) -> list[_Block]:
        starts = range(0, len(users), BLOCK_SIZE)
        return [_Block(self._balance, users[start : start + BLOCK_SIZE]) for start in starts]
