"""The connection to canship, and the ids that the `tryton` profile gives to Tryton's records."""

from collections.abc import Iterator
from contextlib import contextmanager

import grpc
from trytond import config
from trytond.exceptions import UserError
from trytond.model import Model
from trytond.pool import Pool

from canship.clients import Client

_ID_PREFIX = "id:"


def is_configured() -> bool:
    """Without an address in the `[canship]` section of trytond.conf, the module does nothing."""
    return bool(config.get("canship", "address"))


@contextmanager
def connect_gateway() -> Iterator[Client]:
    """Yield a client. A failed call is shown to the user, and rolls Tryton's transaction back."""
    options = {name: config.get("canship", name) for name in ("token", "ca")}
    try:
        with Client(config.get("canship", "address"), timeout=10, **options) as client:
            yield client
    except grpc.RpcError as error:
        raise UserError(f"canship: {error.details()}") from error


def get_sku(product: Model) -> str:
    return product.code or f"{_ID_PREFIX}{product.id}"


def get_site(warehouse: Model) -> str:
    return warehouse.code or warehouse.name


def find_product(sku: str) -> Model:
    product_model = Pool().get("product.product")
    if sku.startswith(_ID_PREFIX):
        return product_model(int(sku.removeprefix(_ID_PREFIX)))
    for product in product_model.search([("code", "=", sku)]):
        return product
    raise UserError(f"canship: no active product has the code {sku!r}.")


def find_warehouse(site: str) -> Model:
    for warehouse in Pool().get("stock.location").search([("type", "=", "warehouse")]):
        if get_site(warehouse) == site:
            return warehouse
    raise UserError(f"canship: no active warehouse has the code or name {site!r}.")
