"""Compares delivery performance with the simulated ERP's own record of its sales orders."""

from collections import Counter, defaultdict


def check_delivery_performance(gateway, erp):
    expected = {grouping: defaultdict(Counter) for grouping in ("MONTH", "CUSTOMER", "SKU")}
    days_late = {}  # By reference, for the orders that missed their first promise.
    for closing in erp.closed:
        lines = erp.ended_lines[closing["reference"]]
        if lines[0].is_backlog:
            continue
        shipped_on, is_in_full = closing["shipped_on"], closing["outcome"] == "shipped"
        first_due, last_due = max(s.first_due for s in lines), max(s.due for s in lines)
        counts = Counter(cancelled_count=1)
        if shipped_on:
            counts = Counter(
                shipped_count=1,
                in_full_count=is_in_full,
                kept_first_count=is_in_full and shipped_on <= first_due,
                kept_last_count=is_in_full and shipped_on <= last_due,
                late_count=shipped_on > first_due,
            )
            if not counts["kept_first_count"]:
                days_late[closing["reference"]] = max(0, (shipped_on - first_due).days)
        expected["MONTH"][f"{shipped_on or last_due:%Y-%m}"] += counts
        expected["CUSTOMER"][lines[0].customer_id] += counts
        for sku in {line.key[1] for line in lines}:
            expected["SKU"][sku] += counts
    for grouping, groups in expected.items():
        reply = gateway.call_rpc("GetDeliveryPerformance", group_by=f"DELIVERY_GROUPING_{grouping}")
        assert {group.key: _get_counts(group.totals) for group in reply.groups} == groups
    reply = gateway.call_rpc("GetDeliveryPerformance", group_by="DELIVERY_GROUPING_CAUSE")
    assert {order.reference: order.delivery.days_late for order in reply.missed_orders} == days_late
    assert sum(group.totals.shipped_count for group in reply.groups) == len(days_late)
    assert 0 < len(days_late) < reply.totals.shipped_count


def _get_counts(totals):
    return {f.name: value for f, value in totals.ListFields() if f.name.endswith("_count")}
