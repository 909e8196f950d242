"""Reduces an indented BOM list to one BOM for each parent."""

import re
from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from canship.core.importer.formats.sheet import Sheet
from canship.core.importer.parsing.cells import ROW, Rule, SkipConditions, apply_rules
from canship.core.importer.parsing.continuation import DOCUMENT_ROW, read_source_column
from canship.core.importer.parsing.headers import Header
from canship.core.tables import BOM

_VARIANT_COLUMNS = ("parent_sku", "site", "valid_from", "valid_to")


def resolve_levels(
    sheet: Sheet, header: Header, cells: pl.DataFrame
) -> tuple[pl.DataFrame, SkipConditions]:
    """Take each row's parent from the levels, if the list names only top-level parents, or none."""
    if header.level_position is None:
        return cells, {}
    texts = read_source_column(sheet, header, cells, header.level_position)
    levels = pl.Series(_parse_levels(texts.to_list()), dtype=pl.Int64)
    parent, component = pl.col("parent_sku"), pl.col("component_sku")
    is_top = (levels == (levels.min() or 0)).fill_null(False)
    is_root = (parent.is_null() | (parent == component)) & is_top
    if header.positions.get("parent_sku") == header.level_position:
        cells = cells.with_columns(parent_sku=pl.lit(None, pl.String))
        # Without its top-level row, a list's first level would silently lose its parent.
        is_root &= (levels.shift(-1) > levels).fill_null(False)
        remedy = "add the top-level item as the first row, at a lower level, or a column of parents"
        rule = Rule("component_sku", ~is_root & is_top, "no parent for", remedy)
        cells = apply_rules(cells, [rule])
    is_listed = parent.is_in(component.filter(~is_root).implode())
    if not cells.select(is_listed.any()).item():
        parents = _derive_parents(levels, cells["parent_sku"], cells["component_sku"])
        cells = cells.with_columns(parent_sku=pl.Series(list(parents), dtype=pl.String))
    return cells, {"top-level item": is_root}


def find_repeated_subassemblies(cells: pl.DataFrame) -> tuple[pl.DataFrame, SkipConditions]:
    """Match all but the first listing of a subassembly, and set ERROR if the listings differ."""
    repeated: list[int] = []
    conflicting: list[int] = []
    if cells.select("parent_sku", "component_sku").is_duplicated().any():
        names = [name for name in BOM.schema if name in cells]
        rows, row_numbers = cells.select(names).rows(named=True), cells[ROW].to_list()
        first_listings: dict[tuple[str, str | None], tuple[bool, list[dict[str, str]]]] = {}
        for is_nested, indexes in _split_listings(cells):
            listing = [rows[index] for index in indexes]
            key = listing[0]["parent_sku"], listing[0].get("site")
            was_nested, first = first_listings.setdefault(key, (is_nested, listing))
            if first is listing or not (is_nested or was_nested):
                continue
            if first == listing:
                repeated.extend(row_numbers[index] for index in indexes)
            elif list(map(_get_identity, first)) == list(map(_get_identity, listing)):
                conflicting.append(row_numbers[indexes[0]])
    remedy = "export the quantities per direct parent, not per top-level item"
    is_conflicting = pl.col(ROW).is_in(conflicting)
    rule = Rule("parent_sku", is_conflicting, "other values than above for subassembly", remedy)
    return apply_rules(cells, [rule]), {"repeated subassembly": pl.col(ROW).is_in(repeated)}


def flag_alternative_boms(cells: pl.DataFrame) -> pl.DataFrame:
    """Set ERROR on a parent's second BOM, in a list whose rows continue one another."""
    if DOCUMENT_ROW not in cells or cells[DOCUMENT_ROW].equals(cells[ROW]):
        return cells
    key = [name for name in _VARIANT_COLUMNS if name in cells]
    is_later = pl.col(DOCUMENT_ROW) != pl.col(DOCUMENT_ROW).first().over(key)
    is_start = pl.col(DOCUMENT_ROW).is_first_distinct()
    remedy = "remove it, or select one BOM for each parent with --where"
    return apply_rules(cells, [Rule("parent_sku", is_later & is_start, "second BOM for", remedy)])


def _get_identity(row: Mapping[str, str]) -> tuple[str | None, ...]:
    return tuple(map(row.get, (*_VARIANT_COLUMNS, "component_sku")))


def _derive_parents(
    levels: pl.Series, roots: pl.Series, components: pl.Series
) -> Iterator[str | None]:
    """Yield the nearest component above each row that has a lower level, or else its root."""
    ancestors: list[tuple[int, str]] = []
    previous_root = None
    for level, root, component in zip(levels, roots, components, strict=True):
        if root != previous_root:
            ancestors, previous_root = [], root
        if level is None:
            yield None
            continue
        while ancestors and ancestors[-1][0] >= level:
            ancestors.pop()
        yield ancestors[-1][1] if ancestors else root
        ancestors.append((level, component))


def _parse_levels(texts: Sequence[str | None]) -> list[int | None]:
    """Parse depths (2, ..2, 0.2) or, if any has a dot after a nonzero digit, outlines (1.3)."""
    if any(re.search(r"[1-9][0-9]*\.[0-9]*[1-9]", text or "") for text in texts):
        return [text.count(".") + (text != "0") if text else None for text in texts]
    matches = (re.search(r"([0-9]{1,3})(\.0+)?\D*$", text or "") for text in texts)
    return [int(match[1]) if match else None for match in matches]


def _split_listings(cells: pl.DataFrame) -> Iterator[tuple[bool, list[int]]]:
    """Yield the row indexes of each listing of a parent, and whether it follows its own use."""
    listings: list[tuple[bool, list[int]]] = []
    open_listings: dict[str, list[int]] = {}  # The current row's ancestors, outermost first.
    previous_component = None
    for index, (parent, component) in enumerate(cells.select("parent_sku", "component_sku").rows()):
        is_nested = parent == previous_component
        if is_nested or parent not in open_listings:
            if not is_nested:
                open_listings.clear()
            open_listings.pop(parent, None)
            open_listings[parent] = []
            listings.append((is_nested, open_listings[parent]))
        while next(reversed(open_listings)) != parent:
            open_listings.popitem()
        open_listings[parent].append(index)
        previous_component = component
    yield from listings
