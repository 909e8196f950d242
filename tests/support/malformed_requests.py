"""Random requests from the API's descriptors: mostly valid, so mutations reach deep code paths."""

import json
import random

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.json_format import MessageToDict

from canship.core.tables import TABLES, ColumnType, TableGroup

MALFORMED_STRINGS = [
    *("", " ", "\0", "a\nb", "\ufeff", "\u202e", "😀" * 200, "ü" * 201, "x" * 70_000, "'; --"),
    *("%s{0}$(", "^.*$", "[", "\\", '"', "null", "=1+1", "../..", "İ", "٣", "²"),
    *("0", "-0", "-1", "+1", "1.", ".5", "1e9", "1E+999999", "NaN", "inf", "1_0", "1,5", "9" * 16),
    *("9" * 5_000, "9" * 15, "-" + "9" * 15, "0.000000001", "9" * 15 + ".999999999", "3650"),
    *("0001-01-01", "9999-12-31", "1969-12-31", "2026-02-30", "2026-W10-1", "20260302", "24:00"),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "0001-01-01T00:00:00Z"),
    *("1900-01-01T00:00:00Z", "2026-03-29T02:30:00", "2026-03-02T08:00:60Z", "Pacific/Kiritimati"),
    "".join(map(chr, random.Random(0).sample(range(0x4E00, 0x9FFF), 2_000))),  # Incompressible.
]
MALFORMED_JSON_VALUES = [
    None,
    True,
    -1,
    1.5,
    1e308,
    2**64,
    "",
    "\ud800",
    [],
    [None],
    [[]],
    {},
    {"": None},
]
_NUMBERS = ["1", "2", "5", "12", "30", "2.5", "400", "9" * 15, "0.000000001"]
_DAYS = ["2026-03-02", "2026-03-01", "2026-03-09", "2026-04-20", "2027-03-01"]
_INSTANTS = ["2026-03-02T08:30:00Z", "2026-03-02T09:30:00+01:00", "2026-03-02T08:29:59.5Z"]
_VALUES_BY_TYPE = {
    ColumnType.DECIMAL: _NUMBERS,
    ColumnType.INTEGER: ["0", "1", "10", "3650"],
    ColumnType.BOOLEAN: ["true", "false"],
    ColumnType.DATE: _DAYS,
    ColumnType.TIMESTAMP: _INSTANTS,
}
# Valid values, by the suffix of a field or column name.
_VALUES_BY_SUFFIX = {
    ("sku", "skus"): ["PMP-101", "VLV-101", "SEL-101", "GLD-101", "ORG-101", "MTR-102", "FREIGHT"],
    ("customer_id", "customer_ids", "query"): ["C1001", "C1002", "C1003", "NEW"],
    ("site", "sites"): ["PLANT", "PLANT", "DEPOT"],
    ("quantity", "minutes", "price", "value"): _NUMBERS,
    ("date", "day", "due_on"): _DAYS,
    ("_at", "as_of"): _INSTANTS,
    ("unit",): ["", "", "", "pc", "pc", "box"],
    ("kind",): ["view", "cart", "rate", "return"],
    ("status",): ["", "cancelled"],
    ("reference",): ["MADE", "SHOWN", "SO-9"],
    ("work_center",): ["LATHE-1", "ASSEMBLY-1"],
    ("categories",): ["Pumps", "Valves"],
    ("segment", "region"): ["", "", "distributor", "north"],
    ("timezone",): ["Asia/Tokyo", "America/Adak"],
    ("cutoff",): ["00:00", "23:59"],
    ("workdays",): ["Sun", "Mon Tue Wed Thu Fri Sat Sun"],
    ("page_token",): ["", "", "1", '"C1001"', "[0,0,0]", '["PLANT","A"]'],
}
_COMMON_FIELDS = {
    *("request_id", "promise_id", "order_id", "customer_id", "sku", "quantity", "kind", "lines"),
    *("events", "orders", "requests", "tables", "chunk", "last", "as_of", "occurred_at", "site"),
    *("work_center", "minutes", "due_on", "day", "force"),
}
_MAX_LIST_LENGTH = 2_001


class MalformedRequestGenerator:
    """For the sample plant. Append the ids from replies to `known_ids`, by field name."""

    def __init__(self, seed):
        self._random = random.Random(seed)
        self.known_ids = {"promise_id": [""], "recommendation_id": [""], "proposal_id": [""]}

    def generate_request(self, message_class):
        self._mutation_rate = self._random.choice([0, 0.03, 0.1, 0.5])
        self._allows_long_list = self._random.random() < 0.1
        return self._fill_message(message_class())

    def encode_binary(self, message):
        """Serialize `message`. With probability 0.1, truncate it or change one byte."""
        data = bytearray(message.SerializeToString())
        if data and self._random.random() < 0.1:
            index = self._random.randrange(len(data))
            data[index : self._random.choice([index + 1, None])] = self._random.randbytes(1)
        return bytes(data)

    def encode_json(self, message):
        """Serialize `message`. With probability 0.2, change the type of one value."""
        fields = MessageToDict(message)
        if self._random.random() < 0.2:
            fields = self._mutate_type(fields)
        return json.dumps(fields).encode()

    def _mutate_type(self, value):
        if not (value and isinstance(value, dict | list)) or self._random.random() < 0.1:
            return self._random.choice(MALFORMED_JSON_VALUES)
        key = self._random.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = self._mutate_type(value[key])
        return value

    def _fill_message(self, message, depth=0):
        for field in message.DESCRIPTOR.fields:
            if self._should_set(field.name, 0.25 / (1 + depth)):
                self._fill_field(message, field, depth)
        return message

    def _fill_field(self, message, field, depth):
        target = getattr(message, field.name)
        if field.name in ("keep", "sites") and not self._should_mutate():
            return
        if field.name == "tables":
            self._fill_tables(message)
        elif field.is_repeated:
            for _ in range(self._random.choice([1, 1, 2, 3]) if depth < 4 else 0):
                if field.message_type:
                    self._fill_message(target.add(), depth + 1)
                else:
                    target.append(self._generate_scalar(field))
            self._extend_list(target)
        elif field.message_type:
            self._fill_message(target, depth + 1)
        else:
            setattr(message, field.name, self._generate_scalar(field))

    def _fill_tables(self, message):
        is_snapshot = hasattr(message, "keep")
        group = TableGroup.SUPPLY if is_snapshot else TableGroup.MASTER
        tables = [table for table in TABLES.values() if table.group is group]
        chosen = self._random.sample(tables, self._random.choice([1, 1, 2]))
        if is_snapshot:
            message.keep.extend(table.name for table in tables if table not in chosen)
        for table in chosen:
            columns = [c for c in table.columns if not c.optional or self._should_set(c.name, 0.5)]
            names = [self._generate_string(column.name, [column.name]) for column in columns]
            rows = message.tables.add(
                table=self._generate_string("", [table.name]), columns=names
            ).rows
            for _ in range(self._random.choice([0, 1, 1, 2, 3])):
                cells = [
                    self._generate_string(c.name, c.choices or _VALUES_BY_TYPE.get(c.type))
                    for c in columns
                ]
                rows.add(cells=cells[self._should_mutate() :])
            self._extend_list(rows)

    def _extend_list(self, values):
        if values and self._allows_long_list and self._random.random() < 0.3:
            self._allows_long_list = False
            values.extend([values[0]] * self._random.choice([60, 400, _MAX_LIST_LENGTH]))

    def _generate_scalar(self, field):
        if field.type == FieldDescriptor.TYPE_STRING:
            return self._generate_string(field.name)
        if field.type == FieldDescriptor.TYPE_BOOL:
            return self._random.random() < 0.8
        is_signed = field.cpp_type not in (field.CPPTYPE_UINT32, field.CPPTYPE_UINT64)
        extremes = [0, 3_650, 2**31 - 1, *((-1, -(2**31)) if is_signed else (2**32 - 1,))]
        return self._random.choice(
            extremes if self._should_mutate() or self._should_mutate() else [1, 2, 3]
        )

    def _generate_string(self, name, choices=None):
        if self._should_mutate():
            return self._random.choice(MALFORMED_STRINGS)
        valid_values = (
            texts for suffixes, texts in _VALUES_BY_SUFFIX.items() if name.endswith(suffixes)
        )
        choices = (
            choices
            or self.known_ids.get(name.removesuffix("s"), [])[-2:]
            or next(valid_values, None)
        )
        return self._random.choice(choices) if choices else f"{self._random.getrandbits(40):x}"

    def _should_set(self, name, probability):
        return self._random.random() < (0.95 if name in _COMMON_FIELDS else probability)

    def _should_mutate(self):
        return self._random.random() < self._mutation_rate
