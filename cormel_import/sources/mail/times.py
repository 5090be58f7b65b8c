"""The times in tracking logs: ISO 8601 in Exchange's own, and regional in PowerShell's exports."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, tzinfo

_REGIONAL = re.compile(
    r"(\d{1,4})([./-]) ?(\d{1,2})\2 ?(\d{1,4})\.?,?"
    r"[ T]+(\d{1,2})[:.](\d\d)(?:[:.](\d\d)(?:[.,]\d+)?)?"
    r"\s*(?:([ap])\.? ?m\.?)?\s*(Z|UTC)?",
    re.IGNORECASE,
)


class AmbiguousDateError(ValueError):
    """Day and month could be either way round."""


def utc_time(text: str, zone: tzinfo, order: str | None) -> str:
    """As `2024-01-25T15:16:09Z`. `order` is `dmy` or `mdy`, if known."""
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        time = _regional(text, order)
    time = time if time.tzinfo else time.replace(tzinfo=zone)
    return f"{time.astimezone(UTC).isoformat()[:19]}Z"


def date_order(texts: Iterable[str]) -> str | None:
    """What the first telling date shows: a number over 12 is a day."""
    for text in texts:
        found = _REGIONAL.fullmatch(text)
        if found and len(found[1]) < 4 and max(int(found[1]), int(found[3])) > 12:
            return "dmy" if int(found[1]) > 12 else "mdy"
    return None


def _regional(text: str, order: str | None) -> datetime:
    found = _REGIONAL.fullmatch(text)
    if not found:
        raise ValueError("it is not a date and time in numbers")
    first, second, third, hour, minute, seconds = (int(found[n] or 0) for n in (1, 3, 4, 5, 6, 7))
    # No region writes the month first between dots.
    order = order or ("dmy" if found[2] == "." or first == second else None)
    if len(found[1]) == 4:
        year, month, day = first, second, third
    elif order is None:
        raise AmbiguousDateError
    else:
        year = third + 2000 * (third < 100)
        day, month = (first, second) if order == "dmy" else (second, first)
    if found[8]:
        hour = hour % 12 + 12 * (found[8].lower() == "p")
    return datetime(year, month, day, hour, minute, seconds, tzinfo=UTC if found[9] else None)
