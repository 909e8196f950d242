"""The client examples, against a real gateway on the sample plant."""

import json
import shutil
import subprocess
import sys

from canship.clients import Client
from canship.v1 import promise_pb2
from tests.support.gateway import list_promises
from tests.support.manual import PAGES, ROOT, find_code_blocks
from tests.support.processes import report_missing_program
from tests.support.proxy import start_recording_proxy


def test_documented_python_examples_run(gateway):
    examples = find_code_blocks(PAGES["clients.md"], "python")
    code = "\n".join(examples).replace("127.0.0.1:50051", gateway)
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
    assert "SO-4711" in [
        promise.status.reference for promise in list_promises("CONFIRMED", gateway)
    ]


def test_node_example_confirms_order(gateway, tmp_path):
    if not (shutil.which("node") and shutil.which("npm")):
        report_missing_program("Node.js is not installed")
    shutil.copytree(ROOT / "protos", tmp_path / "protos")
    directory = tmp_path / "clients" / "node"
    shutil.copytree(ROOT / "clients/node", directory, ignore=shutil.ignore_patterns("node_modules"))
    subprocess.run(["npm", "ci", "--no-audit", "--prefer-offline"], cwd=directory, check=True)
    with start_recording_proxy():
        output = subprocess.check_output(
            ["node", "order.js", gateway, "C1002", "SO-NODE"], cwd=directory, timeout=120
        )
    order = json.loads(output)
    with Client(gateway) as client:
        stored = client.promises.Get(promise_pb2.GetRequest(promise_id=order["promise_id"]))
    assert stored.status.state == promise_pb2.PROMISE_STATE_CONFIRMED
    assert stored.status.reference == "SO-NODE"
    assert [line.unmet_quantity for line in stored.lines] == ["0"] * 3
