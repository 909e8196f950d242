"""Converts the messages of DecisionService."""

from datetime import datetime, timedelta

from canship.core.dates import format_instant
from canship.core.errors import InvalidInputError
from canship.core.ids import normalize_id
from canship.core.promising.delivery import DeliveryTotals
from canship.server.ingest.scenarios import ReceiptDelay, Scenario
from canship.server.promises.delivery_performance import (
    Grouping,
    PerformanceQuery,
    PerformanceReport,
)
from canship.server.services.mappers import ingest
from canship.server.services.mappers.promise_replies import fill_delivery
from canship.server.services.mappers.promise_requests import parse_day_range
from canship.v1 import decisions_pb2 as api

_GROUPINGS: dict[int, Grouping] = {
    api.DELIVERY_GROUPING_UNSPECIFIED: "month",
    api.DELIVERY_GROUPING_MONTH: "month",
    api.DELIVERY_GROUPING_CUSTOMER: "customer",
    api.DELIVERY_GROUPING_SKU: "sku",
    api.DELIVERY_GROUPING_CAUSE: "cause",
}


def parse_scenario(request: api.SimulateChangesRequest, default_time: datetime) -> Scenario:
    """Parse `request`, and set its empty instants from `default_time`."""
    master_data = snapshot = movement = None
    if request.HasField("master_data"):
        master_data = ingest.MASTER_DATA_CODEC.parse_request(request.master_data)
    if request.HasField("snapshot"):
        request.snapshot.as_of = request.snapshot.as_of or format_instant(default_time)
        assembler = ingest.SnapshotAssembler(request.snapshot)
        assembler.add_chunk(request.snapshot)
        snapshot = assembler.build_command()
    if request.HasField("movement"):
        after_snapshot = format_instant(default_time + timedelta(microseconds=1))
        request.movement.occurred_at = request.movement.occurred_at or after_snapshot
        movement = ingest.MOVEMENT_CODEC.parse_request(request.movement)
    delays = [
        ReceiptDelay(normalize_id(each.supply_order_id), each.days) for each in request.delays
    ]
    return Scenario(master_data, snapshot, movement, delays)


def parse_performance_query(request: api.GetDeliveryPerformanceRequest) -> PerformanceQuery:
    if request.group_by not in _GROUPINGS:
        raise InvalidInputError("group_by is not one of its enum's values.")
    days = parse_day_range(request, "from_date", "to_date")
    return PerformanceQuery(_GROUPINGS[request.group_by], days, request.customer_id, request.sku)


def build_performance_reply(report: PerformanceReport) -> api.GetDeliveryPerformanceResponse:
    reply = api.GetDeliveryPerformanceResponse(
        totals=_build_totals(report.totals), group_count=report.group_count
    )
    for (key, subject), totals in report.groups:
        reply.groups.add(key=key, subject=subject, totals=_build_totals(totals))
    for delivery in report.missed_orders:
        promise = delivery.promises[0]
        message = reply.missed_orders.add(
            promise_id=promise.promise_id,
            reference=promise.reference,
            customer_id=delivery.customer_id,
        )
        fill_delivery(message.delivery, delivery)
    return reply


def _build_totals(totals: DeliveryTotals) -> api.DeliveryTotals:
    counts = dict(vars(totals))
    total_days_late, shipped_count = counts.pop("total_days_late"), totals.shipped_count or 1
    return api.DeliveryTotals(
        **counts,
        kept_first_share=totals.kept_first_count / shipped_count,
        kept_last_share=totals.kept_last_count / shipped_count,
        mean_days_late=total_days_late / (totals.late_count or 1),
    )
