"""The manual's backup and restore as written, and the files in deploy/."""

import json
import os
import re
import shutil
import subprocess
import tomllib

from canship.core.settings import Settings
from canship.server.triton.install import CONTAINER
from tests.support.compose import read_services
from tests.support.homes import NOW
from tests.support.manual import PAGES, ROOT, find_code_blocks
from tests.support.processes import run_canship

MANUAL = PAGES["deployment.md"]


def run_manual_script(heading, on_postgres, home, env):
    section = MANUAL.partition(f"\n## {heading}\n")[2]
    script = find_code_blocks(section, "sh.*")[on_postgres]
    subprocess.run(["sh", "-ec", script], cwd=home, env=os.environ | env, check=True)


def test_restored_backup_keeps_promises_and_accepts_holds(tmp_path, store_url, request):
    on_postgres = store_url.startswith("postgresql")
    env = {"CANSHIP_NOW": NOW} | ({"CANSHIP_STORE_URL": store_url} if on_postgres else {})
    (tmp_path / "model_repository").mkdir()
    (tmp_path / "stock.csv").write_text("sku,on_hand\nA,10\n")
    run_canship(tmp_path, "import", tmp_path / "stock.csv", env=env)

    def create_hold(home, request_id):
        options = ["--hold", "--request-id", request_id, "--json"]
        return json.loads(run_canship(home, "promise", "A=7", *options, env=env).stdout)

    first = create_hold(tmp_path, "first")
    run_manual_script("Backup", on_postgres, tmp_path, env)
    restored = tmp_path / "restored"
    shutil.copytree(tmp_path / "backup", restored / "backup")
    if on_postgres:
        env["CANSHIP_STORE_URL"] = request.getfixturevalue("postgres").create_database()
    run_manual_script("Restore", on_postgres, restored, env)
    assert create_hold(restored, "second")["lines"][0]["unmet_quantity"] == "4"
    assert create_hold(restored, "first") == first


def test_compose_volumes_cover_models_and_caches():
    mounts = {volume.split(":")[1] for volume in read_services()["gateway"]["volumes"]}
    assert mounts == {f"/home/canship/{name}" for name in ("model_repository", ".cache", "cache")}
    install_command = (ROOT / "deploy/Dockerfile").read_text().partition("install -d -o canship")[2]
    assert mounts <= set(install_command.partition("USER")[0].split())


def test_deployment_files_match_settings_and_versions():
    compose = (ROOT / "deploy/compose.yaml").read_text()
    variables = {name.lower() for name in re.findall(r"CANSHIP_(\w+):", compose)}
    assert variables and variables <= Settings.model_fields.keys()
    assert CONTAINER in compose and CONTAINER in MANUAL
    [torch] = re.findall(r"torch==\S+", (ROOT / "deploy/Dockerfile").read_text())
    assert torch in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
