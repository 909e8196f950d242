"""The warning for a customer id that is not in the customers table."""

from typing import TYPE_CHECKING, Any

from canship.cli.connection import call_rpc
from canship.cli.context import report_progress

if TYPE_CHECKING:
    from canship.core.settings import Settings


def report_unknown_customer(
    settings: "Settings", server: str | None, reply: Any, customer_id: str | None
) -> None:
    """Warn if `reply.customer_unknown`, unless `customers` and `restrictions` are both empty.

    Without either table, every customer is unknown and no SKU is withheld.
    """
    from canship.v1.directory_pb2 import GetOverviewRequest

    if customer_id and reply.customer_unknown:
        tables = call_rpc(settings, server, "GetOverview", GetOverviewRequest()).filled_tables
        if "customers" in tables or "restrictions" in tables:
            report_progress(
                f"Customer {customer_id!r} is not in the customers table, so SKUs that are "
                "blocked for any segment or region are withheld."
            )
