import ssl
from pathlib import Path

import grpc
import httpx
import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from canship.core.errors import InvalidInputError
from canship.core.roles import Role
from canship.core.settings import Settings
from canship.core.store import Store, credentials
from canship.server.transport.http_app import create_http_app
from canship.server.transport.methods import METHODS
from canship.v1 import __path__ as api_directories
from tests.support.certificates import write_certificates
from tests.support.gateway import RpcStubs, get_status_code, serve_in_thread, serve_with_endpoints
from tests.support.processes import run_canship, wait_until

# Listed explicitly, so that a new RPC fails these tests until its roles are declared.
READ = """Recommend BatchRecommend ListSimilarItems Check Get List GetAvailability
    ListWorkCenterLoad ListPlannedOrders ListVersions ListCustomers ListItems ListPurchases
    GetOverview GetItemMap WatchPromises GetDeliveryPerformance ListOpportunities
    ListForecasts ListShortages"""
EVENTS = "RecordEvents StreamEvents"
ALLOWED = {
    Role.READ: READ,
    Role.PROMISE: f"{READ} {EVENTS} Hold Amend Confirm Release Repromise SimulateChanges",
    Role.INGEST: f"{EVENTS} RecordOrders StreamOrders PutMasterData PutSnapshot StreamSnapshot "
    "PostMovement",
}
ADMIN_ONLY = "ActivateVersion RollBack PruneVersions PutWebhook ListWebhooks DeleteWebhook"


def grant_role(settings, name, role, token):
    with Store(settings) as store, store.begin_write() as transaction:
        credentials.grant_access(transaction, name, [role], token)


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """Each role's token is its name."""
    settings = Settings(home=tmp_path_factory.mktemp("home"))
    for role in Role:
        grant_role(settings, role, role, role)
    with serve_with_endpoints(settings) as endpoints:
        yield endpoints


def test_every_rpc_is_served_with_declared_roles():
    protos = "".join(path.read_text() for path in Path(api_directories[0]).glob("*.proto"))
    assert protos.count("\n  rpc ") == len(METHODS)
    assert set(METHODS) == set(" ".join([*ALLOWED.values(), ADMIN_ONLY]).split())


@pytest.mark.parametrize("token", [None, "wrong", *Role])
def test_every_rpc_rejects_missing_token_and_wrong_role(secured, token):
    headers = {"authorization": f"Bearer {token}"} if token else {}
    with (
        RpcStubs(secured.grpc, token) as api,
        httpx.Client(headers=headers, trust_env=False) as http,
    ):
        for name, method in METHODS.items():
            status = get_status_code(getattr(api, name))
            code = (
                None
                if method.is_streaming or method.has_reply_stream
                else http.post(secured.http + method.path, json={}).status_code
            )
            if token not in list(Role):
                assert status == StatusCode.UNAUTHENTICATED and code in (401, None), name
            elif token == Role.ADMIN or name in ALLOWED[token].split():
                auth_errors = (StatusCode.UNAUTHENTICATED, StatusCode.PERMISSION_DENIED)
                assert status not in (*auth_errors, StatusCode.INTERNAL), name
                assert code not in (401, 403, 500), name
            else:
                assert status == StatusCode.PERMISSION_DENIED and code in (403, None), name


def test_non_rpc_routes_are_protected_or_public(secured):
    calls = {method.path for method in METHODS.values()}
    assert {route.path for route in create_http_app(None, None, None, None).routes} - calls == {
        "/metrics",
        "/ready",
        "/",
        "/console",
    }

    def get_http_status(path, token="none"):
        headers = {"authorization": f"Bearer {token}"}
        return httpx.get(secured.http + path, headers=headers, trust_env=False).status_code

    assert [get_http_status("/metrics", token) for token in ("none", "ingest", "read")] == [
        401,
        403,
        200,
    ]
    assert get_http_status("/ready") == 200
    with grpc.insecure_channel(secured.grpc) as channel:
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        assert health.status == health.SERVING
        reflection = ProtoReflectionDescriptorDatabase(channel)
        assert get_status_code(reflection.get_services) == StatusCode.UNAUTHENTICATED


def test_first_grant_enables_authentication_permanently(tmp_path):
    with serve_in_thread(Settings(home=tmp_path)) as address, RpcStubs(address) as anonymous:
        assert get_status_code(anonymous.ListVersions) == StatusCode.OK
        token = run_canship(tmp_path, "access", "grant", "erp", "--role", "read").stdout.strip()
        wait_until(lambda: get_status_code(anonymous.ListVersions) == StatusCode.UNAUTHENTICATED)
        run_canship(tmp_path, "models", "list", "--server", address, env={"CANSHIP_TOKEN": token})
        assert not any(token.encode() in path.read_bytes() for path in tmp_path.glob("canship.db*"))
        run_canship(tmp_path, "access", "revoke", "erp")
        with RpcStubs(address, token) as api:
            wait_until(lambda: get_status_code(api.ListVersions) == StatusCode.UNAUTHENTICATED)
    assert_startup_fails(Settings(home=tmp_path), "no active credential")


def assert_startup_fails(settings, message):
    with pytest.raises(InvalidInputError, match=message), serve_in_thread(settings):
        pass


def test_non_loopback_address_requires_tls_and_credential(tmp_path):
    assert_startup_fails(Settings(home=tmp_path, http="0.0.0.0:0"), "requires TLS")
    assert_startup_fails(Settings(home=tmp_path, behind_tls_proxy=True), "no active credential")
    write_certificates(tmp_path, "other")
    tls = {"home": tmp_path, "tls_certificate": tmp_path / "server.pem"}
    assert_startup_fails(Settings(**tls), "both tls_certificate and tls_key")
    assert_startup_fails(Settings(**tls, tls_key=tmp_path / "other.key"), "unencrypted key")
    assert_startup_fails(
        Settings(**tls, tls_key=tmp_path / "server.key", http="0.0.0.0:0"), "credential"
    )


def test_client_certificate_grants_roles(tmp_path):
    write_certificates(tmp_path, "erp", "unknown")
    settings = Settings(
        home=tmp_path,
        tls_certificate=tmp_path / "server.pem",
        tls_key=tmp_path / "server.key",
        tls_client_ca=tmp_path / "ca.pem",
    )
    grant_role(settings, "erp", Role.READ, None)
    grant_role(settings, "web", Role.READ, "token")

    def get_statuses(*files):
        pems = [(tmp_path / name).read_bytes() for name in ("ca.pem", *files)]
        with RpcStubs(endpoints.grpc, credentials=grpc.ssl_channel_credentials(*pems)) as api:
            return {get_status_code(api.ListVersions).name, get_status_code(api.RollBack).name}

    with serve_with_endpoints(settings) as endpoints:
        assert get_statuses("erp.key", "erp.pem") == {"OK", "PERMISSION_DENIED"}
        assert get_statuses("unknown.key", "unknown.pem") == {"UNAUTHENTICATED"}
        assert get_statuses() == {"UNAVAILABLE"}
        tls = ssl.create_default_context(cafile=tmp_path / "ca.pem")
        options = {"headers": {"authorization": "Bearer token"}, "verify": tls, "trust_env": False}
        with pytest.raises(httpx.TransportError):
            httpx.get(f"{endpoints.http}/metrics", **options)
        tls.load_cert_chain(tmp_path / "erp.pem", tmp_path / "erp.key")
        assert httpx.get(f"{endpoints.http}/metrics", **options).status_code == 200
