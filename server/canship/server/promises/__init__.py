"""Promise commands and queries on a planning cache that follows the store. No protobuf."""

from canship.server.promises.ledger import Ledger

__all__ = ["Ledger"]
