import json

import pytest

from canship.core.importer.validation.consistency import MAX_BOM_DEPTH
from canship.server.transport.json_codec import to_json
from canship.server.transport.methods import METHODS
from canship.server.transport.reply_json import encode_reply
from canship.v1 import promise_pb2, recommendation_pb2


def build_deepest_reply():
    reply = recommendation_pb2.BatchRecommendResponse()
    line = reply.results.add().recommendation.items.add(name='"Düse"\n', score=float("nan"))
    line.reason.facts["orders"] = "3"
    part = line.promise.schedule.add()
    for _ in range(MAX_BOM_DEPTH + 2):
        order = part.sources.add(kind=promise_pb2.SOURCE_KIND_PRODUCTION).planned_order
        order.operations.add(step=2**60)
        part = order.components.add()
    return reply


@pytest.mark.parametrize(
    "reply", [build_deepest_reply(), *(method.reply() for method in METHODS.values())]
)
def test_http_json_matches_cli_json(reply):
    assert json.loads(encode_reply(reply)) == json.loads(to_json(reply))
