"""Turn `--since` and `--until` into the time window of a fetch."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from datetime import time as time_of_day

from cormel_import.choices import TimeOrDuration
from cormel_import.errors import CormelError
from cormel_import.formats.text.timestamps import (
    DAY,
    MAX_TIMESTAMP,
    MILLISECOND,
    MIN_TIMESTAMP,
    SECOND,
    as_datetime,
    as_timestamp,
    format_time_range,
    format_timestamp,
    parse_duration_option,
    parse_time_option,
)
from cormel_import.progress import Progress

# The duration in `15min`, `15 min ago` or Kibana's `now-15m`.
_DURATION_AGO = re.compile(r"(?:now)?\s*-?\s*(?P<duration>.*?)(?:\s+ago)?", re.DOTALL)


@dataclass(frozen=True)
class TimeWindow:
    """Holds the times from `start` up to, but without, `end`."""

    start: int
    end: int

    def __contains__(self, timestamp: int) -> bool:
        return self.start <= timestamp < self.end

    def __str__(self) -> str:
        return format_time_range(self.start, self.end)

    @property
    def width(self) -> int:
        """Return the window's length."""
        return self.end - self.start

    def share_before(self, timestamp: int) -> float:
        """Return how much of the window lies before a time, from 0 to 1."""
        return min(max((timestamp - self.start) / self.width, 0), 1)

    def widened_to(self, unit: int) -> "TimeWindow":
        """Return the smallest window of whole units that contains this one."""
        return TimeWindow(self.start - self.start % unit, round_up(self.end, unit))


def round_up(timestamp: int, unit: int) -> int:
    """Return the first multiple of a unit that is not before a time."""
    return timestamp + -timestamp % unit


def current_time() -> int:
    """Return the timestamp of this moment, in whole milliseconds."""
    return int(time.time() * 1000) * MILLISECOND


def resolve_window(
    since: TimeOrDuration, until: TimeOrDuration | None, now: int, progress: Progress
) -> TimeWindow:
    """Return the window that the options mean at the time `now`.

    A time of day in `since` is its last occurrence before now, or before the date of `until`. A
    time of day in `until` is its occurrence nearest to the start, so a window can pass midnight.
    No window goes past now, since a fetch could not be complete for the future.
    """
    start = _parse_bound(since, "--since", now)
    end = now if until is None else _parse_bound(until, "--until", now)
    if (
        isinstance(start, time_of_day)
        and isinstance(end, time_of_day)
        and start.tzinfo != end.tzinfo
    ):
        progress.notify("--since and --until are in different zones. No zone means UTC.")
    if isinstance(start, time_of_day):
        typed_start = start
        start = _last_occurrence(start, end if isinstance(end, int) else now)
        if isinstance(end, time_of_day) or until is None:
            _notify_if_yesterday(typed_start, start, now, progress)
    if isinstance(end, time_of_day):
        end = _end_near(end, start)
    for flag, bound in (("--since", start), ("--until", end)):
        if not MIN_TIMESTAMP <= bound <= MAX_TIMESTAMP:
            raise CormelError(f"{flag} must lie between the years 1970 and 9000.")
    if end > now:
        progress.notify("--until is still to come, so the window ends now.")
        end = now
    if start >= end:
        end_name = "now" if end == now else "--until"
        raise CormelError(
            f"--since is {format_timestamp(start)}, which is not before {end_name} "
            f"({format_timestamp(end)}). A time without a zone is in UTC."
        )
    return TimeWindow(start, end)


def _parse_bound(value: TimeOrDuration, flag: str, now: int) -> int | time_of_day:
    """Return the timestamp that an option names, or its time of day if it has no date."""
    if isinstance(value, timedelta):
        return now - round(abs(value.total_seconds()) * SECOND)
    text = str(value).strip().lower()
    if re.search(r"\d\s*M\b", str(value)):
        raise CormelError(f"{flag} {value} could mean months or minutes. Write it with d or min.")
    if text == "now":
        return now
    with suppress(CormelError, OverflowError):
        duration = _DURATION_AGO.fullmatch(text)
        assert duration
        return now - round(parse_duration_option(duration["duration"], flag) * SECOND)
    try:
        parsed = parse_time_option(text, flag)
    except CormelError:
        raise CormelError(
            f"{flag} needs a time, as 09:35 or 2017-08-29T09:35:20+02:00, or a duration back from "
            f"now, as 15min, not {value!r:.60}."
        ) from None
    return as_timestamp(parsed) if isinstance(parsed, datetime) else parsed


def _same_day(when: time_of_day, timestamp: int) -> int:
    """Return the timestamp of a time of day, on the date that `timestamp` has in its zone."""
    timestamp = min(max(timestamp, MIN_TIMESTAMP), MAX_TIMESTAMP)
    day = as_datetime(timestamp).astimezone(when.tzinfo).date()
    return as_timestamp(datetime.combine(day, when))


def _last_occurrence(when: time_of_day, before: int) -> int:
    timestamp = _same_day(when, before)
    return timestamp if timestamp < before else timestamp - DAY


def _end_near(when: time_of_day, start: int) -> int:
    """Return the time on the start's day, or on the next if the window passes midnight.

    A time shortly before the start stays there, since the two options were probably swapped.
    """
    timestamp = _same_day(when, start)
    return timestamp + DAY if start - timestamp > DAY // 2 else timestamp


def _notify_if_yesterday(when: time_of_day, start: int, now: int, progress: Progress) -> None:
    """Say so if a time of day was taken as yesterday's, which a user east of UTC may not expect."""
    if start != _same_day(when, now):
        progress.notify(
            f"--since is still to come today, so it means {format_timestamp(start)}. "
            "For another zone, write it as 09:30+02:00."
        )
