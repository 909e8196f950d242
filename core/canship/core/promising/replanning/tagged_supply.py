"""The supply that is dedicated to one order: its tagged receipts, and received customized goods."""

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal

from canship.core.promising.atp.firm_supply import Receipt
from canship.core.promising.atp.inventory_position import InventoryPosition
from canship.core.promising.planning_state import PlanningState
from canship.core.promising.promise import ZERO, Pegging, PlannedOrder, Promise, Requirement


def list_tagged_supply(
    state: PlanningState, position: InventoryPosition, promise: Promise
) -> list[Pegging]:
    """Return what `promise` may pin at `position`, by day.

    Stock has today's day. A receipt that does not count, such as an overdue one, has quantity 0.
    """
    if promise.origin == "backlog":
        return []
    receipts = _list_tagged_receipts(position, promise)
    supply = []
    if received := _compute_received_quantity(state, position, promise, receipts):
        supply.append(Pegging("stock", received, position.site.today))
    pinned: dict[tuple[int, str], Decimal] = defaultdict(Decimal)  # By day and order number.
    for other in state.find_promises_by_tag(promise.reference) if receipts else ():
        for order in iterate_pins(state, position, other) if other.rank < promise.rank else ():
            (source,) = order.requirements
            pinned[order.ready_day, source.peggings[0].reference] += source.quantity
    for receipt in receipts:
        key = (receipt.day, receipt.name)
        taken = ZERO if receipt.tags[1] else min(receipt.quantity, pinned[key])
        pinned[key] -= taken
        if receipt.quantity > taken or not receipt.quantity:
            supply.append(Pegging("receipt", receipt.quantity - taken, *key))
    return supply


def create_pin(position: InventoryPosition, inflow: Pegging, is_customized: bool) -> PlannedOrder:
    """Return the order that moves `inflow` from the shared supply to one promise."""
    site, sku, quantity, day = position.site.name, position.sku, inflow.quantity, inflow.day
    source = Requirement(site, sku, day, quantity, (inflow,))
    pin = PlannedOrder("receipt", site, sku, quantity, day, day, (source,))
    if is_customized:
        pin.customized, pin.on_hand = True, position.on_hand
    return pin


def iterate_pins(
    state: PlanningState, position: InventoryPosition, promise: Promise
) -> Iterator[PlannedOrder]:
    """Yield the results of `list_tagged_supply` as the plan of `promise` has them."""
    for order in promise.current_orders:
        is_pin = order.kind == "receipt" and order.sku == position.sku
        if is_pin and state.sites[order.site] is position.site:
            yield order


def is_received(pin: PlannedOrder) -> bool:
    return pin.requirements[0].peggings[0].kind == "stock"


def _list_tagged_receipts(position: InventoryPosition, promise: Promise) -> list[Receipt]:
    if not position.receipts_by_day:
        return []
    by_tag, reference = position.receipts_by_tag, promise.reference
    receipts = [r for r in by_tag.get(promise.promise_id, ()) if r.tags[1] == promise.promise_id]
    if reference:
        receipts += [r for r in by_tag.get(reference, ()) if r.tags == (reference, "")]
    return sorted(receipts, key=lambda receipt: receipt[:3])


def _compute_received_quantity(
    state: PlanningState, position: InventoryPosition, promise: Promise, receipts: list[Receipt]
) -> Decimal:
    """Return the stock that was made for the customized lines of `promise`.

    Stock has no tags. So a tagged receipt that is no longer open counts as received if it was due,
    or as far as the stock has risen. Otherwise it was cancelled.
    """
    pins = list(iterate_pins(state, position, promise))
    if not any(pin.customized for pin in pins):
        return ZERO
    today, received = position.site.today, ZERO
    awaited = [pin for pin in pins if not is_received(pin)]
    if awaited and not any(receipt.cause for receipt in receipts):
        closed = sum(pin.quantity for pin in awaited) - sum((r.quantity for r in receipts), ZERO)
        if not receipts and not all(pin.quantity for pin in awaited):
            closed = position.on_hand  # The pin of an overdue receipt has no quantity.
        due = sum((pin.quantity for pin in awaited if pin.ready_day <= today), ZERO)
        received = max(ZERO, min(closed, max(due, position.on_hand - awaited[0].on_hand)))
    received += sum(pin.quantity for pin in pins if is_received(pin))
    if not received:
        return ZERO
    required = sum(
        line.quantity
        for line in promise.get_demand()
        if (state.sites[line.site], line.sku) == (position.site, position.sku)
        and promise.get_components(line)
    )
    others = (
        state.reservations[id_].promise for id_ in state.index.pinning_ids.get(position.sku, ())
    )
    pinned = sum(
        pin.quantity
        for other in others
        if other.rank < promise.rank
        for pin in iterate_pins(state, position, other)
        if is_received(pin)
    )
    return max(ZERO, min(received, Decimal(required), position.on_hand - pinned))
