"""Proxy variables apply to remote gateways only."""

import subprocess
import sys

import grpc
import pytest

from canship.clients import Client
from canship.core.settings import Settings
from canship.v1.model_pb2 import ListVersionsRequest
from tests.support.certificates import write_certificates
from tests.support.compose import read_services
from tests.support.gateway import serve_with_endpoints
from tests.support.processes import run_canship
from tests.support.proxy import start_recording_proxy


@pytest.fixture(scope="module")
def endpoints(tmp_path_factory):
    with serve_with_endpoints(
        Settings(home=tmp_path_factory.mktemp("home"), http="127.0.0.1:0")
    ) as served:
        yield served


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "dns:///localhost", "ipv4:127.0.0.1"])
def test_client_bypasses_proxy_for_loopback(endpoints, host):
    target = f"{host}:{endpoints.grpc.rpartition(':')[2]}"
    with start_recording_proxy() as request_lines, Client(target, tls=False) as client:
        assert client.models.ListVersions(ListVersionsRequest()).live_version == 0
    assert request_lines == []


def test_client_uses_proxy_for_remote_gateway():
    with (
        start_recording_proxy() as request_lines,
        Client("gateway.invalid:1", retry=False) as client,
        pytest.raises(grpc.RpcError),
    ):
        client.models.ListVersions(ListVersionsRequest())
    assert request_lines[0].startswith("CONNECT gateway.invalid:1 ")


def test_cli_bypasses_proxy_for_loopback(endpoints, tmp_path):
    with start_recording_proxy() as request_lines:
        run_canship(tmp_path, "models", "list", "--server", endpoints.grpc)
    assert request_lines == []


def test_compose_health_check_bypasses_proxy(tmp_path):
    write_certificates(tmp_path)
    tls_files = {"tls_certificate": tmp_path / "server.pem", "tls_key": tmp_path / "server.key"}
    *_, script = read_services()["gateway"]["healthcheck"]["test"]
    with serve_with_endpoints(Settings(home=tmp_path, http="127.0.0.1:0", **tls_files)) as served:
        script = script.replace("https://127.0.0.1:8051", served.http)
        with start_recording_proxy() as request_lines:
            subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
    assert request_lines == []
