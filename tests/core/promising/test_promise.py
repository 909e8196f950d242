from datetime import UTC, datetime, timedelta

import pytest

from canship.core.errors import FailedPreconditionError
from canship.core.promising.promise import Promise

NOW = datetime(2027, 3, 1, 8, tzinfo=UTC)
HELD = Promise.hold(NOW, 1, (), (), expires_at=NOW + timedelta(minutes=15))
PROMISES = {
    "held": HELD,
    "confirmed": HELD.confirm(NOW, 2, "SO1"),
    "released": HELD.release(NOW),
    "expired": HELD.expire(),
    "closed": HELD.close(NOW),
}


@pytest.mark.parametrize(
    ("transition", "arguments", "expected_changes"),
    [
        ("release", [NOW], {"held": "released", "confirmed": "released"}),
        ("expire", [], {"held": "expired"}),
        ("expire_if_due", [HELD.expires_at], {"held": "expired"}),
        ("expire_if_due", [NOW], {}),
        ("close", [NOW], {"held": "closed", "confirmed": "closed"}),
    ],
)
def test_transition_changes_only_source_states(transition, arguments, expected_changes):
    for state, promise in PROMISES.items():
        assert getattr(promise, transition)(*arguments).state == expected_changes.get(state, state)


@pytest.mark.parametrize("state", ["released", "expired", "closed"])
@pytest.mark.parametrize(
    ("transition", "arguments"),
    [("amend", [(), (), ""]), ("repromise", [(), (), ""]), ("confirm", [3, "SO2"])],
)
def test_ended_promise_rejects_transition(state, transition, arguments):
    with pytest.raises(FailedPreconditionError, match="Hold the order again"):
        getattr(PROMISES[state], transition)(NOW, *arguments)


def test_repeated_confirm_keeps_rank():
    confirmed, later = PROMISES["confirmed"], NOW + timedelta(days=1)
    assert confirmed.confirm(later, 3, "") is confirmed
    changed = confirmed.confirm(later, 3, "SO2")
    assert (changed.reference, changed.rank) == ("SO2", confirmed.rank)
