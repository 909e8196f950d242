import os

import pytest

from tests.support.commands import invoke_canship
from tests.support.processes import run_canship


@pytest.mark.parametrize("command", ["recommend C1", "export orders", "access list", "promise A=1"])
def test_missing_home_is_reported_and_not_created(tmp_path, command):
    assert "does not exist" in invoke_canship(tmp_path / "hoem", *command.split(), status=1).stderr
    assert not any(tmp_path.iterdir())


def test_first_grant_creates_home(tmp_path):
    assert invoke_canship(tmp_path / "new", "access", "grant", "erp", "--role", "read").stdout


def test_non_utf8_argument_is_rejected(tmp_path):
    result = run_canship(tmp_path, "recommend", os.fsdecode(b"M\xfcller"), status=1)
    assert "is not UTF-8" in result.stderr


def test_grant_rejects_empty_certificate_name(tmp_path):
    result = invoke_canship(
        tmp_path, "access", "grant", "", "--role", "admin", "--certificate", status=1
    )
    assert "is not a name" in result.stderr
