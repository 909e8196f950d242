import os
import subprocess
import sys

from tests.support.manual import ROOT


def test_benchmarks_unset_inherited_store_url():
    code = "import os, benchmarks.homes; print(os.environ.get('CANSHIP_STORE_URL'))"
    env = os.environ | {"CANSHIP_STORE_URL": "sqlite:///real.db"}
    assert subprocess.check_output([sys.executable, "-c", code], env=env, cwd=ROOT) == b"None\n"
