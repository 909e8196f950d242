import json
import re

import numpy as np
import polars as pl
import pytest

from tests.support.commands import invoke_canship
from tests.support.gateway import RpcStubs, serve_in_thread
from tests.support.homes import NOW
from tests.support.processes import find_free_port, run_canship, wait_until


@pytest.fixture(scope="module")
def settings(new_trained_plant):
    return new_trained_plant()


@pytest.fixture(scope="module")
def address(settings):
    with serve_in_thread(settings) as address:
        yield address


@pytest.fixture
def run_command(settings, address):
    def invoke_with_server(*arguments, **options):
        return invoke_canship(
            settings.home, "--now", NOW, *arguments, "--server", address, **options
        )

    return invoke_with_server


def test_in_process_output_equals_gateway_output(settings, run_command):
    arguments = ("recommend", "C1001", "--k", 5, "--with", "SEL-101=2", "--json")
    in_process = json.loads(run_canship(settings.home, "--now", NOW, *arguments).stdout)
    assert in_process["items"] == json.loads(run_command(*arguments).stdout)["items"]
    assert (len(in_process["items"]), in_process["model_version"], in_process["fallbacks"]) == (
        5,
        1,
        [],
    )
    assert "SEL-101" not in [line["sku"] for line in in_process["items"]]


def test_all_option_matches_single_calls(run_command, address, tmp_path):
    run_command("recommend", "--all", "--new", "--k", 3, "--output", tmp_path / "all.csv")
    rows = pl.read_csv(tmp_path / "all.csv")
    assert rows.columns[:4] == ["customer_id", "rank", "sku", "score"]
    assert (rows.height, rows["customer_id"].n_unique()) == (600, 200)
    with RpcStubs(address) as api:
        single_reply = api.Recommend(customer_id="C1007", only_new=True, k=3)
        purchased_skus = {entry.sku for entry in api.ListPurchases(customer_id="C1007").purchases}
    csv_skus = rows.filter(customer_id="C1007")["sku"].to_list()
    assert csv_skus == [line.sku for line in single_reply.items]
    names = ("probability", "quantity_low", "quantity_high", "unit_price", "value")
    expected = [[float(getattr(line, name)) for name in names] for line in single_reply.items]
    np.testing.assert_allclose(rows.filter(customer_id="C1007").select(names), expected, 1e-3)
    assert purchased_skus and purchased_skus.isdisjoint(csv_skus)


def test_drafts_option_recommends_only_for_listed_customers(run_command, tmp_path):
    (tmp_path / "drafts.csv").write_text("Customer_ID;SKU\nC1002;SEL-101\n\nC1002;not yet known\n")
    rows = pl.read_csv(
        run_command("recommend", "--all", "--drafts", tmp_path / "drafts.csv").stdout.encode()
    )
    single = json.loads(run_command("recommend", "C1002", "--with", "SEL-101", "--json").stdout)
    assert rows["sku"].to_list() == [line["sku"] for line in single["items"]]


def test_similar_items_exclude_query_sku_and_sort_by_score(run_command):
    items = json.loads(run_command("similar", "SEL-101", "--json").stdout)["items"]
    scores = [item["score"] for item in items]
    assert len(items) == 10 and scores == sorted(scores, reverse=True)
    assert "SEL-101" not in [item["sku"] for item in items]


def test_models_list_reports_accepted_lines(run_command, address):
    with RpcStubs(address) as api:
        reply = api.Recommend(customer_id="C1003")
        first, second = ({"sku": line.sku, "quantity": line.quantity} for line in reply.items[:2])
        reference = {"customer_id": "C1003", "recommendation_id": reply.recommendation_id}
        api.Hold(lines=[first], **reference)
        api.RecordEvents(
            events=[{"sku": entry["sku"], "kind": "cart", **reference} for entry in (first, second)]
        )
        wait_until(lambda: api.ListVersions().versions[0].lines_offered >= 10)
    assert re.search(r"1 live +dsc-ncf .* 2 of \d+", run_command("models", "list").stdout)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["recommend"], "either one customer id or --all"),
        (["recommend", "C1001", "--output", "x.csv"], "require --all"),
        (["recommend", "C1001", "--by", "soon"], "requested_date"),
        (["recommend", "--all", "--drafts", "missing.csv"], "missing.csv"),
        (["similar", "nothing"], "'nothing' is in no order"),
        (["models", "activate", "7"], "no model version 7"),
    ],
)
def test_invalid_arguments_print_error(run_command, arguments, message):
    assert message in run_command(*arguments, status=1).stderr


def test_unreachable_gateway_error_includes_address(tmp_path):
    address = f"127.0.0.1:{find_free_port()}"
    assert address in run_canship(tmp_path, "models", "list", "--server", address, status=1).stderr


def test_demo_confirms_order_and_ignores_environment_settings(tmp_path):
    env = {"CANSHIP_STORE_URL": f"sqlite:///{tmp_path}/real.db", "CANSHIP_TEXT_ENCODER": "no/such"}
    assert "as order SO-DEMO-1" in run_canship(tmp_path / "demo", "demo", env=env).stdout
    assert [path.name for path in tmp_path.iterdir()] == ["demo"]
    assert "not empty" in invoke_canship(tmp_path / "demo", "demo", status=1).stderr
