"""The bare ranker on LitServe."""

import base64

import litserve
from bare import OPTIONS, BareRanker


class RankerApi(litserve.LitAPI):
    def setup(self, device):
        self._ranker = BareRanker()

    def decode_request(self, request):
        return base64.b64decode(request["record"])

    def batch(self, records):
        return records

    def predict(self, records):
        items, scores = self._ranker.rank_records(records)
        return list(zip(items.tolist(), scores.tolist(), strict=True))

    def encode_response(self, output):
        return {"items": output[0], "scores": output[1]}


if __name__ == "__main__":
    api = RankerApi(max_batch_size=OPTIONS["batch"], batch_timeout=OPTIONS["wait_ms"] / 1e3)
    server = litserve.LitServer(api, accelerator="cpu", workers_per_device=OPTIONS["workers"])
    server.run("127.0.0.1", OPTIONS["port"], log_level="error", generate_client_file=False)
