"""The database tables that synchronize supply with the ERP. Instants are ISO text in UTC."""

import sqlalchemy as sa

from canship.core.store.schema import ROW_ID, SQL_TABLES, metadata
from canship.core.tables import TAG_COLUMNS

# The latest snapshot of each site. A table in `keep` is older than that snapshot, so `replaced`
# maps each table name to the `as_of` of the last snapshot that contained it.
cuts = sa.Table(
    "cuts",
    metadata,
    sa.Column("row_id", ROW_ID, primary_key=True),
    sa.Column("site", sa.Text),
    sa.Column("as_of", sa.Text, nullable=False),
    sa.Column("replaced", sa.JSON, nullable=False),
)

# The content digest of each snapshot that was imported from files, and its latest `as_of`.
snapshot_digests = sa.Table(
    "snapshot_digests",
    metadata,
    sa.Column("row_id", ROW_ID, primary_key=True),
    sa.Column("digest", sa.Text, nullable=False, index=True),
    sa.Column("site", sa.Text),
    sa.Column("as_of", sa.Text, nullable=False),
)

# The changes of goods movements after their site's snapshot, for the next snapshot to replay.
movement_log = sa.Table(
    "movement_log",
    metadata,
    sa.Column("row_id", ROW_ID, primary_key=True),
    sa.Column("occurred_at", sa.Text, nullable=False),
    sa.Column("table_name", sa.Text, nullable=False),
    sa.Column("site", sa.Text),
    sa.Column("key", sa.Text, nullable=False),
    sa.Column("amount", sa.Text, nullable=False),
    sa.Column("day", sa.Text),
    sa.Column("reference", sa.Text),
    sa.Column("promise_id", sa.Text),
    sa.Column("supply_order_id", sa.Text),
    sa.Column("customer_id", sa.Text),
    sa.Column("priority", sa.BigInteger),
)

# Closings from one site's snapshot, deferred until their promises' other sites reach `as_of`.
waiting_closings = sa.Table(
    "waiting_closings",
    metadata,
    sa.Column("row_id", ROW_ID, primary_key=True),
    sa.Column("reference", sa.Text),
    sa.Column("promise_id", sa.Text),
    sa.Column("as_of", sa.Text, nullable=False),
)

for _table, _column in (
    ("closed_promises", "reference"),
    ("closed_promises", "promise_id"),
    ("stock_history", "day"),
    ("load_history", "day"),
):
    sa.Index(f"ix_{_table}_{_column}", SQL_TABLES[_table].c[_column])

# A movement finds its open rows by key and day, or by tag. Most tags are null, and not indexed.
for _table, _key, _day in (
    ("receipts", "sku", "due_on"),
    ("demand", "sku", "due_on"),
    ("load", "work_center", "day"),
):
    _columns = SQL_TABLES[_table].c
    sa.Index(f"ix_{_table}_{_key}_{_day}", _columns[_key], _columns[_day])
    for _column in TAG_COLUMNS:
        _is_set = _columns[_column].is_not(None)
        sa.Index(
            f"ix_{_table}_{_column}",
            _columns[_column],
            sqlite_where=_is_set,
            postgresql_where=_is_set,
        )
