"""Times and durations as users type them in options, and as we show them. Times are in UTC."""

import re
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta

from cormel_import.errors import CormelError

# In microseconds, as all times here. Nothing outside these can be shown as a date.
EARLIEST, LATEST = 0, 253_000_000_000_000_000

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_UNITS = {"us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}


def read_duration(text: str, option: str) -> float:
    """In seconds."""
    found = re.fullmatch(r"\s*(\d*\.?\d+)\s*(\w+)\s*", text.lower(), re.UNICODE)
    if not found or found[2] not in _UNITS:
        raise CormelError(f"{option} needs a duration with its unit, as 2s or 250ms, not {text!r}.")
    return round(float(found[1]) * _UNITS[found[2]], 9)


def read_time(text: str, option: str) -> datetime | time:
    """ISO 8601, or a time of day."""
    spelt = re.sub(r"\s*UTC$", "Z", text.strip().upper())
    with suppress(ValueError):
        is_of_day = re.match(r"\d\d?:", spelt)
        found = (
            time.fromisoformat(re.sub(r"^\d:", r"0\g<0>", spelt))
            if is_of_day
            else datetime.fromisoformat(spelt)
        )
        return found.replace(tzinfo=found.tzinfo or UTC)
    raise CormelError(
        f"{option} needs a time, as 09:35:20 or 2017-08-29T09:35:20+02:00, not {text!r}."
    )


def placed(given: datetime | time, first: int, last: int) -> int:
    """A time of day is on the day of an input that runs from `first` to `last`."""
    if isinstance(given, datetime):
        return (given - _EPOCH) // _MICROSECOND
    if last - first >= timedelta(days=1) // _MICROSECOND:
        raise CormelError(f"The input runs {shown_span(first, last)}, so {given} needs its date.")
    days = (as_datetime(end).astimezone(given.tzinfo).date() for end in (first, last))
    candidates = (placed(datetime.combine(day, given), first, last) for day in days)
    return min(candidates, key=lambda own: abs(2 * own - first - last))


def as_datetime(microseconds: int) -> datetime:
    return _EPOCH + microseconds * _MICROSECOND


def as_iso(microseconds: int) -> str:
    return as_datetime(microseconds).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def shown_time(microseconds: int) -> str:
    return f"{as_datetime(microseconds):%Y-%m-%d %H:%M:%S} UTC"


def shown_span(first: int, last: int) -> str:
    start, end = as_datetime(first), as_datetime(last)
    form = "%H:%M:%S" if start.date() == end.date() else "%Y-%m-%d %H:%M:%S"
    return f"from {start:%Y-%m-%d %H:%M:%S} to {end:{form}} UTC"


def shown_duration(seconds: float, digits: int = 3) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if abs(amount := float(f"{seconds / size:.{digits}g}")) >= 1:
            return f"{amount:,g} {unit}"
    return "0 ms"
