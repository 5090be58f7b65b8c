"""What `--since` and `--until` mean."""

from datetime import UTC, datetime, timedelta

import pytest

from cormel_import import CormelError, Progress
from cormel_import.fetching.window import resolve_window
from cormel_import.formats.text.timestamps import as_datetime, as_timestamp

NOW = as_timestamp(datetime(2026, 3, 10, 10, 0, tzinfo=UTC))


def resolved(since, until, progress=None):
    window = resolve_window(since, until, NOW, progress or Progress())
    return " to ".join(f"{as_datetime(time):%d %H:%M}" for time in (window.start, window.end))


@pytest.mark.parametrize(
    ("since", "until", "expected"),
    [
        ("15min", None, "10 09:45 to 10 10:00"),
        ("15 Minutes ago", "now", "10 09:45 to 10 10:00"),
        ("now-2h", "-1h", "10 08:00 to 10 09:00"),
        ("1d", "30m", "09 10:00 to 10 09:30"),
        (timedelta(minutes=5), None, "10 09:55 to 10 10:00"),
        ("9:30", "09:40", "10 09:30 to 10 09:40"),
        ("10:30+02:00", "10:40+02:00", "10 08:30 to 10 08:40"),
        ("09:55", "10:05", "10 09:55 to 10 10:00"),
        ("23:50", "00:10", "09 23:50 to 10 00:10"),
        ("2026-03-01 09:30 UTC", "09:40", "01 09:30 to 01 09:40"),
        ("09:30", "2026-03-01T09:40Z", "01 09:30 to 01 09:40"),
        (datetime(2026, 3, 2, 1, 0), "2026-03-03", "02 01:00 to 03 00:00"),
    ],
)
def test_a_window_is_given_by_times_or_durations(since, until, expected):
    assert resolved(since, until) == expected


def test_a_time_that_is_still_to_come_is_yesterdays_and_the_user_is_told():
    progress = Progress()
    assert resolved("11:30", "11:40", progress) == "09 11:30 to 09 11:40"
    assert "means 2026-03-09 11:30:00 UTC" in progress.notices[0]


@pytest.mark.parametrize(
    ("since", "until", "message"),
    [
        ("09:40", "09:30", "which is not before --until"),
        ("5min", "15min", "which is not before --until"),
        ("2030-01-01", None, "which is not before now"),
        ("15", None, "or a duration back from now"),
        ("01/02/2026", None, "--since needs a time"),
        ("now-1M", None, "could mean months or minutes"),
        ("1h", "soon", "--until needs a time"),
        ("99999999d", "09:30", "between the years"),
    ],
)
def test_a_window_that_is_empty_or_unclear_is_refused(since, until, message):
    with pytest.raises(CormelError, match=message):
        resolved(since, until)


def test_a_window_ends_now_at_the_latest():
    progress = Progress()
    assert resolved("5min", "2030-01-01", progress) == "10 09:55 to 10 10:00"
    assert progress.notices == ["--until is still to come, so the window ends now."]


def test_times_of_day_in_different_zones_are_pointed_out():
    progress = Progress()
    assert resolved("09:30+02:00", "09:40", progress) == "10 07:30 to 10 09:40"
    assert "different zones" in progress.notices[0]
