"""Converts between Python values and API messages, by their descriptors.

The API sends decimals, dates and instants as strings. A field's name tells which it is, so a new
field that is named like the others needs no code here.
"""

import re
from collections.abc import Callable, Mapping
from datetime import date, datetime
from decimal import Decimal
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

_Parser = Callable[[Any], Any]

_PARSERS_BY_FIELD_NAME: dict[str, _Parser] = {
    r"(.+_)?(quantity|minutes|price|value)|quantity_.+|on_hand|safety_stock|pack_size"
    r"|receipts|demand|held|confirmed|planned|expired|balance|available": Decimal,
    r"(.+_)?(date|day)|.+_on|act_by|newest_order": date.fromisoformat,
    r".+_at|as_of|now": datetime.fromisoformat,
}


class Record(SimpleNamespace):
    """A reply, or a part of one. Its attributes are the fields of its message."""


def build_message(descriptor: Any, fields: Mapping[str, Any] | Record) -> Message:
    """Return the message of `descriptor` with `fields`. A value of None leaves a field unset."""
    values = {}
    for name, value in (vars(fields) if isinstance(fields, Record) else fields).items():
        if not (field := descriptor.fields_by_name.get(name)):
            expected = ", ".join(descriptor.fields_by_name)
            raise TypeError(f"{descriptor.name} has no field {name!r}; expected one of {expected}.")
        if value is not None:
            values[name] = _encode_field(field, value)
    return GetMessageClass(descriptor)(**values)


def parse_message(message: Message) -> Record:
    """An unset message, enum, decimal, date or instant is None."""
    record = Record()
    for field, parse in _list_parsers(message.DESCRIPTOR):
        value = getattr(message, field.name)
        if _is_map(field):
            value = {key: parse(each) for key, each in value.items()}
        elif field.is_repeated:
            value = list(map(parse, value))
        else:
            is_unset = field.has_presence and not message.HasField(field.name)
            value = None if is_unset else parse(value)
        setattr(record, field.name, value)
    return record


def _encode_field(field: Any, value: Any) -> Any:
    if _is_map(field):
        return value
    if not field.is_repeated:
        return _encode_value(field, value)
    if isinstance(value, Mapping) and field.message_type:
        value = _expand_mapping(field, value)
    elif isinstance(value, str | Mapping):
        raise TypeError(f"{field.name} is {value!r}; expected a list.")
    return [_encode_value(field, each) for each in value]


def _expand_mapping(field: Any, mapping: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Expand the short forms {SKU: quantity} and {table name: rows as dicts}."""
    if field.message_type.name == "TableRows":
        return [_build_table(name, list(rows)) for name, rows in mapping.items()]
    if {"sku", "quantity"} <= set(field.message_type.fields_by_name):
        return [{"sku": sku, "quantity": quantity} for sku, quantity in mapping.items()]
    raise TypeError(f"{field.name} is a mapping; expected a list.")


def _build_table(name: str, rows: list[Mapping[str, Any]]) -> dict[str, Any]:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    cells = [{"cells": [row.get(column) for column in columns]} for row in rows]
    return {"table": name, "columns": columns, "rows": cells}


def _encode_value(field: Any, value: Any) -> Any:
    if field.message_type:
        if not isinstance(value, Message | Mapping | Record):
            raise TypeError(f"{field.name} has {value!r}; expected a dict of its fields.")
        return value if isinstance(value, Message) else build_message(field.message_type, value)
    if field.enum_type and isinstance(value, str):
        names = _get_enum_names(field.enum_type)
        for number, name in names.items():
            if name == value:
                return number
        expected = ", ".join(filter(None, names.values()))
        raise ValueError(f"{field.name} has {value!r}; expected one of {expected}.")
    return _format_text(field.name, value) if field.type == field.TYPE_STRING else value


def _format_text(field_name: str, value: Any) -> str:
    match value:
        case None:
            return ""
        case str():
            return value
        case bool():
            return str(value).lower()
        case date():
            return value.isoformat()
        case float():  # Later digits are rounding error, as in 0.1 + 0.2.
            value = f"{value:.15g}"
    try:
        return format(Decimal(str(value)), "f")
    except ArithmeticError:
        raise TypeError(f"{field_name} has {value!r}; expected a str, number or date.") from None


@cache
def _list_parsers(descriptor: Any) -> list[tuple[Any, _Parser]]:
    return [(field, _find_parser(field)) for field in descriptor.fields]


def _find_parser(field: Any) -> _Parser:
    if _is_map(field):
        value_field = field.message_type.fields_by_name["value"]
        return str if value_field.type == field.TYPE_STRING else _find_parser(value_field)
    if field.message_type:
        return parse_message
    if field.enum_type:
        names = _get_enum_names(field.enum_type)
        return lambda number: names.get(number, number)  # A later release may add values.
    for pattern, parse in _PARSERS_BY_FIELD_NAME.items():
        if field.type == field.TYPE_STRING and re.fullmatch(pattern, field.name):
            return partial(_parse_text, parse)
    return lambda value: value


def _parse_text(parse: _Parser, text: str) -> Any:
    return parse(text) if text else None


@cache
def _get_enum_names(enum_type: Any) -> dict[int, str | None]:
    """Return names by number: PROMISE_STATE_HELD is "held", and the unspecified value None."""
    prefix = enum_type.values[0].name.removesuffix("UNSPECIFIED")
    names = {each.number: each.name.removeprefix(prefix).lower() for each in enum_type.values}
    return {**names, 0: None}


def _is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)
