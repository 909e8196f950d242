"""Goods movements: atomic sets of changes to the supply tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from canship.core.store import Transaction, movement_log
from canship.core.store.closings import Closing
from canship.core.store.erased_customers import read_erased_customers
from canship.core.store.movement_log import SupplyChange
from canship.core.store.snapshots import read_snapshot_metadata
from canship.core.supply.closing import close_promises_by_movement
from canship.core.supply.handover import DemandScope, reconcile_promises
from canship.core.supply.row_changes import apply_changes
from canship.core.supply.sites import read_known_sites, resolve_change_site
from canship.core.supply.snapshot_validation import reject_future_instant


@dataclass(frozen=True)
class Movement:
    occurred_at: datetime
    changes: Sequence[SupplyChange] = ()
    closed: Sequence[Closing] = ()


@dataclass(frozen=True)
class MovementResult:
    """Both lists hold indexes into `Movement.changes`."""

    already_counted: list[int]  # The stored snapshot is later, and so includes them.
    unmatched: list[int]  # Reductions that matched no open row.


def post_movement(transaction: Transaction, movement: Movement, now: datetime) -> MovementResult:
    occurred_at = movement.occurred_at
    reject_future_instant(occurred_at, now, "occurred_at")
    metadata = read_snapshot_metadata(transaction)
    known_sites = read_known_sites(transaction, metadata)
    erased = read_erased_customers(transaction)
    already_counted, new_changes = [], {}
    for index, change in enumerate(movement.changes):
        site = resolve_change_site(change.site, known_sites, metadata)
        if metadata[site].includes_change(change.table_name, occurred_at):
            already_counted.append(index)
        else:
            customer_id = erased.find_pseudonym(change.customer_id) or change.customer_id
            new_changes[index] = replace(change, site=site, customer_id=customer_id)

    applied = apply_changes(transaction, new_changes.values(), now)
    unmatched_ids = set(map(id, applied.unmatched))
    movement_log.append_changes(transaction, occurred_at, new_changes.values())
    if movement.closed:
        close_promises_by_movement(transaction, movement.closed, now)
    tags = applied.demand_tags
    skus = {sku for _, sku in tags.untagged}
    scope = DemandScope(tags.references | tags.promise_ids, tags.supply_order_ids, skus)
    reconcile_promises(transaction, now, scope, occurred_at)
    unmatched = [index for index, change in new_changes.items() if id(change) in unmatched_ids]
    return MovementResult(already_counted, unmatched)
