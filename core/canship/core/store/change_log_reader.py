"""Incremental reads of the change log, for in-memory read models."""

from collections.abc import Iterator
from contextlib import contextmanager

from canship.core.store.change_log import ChangeSet, Revision
from canship.core.store.transaction import Transaction


class ChangeLogReader:
    """A read model's position in the change log. The caller serializes calls.

    `revision` is the last one applied. While it is None, the next read is a full reload.
    """

    revision: Revision | None = None

    @contextmanager
    def consume_changes(self, transaction: Transaction) -> Iterator[ChangeSet]:
        """Yield the changes after `revision`, and advance it unless the block raises."""
        changes = transaction.read_changes(self.revision)
        yield changes
        self.revision = changes.revision
