import subprocess
import sys
from pathlib import Path

from canship.core.settings import Settings
from tests.support.gateway import serve_with_endpoints
from tests.support.proxy import start_recording_proxy

DOCS = Path(__file__).parents[2] / "docs"


def test_erp_example_prints_documented_output_and_rejects_nonempty_store(tmp_path):
    with (
        serve_with_endpoints(Settings(home=tmp_path, http="127.0.0.1:0")) as endpoints,
        start_recording_proxy(),
    ):
        command = [sys.executable, DOCS / "examples" / "erp_cycle.py", endpoints.http]
        first, second = (subprocess.run(command, capture_output=True, text=True) for _ in range(2))
    assert first.returncode == 0, first.stderr
    assert f"```text\n{first.stdout}```" in (DOCS / "erp-integration.md").read_text()
    assert "Use an empty home" in second.stderr
