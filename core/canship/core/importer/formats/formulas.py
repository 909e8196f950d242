"""Reversible escaping of text that a spreadsheet would evaluate as a formula."""

import polars as pl

_FORMULA_PREFIX = r"'*[=+\-@\t\r\uff1d\uff0b\uff0d\uff20]"  # Includes full-width forms.
_NUMBER = r"^-[0-9]+(\.[0-9]+)?$"


def escape_formulas(text: pl.Expr) -> pl.Expr:
    is_formula = text.str.contains(f"^{_FORMULA_PREFIX}") & ~text.str.contains(_NUMBER)
    return pl.when(is_formula).then("'" + text).otherwise(text).name.keep()


def unescape_formulas(cells: pl.DataFrame) -> pl.DataFrame:
    """Reverse `escape_formulas`, and unwrap ="0017", which exports use to keep leading zeros."""
    is_escaped = pl.all().str.starts_with("'") | pl.all().str.starts_with('="')
    text = pl.col([flag.name for flag in cells.select(is_escaped.any()) if flag.item()])
    return cells.with_columns(
        text.str.replace(r'^="([^"]*)"$', "$1").str.replace(f"^'({_FORMULA_PREFIX})", "$1")
    )
