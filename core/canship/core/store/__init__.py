"""The store of imported tables, events and promises."""

from canship.core.store.change_log import ChangeSet, Revision
from canship.core.store.change_log_reader import ChangeLogReader
from canship.core.store.database import Store
from canship.core.store.transaction import Transaction

__all__ = ["ChangeLogReader", "ChangeSet", "Revision", "Store", "Transaction"]
