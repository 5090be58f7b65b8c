"""Parse dates and times as regions write them: `31.12.2024`, `12/31/2024 2:05 PM`, `31 Dec 2024`.

Tables, span tables and mail logs all use this one parser.
"""

import datetime
import re
from dataclasses import dataclass
from functools import lru_cache

DAY_FIRST = "dmy"
MONTH_FIRST = "mdy"

# This pattern splits a text into its day and its time.
_DAY_AND_TIME = re.compile(
    r"^(?P<day>.{6,20}?)"
    r"(?:(?:T|,? +)(?P<time>[0-9]{1,2}(?::[0-9]{2}|\.[0-9]{2}(?:\.[0-9]{2}|$)).*))?$"
)

_TIME = re.compile(
    r"(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"\s*(?:(?P<half>[ap])\.? ?m\.?)?"
    r"\s*(?P<zone>Z|UTC|(?:UTC)?(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?",
    re.IGNORECASE,
)
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
# A month's number by its name: in full, or cut to three or four letters.
_MONTHS = {
    spelled: number
    for number, name in enumerate(_MONTH_NAMES, 1)
    for spelled in (name[:3], name[:4], name)
}
_EPOCH = datetime.date(1970, 1, 1)
_NANOSECONDS_PER_SECOND = 10**9
_SECONDS_PER_DAY = 86_400


class AmbiguousDateError(ValueError):
    """The day and the month could be either way round."""


@dataclass(frozen=True)
class TimeOfDay:
    """Holds a time as nanoseconds since midnight, with any offset from UTC in seconds."""

    nanoseconds: int
    offset: int | None


def parse_timestamp(
    text: str, order: str | None = None, short_years: bool = False
) -> tuple[int, int | None]:
    """Return the nanoseconds since 1970 on the writer's clock, and any offset in seconds.

    `order` is needed only if the day reads both ways. Raises ValueError.
    """
    parts = _DAY_AND_TIME.match(text)
    time = parse_time(parts["time"]) if parts and parts["time"] else None
    day_text = parts["day"] if parts else ""
    if order == MONTH_FIRST:
        # `parse_day` takes dots to mean that the day is first, but the caller knows better.
        day_text = day_text.replace(".", "/")
    candidates = parse_day(day_text, short_years)
    days = {day for day_order, day in candidates.items() if order in (None, day_order)}
    if time is None or not days:
        raise ValueError("it is not a date and time")
    if len(days) > 1:
        raise AmbiguousDateError("its day and month could be either way round")
    midnight = (days.pop() - _EPOCH).days * _SECONDS_PER_DAY * _NANOSECONDS_PER_SECOND
    return midnight + time.nanoseconds, time.offset


def infer_date_order(text: str, short_years: bool = False) -> str | None:
    """Return the order of day and month, if this date can be read in only one."""
    parts = _DAY_AND_TIME.match(text)
    candidates = parse_day(parts["day"], short_years) if parts else {}
    return next(iter(candidates)) if len(candidates) == 1 else None


@lru_cache(maxsize=1 << 16)
def parse_day(text: str, short_years: bool = False) -> dict[str, datetime.date]:
    """Return the day that a text means in each order in which it is valid.

    A year of two digits is taken, as 20xx, only with `short_years`.
    """
    parts = re.split(r"[-/.,\s]+", text.lower().strip(" ."))
    numbers = [int(part) for part in parts if part.isdecimal()]
    months = [_MONTHS[part] for part in parts if part in _MONTHS]
    if len(parts) != 3 or len(numbers) + len(months) != 3 or len(months) > 1:
        return {}
    is_year_first = len(parts[0]) == 4 and parts[0].isdecimal()
    if is_year_first:
        month = months[0] if months else numbers[1]
        return _valid_dates(
            numbers[0], dict.fromkeys((DAY_FIRST, MONTH_FIRST), (month, numbers[-1]))
        )
    year_lengths = (2, 4) if short_years else (4,)
    if not parts[2].isdecimal() or len(parts[2]) not in year_lengths:
        return {}
    year = numbers[-1] + (2000 if len(parts[2]) == 2 else 0)
    if months:
        return _valid_dates(year, dict.fromkeys((DAY_FIRST, MONTH_FIRST), (months[0], numbers[0])))
    candidates = {DAY_FIRST: (numbers[1], numbers[0])}
    # No region writes the month first between dots.
    if "." not in text:
        candidates[MONTH_FIRST] = (numbers[0], numbers[1])
    return _valid_dates(year, candidates)


@lru_cache(maxsize=1 << 17)
def parse_time(text: str) -> TimeOfDay | None:
    """Return the time of day that a text means, or None if it is not one."""
    parts = _TIME.fullmatch(text)
    if not parts:
        return None
    hour = int(parts["hour"])
    if parts["half"]:
        if hour > 12:
            return None
        hour = hour % 12 + (12 if parts["half"] in "pP" else 0)
    minute = int(parts["minute"])
    second = int(parts["second"] or 0)
    if hour > 23 or minute > 59 or second > 59:
        return None
    fraction = int((parts["fraction"] or "")[:9].ljust(9, "0"))
    offset = 0 if parts["zone"] else None
    if parts["sign"]:
        size = 3600 * int(parts["hours"]) + 60 * int(parts["minutes"] or 0)
        offset = size if parts["sign"] == "+" else -size
    return TimeOfDay(
        (3600 * hour + 60 * minute + second) * _NANOSECONDS_PER_SECOND + fraction, offset
    )


def _valid_dates(year: int, candidates: dict[str, tuple[int, int]]) -> dict[str, datetime.date]:
    """Return the date for each order whose (month, day) exists in this year."""
    days = {}
    for order, (month, day) in candidates.items():
        try:
            days[order] = datetime.date(year, month, day)
        except (ValueError, OverflowError):
            continue
    return days
