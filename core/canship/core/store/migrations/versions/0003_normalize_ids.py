"""Strips whitespace around stored ids, which requests and imports can no longer contain.

Earlier releases stored a promise's ids as sent, and refused only ASCII whitespace in table rows.
Stored replies and their digests stay as they are. This file is self-contained, so that later
changes to the tables or to the promise format do not change what it does.
"""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_WHITESPACE = (
    "\t\n\v\f\r \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)
_ID_NAMES = {
    *("sku", "parent_sku", "component_sku", "substitute_sku", "waits_for", "key", "unit"),
    *("customer_id", "segment", "region", "site", "from_site", "work_center"),
    *("reference", "order_id", "line_id", "promise_id"),
}
# By table, the columns that identify a record. A padded row keeps its ids if the normalized ones
# identify another record, since neither may be dropped and the two cannot be merged.
_KEY_COLUMNS = {
    "items": "sku",
    "item_sites": "sku site",
    "customers": "customer_id",
    "units": "sku unit",
    "substitutes": "sku substitute_sku",
    "bom": "parent_sku site",
    "routings": "sku site",
    "work_centers": "work_center site",
    "sites": "site",
    "lanes": "site region",
    "cuts": "site",
    "confirmed_needs": "promise_id sku",
}
_PAGE_SIZE = 1_000


def upgrade() -> None:
    connection, metadata = op.get_bind(), sa.MetaData()
    metadata.reflect(connection)
    for table in metadata.tables.values():
        id_columns = [column for column in table.c if column.name in _ID_NAMES]
        if table.name in _KEY_COLUMNS:
            _normalize_keyed_rows(connection, table, id_columns)
        elif id_columns:
            connection.execute(_build_update(table, id_columns))
    _normalize_promise_bodies(connection, metadata.tables["promises"])


def _trim_column(column: sa.Column[Any]) -> sa.ColumnElement[str]:
    return sa.func.trim(column, _WHITESPACE)


def _is_padded(id_columns: list[sa.Column[Any]]) -> sa.ColumnElement[bool]:
    return sa.or_(*(column != _trim_column(column) for column in id_columns))


def _build_update(table: sa.Table, id_columns: list[sa.Column[Any]]) -> sa.Update:
    # An id of nothing but whitespace stays: NULL would mean every site or every customer.
    values = {c: sa.func.coalesce(sa.func.nullif(_trim_column(c), ""), c) for c in id_columns}
    return table.update().where(_is_padded(id_columns)).values(values)


def _normalize_keyed_rows(
    connection: sa.Connection, table: sa.Table, id_columns: list[sa.Column[Any]]
) -> None:
    key_columns = [table.c[name] for name in _KEY_COLUMNS[table.name].split()]
    select_keys = sa.select(*key_columns).distinct().order_by(*key_columns)
    padded_keys = connection.execute(select_keys.where(_is_padded(id_columns))).all()
    existing_keys = set(map(tuple, connection.execute(select_keys))) if padded_keys else set()
    for key in map(tuple, padded_keys):
        normalized_key = tuple(value and value.strip(_WHITESPACE) for value in key)
        if normalized_key == key or normalized_key not in existing_keys:
            existing_keys.add(normalized_key)
            conditions = [column == value for column, value in zip(key_columns, key, strict=True)]
            connection.execute(_build_update(table, id_columns).where(*conditions))


def _normalize_promise_bodies(connection: sa.Connection, promises: sa.Table) -> None:
    row_id, last_row_id = promises.c.row_id, -1
    select = sa.select(row_id, promises.c.body).order_by(row_id).limit(_PAGE_SIZE)
    while rows := connection.execute(select.where(row_id > last_row_id)).all():
        last_row_id = rows[-1].row_id
        for row in rows:
            stored = json.loads(row.body)
            if (normalized := _normalize_json(stored)) != stored:
                values = {
                    name: normalized.get(name) or None for name in ("customer_id", "reference")
                }
                values["body"] = json.dumps(normalized).encode()
                connection.execute(promises.update().where(row_id == row.row_id).values(values))


def _normalize_json(value: Any, name: str = "") -> Any:
    """`name` is the key under which `value` is stored."""
    if isinstance(value, str):
        is_id = name in _ID_NAMES or name == "components"  # Those are [SKU, quantity] pairs.
        return value.strip(_WHITESPACE) if is_id else value
    if isinstance(value, list):
        return [_normalize_json(element, name) for element in value]
    if isinstance(value, dict) and name == "shown":  # Its keys are SKUs, and then sites.
        return {key.strip(_WHITESPACE): _normalize_json(v, name) for key, v in value.items()}
    if isinstance(value, dict):
        return {key: _normalize_json(child, key) for key, child in value.items()}
    return value
