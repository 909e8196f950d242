"""Normalizes localized numbers to plain decimals. A file has a single decimal mark."""

from collections.abc import Mapping

import polars as pl

from canship.core.errors import InvalidInputError
from canship.core.importer.parsing.cells import ROW, Rule, apply_rules, format_first_match
from canship.core.quantity import MAX_DECIMAL_PLACES

MARK_NAMES = {".": "point", ",": "comma"}
_FLOAT_DIGITS = 15  # Longer fractions are binary floating-point error, and are rounded.


def normalize_numbers(
    source: str, cells: pl.DataFrame, is_number: Mapping[str, pl.Series | None], mark: str | None
) -> tuple[pl.DataFrame, str | None]:
    """Return `cells` with plain decimals, and the decimal `mark`, inferred if None and needed.

    `is_number` maps each column to normalize to a mask of its cells that the file stores as
    numbers, or to None if all are text.
    """
    tagged = cells.select(
        ROW,
        *(
            # An exponent makes the number independent of the decimal mark.
            pl.when(mask).then(pl.col(name).str.replace(r"^([^e]*)$", "${1}e0")).otherwise(name)
            if mask is not None
            else pl.col(name)
            for name, mask in is_number.items()
        ),
    )
    candidates = {name: _parse_numbers(tagged[name].unique().drop_nulls()) for name in is_number}
    mark = mark or _infer_decimal_mark(source, tagged, candidates)
    remedy = "expected a number such as 12 or 2.5".replace(".", mark or ".")
    for name, parsed in candidates.items():
        normalized = parsed[mark or "."]
        is_changed = normalized.ne_missing(parsed["text"])
        if is_number[name] is not None or is_changed.any():
            old, new = parsed["text"].filter(is_changed), normalized.filter(is_changed)
            values = tagged[name].replace(old, new)
            is_invalid = pl.col(name).is_not_null() & values.is_null()
            rule = Rule(name, is_invalid, "invalid decimal", remedy)
            cells = apply_rules(cells, [rule]).with_columns(values)
    return cells, mark


def _parse_numbers(values: pl.Series) -> pl.DataFrame:
    """Parse `values` with each decimal mark, into the columns "." and ",". Invalid is null."""
    text = pl.col("text").str.normalize("NFKC").str.replace_all(r"^\p{Sc} ?| ?\p{Sc}$", "")
    signed = (
        text.str.replace(r"^\((.*)\)$", "-${1}")
        .str.replace(r"^(.*\d) ?[-−]$", "-${1}")
        .str.replace(r"^[-−]\p{Sc}? ?", "-")
    )
    has_exponent = pl.col("signed").str.contains(r"^-?[0-9.]+e[-+]?[0-9]+$")
    point = _parse_decimal(pl.col("signed"), ".", ",")
    comma = pl.when(has_exponent).then(point).otherwise(_parse_decimal(pl.col("signed"), ",", "."))
    frame = values.to_frame("text").with_columns(signed=signed.str.to_lowercase())
    return frame.select("text", point.alias("."), comma.alias(","))


def _parse_decimal(text: pl.Expr, mark: str, grouping: str) -> pl.Expr:
    groups = [rf"(?:[{separator}][0-9]{{3}})+" for separator in (grouping, " ", r"'\u2019")]
    lakhs = r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if grouping == "," else ""
    integer = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{'|'.join(groups)}){lakhs})"
    pattern = rf"^[-+]?(?:{integer}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[-+]?[0-9]{{1,3}})?$"
    plain = text.str.replace_all(rf"[{grouping} '\u2019]", "").str.replace(mark, ".", literal=True)
    plain = pl.when(text.str.contains(pattern)).then(plain)
    digits = plain.str.replace_all(r"[^0-9]", "").str.strip_chars("0").str.len_bytes()
    is_too_precise = plain.str.contains(rf"\.[0-9]{{{MAX_DECIMAL_PLACES},}}[1-9]0*$")
    rounded = plain.cast(pl.Decimal(38, MAX_DECIMAL_PLACES), strict=False).cast(pl.String)
    return (
        pl.when(is_too_precise & (digits < _FLOAT_DIGITS))
        .then(plain)  # Left unrounded, so that validation rejects it.
        .otherwise(rounded.str.strip_chars_end("0").str.strip_chars_end("."))
    )


def _infer_decimal_mark(
    source: str, cells: pl.DataFrame, candidates: Mapping[str, pl.DataFrame]
) -> str | None:
    def find_example(condition: pl.Expr) -> str | None:
        texts = {name: parsed.filter(condition)["text"] for name, parsed in candidates.items()}
        return format_first_match(cells, texts) if any(map(len, texts.values())) else None

    point, comma = pl.nth(1), pl.nth(2)
    by_point = find_example(point.is_not_null() & comma.is_null())
    by_comma = find_example(comma.is_not_null() & point.is_null())
    remedy = "pass --decimal point or --decimal comma"
    if by_point and by_comma:
        raise InvalidInputError(
            f"{source}, {by_comma} requires a decimal comma, but {by_point} requires a point; "
            f"correct the invalid number, or {remedy}"
        )
    if by_point or by_comma:
        return "." if by_point else ","
    if ambiguous := find_example(point != comma):
        raise InvalidInputError(
            f"{source}, {ambiguous} is ambiguous between a decimal mark and a thousands "
            "separator, and no other number in the file decides; write it as in 1200 or 1.2000, "
            f"or {remedy}"
        )
    return None
