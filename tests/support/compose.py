"""deploy/compose.yaml, parsed."""

import yaml

from tests.support.manual import ROOT


def read_services():
    return yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]
