"""The work limit admits ordinary large orders."""

import pytest

from canship.core.errors import FailedPreconditionError
from canship.core.promising.ctp import trials
from tests.support.large_orders import build_plant, build_request_lines


@pytest.mark.parametrize(
    ("shape", "line_count", "part_count", "site_count"),
    [("stock", 40, 30, 50), ("purchases", 200, 30, 1)],
)
def test_large_order_is_answered(create_plant, shape, line_count, part_count, site_count):
    plant = create_plant(**build_plant(shape, line_count, part_count, site_count))
    lines = plant.check_order(*build_request_lines(line_count)).lines
    assert [line.unmet_quantity for line in lines] == ["0"] * line_count


def test_order_above_limit_is_refused(create_plant, monkeypatch):
    monkeypatch.setattr(trials, "MAX_STEPS", 100)
    with pytest.raises(FailedPreconditionError, match="100 steps"):
        create_plant(**build_plant("purchases", 5, 30)).check_order(*build_request_lines(5))
