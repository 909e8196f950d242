"""The database tables for imported data, the change log and stored replies."""

import sqlalchemy as sa

from canship.core.tables import TABLES, ColumnType, Table

metadata = sa.MetaData()

# SQLite auto-increments only a column typed exactly INTEGER.
ROW_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

# Decimals, dates and timestamps are text, so that both databases hold the same exact values.
_SQL_TYPES: dict[ColumnType, type[sa.BigInteger | sa.Boolean]] = {
    ColumnType.INTEGER: sa.BigInteger,
    ColumnType.BOOLEAN: sa.Boolean,
}
_INDEXED_COLUMNS = {
    "orders": ("order_id", "customer_id"),
    "events": ("customer_id",),
    "items": ("sku",),
    "customers": ("customer_id",),
    "stock": ("sku",),
}


def _create_sql_table(table: Table) -> sa.Table:
    return sa.Table(
        table.name,
        metadata,
        sa.Column("row_id", ROW_ID, primary_key=True),
        *(sa.Column(column.name, _SQL_TYPES.get(column.type, sa.Text)) for column in table.columns),
        # Ids are only tested for equality, which an index in any order serves. So a bulk load
        # rebuilds these in byte order, which sorts twice as fast as a locale's collation.
        *(
            sa.Index(f"ix_{table.name}_{name}", name, postgresql_ops={name: "text_pattern_ops"})
            for name in _INDEXED_COLUMNS.get(table.name, ())
        ),
    )


SQL_TABLES = {name: _create_sql_table(table) for name, table in TABLES.items()}

changes = sa.Table(
    "changes",
    metadata,
    sa.Column("revision", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("topic", sa.Text, nullable=False),
    sa.Column("keys", sa.JSON(none_as_null=True)),
    sa.Column("nonce", sa.BigInteger),
)

replies = sa.Table(
    "replies",
    metadata,
    sa.Column("request_id", sa.Text, primary_key=True),
    sa.Column("payload_digest", sa.LargeBinary, nullable=False),
    sa.Column("reply", sa.LargeBinary, nullable=False),
    sa.Column("stored_at", sa.Text, nullable=False),
)

source_tables = sa.Table(
    "source_tables",
    metadata,
    sa.Column("source", sa.Text, primary_key=True),
    sa.Column("table_name", sa.Text, primary_key=True),
    sa.Column("query_digest", sa.Text, nullable=False),
    sa.Column("watermark", sa.Text, nullable=False),
    sa.Column("row_keys", sa.JSON(none_as_null=True)),
)
