"""A position's supply and demand by day, as a planner reads them."""

from canship.core.promising.atp.inventory_position import InventoryPosition
from canship.core.promising.atp.projected_balance import (
    DailyQuantities,
    ProjectedBalance,
    add_daily_quantity,
)
from canship.core.promising.planning_state import PlanningState
from canship.core.promising.promise import Requirement

_SIGNS = {"receipts": 1, "demand": -1, "held": -1, "confirmed": -1, "planned": 1, "expired": -1}


def project_flows(
    state: PlanningState, position: InventoryPosition
) -> tuple[dict[str, DailyQuantities], ProjectedBalance]:
    """Return the flows by kind, and the balance that they give.

    Unlike in the plan, demand counts when it is due, so a shortage shows as a negative balance.
    """
    site, sku = position.site, position.sku
    columns: dict[str, DailyQuantities] = {name: {} for name in _SIGNS}
    for day, receipts in position.receipts_by_day.items():
        for receipt in receipts:
            add_daily_quantity(columns["receipts"], day, receipt.quantity)
    for reservation in state.index.users.get(("sku", sku), {}).values():
        promise, orders = reservation.promise, reservation.promise.current_orders
        own = columns[promise.state if promise.origin == "canship" else "demand"]
        entries, requirements = [], list[Requirement]()
        for line, plan in zip(promise.get_demand(), promise.get_line_plans(), strict=True):
            requirements += plan.requirements
            if line.sku == sku:
                day = state.firm_supply.get_required_day(promise, line)
                column = own if line.erp_day is None else columns["demand"]
                entries.append((column, line.site, day, line.quantity))
        for each in promise.plan.spare_components if promise.plan else ():
            requirements.append(each)
            if each.sku == sku:
                entries.append((own, each.site, each.day, each.quantity))
        for index in reservation.planned_quantities:
            for each in orders[index].requirements if orders[index].kind != "receipt" else ():
                requirements.append(each)
                if each.sku == sku:
                    entries.append((own, each.site, each.day, each.quantity))
        entries += [
            (columns["planned"], each.site, max(each.day, pegging.day), pegging.quantity)
            for each in requirements
            for pegging in (each.peggings if each.sku == sku else ())
            if pegging.order_index >= 0 and orders[pegging.order_index].kind != "receipt"
        ]
        entries += [(columns["planned"], *flow) for flow in reservation.surplus.get(sku, ())]
        for column, site_name, day, quantity in entries:
            if state.sites[site_name] is site:
                add_daily_quantity(column, max(site.today, day), quantity)
    if position.has_expiring_stock:
        columns["expired"] = {
            day: -quantity for day, quantity in position.compute_expiry_flows({}).items()
        }
    flows = {site.today: position.on_hand - position.safety_stock}
    for name, sign in _SIGNS.items():
        for day, quantity in columns[name].items():
            add_daily_quantity(flows, day, sign * quantity)
    return columns, ProjectedBalance(flows)
