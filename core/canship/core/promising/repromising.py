"""Repromise: makes the plan's projected dates the promised ones. It runs no solver."""

from decimal import Decimal

from msgspec.structs import replace

from canship.core.promising.ctp.eligibility import get_customer
from canship.core.promising.ctp.master_data import MasterData
from canship.core.promising.promise import ZERO, DemandLine, Promise, PromiseLine
from canship.core.promising.rescheduling import rebuild_line
from canship.core.promising.risk import project_ship_day

_Schedule = list[tuple[int, Decimal]]  # Ship day and quantity, by day.
_Key = tuple[int, str]  # The index of a promise line, and a site that ships it.


def propose_dates(
    master_data: MasterData, promise: Promise
) -> tuple[tuple[PromiseLine, ...], tuple[DemandLine, ...]]:
    """Return the lines and the demand of `promise` with the dates that the plan can keep.

    A quantity with no projected date keeps its old date as a backorder, and so stays at risk.
    """
    pairs = list(zip(promise.get_demand(), promise.get_line_plans(), strict=True))
    pairs.sort(key=lambda pair: pair[0].planning_order)
    lines_by_key: dict[_Key, list[DemandLine]] = {}
    schedules: dict[_Key, _Schedule] = {}
    for line, plan in pairs:
        site = master_data.sites[line.site]
        lines_by_key.setdefault(key := (line.line_index, site.name), []).append(line)
        schedules.setdefault(key, []).extend(
            (max(project_ship_day(site, line, each.day), line.erp_day or 0), each.quantity)
            for each in plan.requirements
        )
    _apply_delivery_policy(promise, lines_by_key, schedules)

    region = get_customer(master_data.data, promise.customer_id, promise.region).region
    demand = []
    for key, lines in lines_by_key.items():
        demand += _assign_schedule(master_data, region, lines, sorted(schedules[key]))
    promise_lines, open_indexes = list(promise.lines), {index for index, _ in lines_by_key}
    for index, promise_line in enumerate(promise.lines):
        requirements = [
            r for line, plan in pairs if line.line_index == index for r in plan.requirements
        ]
        peggings = [pegging for each in requirements for pegging in each.peggings]
        if index in open_indexes or any(s.requirement.peggings for s in promise_line.shipments):
            promise_lines[index] = rebuild_line(
                promise_line, index, demand, master_data.sites, peggings
            )
    return tuple(promise_lines), tuple(demand)


def _apply_delivery_policy(
    promise: Promise, lines_by_key: dict[_Key, list[DemandLine]], schedules: dict[_Key, _Schedule]
) -> None:
    """Give the lines that must ship together one day, or none if any of them is incomplete."""
    if promise.policy == "partial":
        return
    groups: dict[int, list[_Key]] = {}
    for key in schedules:
        groups.setdefault(0 if promise.policy == "order" else key[0], []).append(key)
    for keys in groups.values():
        parts = [part for key in keys for part in schedules[key]]
        total = sum(line.quantity for key in keys for line in lines_by_key[key])
        is_complete = sum(quantity for _, quantity in parts) == total
        for key in keys:
            day = max(day for day, _ in parts) if is_complete else 0
            schedules[key] = [(day, quantity) for _, quantity in schedules[key] if is_complete]


def _assign_schedule(
    master_data: MasterData, region: str | None, lines: list[DemandLine], schedule: _Schedule
) -> list[DemandLine]:
    """Split `lines`, which are one promise line's at one site, over `schedule` in whole packs."""
    site, item = master_data.sites[lines[0].site], master_data.get_item(lines[0].sku)
    lanes = master_data.data.lanes.get(site.name, ())
    transit_days = next((lane.transit_days for lane in lanes if lane.region == region), None)
    total = sum(line.quantity for line in lines)
    demand, supplied, assigned = [], ZERO, ZERO
    open_lines = [replace(line) for line in reversed(lines)]
    for day, quantity in schedule:
        supplied += quantity
        target = supplied if supplied == total else item.round_down_to_packs(supplied)
        while assigned < target:
            line = open_lines[-1]
            part = min(line.quantity, target - assigned)
            has_lane = transit_days is not None and line.arrive_day
            arrive_day = site.add_working_days(day, transit_days or 0) if has_lane else None
            demand.append(
                replace(
                    line, quantity=part, ship_day=day, arrive_day=arrive_day, is_backorder=False
                )
            )
            assigned, line.quantity = assigned + part, line.quantity - part
            if not line.quantity:
                open_lines.pop()
    return demand + [replace(line, is_backorder=True) for line in reversed(open_lines)]
