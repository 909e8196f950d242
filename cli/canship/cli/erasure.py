"""`canship erase-customer`."""

from typing import TYPE_CHECKING, Annotated

import typer

from canship.cli.context import get_settings, print_line, print_table
from canship.core.errors import CanshipError, InvalidInputError, NotFoundError

if TYPE_CHECKING:
    from canship.core.settings import Settings

app = typer.Typer()


@app.command("erase-customer")
def erase_customer(
    context: typer.Context,
    customer_id: Annotated[str, typer.Argument(metavar="ID", help="The customer id.")],
    readmit: Annotated[
        bool, typer.Option("--readmit", help="Accept an erased id again. No history returns.")
    ] = False,
) -> None:
    """Remove a customer's id, name and history from the store, for good. Open orders stay."""
    from canship.core.ids import normalize_id
    from canship.core.store import Store, erased_customers, erasure
    from canship.server.transport.stored_replies import rewrite_reply

    if not (customer_id := normalize_id(customer_id)):
        raise InvalidInputError("The customer id is empty.")
    settings = get_settings(context)
    with Store(settings) as store:
        if readmit:
            with store.begin_write() as transaction:
                erasure.readmit_customer(transaction, customer_id, rewrite_reply)
            print_line(f"Customer {customer_id!r} is accepted again, and has its open orders back.")
            return
        versions = _find_model_versions(settings, customer_id)
        with store.begin_write() as transaction:
            erased = erased_customers.read_erased_customers(transaction)
            pseudonym, row_counts = erasure.erase_customer(transaction, customer_id, rewrite_reply)
            if not (row_counts or versions or pseudonym in erased.pseudonyms):
                raise NotFoundError(
                    f"No table or model has customer {customer_id!r}. Check the id."
                )
        print_line(f"Customer {customer_id!r} is erased. Its orders now belong to {pseudonym}.")
        if row_counts:
            rows = [(name, f"{count:,}") for name, count in sorted(row_counts.items())]
            print_table(("Table", "Rows changed"), rows)
        if versions:
            print_line(
                f"Model versions that still hold the id: {', '.join(versions)}. Train and activate "
                "two newer ones, then run `canship models prune --keep 1`."
            )
        else:
            print_line("No model version holds the id.")
        store.purge_deleted_rows()
        with store.begin_read() as transaction:
            if columns := erasure.find_columns_with_text(transaction, customer_id):
                print_line(f"The same text remains, not as a customer id, in {', '.join(columns)}.")


def _find_model_versions(settings: "Settings", customer_id: str) -> list[str]:
    """Return the versions that were trained on `customer_id`, and those that cannot be read."""
    from canship.core.artifacts.id_maps import IdMaps
    from canship.core.artifacts.repository import ModelRepository

    repository, versions = ModelRepository(settings.model_repository), []
    for version in repository.list_versions():
        try:
            if customer_id in IdMaps.from_bundle(repository.open_bundle(version)).customers:
                versions.append(str(version))
        except CanshipError:
            versions.append(f"{version} (unreadable)")
    return versions
