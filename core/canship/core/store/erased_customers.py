"""The erased customers, by salted digests, so that later imports cannot restore their ids."""

import hmac
import secrets
from dataclasses import dataclass

import polars as pl
import sqlalchemy as sa

from canship.core.store.schema import metadata
from canship.core.store.transaction import Transaction
from canship.core.tables import CUSTOMERS, EVENTS, ORDERS, REVIEWS, Table

TOPIC = "erased_customers"

# What erasure does to the customer's rows. Those of any other table get the pseudonym.
DELETED_TABLES = (EVENTS.name, REVIEWS.name)
ANONYMIZED_TABLES = (ORDERS.name,)  # `customer_id` becomes null, so sales totals stay.
# The other columns of `customers` become null. Open orders need these for lanes and allocations.
RETAINED_CUSTOMER_COLUMNS = ("customer_id", "segment", "region")

_table = sa.Table(
    TOPIC,
    metadata,
    sa.Column("pseudonym", sa.Text, primary_key=True),
    sa.Column("salt", sa.Text, nullable=False),  # The same in every row.
)
_SELECT_ALL = _table.select()


@dataclass(frozen=True)
class ErasedCustomers:
    pseudonyms: frozenset[str] = frozenset()
    salt: str = ""

    def compute_pseudonym(self, customer_id: str) -> str:
        digest = hmac.digest(self.salt.encode(), customer_id.encode(), "sha256")
        return f"erased-{digest[:10].hex()}"

    def find_pseudonym(self, customer_id: str | None) -> str | None:
        """Return None unless `customer_id` is erased."""
        if not (self.pseudonyms and customer_id):
            return None
        pseudonym = self.compute_pseudonym(customer_id)
        return pseudonym if pseudonym in self.pseudonyms else None


def read_erased_customers(transaction: Transaction) -> ErasedCustomers:
    salts: dict[str, str] = dict(transaction.connection.execute(_SELECT_ALL).all())
    return ErasedCustomers(frozenset(salts), next(iter(salts.values()), ""))


def add_erased_customer(transaction: Transaction, customer_id: str) -> str:
    """Return the pseudonym of `customer_id`, which may have been added before."""
    erased = read_erased_customers(transaction)
    salt = erased.salt or secrets.token_hex(16)
    pseudonym = ErasedCustomers(salt=salt).compute_pseudonym(customer_id)
    if pseudonym not in erased.pseudonyms:
        transaction.connection.execute(_table.insert(), {"pseudonym": pseudonym, "salt": salt})
    return pseudonym


def remove_erased_customer(transaction: Transaction, pseudonym: str) -> None:
    transaction.connection.execute(_table.delete().where(_table.c.pseudonym == pseudonym))


def erase_incoming_rows(transaction: Transaction, table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` of `table` as erasure would have left them, had they been stored before it."""
    if "customer_id" not in rows or not (erased := read_erased_customers(transaction)).pseudonyms:
        return rows
    pseudonyms = {
        customer_id: pseudonym
        for customer_id in rows["customer_id"].unique()
        if (pseudonym := erased.find_pseudonym(customer_id))
    }
    if not pseudonyms:
        return rows
    customer_id = pl.col("customer_id")
    is_retained = ~customer_id.is_in(list(pseudonyms)).fill_null(False)
    if table.name in DELETED_TABLES:
        return rows.filter(is_retained)
    if table.name in ANONYMIZED_TABLES:
        return rows.with_columns(pl.when(is_retained).then(customer_id))
    if table is CUSTOMERS:
        names = [name for name in rows.columns if name not in RETAINED_CUSTOMER_COLUMNS]
        rows = rows.with_columns(pl.when(is_retained).then(name) for name in names)
    return rows.with_columns(customer_id.replace(pseudonyms))
