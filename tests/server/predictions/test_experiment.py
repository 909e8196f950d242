from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from canship.cli.connection import open_connection
from canship.core.artifacts.repository import ModelRepository
from canship.core.errors import FailedPreconditionError, InvalidInputError
from canship.core.settings import Settings, load_settings
from canship.server.predictions.experiment import compare_groups
from canship.v1 import recommendation_pb2 as api
from canship.v1.model_pb2 import PruneVersionsRequest
from canship.v1.prediction_pb2 import ListOpportunitiesRequest
from tests.support.commands import invoke_canship
from tests.support.histories import START, build_orders
from tests.support.homes import publish_copy
from tests.support.sales import FIRST_DAY
from tests.support.tables import put_tables

CUSTOMERS = [f"C{number}" for number in range(1001, 1041)]
EXPERIMENT = {"control_share": 0.5, "control_start": START}
CONTROLS = set(filter(Settings(**EXPERIMENT).is_in_control_group, CUSTOMERS))


def recommend_to_all(connection):
    batch = api.BatchRecommendRequest(requests=[{"customer_id": id_, "k": 1} for id_ in CUSTOMERS])
    return {r.customer_id: r.recommendation for r in connection("BatchRecommend", batch).results}


def test_assignment_is_stable_and_grows_with_share():
    ids = list(map(str, range(5000)))
    tenth, fifth, redrawn = (
        set(filter(Settings(control_share=share, control_start=start).is_in_control_group, ids))
        for share, start in ((0.1, START), (0.2, START), (0.2, START + timedelta(1)))
    )
    assert tenth < fifth and len(fifth) == pytest.approx(1000, abs=90)
    assert len(fifth & redrawn) == pytest.approx(200, abs=50)


def test_share_requires_start(tmp_path):
    with pytest.raises(InvalidInputError, match=r"control_start.*first day"):
        load_settings(home=tmp_path, control_share=0.1)


def test_interval_covers_true_effect_and_adjustment_narrows_it():
    settings, rng = Settings(**EXPERIMENT), np.random.default_rng(0)
    ids = list(map(str, range(400)))
    lift = 5 * ~np.array([*map(settings.is_in_control_group, ids)])
    covered = []
    for _ in range(100):
        size = rng.lognormal(4, 0.5, 400)
        values = [*size, *(size + lift + rng.normal(0, 10, 400)), 1e6]
        days = [FIRST_DAY - 1] * 400 + [FIRST_DAY] * 401
        sales = pl.DataFrame({"customer_id": [*ids, *ids, "NEW"], "day": days, "value": values})
        live, control, difference = compare_groups(sales, settings, START, START)
        assert live.customer_count + control.customer_count == 400
        # What remains is the noise of 10, in two groups of about 200.
        assert difference.margin == pytest.approx(1.96, rel=0.15)
        assert difference.margin < min(live.revenue.margin, control.revenue.margin)
        covered.append(abs(difference.mean - 5) < difference.margin)
    assert 0.88 <= np.mean(covered) < 1


def test_control_group_gets_nothing_and_is_reported(tmp_path, store):
    lines = [(id_, "A", -3, 1) for id_ in CUSTOMERS]
    lines += [(id_, "A", 1, 1 if id_ in CONTROLS else 3) for id_ in CUSTOMERS]
    put_tables(store, orders=build_orders(lines), items="sku,price\nA,10")
    for day, expected in ((-1, set()), (2, CONTROLS)):
        now = str(START + timedelta(day))
        with open_connection(Settings(home=tmp_path, now=now, **EXPERIMENT), None) as connection:
            replies = recommend_to_all(connection)
            page = connection("ListOpportunities", ListOpportunitiesRequest(page_size=100))
        assert {id_ for id_, reply in replies.items() if not reply.items} == expected
        assert all(replies[id_].fallbacks == [api.FALLBACK_CONTROL_GROUP] for id_ in expected)
        assert {row.customer_id for row in page.opportunities} == set(CUSTOMERS) - expected
    (tmp_path / "canship.toml").write_text(f"control_share = 0.5\ncontrol_start = {START}")
    output = " ".join(invoke_canship(tmp_path, "--now", now, "models", "list").stdout.split())
    assert f"control: no recommendations {len(CONTROLS)} 10.00 10.00 to 10.00" in output
    assert "adjusted difference 20.00 20.00 to 20.00" in output
    output = invoke_canship(tmp_path, "--now", START - timedelta(1), "models", "list").stdout
    assert output.endswith(f"The experiment starts on {START}.\n")


def test_missing_control_version_is_refused(tmp_path):
    settings = Settings(home=tmp_path, control_version=7, **EXPERIMENT)
    with (
        pytest.raises(FailedPreconditionError, match="control_version: model version 7"),
        open_connection(settings, None) as connection,
    ):
        recommend_to_all(connection)


def test_control_version_answers_its_group_and_is_not_pruned(new_trained_plant):
    settings = new_trained_plant().model_copy(update=EXPERIMENT | {"control_version": 1})
    repository = ModelRepository(settings.model_repository)
    for _ in range(3):
        repository.activate_version(publish_copy(repository))
    with open_connection(settings, None) as connection:
        versions = {id_: reply.model_version for id_, reply in recommend_to_all(connection).items()}
        request = PruneVersionsRequest(request_id="prune", keep=1)
        assert connection("PruneVersions", request).pruned_versions == [2]
    assert versions == {id_: 1 if id_ in CONTROLS else 4 for id_ in CUSTOMERS}
