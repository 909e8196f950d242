from datetime import UTC, datetime

import pytest

from canship.core.errors import InvalidInputError
from canship.core.settings import Settings, load_settings


def test_precedence_is_option_then_variable_then_file(tmp_path, monkeypatch):
    (tmp_path / "canship.toml").write_text("\ufeffworkers = 2\nmax_batch = 2\nmax_in_flight = 2")
    monkeypatch.setenv("CANSHIP_HOME", str(tmp_path))
    monkeypatch.setenv("CANSHIP_MAX_BATCH", "3")
    monkeypatch.setenv("CANSHIP_MAX_IN_FLIGHT", "3")
    settings = load_settings(max_in_flight=4, workers=None)
    assert (settings.workers, settings.max_batch, settings.max_in_flight) == (2, 3, 4)


@pytest.mark.parametrize(
    "now", ["2026-03-14T09:00:00+01:00", "2026-03-14T08:00Z", "2026-03-14 08:00"]
)
def test_fixed_clock_is_converted_to_utc(now):
    assert load_settings(now=now).clock() == datetime(2026, 3, 14, 8, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("wokers = 2", "wokers: unknown setting"),
        ("workers = 0", "workers: .* greater than or equal to 1"),
        ("now = '1773475200'", "now: .*such as"),
        ("workers: 2", "is not valid UTF-8 TOML"),
    ],
)
def test_invalid_setting_is_reported(tmp_path, text, message):
    (tmp_path / "canship.toml").write_text(text)
    with pytest.raises(InvalidInputError, match=message):
        load_settings(home=tmp_path)


def test_every_setting_has_description():
    assert [name for name, field in Settings.model_fields.items() if not field.description] == []
