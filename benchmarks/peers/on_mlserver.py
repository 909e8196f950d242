"""The bare ranker as an MLServer runtime."""

from bare import BareRanker
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse


class RankerRuntime(MLModel):
    async def load(self):
        self._ranker = BareRanker()
        return True

    async def predict(self, payload):
        if payload.inputs[0].name == "record":
            items, scores = self._ranker.rank_records(payload.inputs[0].data.root)
        else:
            inputs = {tensor.name: NumpyCodec.decode_input(tensor) for tensor in payload.inputs}
            items, scores = self._ranker.rank_items(inputs)
        outputs = [
            NumpyCodec.encode_output("items", items),
            NumpyCodec.encode_output("scores", scores),
        ]
        return InferenceResponse(model_name=self.name, outputs=outputs)
