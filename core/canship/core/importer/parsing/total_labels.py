"""Finds the cells that label a row as a total, in every column of a sheet."""

import polars as pl

from canship.core.importer.formats.sheet import Sheet
from canship.core.importer.parsing.cells import ROW

_CJK_WORD = "(?:合计|合計|总计|總計|総計|小计|小計|汇总|集計|합계|소계|총계)"
# These words also occur in ids and names. The phrases do not.
_WORD = (
    r"(?:total(?:s|es?|i|t)?|totaa?l|totaux|totais|sum|summe|summa|suma|soma|somme|somma|gesamt"
    r"|insgesamt|ergebnis|result|razem|ogółem|celkem|součet|spolu|összesen|yhteensä|i\salt"
    rf"|toplam|итого?|всего|σύνολο|{_CJK_WORD})"
)
_PHRASE = (
    r"(?:(?:grand?|sub|sous|overall|report|page|order|invoice|gesamt|zwischen|teil|end|eind|del"
    rf"|väli|ara|genel|общий|промежуточный) ?{_WORD}"
    rf"|{_WORD} (?:g[eé]n[eé]rale?|geral|complessivo|par[zc]iale?|partiel|końcowa|częściowa)"
    r"|[a-z]+summ[ea]|gesamt(?:bestand|menge|wert)|mezisoučet|részösszeg|végösszeg|подытог)"
)
_TERM = rf"(?:{_PHRASE}|{_WORD})"
# These two match normalized text, and capture the rest of it.
_PREFIX = rf"^{_TERM}(?: (?:for|of|für|pour|de))?( .*|)$"
_SUFFIX = rf"^(.*?) {_TERM}$"
_PREFILTER = rf"(?i){_WORD}|összeg|[*\p{{M}}\uFF21-\uFF5A]"  # Normalizing every cell is slow.
_COMPOUND = rf"(?i)^{_WORD}[-_./]\w|\w[_./]{_WORD}$|{_CJK_WORD}\w"
_TRAILING_BRACKETS = r"\p{Ps}\P{Ps}*$"
_GENERIC = rf"\b{_PHRASE}\b|^(?:item|line|sku|product|material|day|week|month) {_WORD}\b"

TEXT, GRID_COLUMN = "text", "grid_column"


def find_labels(sheet: Sheet, row_numbers: pl.Series) -> pl.DataFrame:
    """Return one row for each cell that starts or ends with a total's term, ignoring punctuation.

    `is_word` is true for a single word that could be an id ("TOTAL"). `is_term` is true if the
    cell has no other text ("Total:", "Grand total", "*"). `is_explicit` is also true if the other
    text is a cell of the previous row ("A Total" below "A"), but not for "Colgate Total".
    `is_compound` marks a word joined to other text ("SUM-100"), and `is_generic` text that is no
    name ("Item total"). `template` is the normalized text without digits.
    """
    grid, text = sheet.grid.lazy().with_row_index(ROW, sheet.first_row), pl.col(TEXT)
    matches = pl.concat(
        grid.select(ROW, pl.col(name).alias(TEXT), pl.lit(name).alias(GRID_COLUMN)).filter(
            text.str.contains(_PREFILTER)
        )
        for name in sheet.grid.columns
    ).collect()
    matches = matches.with_columns(text.str.strip_chars())
    words = _normalize_text(text)
    variants = (words, _normalize_text(text.str.replace(_TRAILING_BRACKETS, "")))
    is_asterisks = text.str.contains(r"^\*+$")
    texts = matches.select(text.unique()).with_columns(
        after_term=pl.when(is_asterisks).then(pl.lit("")).otherwise(words.str.extract(_PREFIX)),
        before_term=pl.coalesce(variant.str.extract(_SUFFIX) for variant in variants),
        is_word=text.str.contains(rf"(?i)^{_WORD}$"),
        is_compound=text.str.contains(_COMPOUND),
        is_generic=words.str.contains(_GENERIC),
        template=words.str.replace_all(r"\d+", ""),
    )
    group_names = [pl.col(name).str.strip_chars() for name in ("after_term", "before_term")]
    labels = matches.filter(pl.col(ROW).is_in(row_numbers.implode())).join(
        texts.filter(pl.coalesce(group_names).is_not_null()), on=TEXT
    )
    previous_cells = sheet.get_rows(labels[ROW] - 1).select(_normalize_text(pl.all()))
    names_group = (
        # The number in an id such as "SUM-1" often equals a quantity or a bin.
        (name == cell) & (~pl.col("is_compound") | name.str.contains(r"\p{L}"))
        for cell in previous_cells
        for name in group_names
    )
    is_term = (group_names[0] == "").fill_null(False)
    return labels.with_columns(
        is_term=is_term, is_explicit=pl.any_horizontal(is_term, *names_group).fill_null(False)
    )


def _normalize_text(text: pl.Expr) -> pl.Expr:
    """Return lowercase NFKC words, separated by single spaces."""
    text = text.str.normalize("NFKC").str.to_lowercase().str.replace_all(_CJK_WORD, " $0 ")
    return text.str.replace_all(r"[\W_]+", " ").str.strip_chars()
