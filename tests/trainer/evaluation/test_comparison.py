import json

import pytest
from typer.testing import CliRunner

from canship.cli.main import app
from canship.cli.reports.evaluation import format_comparison, render_comparison
from canship.core.errors import InvalidInputError
from canship.core.settings import Settings
from canship.trainer.data.tasks import TASKS
from canship.trainer.evaluation.baselines import BASELINES
from canship.trainer.evaluation.comparison import BaselineComparison, compare_model_with_baselines
from tests.support.histories import (
    START,
    build_kit_orders,
    ignore_progress,
)
from tests.support.tables import put_tables


def test_evaluation_rejects_cutoff_outside_order_history(tmp_path, store):
    put_tables(store, orders=build_kit_orders())
    with pytest.raises(InvalidInputError, match="run from 2025-01-06 to 2025-02-14"):
        compare_model_with_baselines(Settings(home=tmp_path), START, ignore_progress)


def test_evaluate_prints_json_writes_a_report_and_publishes_nothing(tmp_path, store):
    put_tables(store, orders=build_kit_orders())
    report = tmp_path / "report.html"
    arguments = ["--home", str(tmp_path), "evaluate", "--json", "--report", str(report)]
    invocation = CliRunner().invoke(app, arguments, env={"CANSHIP_MAX_EPOCHS": "1"})
    result = BaselineComparison.model_validate(json.loads(invocation.stdout))
    assert list(result.scores) == ["dsc-ncf", *BASELINES] and tuple(result.customers) == TASKS
    model_score = result.scores["dsc-ncf"]["new"]
    assert (
        result.scores["gp-topfreq"]["new"].ndcg
        < model_score.ndcg_low
        <= model_score.ndcg
        <= model_score.ndcg_high
    )
    page = report.read_text()
    assert page == render_comparison(result) and page.count("<svg") == 5 and "http" not in page
    assert f"{model_score.ndcg:.3f}" in format_comparison(result)
    predictions = result.predictions
    # Each customer orders weekly, always in the same quantity, and four of six SKUs.
    assert predictions.timing.days < 14 and predictions.timing.cases <= 80
    assert 0 < predictions.demand.scores["canship"].wape < 1
    assert predictions.lines["canship"].auc > 0.7
    assert predictions.lines["canship"].calibration_error < 0.15
    assert [score.exact for score in predictions.quantities.scores.values()] == [1, 1]
    assert "same as last time" in page and "28-day average" in format_comparison(result)
    assert not (tmp_path / "model_repository").exists()
