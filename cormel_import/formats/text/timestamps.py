"""Parse the times and durations that users type in options, and format them for display.

A timestamp is a number of microseconds since 1970, and is displayed in UTC.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta

from cormel_import.errors import CormelError

MILLISECOND = 1_000
SECOND = 1_000 * MILLISECOND
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

# No timestamp outside this range can be displayed as a date.
MIN_TIMESTAMP = 0
MAX_TIMESTAMP = 253_000_000_000_000_000

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_SECONDS_BY_UNIT = {
    "us": 1e-6,
    "µs": 1e-6,
    "ms": 1e-3,
    "s": 1,
    "sec": 1,
    "m": 60,
    "min": 60,
    "h": 3600,
    "d": 86_400,
    "second": 1,
    "minute": 60,
    "hour": 3600,
    "day": 86_400,
}


def parse_duration_option(text: str, option: str) -> float:
    """Return a duration such as `250ms` in seconds. An error names `option`."""
    match = re.fullmatch(r"\s*(?P<amount>\d*\.?\d+)\s*(?P<unit>\w+)\s*", text.lower())
    # A unit that is a word may be in the plural.
    unit = re.sub(r"(?<=\w{3})s$", "", match["unit"]) if match else ""
    if not match or unit not in _SECONDS_BY_UNIT:
        raise CormelError(f"{option} needs a duration with its unit, as 2s or 250ms, not {text!r}.")
    return round(float(match["amount"]) * _SECONDS_BY_UNIT[unit], 9)


def parse_time_option(text: str, option: str) -> datetime | time:
    """Parse an ISO 8601 date and time, or a time of day. Without a zone, it is in UTC."""
    iso_text = re.sub(r"\s*UTC$", "Z", text.strip().upper())
    parsed: datetime | time
    with suppress(ValueError):
        if re.match(r"\d\d?:", iso_text):
            with_two_digit_hour = re.sub(r"^\d:", r"0\g<0>", iso_text)
            parsed = time.fromisoformat(with_two_digit_hour)
        else:
            parsed = datetime.fromisoformat(iso_text)
        return parsed.replace(tzinfo=parsed.tzinfo or UTC)
    raise CormelError(
        f"{option} needs a time, as 09:35:20 or 2017-08-29T09:35:20+02:00, not {text!r}."
    )


def resolve_timestamp(when: datetime | time, first: int, last: int) -> int:
    """Return the timestamp that `when` means in an input that runs from `first` to `last`.

    A time of day gets the date that puts it nearest to the middle of the input.
    """
    if isinstance(when, datetime):
        return as_timestamp(when)
    if last - first >= DAY:
        raise CormelError(
            f"The input runs {format_time_range(first, last)}, so {when} needs its date."
        )
    days = (as_datetime(end).astimezone(when.tzinfo).date() for end in (first, last))
    candidates = (resolve_timestamp(datetime.combine(day, when), first, last) for day in days)
    return min(candidates, key=lambda timestamp: abs(2 * timestamp - first - last))


def as_timestamp(when: datetime) -> int:
    """Return the timestamp of a datetime that has a zone."""
    return (when - _EPOCH) // _MICROSECOND


def as_datetime(microseconds: int) -> datetime:
    """Return a timestamp as a datetime in UTC."""
    return _EPOCH + microseconds * _MICROSECOND


def format_iso(microseconds: int) -> str:
    """Format a timestamp as `2017-08-29T09:35:20.000Z`."""
    return as_datetime(microseconds).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def format_timestamp(microseconds: int) -> str:
    """Format a timestamp as `2017-08-29 09:35:20 UTC`."""
    return f"{as_datetime(microseconds):%Y-%m-%d %H:%M:%S} UTC"


def format_precise_timestamp(microseconds: int) -> str:
    """Format a timestamp as `format_timestamp` does, with its fraction of a second, if any."""
    fraction = f".{as_datetime(microseconds):%f}".rstrip("0").rstrip(".")
    return format_timestamp(microseconds).replace(" UTC", f"{fraction} UTC")


def format_time_range(first: int, last: int) -> str:
    """Format two timestamps as `from ... to ... UTC`, without repeating the date."""
    start = as_datetime(first)
    end = as_datetime(last)
    end_format = "%H:%M:%S" if start.date() == end.date() else "%Y-%m-%d %H:%M:%S"
    return f"from {start:%Y-%m-%d %H:%M:%S} to {end:{end_format}} UTC"


def format_duration(seconds: float, digits: int = 3) -> str:
    """Format a duration to `digits` significant digits, in the largest unit that it fills."""
    for unit in ("s", "ms", "µs"):
        amount = float(f"{seconds / _SECONDS_BY_UNIT[unit]:.{digits}g}")
        if abs(amount) >= 1:
            return f"{amount:,g} {unit}"
    return "0 ms"
