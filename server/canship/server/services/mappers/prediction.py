"""Converts predictions to replies."""

import heapq
from collections.abc import Mapping
from datetime import timedelta

import polars as pl

from canship.core.dates import format_day, from_epoch_day
from canship.core.errors import InvalidInputError
from canship.core.promising.calendar import NEVER
from canship.server.predictions.live_models import PredictionBasis
from canship.server.predictions.opportunities import (
    Opportunity,
    OpportunityFilter,
    OpportunityPage,
    explain_opportunity,
)
from canship.server.predictions.shortages import Shortage
from canship.v1 import prediction_pb2 as api

Names = Mapping[str, str | None]  # By id.
ShortageKey = tuple[int, float, str, str, str]

_MAX_AFFECTED_SKUS = 10
_FILTERS: dict[int, OpportunityFilter] = {
    api.OPPORTUNITY_FILTER_UNSPECIFIED: "all",
    api.OPPORTUNITY_FILTER_OVERDUE: "overdue",
    api.OPPORTUNITY_FILTER_STOPPED_BUYING: "stopped_buying",
}


def parse_opportunity_filter(value: int) -> OpportunityFilter:
    if value not in _FILTERS:
        raise InvalidInputError(f"filter is {value}; expected a value of OpportunityFilter.")
    return _FILTERS[value]


def build_opportunities(
    page: OpportunityPage, rows: list[Opportunity], customer_names: Names, item_names: Names
) -> api.ListOpportunitiesResponse:
    reply = api.ListOpportunitiesResponse(
        total_count=page.total_count,
        total_expected_value=round(page.total_expected_value, 2),
        basis=_build_basis(page.basis),
    )
    messages = {}
    for row in rows:
        reason = explain_opportunity(row, page.basis.first_day, page.basis.days)
        messages[row.customer_id] = reply.opportunities.add(
            customer_id=row.customer_id,
            name=customer_names.get(row.customer_id),
            order_probability=round(row.probability, 6),
            expected_value=round(row.expected_value, 2),
            likely_date=row.likely_day.isoformat(),
            reason={"code": reason.code, "facts": reason.facts, "sentence": reason.sentence},
            last_order_date=row.last_day.isoformat(),
            order_count=row.order_count,
            usual_interval_days=row.interval,
            usual_order_value=round(row.order_value, 2),
            overdue_days=row.overdue_days,
        )
    for item in page.stopped_items.iter_rows(named=True):
        if (message := messages.get(item["customer_id"])) is not None:
            message.stopped_items.add(
                sku=item["sku"],
                name=item_names.get(item["sku"]),
                last_order_date=from_epoch_day(item["last_day"]).isoformat(),
                order_count=item["order_count"],
                missed_order_count=item["missed_order_count"],
                usual_value=round(item["usual_value"], 2),
            )
    return reply


def build_forecasts(
    rows: pl.DataFrame, basis: PredictionBasis, names: Names
) -> api.ListForecastsResponse:
    """`rows` is from `split_forecast`."""
    reply = api.ListForecastsResponse(basis=_build_basis(basis))
    for sku, site, offset, length, p50, p90 in rows.iter_rows():
        reply.forecasts.add(
            sku=sku,
            name=names.get(sku),
            site=site,
            first_date=(basis.first_day + timedelta(offset)).isoformat(),
            last_date=(basis.first_day + timedelta(offset + length - 1)).isoformat(),
            quantity_p50=round(p50, 3),
            quantity_p90=round(p90, 3),
        )
    return reply


def build_shortages(
    rows: list[Shortage], basis: PredictionBasis, names: Names
) -> api.ListShortagesResponse:
    reply = api.ListShortagesResponse(basis=_build_basis(basis))
    for row in rows:
        revenues = row.revenue_by_sku
        message = reply.shortages.add(
            kind=api.ShortageKind.Value(f"SHORTAGE_KIND_{row.kind.upper()}"),
            site=row.site,
            short_date=format_day(row.short_day),
            act_by=None if row.act_by_day == NEVER else format_day(row.act_by_day),
            quantity=round(row.quantity, 3),
            revenue_at_stake=round(row.revenue, 2),
            late_revenue=round(row.late_revenue, 2),
            affected_skus=heapq.nlargest(_MAX_AFFECTED_SKUS, revenues, revenues.__getitem__),
            message=row.format_message(basis.first_day.toordinal()),
        )
        if row.kind == "work_center":
            message.work_center = row.name
        else:
            message.sku, message.name = row.name, names.get(row.name) or ""
    return reply


def _build_basis(basis: PredictionBasis) -> api.PredictionBasis:
    return api.PredictionBasis(
        model_version=basis.model_version,
        baseline=basis.is_baseline,
        method=basis.method,
        first_date=basis.first_day.isoformat(),
        last_date=(basis.first_day + timedelta(basis.days - 1)).isoformat(),
        newest_order=basis.newest_order.isoformat() if basis.newest_order else "",
        notes=basis.notes,
    )
