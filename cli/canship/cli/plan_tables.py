"""The parts of `import --dry-run` and `export` that need the plan."""

from typing import TYPE_CHECKING

from canship.cli.promise_text import print_impact

if TYPE_CHECKING:
    import polars as pl

    from canship.core.settings import Settings
    from canship.core.store import Store
    from canship.server.promises.simulation import Simulation

PLAN_TABLES = ("promises", "planned_orders")


def read_plan_table(settings: "Settings", name: str) -> "pl.DataFrame":
    from canship.core.store import Store
    from canship.server.promises import Ledger, exports

    export = exports.export_promises if name == "promises" else exports.export_planned_orders
    with Store(settings) as store:
        return export(Ledger(store, settings, settings.clock, is_preview=settings.now is not None))


def start_simulation(store: "Store", settings: "Settings") -> "Simulation":
    from canship.server.promises.simulation import Simulation

    return Simulation.from_store(store, settings, settings.clock)


def print_simulation(simulation: "Simulation") -> None:
    from canship.server.services.mappers.promise_replies import fill_impact
    from canship.v1.promise_pb2 import PlanImpact

    fill_impact(impact := PlanImpact(), simulation.compute_impact())
    print_impact(impact)
