"""Normalizes a site's time zone, cut-off time and working days. Invalid text gives None."""

import re
import zoneinfo
from functools import cache

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_TIME = re.compile(r"([0-9]{1,2}):([0-5][0-9])(?::[0-5][0-9])? ?([ap]m)?", re.IGNORECASE)


def normalize_timezone(text: str) -> str | None:
    return _load_timezones().get(text.lower())


def normalize_cutoff(text: str) -> str | None:
    """Return HH:MM. Seconds are truncated, which can only make the cut-off earlier."""
    if not (match := _TIME.fullmatch(text)):
        return None
    hour, meridiem = int(match[1]), (match[3] or "").lower()
    if hour > (12 if meridiem else 23):
        return None
    if meridiem:
        hour = hour % 12 + (12 if meridiem == "pm" else 0)
    return f"{hour:02}:{match[2]}"


def normalize_workdays(text: str) -> str | None:
    """Return names such as `Mon Tue Sat`. `text` is a list, or a range that may wrap: `Sun-Thu`."""
    days: set[int] = set()
    for span in re.findall(r"[^\s,;/|]+", re.sub(r"\s*(?:[-–]|\bto\b)\s*", "-", text.lower())):
        first, dash, last = span.partition("-")
        start, end = _parse_weekday(first), _parse_weekday(last if dash else first)
        if start is None or end is None:
            return None
        days.update((start + step) % 7 for step in range((end - start) % 7 + 1))
    return " ".join(_WEEKDAYS[day][:3].title() for day in sorted(days)) or None


def _parse_weekday(name: str) -> int | None:
    matches = [day for day, full_name in enumerate(_WEEKDAYS) if full_name.startswith(name)]
    return matches[0] if len(name) > 1 and matches else None


@cache
def _load_timezones() -> dict[str, str]:
    # Some systems list these two files as time zones.
    names = zoneinfo.available_timezones() - {"localtime", "Factory"}
    return {name.lower(): name for name in names}
