import pytest
from typer.testing import CliRunner

from canship.cli.main import app
from canship.cli.reports.evaluation import format_comparison, render_comparison
from canship.core.errors import InvalidInputError
from canship.core.settings import Settings
from canship.trainer.evaluation.baselines import BASELINES
from canship.trainer.evaluation.leaderboard import Leaderboard, build_leaderboard
from tests.support.histories import build_kit_orders, ignore_progress
from tests.support.tables import put_tables


def test_leaderboard_prepares_data_once_and_sorts_rankers_by_ndcg(tmp_path, store):
    put_tables(store, orders=build_kit_orders())
    report = tmp_path / "report.html"
    arguments = ["evaluate", "--models", "dsc-ncf-ids, nemf,nemf", "--json", "--report", report]
    invocation = CliRunner().invoke(
        app, [*map(str, ["--home", tmp_path, *arguments])], env={"CANSHIP_MAX_EPOCHS": "1"}
    )
    leaderboard = Leaderboard.model_validate_json(invocation.stdout)
    assert invocation.stderr.count("Replaying cutoff 1 of") == 1
    assert [*leaderboard.scores] == [
        "nemf",
        "dsc-ncf-ids",
        *BASELINES,
    ] and leaderboard.model == "nemf"
    assert [*leaderboard.costs] == ["nemf", "dsc-ncf-ids"]
    assert all(min(cost.model_dump().values()) > 0 for cost in leaderboard.costs.values())
    assert report.read_text() == render_comparison(leaderboard)
    parameters = f"{leaderboard.costs['nemf'].parameters:,}"
    assert f"<td>{parameters}</td>" in report.read_text()
    assert parameters in format_comparison(leaderboard).splitlines()[-2].split()
    assert not (tmp_path / "model_repository").exists()


@pytest.mark.parametrize("models", ["dlrm,dlmr", "", "dlrm,"])
def test_leaderboard_rejects_unknown_model_before_reading_data(tmp_path, models):
    with pytest.raises(InvalidInputError, match=r"There is no model .* Choose from dsc-ncf, "):
        build_leaderboard(Settings(home=tmp_path), None, models, ignore_progress)
