"""A date and time as a table spells it, to the nanosecond."""

from cormel_import.formats.text.dates import AmbiguousDateError, parse_timestamp

_ADVICE = "Write times as 2024-12-31 23:59:59.5"


def nanoseconds_of(text: str, column: str) -> int:
    """Return the nanoseconds since 1970, in UTC. Raises ValueError, with words about a row."""
    try:
        nanoseconds, offset = parse_timestamp(text)
    except ValueError as error:
        is_ambiguous = isinstance(error, AmbiguousDateError)
        cause = ", whose day and month could be either way round" if is_ambiguous else ""
        raise ValueError(f"its {column} is {text!r:.50}{cause}. {_ADVICE}") from None
    return nanoseconds - (offset or 0) * 10**9
