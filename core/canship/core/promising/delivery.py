"""Delivery performance: whether closed orders shipped as promised, and why not."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from canship.core.promising.promise import Promise


class ClosingResult(NamedTuple):
    """What the ERP reports of a closed order."""

    outcome: str = ""  # "shipped", "cancelled", or "" if unknown.
    shipped_day: int | None = None  # Of its last shipment.


class MissCause(NamedTuple):
    kind: str  # A `RiskKind`, "amended" or "cancelled".
    subject: str = ""  # The SKU or work center that was short.
    message: str = ""


class Delivery(NamedTuple):
    """One closed sales order. Its promised days are those of its last shipment."""

    promises: Sequence[Promise]  # All that have its order number.
    skus: frozenset[str]
    first_day: int
    last_day: int
    result: ClosingResult

    @property
    def customer_id(self) -> str:
        return max(promise.customer_id for promise in self.promises)

    @property
    def day(self) -> int:
        """The day under which it is reported."""
        return self.result.shipped_day or self.last_day

    @property
    def days_late(self) -> int:
        """Calendar days from the first promised day to the last shipment."""
        return max(0, (self.result.shipped_day or 0) - self.first_day)

    @property
    def is_in_full(self) -> bool:
        return self.result.outcome != "cancelled"

    def find_cause(self) -> MissCause | None:
        """Return why a shipped order missed its first promised day or its quantity, if it did."""
        if not (shipped_day := self.result.shipped_day):
            return None
        if not self.days_late:
            message = "It shipped in part, and the rest was cancelled."
            return None if self.is_in_full else MissCause("cancelled", message=message)
        for promise in self.promises:
            if cause := promise.delay_cause:
                return MissCause(cause.kind, cause.work_center or cause.sku, cause.message)
        if shipped_day > self.last_day:
            return MissCause("overdue", message="It shipped late, although the plan had supply.")
        kinds = {entry.kind for promise in self.promises for entry in promise.history}
        if "amended" in kinds and "rescheduled" not in kinds:
            return MissCause("amended", message="An amendment moved its date.")
        return MissCause("erp_date", message="The ERP moved its date.")


def build_delivery(closed: Sequence[tuple[Promise, ClosingResult]]) -> Delivery | None:
    """Merge the `closed` promises of one order. Return None if they have no promised day.

    What the ERP adds to a promised SKU is an order of its own, which is no first promise.
    """
    first_days: dict[tuple[str, bool], int] = {}  # By SKU, and by whether canship promised it.
    last_day = 0
    for promise, _ in closed:
        for days in promise.get_promised_days():
            key = (days.sku, promise.origin == "canship")
            first_days[key] = max(first_days.get(key, 0), days.first_day)
            last_day = max(last_day, days.last_day)
    if not first_days:
        return None
    skus = frozenset(sku for sku, _ in first_days)
    first_day = max(first_days.get((sku, True)) or first_days[sku, False] for sku in skus)
    outcomes = {result.outcome for _, result in closed}
    result = ClosingResult(
        "cancelled" if "cancelled" in outcomes else max(outcomes),
        max(result.shipped_day or 0 for _, result in closed) or None,
    )
    return Delivery([promise for promise, _ in closed], skus, first_day, last_day, result)


@dataclass
class DeliveryTotals:
    """Counts of orders. The last two are in no other."""

    shipped_count: int = 0
    in_full_count: int = 0
    kept_first_count: int = 0  # In full, and by the first promised day.
    kept_last_count: int = 0
    late_count: int = 0  # After the first promised day.
    total_days_late: int = 0
    max_days_late: int = 0
    cancelled_count: int = 0
    unreported_count: int = 0  # Neither cancelled nor with a ship date.

    def add_delivery(self, delivery: Delivery) -> None:
        is_in_full, days_late = delivery.is_in_full, delivery.days_late
        if not (shipped_day := delivery.result.shipped_day):
            self.unreported_count += is_in_full
            self.cancelled_count += not is_in_full
            return
        self.shipped_count += 1
        self.in_full_count += is_in_full
        self.kept_first_count += is_in_full and not days_late
        self.kept_last_count += is_in_full and shipped_day <= delivery.last_day
        self.late_count += bool(days_late)
        self.total_days_late += days_late
        self.max_days_late = max(self.max_days_late, days_late)
