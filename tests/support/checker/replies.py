"""Constraints on a single reply: calendars, packs, lots, BOMs and routings."""

from collections import Counter
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from itertools import groupby

from canship.v1 import promise_pb2 as api
from tests.support.checker.plant import parse_date, round_up

PROCUREMENT = {
    api.SOURCE_KIND_PURCHASE: "buy",
    api.SOURCE_KIND_PRODUCTION: "make",
    api.SOURCE_KIND_TRANSFER: "transfer",
    api.SOURCE_KIND_SUBCONTRACT: "subcontract",
}


def get_site(line, shipment):
    return shipment.site or line.site


def sum_scheduled_quantity(line, until="9999"):
    return sum(Decimal(each.quantity) for each in line.schedule if each.ship_date <= until)


def check_lines(plant, now, request, lines):
    customer = plant.get_customer(request.customer_id, request.region)
    for requested, line in zip(request.lines, lines, strict=True):
        quantity = plant.convert_to_base_units(requested.sku, requested.quantity, requested.unit)
        assert (line.sku, line.line_id) == (requested.sku, requested.line_id)
        assert Decimal(line.unmet_quantity) == quantity - sum_scheduled_quantity(line) >= 0
        assert not Decimal(line.unmet_quantity) or line.constraint.kind, (
            "unmet_quantity has no constraint"
        )
        if line.schedule:
            assert not is_restricted(plant, customer, line.sku), "restricted"
            is_allocated = plant.find_rows("allocations", sku=line.sku)
            assert "customer_id" in customer or not is_allocated, "allocated"
            sites = {get_site(line, shipment) for shipment in line.schedule}
            assert line.site in sites
            assert len(sites) == 1 or request.split_sites, "several sites without split_sites"
            if site := requested.site or request.site:
                assert sites == {site}, "not the requested site"
        for shipment in line.schedule:
            _check_shipment(plant, now, customer, line, shipment)
        if request.delivery in (api.DELIVERY_POLICY_LINE, api.DELIVERY_POLICY_ORDER):
            sites = {get_site(line, shipment) for shipment in line.schedule}
            days = {shipment.ship_date for shipment in line.schedule}
            assert len(days) <= 1 and len(sites) == len(line.schedule), "a whole line is split"
    if request.delivery == api.DELIVERY_POLICY_ORDER:
        assert len({each.ship_date for line in lines for each in line.schedule}) <= 1


def check_allocations(plant, promised):
    """`promised` is the (customer id, line) pairs of all live and closed promises."""
    for allocation in plant.find_rows("allocations"):
        taken = sum(
            Decimal(shipment.quantity)
            for customer_id, line in promised
            if line.sku == allocation["sku"]
            and _is_applicable(allocation, plant.find_row("customers", customer_id=customer_id))
            for shipment in line.schedule
            if allocation["from_day"] <= parse_date(shipment.ship_date) <= allocation["to_day"]
        )
        assert taken <= allocation["quantity"], f"{taken} are promised under {allocation}"


def check_order(plant, now, request, order):
    """Check a planned order against master data. `request` gives customized components."""
    item, procurement = plant.get_item(order.sku, order.site), PROCUREMENT[order.kind]
    start, ready = parse_date(order.start_date), parse_date(order.ready_date)
    quantity, lead_time = Decimal(order.quantity), item.get("lead_time_days", 0)
    assert plant.get_today(order.site, now) <= start <= ready, "start_date has passed"
    assert ready >= item.get("no_supply_before", ready), "ready before no_supply_before"
    for part in order.components:  # A `from_site` in another time zone can be a day ahead.
        assert parse_date(part.date) <= max(start, plant.get_today(part.site, now)), (
            "late component"
        )
    assert quantity == plant.round_supply(order.sku, quantity) > 0, "not in whole units"
    assert not plant.is_kit(order.sku), "a kit has no planned order"
    if not is_customized(plant, request, order):
        assert item.get("procurement") == procurement, "wrong procurement"
        assert quantity >= item.get("min_lot", 0), "below min_lot"
        assert quantity <= item.get("max_lot", quantity), "above max_lot"
        multiple = plant.get_lot_multiple(order.sku, order.site)
        assert quantity % multiple == 0, "not a multiple of lot_multiple"
        if procurement in ("make", "subcontract"):
            _check_components(plant, order)
    if procurement == "make":
        assert plant.is_working_day(order.site, start), "start_date is not a working day"
        earliest = plant.add_working_days(order.site, start, lead_time)
        _check_operations(plant, order)
    else:
        assert not order.operations, "only production has operations"
        earliest = start + timedelta(days=lead_time)
    assert ready >= earliest, "ready before lead_time_days"
    if procurement in ("buy", "subcontract"):
        assert "lead_time_days" in item, "no lead_time_days"
    elif procurement == "transfer":
        expected = {(item["from_site"], order.sku): quantity}
        assert _sum_components(order) == expected, "wrong from_site or quantity"


def is_customized(plant, request, order):
    """Return whether `order` takes the components of a customized line of `request`."""
    for line in (line for line in request.lines if line.sku == order.sku and line.components):
        usage = _sum_by_key(
            (part.sku, Fraction(plant.convert_to_base_units(part.sku, part.quantity, part.unit)))
            for part in line.components
        )
        if _sum_components(order) == plant.explode_lot(order.site, usage, order.quantity):
            return True
    return False


def _check_shipment(plant, now, customer, line, shipment):
    item, site = plant.get_item(line.sku), get_site(line, shipment)
    quantity, day = Decimal(shipment.quantity), parse_date(shipment.ship_date)
    assert quantity == plant.round_supply(line.sku, quantity) > 0, "not in whole units"
    assert plant.is_working_day(site, day), "ship_date is not a working day"
    if not plant.is_service(line.sku):
        assert plant.get_ready_day(site, day) >= plant.get_order_day(site, now), (
            "ship_date is before the handling time ends"
        )
        assert "pack_size" not in item or quantity % item["pack_size"] == 0
        explained = sum(Decimal(source.quantity) for source in shipment.sources)
        assert explained == quantity, "sources do not sum to the quantity"
    for source in shipment.sources:
        is_kit = source.kind == api.SOURCE_KIND_KIT
        assert is_kit == plant.is_kit(line.sku), "a kit's only source is its components"
        if is_kit and source.planned_order.components:
            _check_components(plant, source.planned_order)
    lane = plant.find_row("lanes", site=site, region=customer.get("region"))
    arrival = str(plant.add_working_days(site, day, lane["transit_days"])) if lane else ""
    assert shipment.arrive_date == arrival, "wrong arrive_date"


def _check_components(plant, order):
    usage = plant.compute_usage(order.site, order.sku, parse_date(order.start_date))
    assert usage is not None, "no valid BOM"
    expected = plant.explode_lot(order.site, usage, order.quantity)
    assert _sum_components(order) == expected, "components differ from the BOM"


def _check_operations(plant, order):
    routing = plant.find_site_rows("routings", order.site, sku=order.sku)
    booked = [list(group) for _, group in groupby(order.operations, lambda each: each.step)]
    steps = sorted({row["step"] for row in routing})
    assert [operations[0].step for operations in booked] == steps, "steps differ from the routing"
    previous_day, previous_center = parse_date(order.start_date), None
    for step, operations in zip(steps, booked, strict=True):
        center, days = operations[0].work_center, [parse_date(each.date) for each in operations]
        assert {each.work_center for each in operations} == {center}, "several work centers"
        rows = [row for row in routing if (row["step"], row["work_center"]) == (step, center)]
        assert rows, "wrong work center"
        minutes = sum(Decimal(each.minutes) for each in operations)
        rows = [row for row in rows if _compute_minutes(row, order.quantity) == minutes]
        assert rows, "wrong minutes"
        default = int(previous_center not in (None, center))
        queue_days = min(row.get("queue_days", default) for row in rows)
        earliest = plant.add_working_days(order.site, previous_day, queue_days)
        assert earliest <= min(days), "a step starts before its queue_days end"
        assert max(days) <= parse_date(order.ready_date), "a step ends after ready_date"
        previous_day, previous_center = max(days), center


def _compute_minutes(step, quantity):
    run_minutes = round_up(Fraction(step["run_minutes"]) * Fraction(quantity))
    return Decimal(step.get("setup_minutes", 0)) + run_minutes


def _sum_components(order):
    return dict(_sum_by_key(((p.site, p.sku), Decimal(p.quantity)) for p in order.components))


def _sum_by_key(pairs):
    totals = Counter()
    for key, quantity in pairs:
        totals[key] += quantity
    return totals


def _is_applicable(rule, customer):
    names = ("customer_id", "segment", "region")
    return any(name in rule and rule[name] == customer.get(name) for name in names)


def is_restricted(plant, customer, sku):
    exclusive = plant.find_rows("restrictions", sku=sku, kind="only_for")
    blocked = plant.find_rows("restrictions", sku=sku, kind="blocked_for")
    return bool(
        not plant.get_item(sku).get("sellable", True)
        or (exclusive and not any(_is_applicable(rule, customer) for rule in exclusive))
        or any(_is_applicable(rule, customer) for rule in blocked)
        or any(rule.get("region", "") == customer.get("own_region") for rule in blocked)
        or any(rule.keys() & {"segment", "region"} - customer.keys() for rule in blocked)
    )
