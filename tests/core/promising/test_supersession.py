import pytest

from canship.core.promising.planning_data import SubstituteRow
from canship.core.promising.supersession import resolve_final_successors

SUBSTITUTES = [
    ("A", SubstituteRow("D", "supersedes", 20)),
    ("A", SubstituteRow("B", "supersedes", None)),
    ("B", SubstituteRow("C", "supersedes", 10)),
    ("C", SubstituteRow("E", "alternative", None)),
]


@pytest.mark.parametrize(
    ("day", "expected"), [(9, {"A": "B"}), (10, {"A": "C", "B": "C"}), (20, {"A": "D", "B": "C"})]
)
def test_successor_chain_follows_latest_valid_rows(day, expected):
    assert resolve_final_successors(SUBSTITUTES, day) == expected
