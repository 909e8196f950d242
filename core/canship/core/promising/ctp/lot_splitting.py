"""Chooses the lots in which a line that may ship in parts is supplied."""

from collections.abc import Callable
from decimal import Decimal
from math import ceil

from canship.core.promising.calendar import NEVER
from canship.core.promising.ctp.day_search import DaySearch
from canship.core.promising.ctp.replenishment import ReplenishmentPolicy
from canship.core.promising.promise import ZERO, Constraint

MAX_COMPONENT_SPLITS = 50  # Lots of one line that follow the arrival of its components.
MAX_LOT_SHIPMENTS = 100  # Beyond it, several lots of `max_lot` are planned together.


def plan_lots(whole: DaySearch) -> int:
    """Plan the quantity of `whole` in cumulative steps. Return the last one's day, or `NEVER`.

    A step ends where the earlier components run out, or with a lot of `max_lot` at any level.
    """
    day, step_size = whole.day, _compute_step_size(whole)
    targets, search, split_count = [whole.quantity], whole, 0
    while targets and day != NEVER:
        quantity = targets[-1]
        if step_size:
            quantity = min(quantity, whole.sum_existing_supply(day) + step_size)
        if (search.quantity, search.day) != (quantity, day):
            search = whole.create_step(quantity, day)
        if split_count < MAX_COMPONENT_SPLITS and (first := _find_earlier_part(search)):
            targets.append(first.quantity)
            search, split_count = first, split_count + 1
            continue
        day = search.plan_earliest()
        if quantity == targets[-1]:
            targets.pop()
    return day


def find_largest_quantity(whole: DaySearch) -> tuple[Decimal, Constraint]:
    """Return the feasible part of `whole`, and the constraint that rejects the next larger lot."""
    existing, rejected = whole.sum_existing_supply(whole.ready_by), whole

    def is_feasible(lot_size: Decimal) -> bool:
        nonlocal rejected
        search = whole.create_step(existing + lot_size, whole.day)
        if not search.is_feasible():
            rejected = search
        return search.is_feasible()

    root, lot_size = whole.root, ZERO
    if not root.recipe.error:
        shortfall = whole.quantity - existing
        lot_size = _search_lot_sizes(
            root.recipe.policy, shortfall, root.early_quantity, is_feasible
        )
    return existing + lot_size, rejected.explain_failure()


def _find_earlier_part(search: DaySearch) -> DaySearch | None:
    """Return the search for the part that need not wait for the latest component, if any."""
    root = search.root
    if not (root.shortfall and root.waits_for):
        return None
    existing = search.quantity - root.shortfall

    def has_earlier_material(lot_size: Decimal) -> bool:
        return (
            search.create_step(existing + lot_size, search.day).root.material_day
            < root.material_day
        )

    # The estimate's own figure shares a component among its parents pro rata, and ignores expiry.
    lot_sizes, policy = [root.early_quantity], root.recipe.policy
    if root.material_day > search.supply.site.first_day:
        lot_sizes.append(
            _search_lot_sizes(policy, root.shortfall, lot_sizes[0], has_earlier_material)
        )
    for lot_size in sorted({each for each in lot_sizes if 0 < each < root.shortfall}, reverse=True):
        if (
            first := search.create_step(existing + lot_size, search.day)
        ).root.ready_day < root.ready_day:
            return first
    return None


def _search_lot_sizes(
    policy: ReplenishmentPolicy,
    shortfall: Decimal,
    guess: Decimal,
    is_accepted: Callable[[Decimal], bool],
) -> Decimal:
    """Binary-search the largest accepted lot below the one for `shortfall`, or return zero."""
    multiple = policy.lot_multiple
    minimum = int(policy.min_lot // multiple)
    low, high = minimum - 1, ceil(max(shortfall, policy.min_lot) / multiple)
    # From the last. Usually the guess is right, or no lot at all is accepted.
    probes = [minimum, int(guess // multiple) + 1, int(guess // multiple)]
    while high - low > 1:
        if low < (probe := probes.pop() if probes else (low + high) // 2) < high:
            low, high = (probe, high) if is_accepted(probe * multiple) else (low, probe)
    return low * multiple if low >= minimum else ZERO


def _compute_step_size(search: DaySearch) -> Decimal | None:
    """Return the lot of the ordered item that the smallest `max_lot` of a routed item supplies."""
    root, sizes = search.root, []
    for item in search.estimate.items.values():
        if item.recipe.steps and len(item.lot_sizes) > 1:
            share = 1 if item is root else sum(root.lot_sizes, ZERO) / item.quantity
            sizes.append(item.lot_sizes[0] * share)
    if not sizes:
        return None
    policy = root.recipe.policy
    size = max(policy.min_lot, min(sizes) // policy.lot_multiple * policy.lot_multiple)
    return size * (1 + search.quantity // (size * MAX_LOT_SHIPMENTS))
