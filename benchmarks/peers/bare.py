"""The exported ranker with no features and no rules. This runs in the peers' environment."""

import json
import os

import numpy as np
import torch

K = 10
OPTIONS = json.loads(os.environ["PEER_OPTIONS"])
# One customer's inputs as one binary record, which avoids per-element decoding in the server.
RECORD_DTYPE = np.dtype([(name, dtype, tuple(shape)) for name, dtype, shape in OPTIONS["record"]])


class BareRanker:
    def __init__(self):
        torch.set_num_threads(1)
        self._module = torch.jit.load(OPTIONS["model"])

    def rank_items(self, inputs):
        """Return the top K items and scores. Padding is trimmed first, as in the gateway."""
        max_length = max(np.count_nonzero(inputs["history"], axis=1).max(), 1)
        inputs |= {name: inputs[name][:, :max_length] for name in ("history", "facts")}
        tensors = {name: torch.from_numpy(array.copy()) for name, array in inputs.items()}
        with torch.inference_mode():
            items, scores, *_ = self._module(**tensors)
        return items[:, :K].numpy(), scores[:, :K].numpy()

    def rank_records(self, records):
        rows = np.frombuffer(
            b"".join(record.ljust(RECORD_DTYPE.itemsize, b"\0") for record in records), RECORD_DTYPE
        )
        return self.rank_items({name: rows[name] for name in RECORD_DTYPE.names})
