"""Converts PromiseService requests to commands and queries.

A request without an enum needs no conversion: it satisfies its handler's protocol.
"""

from canship.core.dates import parse_day
from canship.core.errors import InvalidInputError
from canship.core.promising.calendar import NEVER
from canship.core.store.promise_search import StoredFilter
from canship.server.promises.commands import AmendCommand, HoldCommand
from canship.server.promises.order_parsing import validate_length
from canship.server.promises.orders import OrderInput
from canship.server.promises.plan_filters import PlanFilter
from canship.server.promises.queries import PlannedOrderQuery, PromiseFilter, PromiseListQuery
from canship.server.services.mappers.promise_replies import POLICIES, SOURCE_KINDS, STATES
from canship.v1 import promise_pb2 as api

_POLICY_NAMES = {value: name for name, value in POLICIES.items()}
_FILTERS: dict[int, PromiseFilter] = {
    api.PROMISE_FILTER_AT_RISK: "at_risk",
    api.PROMISE_FILTER_NOT_TAKEN_OVER: "awaiting_erp",
}


def parse_order(request: api.CheckRequest | api.HoldRequest | api.AmendRequest) -> OrderInput:
    if (delivery := request.delivery) and delivery not in _POLICY_NAMES:
        raise InvalidInputError(f"delivery: invalid value {delivery}. Use partial, line or order.")
    policy = _POLICY_NAMES.get(delivery)
    split_sites = request.split_sites if request.HasField("split_sites") else None
    return OrderInput(
        request.lines, request.site, request.requested_date, policy, request.region, split_sites
    )


def parse_hold_command(request: api.HoldRequest) -> HoldCommand:
    return HoldCommand(
        parse_order(request),
        request.customer_id,
        request.hold_seconds,
        request.priority,
        request.accepted,
        request.recommendation_id,
        request.preemption_id,
        request.match_accepted,
    )


def parse_amend_command(request: api.AmendRequest) -> AmendCommand:
    priority = request.priority if request.HasField("priority") else None
    return AmendCommand(
        parse_order(request), request.promise_id, request.hold_seconds, priority, request.accepted
    )


def parse_list_query(request: api.ListRequest) -> PromiseListQuery:
    states = [name for name, value in STATES.items() if value == request.state]
    if (request.filter and request.filter not in _FILTERS) or (request.state and not states):
        raise InvalidInputError("filter or state is not one of its enum's values.")
    search = validate_length(request.search.strip(), "search")
    stored = StoredFilter(states, request.customer_id, request.reference, search)
    plan = PlanFilter(request.sku, request.work_center, request.supply_order_id)
    if request.risk_kind:
        if request.risk_kind not in api.RiskKind.values():
            raise InvalidInputError("risk_kind is not one of its enum's values.")
        kind_name = api.RiskKind.Name(request.risk_kind)
        plan = plan._replace(risk_kind=kind_name.removeprefix("RISK_KIND_").lower())
    if request.from_ship_date or request.to_ship_date:
        plan = plan._replace(ship_days=parse_day_range(request, "from_ship_date", "to_ship_date"))
    page = request.include_total, request.page_size, request.page_token
    return PromiseListQuery(_FILTERS.get(request.filter), stored, plan, *page)


def parse_planned_order_query(request: api.ListPlannedOrdersRequest) -> PlannedOrderQuery:
    kinds = {name for name, value in SOURCE_KINDS.items() if request.kind in (0, value)}
    filters = request.site, request.sku, request.work_center, request.promise_id, kinds
    return PlannedOrderQuery(
        *filters, request.include_held, request.page_size, request.page_token, request.sum_by_sku
    )


def parse_day_range(request: object, first_field: str, last_field: str) -> range:
    """Return the days between two date fields of `request`, inclusive. Empty means no bound."""
    first, last = (getattr(request, name) for name in (first_field, last_field))
    first_day = parse_day(first, first_field) if first else 0
    last_day = parse_day(last, last_field) if last else NEVER
    if first_day > last_day:
        raise InvalidInputError(f"{first_field} {first} is after {last_field} {last}. Swap them.")
    return range(first_day, last_day + 1)
