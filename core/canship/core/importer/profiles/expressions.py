"""Compiles SQL expressions over header titles to Polars expressions.

Polars executes table functions such as `read_csv` while it parses a subquery. Hence it never
receives the user's text, only a sequence of allowlisted tokens in which headers are placeholders.

Cells have no types, so each reference takes its type from the clause that contains it.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import Literal

import polars as pl

from canship.core.errors import InvalidInputError

MAX_TOKENS = 2_000  # Polars recurses once per operator.

_TOKEN = re.compile(
    r"""\s*(?:(?P<string>'(?:[^']|'')*')|(?P<number>[0-9]+(?:\.[0-9]+)?)(?!\w)"""
    r"""|(?P<name>(?:"(?:[^"]|"")+"|`[^`]+`|\w+)\??)"""
    r"|(?P<operator><>|!=|<=|>=|\|\||::|!?~\*?|[-+*/%=<>(),]))"
)
_ISO_DATE = re.compile(r"'[0-9]{4}-[0-9]{2}-[0-9]{2}'")
_CLAUSE_KEYWORDS = {"AND", "OR", "CASE", "WHEN", "THEN", "ELSE", "END", "OVER"}
_KEYWORDS = {
    *_CLAUSE_KEYWORDS,
    *("NOT", "IN", "IS", "NULL", "TRUE", "FALSE", "BETWEEN", "LIKE", "ILIKE", "DISTINCT", "FROM"),
    *("AS", "BY", "ASC", "DESC"),
}
_TEXT_FUNCTIONS = {
    *("LOWER", "UPPER", "TRIM", "LTRIM", "RTRIM", "LEFT", "RIGHT", "SUBSTR", "SUBSTRING", "LPAD"),
    *("REPLACE", "SPLIT_PART", "CONCAT", "LENGTH", "STRPOS", "STARTS_WITH", "ENDS_WITH"),
}
_NUMBER_FUNCTIONS = {"ABS", "ROUND", "CEIL", "FLOOR", "SIGN", "SUM"}
_NULL_FUNCTIONS = {"COALESCE", "IFNULL", "NULLIF"}
_OTHER_FUNCTIONS = {"CAST", "DATE", "GREATEST", "LEAST", "MIN", "MAX", "COUNT", "LAG", "ROW_NUMBER"}
_FUNCTIONS = _TEXT_FUNCTIONS | _NUMBER_FUNCTIONS | _NULL_FUNCTIONS | _OTHER_FUNCTIONS
_NUMBER_TYPES = {"INT", "INTEGER", "BIGINT", "FLOAT", "DOUBLE", "DECIMAL", "NUMERIC"}
_TYPES = {*_NUMBER_TYPES, "TEXT", "VARCHAR", "DATE"}
_ARITHMETIC = {"+", "-", "*", "/", "%"}
_ORDERING = {"<", ">", "<=", ">=", "BETWEEN"}


class ValueType(Enum):
    TEXT = auto()  # An empty cell is NULL.
    COMPARED_TEXT = auto()  # An empty cell is '', and a coded value is replaced by its class.
    NUMBER = auto()
    DATE = auto()
    TIMESTAMP = auto()  # As ISO 8601 text.
    FLAG = auto()


@dataclass(frozen=True)
class Reference:
    name: str
    type: ValueType
    is_quoted: bool = False
    is_optional: bool = False  # Written `name?`: the file need not have the column.


@dataclass(frozen=True, eq=False)
class Expression:
    text: str
    references: tuple[Reference, ...]
    compiled: pl.Expr  # Its input columns are named by their index in `references`.
    is_column: bool = False  # It is a single reference.


@dataclass(frozen=True)
class _Token:
    kind: Literal["string", "number", "name", "keyword", "operator"]
    text: str


@lru_cache(maxsize=1024)
def parse_expression(text: str, result_type: ValueType) -> Expression:
    """Raise `InvalidInputError` unless `text` is an expression over one file's columns."""
    references: list[Reference] = []
    sql: list[str] = []
    tokens = _split_tokens(text)
    for clause, clause_type in _split_clauses(tokens, result_type):
        symbols = {token.text for token in clause if token.kind in ("keyword", "operator")}
        is_date = _is_date_clause(clause, symbols, clause_type)
        for index, token in enumerate(clause):
            if token.kind == "name":
                value_type = _infer_type(clause, index, symbols, is_date, clause_type)
                sql.append(f'"{len(references)}"')
                references.append(_create_reference(token.text, value_type))
            elif is_date and _ISO_DATE.fullmatch(token.text) and sql[-1:] != ["DATE"]:
                sql.append(f"DATE {token.text}")
            elif not _is_redundant_date_call(clause[index : index + 4]):
                sql.append(token.text)
    try:
        compiled = pl.sql_expr(" ".join(sql))
    except pl.exceptions.PolarsError as error:
        raise InvalidInputError(f"invalid SQL expression {text!r}") from error
    return Expression(text, tuple(references), compiled, len(tokens) == len(references) == 1)


def create_column_expression(title: str, value_type: ValueType) -> Expression:
    return Expression(title, (Reference(title, value_type, is_quoted=True),), pl.col("0"), True)


def quote_title(title: str) -> str:
    """Return `title` as an SQL identifier."""
    is_bare = re.fullmatch(r"[^\W\d]\w*", title) and title.upper() not in _KEYWORDS
    return title if is_bare else '"' + title.replace('"', '""') + '"'


def _split_tokens(text: str) -> list[_Token]:
    def create_error(problem: str) -> InvalidInputError:
        return InvalidInputError(f"invalid SQL expression {text[:200]!r}: {problem}")

    pairs: list[tuple[str, str]] = []
    offset, end = 0, len(text.rstrip())
    while offset < end:
        if not (match := _TOKEN.match(text, offset)):
            raise create_error(
                f"unexpected {text[offset:].strip()[:20]!r}; put a header in double quotes, and "
                "text in single quotes"
            )
        pairs.append((str(match.lastgroup), match[0].strip()))
        offset = match.end()
        if len(pairs) > MAX_TOKENS:
            raise create_error(f"it has more than {MAX_TOKENS:,} tokens")
    tokens: list[_Token] = []
    for index, (kind, word) in enumerate(pairs):
        upper, previous = word.upper(), tokens[-1] if tokens else _Token("operator", "")
        next_kind, next_word = pairs[index + 1] if index + 1 < len(pairs) else ("", "")
        if upper == "SELECT" or (upper == "FROM" and previous.text != "DISTINCT"):
            raise create_error("subqueries are not supported")
        if kind == "name" and (
            upper in _KEYWORDS
            or (upper in _FUNCTIONS and next_word == "(")
            or (upper in _TYPES and previous.text in ("AS", "::"))
            or (upper in ("DATE", "INTERVAL") and next_kind == "string")
            or (upper in ("PARTITION", "ORDER") and next_word.upper() == "BY")
        ):
            tokens.append(_Token("keyword", upper))
        elif kind == "name" and next_word == "(":
            raise create_error(
                f"unknown function {word!r}; expected one of {', '.join(sorted(_FUNCTIONS))}"
            )
        elif kind != "operator" and (
            previous.kind not in ("keyword", "operator") or previous.text == ")"
        ):
            raise create_error(
                f"expected an operator before {word!r}; put a header with spaces in double quotes"
            )
        else:
            tokens.append(_Token(kind, word))  # type: ignore[arg-type]
    return tokens


def _split_clauses(
    tokens: Sequence[_Token], result_type: ValueType
) -> Iterator[tuple[list[_Token], ValueType]]:
    """Yield each clause, and the type that its position requires of its value."""
    clause: list[_Token] = []
    clause_type, is_between = result_type, False
    for token in tokens:
        keyword = token.text if token.kind == "keyword" else ""
        if keyword in _CLAUSE_KEYWORDS and not (is_between and keyword == "AND"):
            yield clause, clause_type
            clause = []
            if keyword in ("THEN", "ELSE", "END"):
                clause_type = result_type
            else:
                clause_type = ValueType.TEXT if keyword in ("CASE", "OVER") else ValueType.FLAG
        is_between = keyword == "BETWEEN" or (is_between and keyword != "AND")
        clause.append(token)
    yield clause, clause_type


def _is_redundant_date_call(tokens: Sequence[_Token]) -> bool:
    """Match `DATE(header)`. The header is a date already, and Polars' DATE accepts only text."""
    texts = [token.kind if token.kind == "name" else token.text for token in tokens]
    return texts == ["DATE", "(", "name", ")"]


def _is_date_clause(clause: Sequence[_Token], symbols: set[str], clause_type: ValueType) -> bool:
    has_date_literal = any(_ISO_DATE.fullmatch(token.text) for token in clause)
    return clause_type is ValueType.DATE or has_date_literal or bool(symbols & {"DATE", "INTERVAL"})


def _infer_type(
    clause: Sequence[_Token], index: int, symbols: set[str], is_date: bool, clause_type: ValueType
) -> ValueType:
    texts = ["", "", *(token.text for token in clause), ""]
    function, previous, _, following = texts[index : index + 4]
    neighbors, kinds = {previous, following}, {token.kind for token in clause}
    keeps_null = "IS" in symbols or symbols & _NULL_FUNCTIONS
    text_type = ValueType.TEXT if keeps_null else ValueType.COMPARED_TEXT
    if "BY" in texts[: index + 2]:
        return ValueType.TEXT
    if (previous == "(" and function in _TEXT_FUNCTIONS) or "||" in neighbors:
        return text_type
    if is_date:
        return ValueType.DATE
    if neighbors & _ARITHMETIC or (previous == "(" and function in _NUMBER_FUNCTIONS):
        return ValueType.NUMBER
    if "string" in kinds or symbols & _TEXT_FUNCTIONS:
        return text_type
    if symbols & {"TRUE", "FALSE"}:
        return ValueType.FLAG
    if "number" in kinds or symbols & (_ARITHMETIC | _ORDERING | _NUMBER_TYPES):
        return ValueType.NUMBER
    if not symbols & {"=", "<>", "!=", "IS", "IN"}:
        return clause_type
    return ValueType.NUMBER if symbols & {"MIN", "MAX", "GREATEST", "LEAST"} else text_type


def _create_reference(token: str, value_type: ValueType) -> Reference:
    name = token.removesuffix("?")
    is_quoted = name[0] in '"`'
    title = name[1:-1].replace('""', '"') if is_quoted else name
    return Reference(title, value_type, is_quoted, is_optional=name != token)
