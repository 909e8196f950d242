"""Classifies the rows that have a total's label, by three rules.

1. A row that lacks a required cell is dropped.
2. A row whose amount equals the sum of its group is dropped.
3. Any other row is rejected, unless its SKU is in `items` or `--total-rows` decides.

A weak label may be a name or a note ("Total due on delivery"). It counts only if at least half of
the rows that have it are sums.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal

import polars as pl

from canship.core.importer.formats.sheet import Sheet
from canship.core.importer.parsing.cells import ERROR, ROW, SkipConditions
from canship.core.importer.parsing.headers import DATE_TYPES, Header
from canship.core.importer.parsing.total_labels import GRID_COLUMN, TEXT, find_labels
from canship.core.quantity import MAX_DECIMAL_PLACES
from canship.core.tables import ORDERS, STOCK, TableGroup


@dataclass(frozen=True)
class TotalRowPolicy:
    item_skus: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))
    action: Literal["keep", "drop"] | None = None  # For rule 3. None rejects the row.


def find_candidates(
    sheet: Sheet, header: Header, cells: pl.DataFrame, policy: TotalRowPolicy
) -> pl.DataFrame:
    """Return one label for each row that may be a total. `is_incomplete` marks those of rule 1."""
    table, id_name = header.table, _get_id_column(header)
    mapped = [name for name in table.required if name in header.positions]
    required = [name for name in mapped if not table.get_column(name).nullable]
    labels = find_labels(sheet, cells[ROW]).join(cells, on=ROW, suffix="_cell")
    if labels.is_empty():
        return labels.with_columns(is_incomplete=False, is_known=False)

    def is_in_every_row(name: str) -> pl.Expr:
        """A name is in every row of its SKU or customer, whereas a subtotal's label is not."""
        counts = cells[name].value_counts()
        row_count = pl.col(name).replace_strict(*counts, default=None)
        return (pl.len().over(name, GRID_COLUMN) == row_count) & pl.col(name).is_not_null()

    in_id_column = pl.col(GRID_COLUMN) == header.positions[id_name]
    is_incomplete = pl.any_horizontal(False, *(pl.col(name).is_null() for name in required))
    other_cells = sheet.get_rows(labels[ROW]).drop(header.positions[id_name])
    if table.group is TableGroup.HISTORY:  # An id alone is no record, even if nothing is required.
        is_blank = (cell.str.strip_chars().fill_null("") == "" for cell in other_cells)
        labels = labels.with_columns(is_alone=pl.all_horizontal(True, *is_blank))
        is_incomplete |= pl.col("is_alone")
    is_explicit, has_id = pl.col("is_explicit"), pl.col(id_name).is_not_null()
    has_amount = any(name in header.number_columns for name in required)
    has_date = any(table.get_column(name).type in DATE_TYPES for name in required)
    sku_names = [name for name in header.positions if name.endswith("sku")]
    is_listed = {name: pl.col(name).is_in(policy.item_skus.implode()) for name in sku_names}
    is_known = pl.any_horizontal(False, *(is_listed[n] & is_in_every_row(n) for n in sku_names))
    is_item_name = ~in_id_column & is_in_every_row(id_name)
    is_customer_name = is_in_every_row("customer_id") if "customer_id" in cells else pl.lit(False)
    # A stock row has no date or order to tell it from a total, so fewer of its labels are weak.
    is_suspect = (in_id_column & is_incomplete) | (table is STOCK)
    is_strong = is_explicit | ~has_id | (is_suspect & ~pl.col("is_compound"))
    if not has_amount:  # As in `items` and `customers`, which define the ids and names.
        is_strong &= in_id_column | is_incomplete
        is_known |= ~is_incomplete & (pl.col("is_word") | ~pl.col("is_term"))
    elif has_date:
        is_strong &= in_id_column | is_incomplete | ~(is_item_name | is_customer_name)
    # A continuation line inherits its document's cells, such as an order's id and date.
    has_documents = table.name == ORDERS.name or bool(header.document_positions)
    may_continue = has_id & ~is_explicit & (has_documents or ~in_id_column)
    # With a known SKU, only a row that has just the word and numbers can still be a total.
    is_label_only = in_id_column & pl.col("is_term") & ~_contains_text(other_cells) & (not has_date)
    if not has_amount and list(header.titles.values()) != list(table.schema):
        # Below a record with a name, a term with only numbers is a total, whatever they add up to.
        previous_cells = sheet.get_rows(labels[ROW] - 1).drop(header.positions[id_name])
        follows_text = _contains_text(previous_cells) & (pl.col(ROW) > cells[ROW].min())
        is_new_id = ~pl.any_horizontal(False, *is_listed.values()).fill_null(False)
        is_footer = is_label_only & pl.col("is_word") & follows_text & is_new_id
        labels = labels.with_columns(is_footer=is_footer.fill_null(False))
        is_incomplete |= pl.col("is_footer")
        is_known &= ~pl.col("is_footer")
    labels = labels.with_columns(
        is_known=is_known.fill_null(False),
        is_listed=pl.any_horizontal(False, is_listed.get(id_name, False)).fill_null(False),
        is_weak=~is_strong.fill_null(False),
        is_item_name=is_item_name,
        is_customer_name=is_customer_name & ~in_id_column,
        has_own_id=has_id & ~in_id_column,
    )
    is_known, is_weak = pl.col("is_known"), pl.col("is_weak")
    return (
        labels.filter(~is_known | is_label_only, ~is_weak | (~pl.col("is_item_name") & has_amount))
        .with_columns(is_incomplete=is_incomplete & ~may_continue & ~is_known & ~is_weak)
        .sort(
            ~pl.col("is_incomplete"),
            is_weak,
            is_known,
            "has_own_id",
            ~is_explicit,
            "is_customer_name",
            GRID_COLUMN,
        )
        .unique(ROW, keep="first")
    )


def _contains_text(rows: pl.DataFrame) -> pl.Expr:
    matches = (column.str.contains(r"\p{L}{2}") for column in rows)
    return pl.any_horizontal(False, *matches).fill_null(False)


def select_incomplete_rows(candidates: pl.DataFrame) -> SkipConditions:
    return {"total": pl.col(ROW).is_in(candidates.filter("is_incomplete")[ROW].implode())}


def classify_candidates(
    header: Header, cells: pl.DataFrame, candidates: pl.DataFrame, policy: TotalRowPolicy
) -> tuple[pl.DataFrame, SkipConditions]:
    """Apply rules 2 and 3. The numbers in `cells` must be plain decimals."""
    candidates = candidates.filter(~pl.col("is_incomplete"))
    if candidates.is_empty():
        return cells, {}
    schema = {ROW: candidates.schema[ROW], "group_size": pl.Int64(), "spans_dates": pl.Boolean()}
    sums = pl.DataFrame([*_find_group_sums(header, cells, candidates)], schema, orient="row")
    is_weak, is_sum = pl.col("is_weak"), pl.col("group_size").is_not_null()
    is_conclusive = (pl.col("group_size") > 1) | pl.col("is_generic")
    is_label = ((is_sum.mean() >= 0.5) & is_conclusive.any()).over(GRID_COLUMN, "template", is_weak)
    may_be_id = pl.col("is_customer_name") | (pl.col("is_compound") & ~pl.col("has_own_id"))
    is_total = is_sum & ~pl.col("spans_dates") & ~(is_weak & may_be_id)
    candidates = candidates.join(sums, on=ROW, how="left").filter(~is_weak | is_label)
    dropped_rows = candidates.filter(is_total)[ROW].to_list()
    undecided = candidates.filter(~is_total, ~pl.col("is_known"))
    if policy.action == "drop":
        dropped_rows.extend(undecided[ROW])
    elif policy.action is None:
        errors = {row[ROW]: _format_error(header, row) for row in undecided.iter_rows(named=True)}
        error = pl.col(ROW).replace_strict(errors, default=None, return_dtype=pl.String)
        cells = cells.with_columns(pl.col(ERROR).fill_null(error))
    return cells, {"total": pl.col(ROW).is_in(dropped_rows)}


def _format_error(header: Header, label: Mapping[str, Any]) -> str:
    title = header.titles.get(label[GRID_COLUMN], int(label[GRID_COLUMN]) + 1)
    predicate = "may be a record or" if label["group_size"] else "is not"
    message = (
        f"column {title}: total label {label[TEXT][:60]!r} on a row that {predicate} the sum of "
        "the preceding rows; if it is a total, remove it or pass --total-rows drop. Otherwise "
        "pass --total-rows keep"
    )
    if label["is_listed"] or label["is_customer_name"]:
        return message
    return f"{message} or, if the label is a product's SKU or name, list the SKU in items"


def _find_group_sums(
    header: Header, cells: pl.DataFrame, candidates: pl.DataFrame
) -> Iterator[tuple[int, int, bool]]:
    """Yield (row number, group size, spans dates) for each sum of a group directly above.

    A group starts at the first row, after a total, or where the value of an id column changes.
    """
    if not header.number_columns:
        return
    amount_name = header.number_columns[0]
    key_names = [name for name in header.positions if name not in header.number_columns]
    date_names = {n for n in key_names if header.table.get_column(n).type in DATE_TYPES}
    labels = {label[ROW]: label for label in candidates.iter_rows(named=True)}
    amounts = pl.col(amount_name).cast(pl.Decimal(38, MAX_DECIMAL_PLACES), strict=False)
    sums = [Decimal()]  # sums[i] is the sum of the first i data rows.
    total_indexes, last_total_index = {sums[0]: 0}, 0  # Indexes into `sums`, by their values.
    run_starts = dict.fromkeys(key_names, 0)
    previous: dict[str, object] = {}
    for row in cells.select(ROW, amounts, *key_names).iter_rows(named=True):
        amount, end = row[amount_name] or 0, len(sums) - 1
        if label := labels.get(row[ROW]):
            starts = {0, last_total_index, *run_starts.values()}
            if last_total_index == end:  # An outer total follows the last of its subtotals.
                starts.add(total_indexes.get(sums[end] - amount, 0))
            # A subtotal that repeats an SKU or a date covers only the rows that have it.
            is_weak = label["is_weak"]
            bounds = {
                name: run_starts[name] if row[name] == previous.get(name) else end
                for name in key_names
                if (label["has_own_id"] or is_weak) and name in header.table.required and row[name]
                if header.positions[name] != label[GRID_COLUMN]
            }
            # A weak label's row would be stored, so a sum across dates is reported too.
            ignored_names = date_names if is_weak and not label["is_customer_name"] else ()
            earliest = max((bounds[n] for n in bounds if n not in ignored_names), default=0)
            # Two adjacent products often have equal amounts.
            min_size = 1 if is_weak or (label["is_explicit"] and not label["is_known"]) else 2
            matches = [
                i
                for i in starts
                if earliest <= i <= end - min_size and sums[end] - sums[i] == amount
            ]
            if matches:
                yield row[ROW], end - max(matches), max(matches) < max(bounds.values(), default=0)
            if matches or not (is_weak or label["is_known"]):
                total_indexes[sums[end]] = last_total_index = end
                continue
        for name in key_names:
            if row[name] is not None and row[name] != previous.get(name):
                run_starts[name], previous[name] = end, row[name]
        sums.append(sums[end] + amount)


def _get_id_column(header: Header) -> str:
    """Return the column that identifies a row: its SKU column, else its first column."""
    return next(n for n in ("sku", "component_sku", *header.positions) if n in header.positions)


def find_unlabelled_total(header: Header, cells: pl.DataFrame) -> SkipConditions:
    """Match a last row that has only numbers, one of which is the sum of its column."""
    others = [name for name in header.positions if name not in header.number_columns]
    if len(cells) < 3 or not others or any(cells[name][-1] is not None for name in others):
        return {}
    for name in header.number_columns:
        values = cells[name].cast(pl.Float64, strict=False)
        if values[-1] and abs(values[:-1].sum() - values[-1]) <= 1e-9 * abs(values[-1]):
            return {"total": pl.col(ROW) == cells[ROW][-1]}
    return {}
