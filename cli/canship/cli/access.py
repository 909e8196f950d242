"""`canship access`: tokens and client certificates."""

from typing import Annotated

import typer

from canship.cli.context import get_settings, report_progress
from canship.core.roles import Role

app = typer.Typer()
access = typer.Typer(no_args_is_help=True, help="Grant, list and revoke access to the API.")
app.add_typer(access, name="access")


@access.command("grant")
def grant_access(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="The caller's name, such as erp.")],
    role: Annotated[list[Role], typer.Option(help="A role to grant. May be repeated.")],
    certificate: Annotated[
        bool,
        typer.Option("--certificate", help="Authorize the client certificate whose CN is NAME."),
    ] = False,
) -> None:
    """Print a new token. From the first grant on, every call requires a credential."""
    from canship.core.store import Store, credentials

    token = None if certificate else credentials.generate_token()
    with Store(get_settings(context)) as store, store.begin_write() as transaction:
        credentials.grant_access(transaction, name, set(role), token)
    if token:
        typer.echo(token)
        report_progress("Keep this token: only its hash is stored.")


@access.command("list")
def list_access(context: typer.Context) -> None:
    """Print each name, its credential type and its roles."""
    from canship.core.store import Store, credentials

    with Store(get_settings(context)) as store, store.begin_read() as transaction:
        for credential in credentials.read_credentials(transaction):
            kind = "token" if credential.token_digest else "certificate"
            roles = " ".join(sorted(credential.roles)) or "revoked"
            typer.echo(f"{credential.name}\t{kind}\t{roles}")


@access.command("revoke")
def revoke_access(context: typer.Context, name: str) -> None:
    """Revoke a credential, on every gateway within a second."""
    from canship.core.store import Store, credentials

    with Store(get_settings(context)) as store, store.begin_write() as transaction:
        credentials.revoke_access(transaction, name)
