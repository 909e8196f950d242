"""A real Triton, with stub modules that report their version."""

import asyncio
import io
import platform
import socket
import threading
import time
from collections import Counter, namedtuple
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date, datetime
from http.client import HTTPConnection

import numpy as np
import pytest
import torch
from tritonclient.grpc import InferenceServerClient, InferInput
from tritonclient.utils import InferenceServerException

from canship.core.artifacts.bundle import TrainingRecord
from canship.core.artifacts.repository import ModelRepository
from canship.core.artifacts.signature import ITEM2VEC, RANKER
from canship.core.errors import FailedPreconditionError, UnavailableError
from canship.core.settings import Settings
from canship.server.inference.replica_pool import ReplicaPool
from canship.server.triton import install
from canship.server.triton.install import check_platform
from tests.support.certificates import write_certificates
from tests.support.processes import find_free_port, run_canship, wait_until
from tests.support.triton import start_triton_process

ITEM_COUNT = 1000
TritonServer = namedtuple("Served", "repository client address ca metrics")


class StubRanker(torch.nn.Module):
    def forward(self, customer, history, facts, basket, extra, excluded):
        return history, facts[:, :, 0], facts[:, :, 1], facts.int()


class StubItem2Vec(torch.nn.Module):
    """Returns the item, its own version, and the number of calls that it has served."""

    def __init__(self, version):
        super().__init__()
        self.version = version
        self.calls = 0
        self.items = torch.arange(ITEM_COUNT).int()

    def forward(self, item):
        self.calls += 1
        facts = torch.tensor([[self.version, self.calls]]).expand(item.size(0), 2)
        return self.items[item], facts.float()


def publish_stubs(repository):
    files = {}
    version = len(repository.list_versions()) + 1
    for model, module in {RANKER: StubRanker(), ITEM2VEC: StubItem2Vec(version)}.items():
        torch.jit.save(torch.jit.script(module), content := io.BytesIO())
        files[f"{model}/model.pt"] = content.getvalue()
    record = TrainingRecord(
        model="tiny",
        trained_at=datetime(2026, 3, 1),
        newest_order=date(2026, 3, 1),
        parameters=0,
        settings={},
        scores={},
    )
    return repository.publish_version(files, record)


def infer_items(client, items, version=1):
    tensor = InferInput("item", [1, len(items)], "INT32")
    tensor.set_data_from_numpy(np.array([items], np.int32))
    result = client.infer(ITEM2VEC, [tensor], str(version), client_timeout=60)
    assert result.as_numpy("items__0").tolist() == [items]
    actual_version, calls = result.as_numpy("similarities__1")[0]
    assert actual_version == version
    return calls


@contextmanager
def generate_traffic(client, version):
    """Call `version` continuously. Its call count would reset if it were reloaded."""
    stop = threading.Event()

    def call_repeatedly():
        counts = []
        while not stop.wait(0.02):
            counts.append(infer_items(client, [7], version))
        return counts

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(call_repeatedly)
        try:
            yield
        finally:
            stop.set()
    counts = future.result()
    assert len(counts) > 1
    assert counts == sorted(set(counts))


def is_loaded(client, version):
    return all(client.is_model_ready(model, str(version)) for model in (RANKER, ITEM2VEC))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("home with space")
    repository = ModelRepository(home / "model_repository")
    repository.activate_version(publish_stubs(repository))
    write_certificates(home, "gateway")
    ca, key, chain = (str(home / name) for name in ("ca.pem", "gateway.key", "gateway.pem"))
    metrics = f"127.0.0.1:{find_free_port()}"
    options = ["--tls-certificate", home / "server.pem", "--tls-key", home / "server.key"]
    options += ["--tls-client-ca", ca, "--metrics", metrics]
    # On a GPU, the stub's index out of range would fail every later call too.
    environment = {"CANSHIP_INFERENCE_DEVICE": "cpu"}
    with start_triton_process(home, *options, env=environment) as (process, address):
        with InferenceServerClient(address, False, True, ca, key, chain) as client:
            yield TritonServer(repository, client, address, ca, metrics)
        process.terminate()
        assert process.wait(60) == 0


def test_requests_are_batched_and_invalid_request_fails_alone(server):
    client = server.client

    def get_outcome(number):
        try:
            return (
                infer_items(
                    client, [ITEM_COUNT] if number % 10 == 0 else [number] * (1 + number % 2)
                )
                > 0
            )
        except InferenceServerException as error:
            return "out of bounds" in str(error) and "rejected"

    with ThreadPoolExecutor(16) as pool:
        assert Counter(pool.map(get_outcome, range(400))) == {True: 360, "rejected": 40}
    statistics = client.get_inference_statistics(ITEM2VEC, "1").model_stats[0]
    assert max(batch.batch_size for batch in statistics.batch_stats) > 1


def test_non_inference_apis_are_restricted(server):
    with pytest.raises(InferenceServerException, match="restricted"):
        server.client.get_log_settings()


def test_client_without_certificate_is_rejected(server):
    with (
        InferenceServerClient(
            server.address, ssl=True, root_certificates=server.ca
        ) as anonymous_client,
        pytest.raises(InferenceServerException, match="UNAVAILABLE"),
    ):
        anonymous_client.is_server_live(client_timeout=30)


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "ipv4:127.0.0.1"])
def test_resolved_replica_passes_certificate_verification(server, host):
    home = server.repository.path.parent
    settings = Settings(
        triton=server.address.replace("127.0.0.1", host),
        triton_timeout_seconds=60,
        triton_ca=server.ca,
        triton_client_certificate=home / "gateway.pem",
        triton_client_key=home / "gateway.key",
    )

    async def score_one_batch():
        pool = ReplicaPool(settings)
        try:
            [client] = [each for each in await pool.get_clients() if "ipv4" in each.target]
            return await client.score_batch(ITEM2VEC, 1, {"item": np.array([[7]], np.int32)})
        finally:
            await pool.close()

    assert asyncio.run(score_one_batch())[0].tolist() == [[7]]


def test_metrics_endpoint_reports_inference_count(server):
    connection = HTTPConnection(server.metrics)
    connection.request("GET", "/metrics")
    assert b'nv_inference_count{model="ranker"' in connection.getresponse().read()


def test_version_changes_do_not_reload_serving_version(server):
    repository, client = server.repository, server.client
    with generate_traffic(client, 1):
        # Simulate a publish in progress for longer than Triton's polling interval.
        with repository.acquire_lock():
            for model in (RANKER, ITEM2VEC):
                staged = repository._get_staging_directory(model)
                staged.mkdir(parents=True)
                (staged / "model.pt").write_bytes(b"half")
            time.sleep(1.5)
        repository.activate_version(publish_stubs(repository))
        wait_until(lambda: is_loaded(client, 2), seconds=180)
        assert infer_items(client, [1], version=2) == 5  # 3 backend warm-ups and 1 config warm-up.

        damaged = publish_stubs(repository)
        (repository.path / RANKER / str(damaged) / "model.pt").write_bytes(b"damaged")
        with pytest.raises(FailedPreconditionError):
            repository.activate_version(damaged)
        with generate_traffic(client, 2):
            assert repository.roll_back() == 1
            time.sleep(1.5)
        assert not is_loaded(client, damaged)


def test_damaged_outgoing_version_is_omitted_from_config(tmp_path):
    repository = ModelRepository(tmp_path)
    for _ in range(2):
        repository.activate_version(publish_stubs(repository))
    config = tmp_path / RANKER / "configs" / "live.pbtxt"
    assert "versions: [1, 2]" in config.read_text()
    (tmp_path / ITEM2VEC / "2" / "model.pt").write_bytes(b"damaged")
    repository.roll_back()
    assert "versions: [1]" in config.read_text()


def test_install_retries_after_failure_and_downloads_once_concurrently(tmp_path, monkeypatch):
    downloads = []

    def download_fake_wheel(directory):
        directory.mkdir()
        downloads.append(directory)
        if len(downloads) == 1:
            raise UnavailableError("no network")
        time.sleep(0.2)

    monkeypatch.setattr(install, "user_cache_path", lambda *_, **__: tmp_path)
    monkeypatch.setattr(install, "_download_wheel", download_fake_wheel)
    monkeypatch.setattr(install, "_add_pytorch_backend", lambda server: server.mkdir(parents=True))
    with pytest.raises(UnavailableError):
        install.ensure_triton_installed(print)
    with ThreadPoolExecutor(3) as pool:
        [server] = set(pool.map(install.ensure_triton_installed, [print] * 3))
    assert server.is_dir()
    assert len(downloads) == 2


def test_launch_requires_live_model(tmp_path):
    assert "canship train" in run_canship(tmp_path, "triton", status=1).stderr


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--listen", "0.0.0.0:8001"], "--tls-client-ca"),
        (["--listen", "8001"], "HOST:PORT"),
        (["--http", "0.0.0.0:8000"], "loopback"),
        (["--tls-key", __file__], "--tls-certificate"),
        (["--tls-key", __file__, "--tls-certificate", __file__], "PEM"),
    ],
)
def test_launch_rejects_unsafe_or_invalid_options(tmp_path, options, expected_message):
    assert expected_message in run_canship(tmp_path, "triton", *options, status=1).stderr


def test_launch_rejects_port_in_use(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        assert (
            "Cannot listen" in run_canship(tmp_path, "triton", "--listen", address, status=1).stderr
        )


@pytest.mark.parametrize("libc", [("", ""), ("glibc", "2.31")])
def test_unsupported_platform_error_suggests_container(tmp_path, monkeypatch, libc):
    monkeypatch.setattr(platform, "libc_ver", lambda: libc)
    with pytest.raises(
        FailedPreconditionError, match=r"docker run .* nvcr\.io/nvidia/tritonserver"
    ):
        check_platform(tmp_path)
