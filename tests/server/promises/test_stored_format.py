"""The JSON keys of a stored promise and of a stored event. A change to them needs a migration."""

import json
from decimal import Decimal

import msgspec

from canship.core.promising.promise import Cause, Promise, Risk, StoredRecord
from canship.core.store.promise_events import PromiseEvent

# Every field of every record has a value other than its default.
GOLDEN_RECORD = b"""{"promise_id":"P2","state":"held","sequence":7,
"created_at":"2027-03-01T07:00:00Z","customer_id":"C1","policy":"order","priority":3,
"reference":"SO2","expires_at":"2027-03-01T07:15:00Z","confirmed_at":"2027-03-01T07:01:00Z",
"origin":"erp","supply_order_id":"WO1","sequence_index":2,"first_sequence":6,
"is_handed_over":true,"needs_planning":true,
"promised_days":[{"sku":"A","first_day":740043,"last_day":740044}],
"delay_cause":{"kind":"shortage","message":"A is short."},"region":"EU","split_sites":true,
"demand":[{"site":"MAIN","sku":"A","quantity":"4","ship_day":740044,"arrive_day":740046,
  "line_index":0,"erp_day":740045,"is_backorder":true,"sequence":8}],
"plan":{"bottlenecks":[[["work_center","MILL","MAIN"],740042]],
  "spare_components":[{"site":"MAIN","sku":"C","day":740047,"quantity":"1",
    "sources":[{"kind":"stock","quantity":"1"}]}],
  "lines":[{"requirements":[{"site":"MAIN","sku":"A","day":740047,"quantity":"3",
      "sources":[{"kind":"surplus","quantity":"3","day":740047}]}],
    "cause":{"kind":"overload","message":"MILL is overloaded.","sku":"A","work_center":"MILL",
      "supply_order":"WO2","blocking_order":"SO1","outlook":"It waits for WO2."}}],
  "orders":[{"kind":"receipt","site":"MAIN","sku":"A","quantity":"1","start_day":740047,
    "ready_day":740047}]},
"history":[{"changed_at":"2027-03-01T07:02:00Z","kind":"amended","note":"It was 4."}],
"lines":[{"asked":{"sku":"A","quantity":"6","line_id":"10","requested_day":740050,"site":"MAIN",
    "components":[["C","2"]]},"site":"MAIN","unmet":"1","backorder":"1",
  "constraint":{"kind":"capacity","message":"MILL is full.","sku":"A","work_center":"MILL",
    "available":"2"},
  "shipments":[{"ship_day":740044,"arrive_day":740046,
    "need":{"site":"MAIN","sku":"A","day":740043,"quantity":"5","sources":[
      {"kind":"planned","quantity":"5","day":740043,"reference":"PO1","order":0}]}}]}],
"orders":[{"kind":"production","site":"MAIN","sku":"A","quantity":"5","start_day":740042,
  "ready_day":740043,"waits_for":"C","customized":true,"on_hand":"3",
  "operations":[{"step":1,"work_center":"MILL","day":740042,"minutes":"30"}],
  "needs":[{"site":"MAIN","sku":"C","day":740042,"quantity":"10",
    "sources":[{"kind":"receipt","quantity":"10","day":740042,"reference":"PO2"}]}]}]}"""

GOLDEN_EVENT = b"""{"kind":"at_risk","occurred_at":"2027-03-01T07:03:00Z","note":"It was 4.",
"promise":{"promise_id":"P2","state":"held","sequence":7,"created_at":"2027-03-01T07:00:00Z",
  "lines":[]},
"risks":[[{"kind":"shortage","message":"C is short."},"A is late.","MAIN","A","4",740044,740046,
  [[740046,"4"]]]]}"""


def collect_encoded_keys(value, encoded, keys_by_type):
    if isinstance(value, msgspec.Struct):
        keys_by_type.setdefault(type(value), set()).update(encoded)
        for field in msgspec.structs.fields(value):
            if field.encode_name in encoded:
                child = getattr(value, field.name)
                collect_encoded_keys(child, encoded[field.encode_name], keys_by_type)
    elif isinstance(value, tuple):
        for child, encoded_child in zip(value, encoded, strict=True):
            collect_encoded_keys(child, encoded_child, keys_by_type)
    return keys_by_type


def test_golden_record_round_trips_and_sets_every_field():
    promise = msgspec.json.decode(GOLDEN_RECORD, type=Promise)
    encoded = json.loads(msgspec.json.encode(promise))
    assert encoded == json.loads(GOLDEN_RECORD)
    keys_by_type = collect_encoded_keys(promise, encoded, {})
    assert set(keys_by_type) == {Promise, *StoredRecord.__subclasses__()}
    for record_type, keys in keys_by_type.items():
        assert keys == set(record_type.__struct_encode_fields__), record_type


def test_golden_event_round_trips_and_sets_every_field():
    event, golden = msgspec.json.decode(GOLDEN_EVENT, type=PromiseEvent), json.loads(GOLDEN_EVENT)
    assert json.loads(msgspec.json.encode(event)) == golden
    assert golden.keys() == set(PromiseEvent.__struct_encode_fields__)
    # A risk is stored as an array, so the order of its fields is part of the format.
    assert event.risks[0] == Risk(
        cause=Cause("shortage", "C is short."),
        message="A is late.",
        site="MAIN",
        sku="A",
        quantity=Decimal(4),
        promised_day=740044,
        projected_day=740046,
        projection=((740046, Decimal(4)),),
    )
