"""Names what binds when a backward pass fails."""

from canship.core.dates import format_day
from canship.core.promising.calendar import NEVER
from canship.core.promising.ctp.backward_pass import Failure, ItemPlan
from canship.core.promising.promise import ZERO, Constraint
from canship.core.quantity import format_quantity


def explain_failure(failure: Failure, ready_by: int) -> Constraint:
    """Return the constraint that keeps the ordered item from being ready by day `ready_by`.

    If the time is too short, that is whichever takes most of it: the wait for the failed item, or
    one step of the orders from that item up.
    """
    item = failure.item
    path = [item]
    while path[-1].parent:
        path.append(path[-1].parent)
    supply, root_sku, site = item.supply, path[-1].supply.sku, item.supply.site
    subject = f"SKU {supply.sku!r}{site.message_suffix}"
    subject += "" if root_sku == supply.sku else f", required by SKU {root_sku!r}"
    required = sum((quantity for _, quantity in item.demands), ZERO)
    day = supply.find_earliest_day(required, site.first_day, _find_order_day(failure))
    if day == NEVER or (
        failure.kind == "unavailable" and (day <= site.first_day or not item.parent)
    ):
        cause = failure.error + supply.position.describe_expiry()
        message = f"Insufficient supply of {subject}: {cause}."
        if item.parent and (available := supply.get_atp(max(item.first_day, site.today))):
            message += (
                f" Only {format_quantity(available)} is available, and the next lot of SKU "
                f"{root_sku!r} would take {format_quantity(required)} in all."
            )
        return Constraint("supply", message, supply.sku)

    for each in path:
        if (versions := each.recipe.bom_versions) and versions[-1].last_day < day:
            last_day, sku = format_day(versions[-1].last_day), each.supply.sku
            message = f"The BOM of SKU {sku!r} ends on {last_day}, before its components are there."
            return Constraint("supply", message, sku)
    slowest = max(path, key=lambda each: each.longest_step[0])
    if slowest.longest_step[0] > day - site.first_day:
        return _describe_capacity(slowest, ready_by)
    message = f"New supply of {subject} is not ready by {format_day(ready_by)}."
    if item.parent:
        message = (
            f"{subject}, is not available before {format_day(day)}, which is too "
            f"late to be ready by {format_day(ready_by)}."
        )
    return Constraint("horizon", message, supply.sku)


def _find_order_day(failure: Failure) -> int:
    """Return when an order of the failed item would be ready, given components and capacity."""
    if failure.kind == "unavailable":
        return NEVER
    recipe, site = failure.item.recipe, failure.item.supply.site
    if not recipe.bom_versions:
        return recipe.policy.earliest_ready_day
    start_day = site.get_next_working_day(max(site.first_day, recipe.bom_versions[0].first_day))
    return max(recipe.policy.earliest_ready_day, recipe.policy.compute_ready_day(site, start_day))


def _describe_capacity(item: ItemPlan, ready_by: int) -> Constraint:
    work_center, supply = item.longest_step[1], item.supply
    message = (
        f"Insufficient capacity of work center {work_center!r}{supply.site.message_suffix} "
        f"to produce more of SKU {supply.sku!r} by {format_day(ready_by)}."
    )
    return Constraint("capacity", message, supply.sku, work_center)
