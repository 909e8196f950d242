"""Installs Triton into the user's cache directory, once."""

import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from canship.core.errors import FailedPreconditionError, UnavailableError

_RELEASE = "0.7.0"  # Of nvidia-pytriton, which contains Triton 2.51.
_MIN_GLIBC_VERSION = (2, 35)
_PYTHON_VERSION = sysconfig.get_python_version()
CONTAINER = "nvcr.io/nvidia/tritonserver:26.08-py3"

# Without a libtorch backend, Triton runs `platform: "pytorch_libtorch"` through this file.
_BACKEND_SOURCE = "from canship.server.triton.backend import TritonPythonModel\n"


def get_python_library() -> Path:
    """Return the shared library that Triton's Python processes link to."""
    return Path(sysconfig.get_config_var("LIBDIR"), f"libpython{_PYTHON_VERSION}.so.1.0")


def check_platform(repository: Path) -> None:
    libc, version = platform.libc_ver()
    if libc != "glibc" or tuple(map(int, version.split(".")[:2])) < _MIN_GLIBC_VERSION:
        requirement = "Linux with glibc {}.{} or newer".format(*_MIN_GLIBC_VERSION)
    elif not get_python_library().is_file():
        requirement = f"a Python with its shared library, {get_python_library()}"
    else:
        return
    raise FailedPreconditionError(
        f"Triton without a container needs {requirement}. `canship serve` runs without Triton. "
        "Or use NVIDIA's container:\n"
        f'  docker run --rm -p 127.0.0.1:8001:8001 -v "{repository}:/models:ro" {CONTAINER} '
        "tritonserver --model-repository=/models --model-control-mode=poll "
        "--repository-poll-secs=1 --model-config-name=live"
    )


def ensure_triton_installed(report_progress: Callable[[str], None]) -> Path:
    """Install atomically if needed, and return the directory that contains bin/ and backends/."""
    cache = user_cache_path("canship", ensure_exists=True)
    if shlex.quote(str(cache)) != str(cache):
        raise FailedPreconditionError(
            f"Triton cannot run from {cache}: it does not quote paths for the shell. "
            "Set XDG_CACHE_HOME to a path of plain letters and digits."
        )
    target = cache / f"pytriton-{_RELEASE}-python{_PYTHON_VERSION}"
    server_directory = Path("pytriton", "tritonserver")
    with FileLock(cache / "triton.lock"):
        if not target.is_dir():
            report_progress(f"Installing Triton into {target} (a 55 MB download, once).")
            staging = cache / "triton.partial"
            shutil.rmtree(staging, ignore_errors=True)
            _download_wheel(staging)
            _add_pytorch_backend(staging / server_directory)
            staging.rename(target)
    return target / server_directory


def _download_wheel(target_directory: Path) -> None:
    # Only the wheel's Python API needs its dependencies, which would force NumPy 1.
    command = [sys.executable, "-m", "pip", "install", f"nvidia-pytriton=={_RELEASE}", "--no-deps"]
    command += ["--only-binary=:all:", "--no-compile", "--quiet", f"--target={target_directory}"]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise UnavailableError(
            f"pip could not install Triton:\n{result.stderr.strip()}\n"
            "It needs pip in this environment (python -m ensurepip) and a package index."
        )


def _add_pytorch_backend(server_directory: Path) -> None:
    stubs, backends = server_directory / "python_backend_stubs", server_directory / "backends"
    shutil.copy(stubs / _PYTHON_VERSION / "triton_python_backend_stub", backends / "python")
    (backends / "pytorch").mkdir()
    (backends / "pytorch" / "model.py").write_text(_BACKEND_SOURCE)
