"""Triton's command line and environment."""

import os
import secrets
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from canship.core.artifacts.repository import LIVE_CONFIG, ModelRepository
from canship.core.errors import FailedPreconditionError, InvalidInputError
from canship.core.settings.serving import InferenceDevice, TlsSettings
from canship.server.addresses import (
    create_listening_socket,
    create_tls_context,
    is_loopback,
    split_address,
)
from canship.server.triton.install import (
    check_platform,
    ensure_triton_installed,
    get_python_library,
)


@dataclass(frozen=True)
class TritonEndpoints:
    grpc: str
    http: str | None = None
    metrics: str | None = None
    tls_certificate: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None


def exec_triton(
    repository: Path,
    endpoints: TritonEndpoints,
    device: InferenceDevice,
    report_progress: Callable[[str], None],
) -> NoReturn:
    """Replace this process with Triton, so that signals and supervisors reach it directly."""
    repository = repository.absolute()
    check_platform(repository)
    options = {
        "model-repository": repository.name,
        "model-control-mode": "poll",
        "repository-poll-secs": 1,
        "exit-timeout-secs": 15,
        "model-config-name": LIVE_CONFIG,
        "allow-gpu-metrics": False,
        **_build_tls_options(endpoints),
        **_build_address_options(endpoints),
    }
    model_repository = ModelRepository(repository)
    if (version := model_repository.get_live_version()) is None:
        raise FailedPreconditionError(f"{repository} has no live model. Run `canship train`.")
    model_repository.open_bundle(version).verify_checksums()
    model_repository.upgrade_triton_configs()
    server = ensure_triton_installed(report_progress)
    program = str(server / "bin" / "tritonserver")
    options["backend-directory"] = server / "backends"
    # Auto-completion starts a process per model and reload, and the configs are already complete.
    arguments = ["--disable-auto-complete-config"]
    arguments += [f"--{name}={value}" for name, value in options.items()]
    report_progress(f"Starting Triton with model version {version} on {endpoints.grpc}.")
    # Triton passes paths to a shell unquoted, so they must be relative to the home directory.
    os.chdir(repository.parent)
    os.execve(program, [program, *arguments], _build_environment(device))


def _build_address_options(endpoints: TritonEndpoints) -> dict[str, object]:
    if endpoints.http and not is_loopback(split_address(endpoints.http)[0]):
        raise InvalidInputError("Triton's HTTP API is unauthenticated. Keep --http on loopback.")
    # Inference needs none of these APIs, so they are restricted by a random, discarded key.
    restriction = f"shared-memory,model-repository,trace,logging:key={secrets.token_hex()}"
    options: dict[str, object] = {
        "grpc-restricted-protocol": restriction,
        "http-restricted-api": restriction,
    }
    for name in ("grpc", "http", "metrics"):
        address = getattr(endpoints, name)
        options[f"allow-{name}"] = address is not None
        if address is not None:
            host, port = split_address(address)
            if not port:
                raise InvalidInputError(f"{address}: Triton requires a nonzero port.")
            create_listening_socket(address).close()  # Triton would fail only after loading.
            options[f"{name}-address"] = address.rpartition(":")[0] if name == "grpc" else host
            options[f"{name}-port"] = port
    return options


def _build_tls_options(endpoints: TritonEndpoints) -> dict[str, object]:
    certificate, key, ca = endpoints.tls_certificate, endpoints.tls_key, endpoints.tls_client_ca
    if not (ca or is_loopback(split_address(endpoints.grpc)[0])):
        raise InvalidInputError(
            "On a non-loopback address, Triton requires mutual TLS. "
            "Set --tls-certificate, --tls-key and --tls-client-ca."
        )
    if not (certificate or key or ca):
        return {}
    if not (certificate and key):
        raise InvalidInputError("TLS requires both --tls-certificate and --tls-key.")
    # Triton would report an invalid file as a port in use.
    create_tls_context(TlsSettings(tls_certificate=certificate, tls_key=key, tls_client_ca=ca))
    options = {"grpc-use-ssl": True, "grpc-server-cert": certificate, "grpc-server-key": key}
    return options | ({"grpc-use-ssl-mutual": True, "grpc-root-cert": ca} if ca else {})


def _build_environment(device: InferenceDevice) -> dict[str, str]:
    """Triton's Python processes locate this environment by PATH, and ignore PYTHONPATH."""
    environment = {"OMP_NUM_THREADS": "1", **os.environ, "CANSHIP_INFERENCE_DEVICE": device}
    prefixes = {
        "PATH": sysconfig.get_path("scripts"),
        "LD_LIBRARY_PATH": str(get_python_library().parent),
    }
    for name, directory in prefixes.items():
        environment[name] = os.pathsep.join(filter(None, [directory, environment.get(name)]))
    return environment
