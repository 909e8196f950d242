"""The cold-start protocol, and `canship evaluate --cold`."""

import pytest
from typer.testing import CliRunner

from canship.cli.main import app
from canship.cli.reports.evaluation import format_cold_start_comparison
from canship.core.errors import FailedPreconditionError
from canship.core.features.encoding import RankerQuery
from canship.core.settings import Settings
from canship.trainer.cold_start.methods import METHODS
from canship.trainer.evaluation import cold_start_baselines
from canship.trainer.evaluation.cold_start_baselines import build_baselines
from canship.trainer.evaluation.cold_start_comparison import (
    ColdStartComparison,
    compare_cold_start_methods,
)
from canship.trainer.evaluation.cold_start_split import ColdStartSplit, is_held_out
from tests.support.histories import build_kit_orders, build_training_data, ignore_progress
from tests.support.tables import parse_frame, put_tables

REPEAT_CUSTOMER, ONE_TIME_CUSTOMER, *_ = filter(is_held_out, (f"C{number}" for number in range(30)))
ORDERS = f"""order_id,customer_id,sku,quantity,ordered_at
4,{REPEAT_CUSTOMER},F,1,2025-03-01T09:00:00
2,{REPEAT_CUSTOMER},A,1,2025-01-01T15:00:00
1,{REPEAT_CUSTOMER},C,1,2025-01-01T09:00:00
1,{REPEAT_CUSTOMER},B,1,2025-01-01T09:00:00
2,{REPEAT_CUSTOMER},D,1,2025-01-01T15:00:00
3,{REPEAT_CUSTOMER},E,1,2025-02-01T09:00:00
5,{ONE_TIME_CUSTOMER},A,1,2025-01-01T09:00:00
6,training,A,1,2025-01-01T09:00:00
6,training,B,1,2025-01-01T09:00:00
7,,A,1,2025-01-01T09:00:00
8,,C,1,2025-09-01T09:00:00"""
EVENTS = f"""customer_id,sku,kind,occurred_at
{REPEAT_CUSTOMER},G,view,2025-01-01T08:59:00
{REPEAT_CUSTOMER},E,view,2025-01-01T09:01:00
training,G,view,2025-01-01T09:01:00"""


@pytest.fixture(scope="module")
def split():
    data = build_training_data(orders=ORDERS, events=EVENTS)
    return ColdStartSplit(data, parse_frame("orders", ORDERS), parse_frame("events", EVENTS))


def test_split_removes_held_out_customers_and_labels_their_second_order(split):
    interactions = split.training_data.interactions
    assert {*interactions.purchases["customer_id"], *interactions.events["customer_id"]} == {
        "training",
        None,
    }
    assert split.known_skus == set("ABCG")
    assert [(case.query, case.labels) for case in split.cases] == [
        (RankerQuery(REPEAT_CUSTOMER), ["E"])
    ]


@pytest.mark.parametrize(("size", "lines"), [(1, "C"), (3, "CBA"), (5, "CBAD")])
def test_support_contains_first_lines_and_earlier_events(split, size, lines):
    support = split.select_support(size)
    assert "".join(support.purchases["sku"]) == lines and support.events["sku"].to_list() == ["G"]


def test_baselines_use_support_events(split):
    ranked = {
        name: "".join(method(split.select_support(1), [RankerQuery(REPEAT_CUSTOMER)])[0])
        for name, method in build_baselines(split).items()
    }
    assert ranked == {
        "own-then-popular": "CGAB",
        "own-then-recent": "CGAB",
        "own-then-seasonal": "CGAB",
        "ease": "AB",
        "own-then-ease": "CGAB",
    }


def test_ease_baseline_selects_penalty_with_highest_ndcg(split, monkeypatch):
    rankings = {200: ["A", "B"], 2_000: ["A", "E"], 20_000: ["E", "A"], 200_000: ["B"]}
    monkeypatch.setattr(
        cold_start_baselines, "_fit_ease", lambda _, penalty: lambda *_: [rankings[penalty]]
    )
    monkeypatch.setattr(split, "known_skus", set("ABE"))
    assert build_baselines(split)["ease"](
        split.select_support(1), [RankerQuery(REPEAT_CUSTOMER)]
    ) == [["E", "A"]]


def test_cold_start_evaluation_fails_without_test_customers(tmp_path, store):
    put_tables(
        store,
        orders=f"order_id,customer_id,sku,quantity,ordered_at\n1,{ONE_TIME_CUSTOMER},A,1,2025-01-01",
    )
    with pytest.raises(FailedPreconditionError, match="none of those has ordered on two days"):
        compare_cold_start_methods(Settings(home=tmp_path), ignore_progress)


def test_evaluate_cold_compares_every_method_and_publishes_nothing(tmp_path, store):
    put_tables(store, orders=build_kit_orders())
    arguments = ["--home", str(tmp_path), "evaluate", "--cold", "--json"]
    assert CliRunner().invoke(app, [*arguments, "--cutoff", "2025-02-01"]).exit_code == 2
    invocation = CliRunner().invoke(app, arguments, env={"CANSHIP_MAX_EPOCHS": "1"})
    result = ColdStartComparison.model_validate_json(invocation.stdout)
    assert result.serves == "main"  # Too few customers for model selection.
    assert {"main", "ease", *(f"{name}, unadapted" for name in METHODS)} < set(result.scores)
    for name in METHODS:
        assert list(result.scores[name]) == [1, 3, 5]
        model_score = result.scores[name][1]
        assert (
            0 < model_score.gain_low < model_score.gain_high
            and model_score.ndcg_low < model_score.ndcg < model_score.ndcg_high
        )
        assert (
            f"{model_score.ndcg_low:.3f} to {model_score.ndcg_high:.3f}"
            in format_cold_start_comparison(result)
        )
    assert not (tmp_path / "model_repository").exists()
