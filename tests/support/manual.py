"""The manual's pages, and a terminal that runs their commands."""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

from canship.core.settings import load_settings
from tests.support.commands import invoke_cli
from tests.support.gateway import serve_with_endpoints
from tests.support.homes import NOW
from tests.support.processes import report_missing_program

ROOT = Path(__file__).parents[2]
PAGES = {
    path.name: path.read_text() for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
}
_GRPC, _HTTP = "127.0.0.1:50051", "http://127.0.0.1:8051"


def find_code_blocks(text, info_pattern):
    return re.findall(rf"^```{info_pattern}\n((?s:.*?))```", text, re.MULTILINE)


def split_commands(*scripts):
    lines = re.sub(r"(^|\s)#.*", "", "".join(scripts).replace("\\\n", "")).splitlines()
    return [command.strip() for line in lines for command in line.split(" && ") if command.strip()]


class Terminal(contextlib.ExitStack):
    """Starts a gateway on `canship serve` or at first use, on ephemeral ports."""

    def __init__(self, home, now=NOW):
        super().__init__()
        self.enter_context(contextlib.chdir(home))
        # The demo's test trains with the defaults.
        fast_training = {"CANSHIP_MAX_EPOCHS": "1", "CANSHIP_COLD_START": "main"}
        self.enter_context(
            mock.patch.dict(os.environ, fast_training, CANSHIP_NOW=now, no_proxy="127.0.0.1")
        )
        self.outputs = []
        self._substitutions = {"CUSTOMER": "C1001", "SKU": "SEL-101"}

    def run_command(self, command, may_fail=False):
        if command.startswith(("pip install", "make ")):  # These would run this test recursively.
            return ""
        assert not command.startswith(("docker", "canship triton")), "Mark its block not-run."
        if command == "canship serve" or _GRPC in command or _HTTP in command:
            self._start_gateway()
        for name, value in self._substitutions.items():
            command = re.sub(rf"\b{re.escape(name)}\b", value, command)
        if command == "canship serve":
            return ""
        is_plain = command.startswith("canship ") and not re.search(r" [|>] |\$", command)
        status, output = (_run_in_process if is_plain else _run_in_shell)(command)
        assert status == 0 or may_fail, f"{command}\n{output}"
        if promise := re.search(r"Promise (\w+) is held", output):
            self._substitutions["PROMISE_ID"] = promise[1]
        if preemption := re.search(r"--preemption (\w+)", output):
            self._substitutions["PREEMPTION_ID"] = preemption[1]
        if supply_order := re.search(r"\bPO-?\d+", output):
            self._substitutions["SUPPLY_ORDER"] = supply_order[0]
        self.outputs.append(output)
        return output

    def _start_gateway(self):
        if _GRPC not in self._substitutions:
            endpoints = self.enter_context(serve_with_endpoints(load_settings(http="127.0.0.1:0")))
            self._substitutions |= {_GRPC: endpoints.grpc, _HTTP: endpoints.http}


def _run_in_process(command):
    result = invoke_cli(shlex.split(command)[1:])
    return result.returncode, result.stdout + result.stderr


def _run_in_shell(command):
    program = command.split()[0]
    if program in ("curl", "grpcurl") and not shutil.which(program):
        report_missing_program(f"{program} is not installed")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        command, shell=True, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    return result.returncode, result.stdout + result.stderr * bool(result.returncode)
