"""MLServer and LitServe, serving one model.pt from a separate virtual environment."""

import base64
import json
import os
import signal
import subprocess
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import numpy as np
from tritonclient.grpc.service_pb2 import ModelInferRequest, ModelInferResponse
from tritonclient.utils import np_to_triton_dtype

from benchmarks.driver import LoadMeasurement, generate_load
from canship.core.artifacts.signature import NamedArrays
from tests.support.processes import find_free_port, wait_until

_PACKAGE_DIRECTORY = Path(__file__).parent


@dataclass
class PeerServers:
    python: Path
    model: Path
    inputs: NamedArrays  # One row per customer. Both servers batch only equal shapes.
    expected_top_items: set[tuple[int, ...]]  # The top 3 item indexes of each row.
    seconds: float

    def measure_mlserver(
        self, packed: bool, workers: int, batch: int, wait_ms: float
    ) -> LoadMeasurement:
        """`packed` sends one BYTES record in place of the six tensors."""
        grpc_port, http_port = find_free_port(), find_free_port()
        server = {"host": "127.0.0.1", "grpc_port": grpc_port, "http_port": http_port}
        server |= {"debug": False, "metrics_endpoint": None, "parallel_workers": workers}
        model = {"name": "ranker", "implementation": "on_mlserver.RankerRuntime"}
        model |= {"max_batch_size": batch, "max_batch_time": wait_ms / 1e3}
        files = {"settings.json": server, "model-settings.json": model}
        requests = map(
            _build_packed_request if packed else _build_tensor_request, self._build_records()
        )
        messages = [request.SerializeToString() for request in requests]
        command = [self.python.with_name("mlserver"), "start", "."]
        with self._start_server(command, f"{http_port}/v2/models/ranker/ready", files):
            path = "/inference.GRPCInferenceService/ModelInfer"
            measurement = generate_load(grpc_port, path, cycle(messages), 64, self.seconds, 2)
        for reply in map(ModelInferResponse.FromString, measurement.replies):
            assert tuple(reply.outputs[0].contents.int_contents[:3]) in self.expected_top_items
        return measurement

    def measure_litserve(self, workers: int, batch: int, wait_ms: float) -> LoadMeasurement:
        port = find_free_port()
        options = {"port": port, "workers": workers, "batch": batch, "wait_ms": wait_ms}
        encoded = (
            base64.b64encode(_pack_record(record)).decode() for record in self._build_records()
        )
        messages = [json.dumps({"record": text}).encode() for text in encoded]
        with self._start_server(
            [self.python, _PACKAGE_DIRECTORY / "on_litserve.py"], f"{port}/health", {}, **options
        ):
            measurement = generate_load(
                port, "/predict", cycle(messages), 64, self.seconds, 2, http=True
            )
        assert all(
            tuple(json.loads(reply)["items"][:3]) in self.expected_top_items
            for reply in measurement.replies
        )
        return measurement

    def _list_record_fields(self) -> list[tuple[str, str, tuple[int, ...]]]:
        """Order the fields by size, so that the largest one's zero padding can be stripped."""
        names = sorted(self.inputs, key=lambda name: self.inputs[name].size)
        return [(name, self.inputs[name].dtype.str, self.inputs[name].shape[1:]) for name in names]

    def _build_records(self) -> np.ndarray:
        record = np.dtype(self._list_record_fields())
        return np.rec.fromarrays([self.inputs[name] for name in record.names], record)

    @contextmanager
    def _start_server(
        self, command: list, readiness_path: str, files: dict, **options
    ) -> Iterator[None]:
        options |= {"model": str(self.model), "record": self._list_record_fields()}
        environment = {"PEER_OPTIONS": json.dumps(options), "PYTHONPATH": str(_PACKAGE_DIRECTORY)}
        with tempfile.TemporaryDirectory() as directory, Path(directory, "log").open("w+") as log:
            for name, content in files.items():
                Path(directory, name).write_text(json.dumps(content))
            process = subprocess.Popen(
                command,
                cwd=directory,
                env=os.environ | environment,
                stdout=log,
                stderr=log,
                process_group=0,  # Lets killpg end its workers too.
            )

            def is_ready() -> bool:
                assert process.poll() is None, Path(log.name).read_text()
                opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                with (
                    suppress(OSError),
                    opener.open(f"http://127.0.0.1:{readiness_path}", timeout=5),
                ):
                    return True
                return False

            try:
                wait_until(is_ready, 120)
                yield
            finally:
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(10)
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def _pack_record(record: np.record) -> bytes:
    return record.tobytes().rstrip(b"\0")


def _build_tensor_request(record: np.record) -> ModelInferRequest:
    request = ModelInferRequest(model_name="ranker")
    for name in record.dtype.names:
        values = record[name]
        datatype = np_to_triton_dtype(values.dtype)
        tensor = request.inputs.add(name=name, datatype=datatype, shape=[1, *values.shape])
        contents = (
            tensor.contents.fp32_contents if datatype == "FP32" else tensor.contents.int_contents
        )
        contents.extend(values.ravel().tolist())
    return request


def _build_packed_request(record: np.record) -> ModelInferRequest:
    request = ModelInferRequest(model_name="ranker")
    tensor = request.inputs.add(name="record", datatype="BYTES", shape=[1])
    tensor.contents.bytes_contents.append(_pack_record(record))
    return request
