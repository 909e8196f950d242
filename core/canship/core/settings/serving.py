"""Settings of the gateway, and of the clients that call it."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, FilePath, SecretStr

DEFAULT_LISTEN = "127.0.0.1:50051"
DEFAULT_HTTP = "127.0.0.1:8051"

InferenceDevice = Literal["auto", "cpu", "cuda"]


class TlsSettings(BaseModel):
    tls_certificate: FilePath | None = Field(
        None, description="PEM certificate chain of the gateway. Enables TLS; requires `tls_key`."
    )
    tls_key: FilePath | None = Field(
        None, description="Unencrypted PEM private key of `tls_certificate`."
    )
    tls_client_ca: FilePath | None = Field(
        None, description="PEM CA bundle. If set, clients need a certificate signed by it."
    )


class TritonSettings(BaseModel):
    triton: str | None = Field(
        None, description="gRPC address of Triton. If unset, inference runs in-process."
    )
    triton_timeout_seconds: float = Field(
        1, gt=0, description="Timeout of a Triton call, after which inference runs in-process."
    )
    triton_ca: FilePath | None = Field(
        None, description="PEM CA bundle that verifies Triton's certificate. Enables TLS."
    )
    triton_client_certificate: FilePath | None = Field(
        None, description="PEM client certificate for mutual TLS with Triton."
    )
    triton_client_key: FilePath | None = Field(
        None, description="PEM private key of `triton_client_certificate`."
    )


class ServingSettings(TlsSettings, TritonSettings):
    listen: str = Field(DEFAULT_LISTEN, description="Listen address (HOST:PORT) of the gRPC API.")
    http: str | None = Field(
        None,
        description="Listen address of the HTTP API, the console and the metrics. If unset, "
        f"`{DEFAULT_HTTP}`, or a free loopback port when `listen` is not the default.",
    )
    behind_tls_proxy: bool = Field(
        False, description="A reverse proxy terminates TLS. Callers must still authenticate."
    )
    workers: int = Field(1, ge=1, le=256, description="Worker processes that share both ports.")
    max_in_flight: int = Field(
        512, ge=1, description="Maximum concurrent unary calls per worker. Excess calls are shed."
    )
    max_streams: int = Field(
        256,
        ge=1,
        description="Maximum open gRPC streams per worker. `Health/Watch` and `WatchPromises` "
        "each count separately.",
    )
    grpc_idle_timeout_seconds: float = Field(
        300, gt=0, description="Timeout for a gRPC call's next message, and for an upload slot."
    )
    max_idle_http_connections: int = Field(
        512, ge=1, description="Maximum idle or stalled HTTP connections per worker."
    )
    # Exceeds a load balancer's usual 60 seconds, so that it never reuses a closing connection.
    http_idle_timeout_seconds: float = Field(
        75, gt=0, description="Timeout after which an idle or stalled HTTP connection is closed."
    )
    event_retention_days: int = Field(
        30, ge=1, le=3650, description="Age at which a gateway deletes promise events."
    )
    webhook_timeout_seconds: float = Field(
        15, gt=0, description="Timeout of one webhook request, after which it is retried."
    )
    max_batch: int = Field(64, ge=1, le=256, description="Maximum requests per inference batch.")
    inference_device: InferenceDevice = Field(
        "auto", description="`cpu`, `cuda`, or `auto`: a GPU for the batches where it is faster."
    )
    surplus_weight: float = Field(
        0, ge=0, le=10, description="Weight of the score bonus for overstock and idle capacity."
    )


class ClientSettings(BaseModel):
    token: SecretStr | None = Field(None, description="Bearer token for commands with `--server`.")
    server_ca: Path | None = Field(
        None, description="PEM CA bundle that verifies the gateway at `--server`. Enables TLS."
    )
