"""Applies the changes of goods movements to the rows of the supply tables."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal, localcontext
from operator import itemgetter

import polars as pl

from canship.core.quantity import format_quantity
from canship.core.store import Transaction
from canship.core.store.movement_log import SupplyChange
from canship.core.store.snapshots import SiteName
from canship.core.store.supply_rows import Row, Selector, SupplyRowEditor, TableLayout
from canship.core.supply.site_clocks import read_site_clocks
from canship.core.supply.units import EXACT_CONTEXT, UnitConverter
from canship.core.tables import DEMAND, LOAD, RECEIPTS, STOCK, TAG_COLUMNS

LAYOUTS = {
    layout.table.name: layout
    for layout in (
        TableLayout(STOCK, "sku", "on_hand"),
        TableLayout(RECEIPTS, "sku", "quantity", "due_on"),
        TableLayout(DEMAND, "sku", "quantity", "due_on"),
        TableLayout(LOAD, "work_center", "minutes", "day"),
    )
}


@dataclass
class DemandTags:
    """Every tag of some rows of `demand`. `untagged` has the (site, SKU) of rows with none."""

    references: set[str] = field(default_factory=set)
    promise_ids: set[str] = field(default_factory=set)
    supply_order_ids: set[str] = field(default_factory=set)
    untagged: set[tuple[SiteName, str]] = field(default_factory=set)

    def add_row(self, row: Row) -> None:
        tags = [row[name] for name in TAG_COLUMNS]
        tag_sets = (self.references, self.promise_ids, self.supply_order_ids)
        for tag, tag_set in zip(tags, tag_sets, strict=True):
            if tag is not None:
                tag_set.add(tag)
        if not any(tags):
            self.untagged.add((row["site"], row["sku"]))


@dataclass
class AppliedChanges:
    unmatched: list[SupplyChange]  # The reductions that matched no open row.
    demand_tags: DemandTags  # Of the rows that were inserted, reduced or deleted.


def apply_changes(
    transaction: Transaction, changes: Collection[SupplyChange], now: datetime
) -> AppliedChanges:
    """Update the stored rows in place. Only rows that a change can match are read."""
    result = AppliedChanges([], DemandTags())
    for name, layout in LAYOUTS.items():
        if table_changes := [change for change in changes if change.table_name == name]:
            updater = _TableUpdater(transaction, layout, now)
            with localcontext(EXACT_CONTEXT):
                result.unmatched += updater.apply_changes(table_changes)
            updater.editor.flush_rows()
            transaction.record_change(name, {change.key for change in table_changes})
            if layout.table is DEMAND:
                for row in updater.editor.changed_rows.values():
                    result.demand_tags.add_row(row)
    return result


class _TableUpdater:
    def __init__(self, transaction: Transaction, layout: TableLayout, now: datetime) -> None:
        self._now = now
        self.editor = SupplyRowEditor(transaction, layout)
        self._transaction = transaction
        self._layout = layout
        self._converters: dict[str, UnitConverter] = {}  # By SKU.

    def apply_changes(self, changes: list[SupplyChange]) -> list[SupplyChange]:
        """Return the reductions that matched no open row."""
        is_stock = self._layout.table is STOCK
        self._load_rows(
            selector
            for change in changes
            if is_stock or change.amount <= 0
            for selector in self._build_selectors(change)
        )
        unmatched = []
        for change in changes:
            if is_stock:
                self._adjust_stock(change)
            elif change.amount > 0:
                self._insert_open_row(change)
            elif matches := self._find_matching_rows(change):
                self._reduce_rows(matches, change)
            else:
                unmatched.append(change)
                # A mistyped reference must not leave goods counted as both stock and receipt.
                if self._layout.table is RECEIPTS:
                    selectors = [(change.key, self._layout.key, change.key)]
                    self._load_rows(selectors)
                    receipts = self.editor.get_rows(change.site, selectors)
                    self._reduce_rows(sorted(receipts, key=itemgetter("due_on")), change)
        return unmatched

    def _load_rows(self, selectors: Iterable[Selector]) -> None:
        skus = {row["sku"] for row in self.editor.load_rows(selectors) if row.get("unit")}
        self._converters |= dict.fromkeys(skus, UnitConverter(self._transaction, skus))

    def _build_selectors(self, change: SupplyChange) -> list[Selector]:
        """Select by the tags of `change`, or else by its day, or else by its key alone."""
        if tags := _get_set_tags(change):
            return [(change.key, name, tag) for name, tag in tags.items()]
        if change.day and self._layout.day:
            return [(change.key, self._layout.day, change.day.isoformat())]
        return [(change.key, self._layout.key, change.key)]

    def _adjust_stock(self, change: SupplyChange) -> None:
        rows = self.editor.get_rows(change.site, self._build_selectors(change))
        for expires_on, amount in self._split_over_batches(change, rows):
            matches = (r for r in rows if r["unit"] is None and r["expires_on"] == expires_on)
            if (row := next(matches, None)) is None:
                values = {"sku": change.key, "site": change.site, "expires_on": expires_on}
                row = self.editor.insert_row(values | {"on_hand": "0"})
            self.editor.set_amount(row, format_quantity(Decimal(row["on_hand"]) + amount))

    def _split_over_batches(
        self, change: SupplyChange, rows: list[Row]
    ) -> Iterator[tuple[str | None, Decimal]]:
        """Yield each `expires_on` with its part of `change`.

        An issue that names no batch takes the unexpired ones, earliest expiry first.
        """
        remaining = change.amount
        if remaining < 0 and not change.day and any(row["expires_on"] for row in rows):
            clocks = read_site_clocks(self._transaction, self._now)
            today = pl.select(clocks.get_local_date(pl.lit(change.site, pl.String))).item()
            batches: dict[str, Decimal] = defaultdict(Decimal)
            for row in rows:
                if (row["expires_on"] or "") >= today.isoformat():
                    batches[row["expires_on"]] += self._get_base_amount(row, change.key)
            for expires_on, on_hand in sorted(batches.items()):
                if (taken := min(on_hand, -remaining)) > 0:
                    remaining += taken
                    yield expires_on, -taken
        if remaining:
            yield change.day.isoformat() if change.day else None, remaining

    def _get_base_amount(self, row: Row, key: str) -> Decimal:
        amount = Decimal(row[self._layout.amount])
        if unit := row.get("unit"):
            return self._converters[key].convert_to_base_units(key, amount, unit)
        return amount

    def _insert_open_row(self, change: SupplyChange) -> None:
        values = {
            self._layout.key: change.key,
            self._layout.amount: format_quantity(change.amount),
            self._layout.day: change.day and change.day.isoformat(),
        }
        self.editor.insert_row(vars(change) | values)

    def _find_matching_rows(self, change: SupplyChange) -> list[Row]:
        """Return the rows that match `change`: the best match of tags first, then by day."""
        day_column, set_tags = self._layout.day, _get_set_tags(change)
        rows = self.editor.get_rows(change.site, self._build_selectors(change))
        if change.day:
            rows = [row for row in rows if row[day_column] == change.day.isoformat()]

        def get_sort_key(row: Row) -> tuple[int, bool, str]:
            mismatch_count = sum(row[name] != tag for name, tag in set_tags.items())
            is_inexact = any(row[name] != set_tags.get(name) for name in TAG_COLUMNS)
            return mismatch_count, is_inexact, row[day_column]

        return sorted(rows, key=get_sort_key)

    def _reduce_rows(self, rows: list[Row], change: SupplyChange) -> None:
        """Subtract from `rows` in order, never below zero, and delete those that are emptied."""
        reduction = -change.amount
        for row in rows:
            if reduction <= 0:
                return
            amount = self._get_base_amount(row, change.key)
            if amount > reduction:
                self.editor.set_amount(row, format_quantity(amount - reduction))
            else:
                self.editor.delete_row(row)
            reduction -= amount


def _get_set_tags(change: SupplyChange) -> dict[str, str]:
    return {name: tag for name in TAG_COLUMNS if (tag := getattr(change, name)) is not None}
