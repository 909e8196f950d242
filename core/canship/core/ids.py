"""The normal form of an id, on every interface: no Unicode whitespace before or after it."""

import polars as pl

# The code points with the Unicode property White_Space, which is what polars strips.
WHITESPACE = (
    "\t\n\v\f\r \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)


def normalize_id(value: str) -> str:
    return value.strip(WHITESPACE)


def normalize_id_column(name: str) -> pl.Expr:
    """`normalize_id` for a String column. An id that becomes empty is null."""
    stripped = pl.col(name).str.strip_chars()
    return pl.when(stripped != "").then(stripped)
