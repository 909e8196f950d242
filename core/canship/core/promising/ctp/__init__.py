"""Capable to promise: plans an order against a `PlanningState`, which it never modifies.

`order_planner` applies the delivery policy, `line_planner` selects each line's sites,
`shipment_splitting` divides a line into shipments, and `solver` plans new supply by the item's
`recipe`. All of them record their decisions in one `TentativePlan`, which supports rollback.
"""
