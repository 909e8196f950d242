"""Time-phased quantities."""

from collections import defaultdict
from datetime import date
from decimal import Decimal


class Flows:
    """Entries (day, quantity) by key. An entry of `date.min` is there from the start."""

    def __init__(self):
        self.entries = defaultdict(list)

    def add_entry(self, key, day, quantity):
        self.entries[key].append((day, Decimal(quantity)))

    def list_entries(self, key):
        return self.entries.get(key, [])

    def sum_until(self, key, day=date.max, after=None):
        """With `after`, omit the entries up to and including that day."""
        entries = self.list_entries(key)
        return sum_until((e for e in entries if e[0] > after) if after else entries, day)


def sum_until(entries, day=date.max):
    return sum((quantity for due, quantity in entries if due <= day), Decimal(0))
