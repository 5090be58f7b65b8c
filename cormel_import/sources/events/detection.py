"""Recognise events by their field names, since they may carry a trace id and a span id too.

All names here are simplified: in lower case, and without punctuation.
"""

from collections.abc import Set

_SESSION_FIELD = "dcxid"


def has_event_fields(names: Set[str]) -> bool:
    """Return True if a JSON object with these field names belongs to a CorMel session."""
    return _SESSION_FIELD in names


def has_event_columns(names: Set[str]) -> bool:
    """Return True if a table has a session's column, under a name such as `_source.DcxID`."""
    return any(_SESSION_FIELD in name for name in names)
