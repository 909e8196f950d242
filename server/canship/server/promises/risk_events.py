"""Derives the events at_risk and recovered: the current risks against the last reported ones."""

import hashlib
from collections.abc import Sequence

from canship.core.promising.calendar import SiteRegistry
from canship.core.promising.promise import Risk
from canship.core.promising.risk import assess_risks
from canship.core.quantity import format_quantity
from canship.core.store import ChangeSet, Revision, Transaction, promise_events
from canship.core.store.planning_data import ROW_TYPES
from canship.core.store.promise_events import RISK_TOPIC, PromiseEvent
from canship.server.promises.planning_cache import CacheGuard


class RiskEventTracker:
    """Risks are computed, not stored, and master data or the clock alone can change them.

    The caller holds the ledger's update lock. The work grows with the risks that have changed.
    """

    def __init__(self, guard: CacheGuard) -> None:
        self._guard = guard
        self._compared_sites: SiteRegistry | None = None
        self.reset_state()

    @property
    def is_stale(self) -> bool:
        """Whether risks may have changed without a write of promises."""
        # The cache replaces its calendars at a cut-off and at midnight.
        return self._has_new_inputs or self._guard.cache.state.sites is not self._compared_sites

    def reset_state(self) -> None:
        """Compare every promise the next time, as is necessary after a rollback."""
        self._has_new_inputs = True
        self._compared_risks: dict[str, list[Risk]] | None = None
        self._foreign_ids: set[str] = set()  # Another process has reported on these since.

    def observe_changes(self, changes: ChangeSet) -> None:
        if (promise_ids := changes.get_keys(RISK_TOPIC)) is None:
            self.reset_state()
        elif changes.keys_by_topic:
            self._foreign_ids |= promise_ids
            self._has_new_inputs = self._has_new_inputs or changes.has_changes(*ROW_TYPES)

    def has_unrecorded_changes(self, transaction: Transaction) -> bool:
        digests, _ = self._find_changes(transaction)
        if digests:
            self.reset_state()
        return bool(digests)

    def record_events(self, transaction: Transaction) -> Revision | None:
        """Return the new revision, or None if no risk has changed."""
        digests, events = self._find_changes(transaction)
        promise_events.append_events(transaction, events)
        return promise_events.save_reported_risks(transaction, digests) if digests else None

    def _find_changes(
        self, transaction: Transaction
    ) -> tuple[dict[str, str | None], list[PromiseEvent]]:
        """Return the digests to store and their events, and regard them as stored from now on."""
        with self._guard as cache:
            risks = dict(assess_risks(cache.state, cache.master_data))
            self._compared_sites, now = cache.state.sites, cache.now
        previous, promise_ids = self._compared_risks, self._foreign_ids
        if previous is None:
            reported = promise_events.read_reported_risks(transaction, None)
            promise_ids = risks.keys() | reported.keys()
        else:
            if risks != previous:
                promise_ids |= previous.keys() - risks.keys()
                promise_ids |= {id_ for id_, each in risks.items() if each != previous.get(id_)}
            reported = promise_events.read_reported_risks(transaction, promise_ids)
        self._compared_risks, self._foreign_ids, self._has_new_inputs = risks, set(), False
        digests, events = {}, []
        for promise_id in sorted(promise_ids):
            current = tuple(risks.get(promise_id, ()))
            if (digest := _compute_digest(current)) != reported.get(promise_id):
                digests[promise_id] = digest
                with self._guard.lock:
                    promise = cache.state.get_promise(promise_id)
                if promise:  # An ended promise has its own event.
                    kind = "at_risk" if current else "recovered"
                    events.append(PromiseEvent(kind, now, promise, risks=current))
        return digests, events


def _compute_digest(risks: Sequence[Risk]) -> str | None:
    """It omits the messages, which change with every movement of stock."""
    facts = sorted(
        f"{risk.cause.kind} {risk.site} {risk.sku} {format_quantity(risk.quantity)} "
        f"{risk.promised_day} {risk.projected_day}"
        for risk in risks
    )
    return hashlib.sha256("\n".join(facts).encode()).hexdigest()[:16] if risks else None
