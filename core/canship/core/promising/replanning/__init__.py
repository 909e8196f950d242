"""Net-change planning: repairs the plan after supply, demand, master data or the date changed."""

from canship.core.promising.replanning.replanner import PlanChanges, replan_orders

__all__ = ["PlanChanges", "replan_orders"]
