"""Removes a customer's id from every table of the store.

No table is listed here, so one that is added later is covered if it follows the convention: a
column or JSON key that holds customer ids is named `customer_id`, or ends in that or its plural,
and a message names one as `customer 'ID'`.
"""

import importlib
import json
import pkgutil
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
import sqlalchemy as sa

from canship.core import store
from canship.core.errors import InvalidInputError, NotFoundError
from canship.core.store import change_log, erased_customers, schema
from canship.core.store.erased_customers import (
    ANONYMIZED_TABLES,
    DELETED_TABLES,
    RETAINED_CUSTOMER_COLUMNS,
)
from canship.core.store.transaction import Transaction
from canship.core.tables import CUSTOMERS

_FETCH_ROW_COUNT = 1_000


@dataclass(frozen=True)
class CustomerRename:
    old_id: str
    new_id: str

    def rewrite_text(self, field_name: str, text: str) -> str:
        """Another field that equals the id is unchanged: a SKU may have the same number."""
        if _is_customer_field(field_name) and text == self.old_id:
            return self.new_id
        return text.replace(f"ustomer {self.old_id!r}", f"ustomer {self.new_id!r}")

    def rewrite_json(self, field_name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.rewrite_json(key, each) for key, each in value.items()}
        if isinstance(value, list):
            return [self.rewrite_json(field_name, each) for each in value]
        return self.rewrite_text(field_name, value) if isinstance(value, str) else value


# Applies a rename to a stored reply. Replies are protobuf, which this layer cannot parse.
ReplyRewriter = Callable[[CustomerRename, bytes], bytes]


def erase_customer(
    transaction: Transaction, customer_id: str, rewrite_reply: ReplyRewriter
) -> tuple[str, Counter[str]]:
    """Return the customer's pseudonym, and the number of changed rows by table name."""
    if customer_id in erased_customers.read_erased_customers(transaction).pseudonyms:
        # The ERP's rows would keep getting this pseudonym, and no longer match their promises.
        raise InvalidInputError(f"{customer_id!r} is the pseudonym of an erased customer already.")
    pseudonym = erased_customers.add_erased_customer(transaction, customer_id)
    execute, row_counts = transaction.connection.execute, Counter[str]()
    for name in (*DELETED_TABLES, *ANONYMIZED_TABLES):
        table = schema.SQL_TABLES[name]
        change = (
            table.delete() if name in DELETED_TABLES else table.update().values(customer_id=None)
        )
        row_counts[name] = execute(change.where(table.c.customer_id == customer_id)).rowcount
    table = schema.SQL_TABLES[CUSTOMERS.name]
    nulls = dict.fromkeys(CUSTOMERS.schema.keys() - RETAINED_CUSTOMER_COLUMNS)
    execute(table.update().where(table.c.customer_id == customer_id).values(nulls))
    rename = CustomerRename(customer_id, pseudonym)
    return pseudonym, row_counts + _rename_customer(transaction, rename, rewrite_reply)


def readmit_customer(
    transaction: Transaction, customer_id: str, rewrite_reply: ReplyRewriter
) -> None:
    """Give the rows of the pseudonym back to `customer_id`, and accept that id again."""
    pseudonym = erased_customers.read_erased_customers(transaction).find_pseudonym(customer_id)
    if not pseudonym:
        raise NotFoundError(f"Customer {customer_id!r} is not erased.")
    erased_customers.remove_erased_customer(transaction, pseudonym)
    _rename_customer(transaction, CustomerRename(pseudonym, customer_id), rewrite_reply)


def find_columns_with_text(transaction: Transaction, text: str) -> list[str]:
    """Return each TABLE.COLUMN that has `text` as a whole word, as an order number may."""
    pattern = re.compile(rb"(?<![A-Za-z0-9])%b(?![A-Za-z0-9])" % re.escape(text.encode()))
    names = []
    for table in _list_tables():
        for column in table.c:
            select = sa.select(column).where(column.is_not(None))
            if isinstance(column.type, sa.Text):
                select = select.where(column.contains(text, autoescape=True))
            elif not _is_document(column):
                continue
            with _stream_rows(transaction, select) as rows:
                if any(pattern.search(_encode_value(value)) for (value,) in rows):
                    names.append(f"{table.name}.{column.name}")
    return names


def _rename_customer(
    transaction: Transaction, rename: CustomerRename, rewrite_reply: ReplyRewriter
) -> Counter[str]:
    # The log's keys have the id, and without the log every process reloads what it has in memory.
    change_log.restart_log(transaction.connection, erased_customers.TOPIC)
    execute, row_counts = transaction.connection.execute, Counter[str]()
    for table in _list_tables():
        counts = [0]
        for column in table.c:
            if _is_document(column):
                changes = list(_rewrite_documents(transaction, column, rename, rewrite_reply))
                for key, value in changes:
                    execute(table.update().filter_by(**key).values({column: value}))
                counts.append(len(changes))
            elif _is_customer_field(column.name):
                update = table.update().where(column == rename.old_id)
                counts.append(execute(update.values({column: rename.new_id})).rowcount)
        row_counts[table.name] = max(counts)
    return row_counts


def _rewrite_documents(
    transaction: Transaction,
    column: sa.Column[Any],
    rename: CustomerRename,
    rewrite_reply: ReplyRewriter,
) -> Iterator[tuple[dict[str, Any], Any]]:
    """Yield the primary key and the new value of each row whose `column` changes."""
    spellings = {rename.old_id.encode(), msgspec.json.encode(rename.old_id)[1:-1]}
    key_columns = column.table.primary_key.columns
    with _stream_rows(transaction, sa.select(column, *key_columns)) as rows:
        for value, *key in rows:
            data = _encode_value(value)
            if not any(spelling in data for spelling in spellings):
                continue
            if column is schema.replies.c.reply:
                new_value = rewrite_reply(rename, value)
            elif isinstance(column.type, sa.JSON):
                new_value = rename.rewrite_json(column.name, value)
            else:
                new_value = _rewrite_json_bytes(rename, column.name, value)
            if new_value != value:
                yield dict(zip(key_columns.keys(), key, strict=True)), new_value


def _rewrite_json_bytes(rename: CustomerRename, column_name: str, data: bytes) -> bytes:
    try:
        document = json.loads(data)
    except ValueError:  # A digest.
        return data
    rewritten = rename.rewrite_json(column_name, document)
    return data if rewritten == document else msgspec.json.encode(rewritten)


def _list_tables() -> list[sa.Table]:
    """Not by reflection, since the database may also have tables that are not canship's."""
    for module in pkgutil.iter_modules(store.__path__):
        importlib.import_module(f"{store.__name__}.{module.name}")
    return schema.metadata.sorted_tables


def _stream_rows(transaction: Transaction, select: Any) -> sa.CursorResult[*tuple[Any, ...]]:
    return transaction.connection.execute(select.execution_options(yield_per=_FETCH_ROW_COUNT))


def _encode_value(value: object) -> bytes:
    if isinstance(value, bytes):
        return value
    return value.encode() if isinstance(value, str) else msgspec.json.encode(value)


def _is_document(column: sa.Column[Any]) -> bool:
    return isinstance(column.type, sa.JSON | sa.LargeBinary)


def _is_customer_field(name: str) -> bool:
    return name.endswith(("customer_id", "customer_ids"))
