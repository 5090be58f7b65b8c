"""Translate single values into OTLP's terms: ids, times, kinds and statuses.

A function here raises ValueError with a phrase that starts `its ...`, and the reader adds the
span's location. `otlp_columns` does the same for whole columns, and calls these for unusual values.
"""

import re
from collections.abc import Iterable
from typing import Any

from cormel_import.formats.otlp.objects import JsonObject, as_attributes
from cormel_import.formats.otlp.schema import SPAN_KINDS, STATUSES

# Attributes as names and values. A name may occur more than once.
AttributePairs = list[tuple[str, Any]]

TRACE_ID_DIGITS = 32
SPAN_ID_DIGITS = 16
# A span with a duration and no start has the duration for its end. No true end is as early as this,
# which is a thousand days in nanoseconds.
MAX_DURATION_WITHOUT_START = 1000 * 86_400 * 10**9


def parse_hex_id(value: Any, digits: int, field: str) -> str:
    """Return an id in lower case, padded with zeros to this many hex digits."""
    if not isinstance(value, str) or not re.fullmatch(f"[0-9a-fA-F]{{1,{digits}}}", value):
        raise ValueError(f"its {field} is {value!r:.50}, and not 1 to {digits} hex digits")
    return value.lower().zfill(digits)


def from_microseconds(value: Any, field: str) -> int | None:
    """Convert microseconds, as a number or as digits, to nanoseconds. None stays None."""
    if value is None:
        return None
    if isinstance(value, str) and re.fullmatch("[0-9]{1,19}", value):
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError(f"its {field} is {value!r:.50}, and not a number")
    # A float cannot hold a timestamp in nanoseconds, so the fraction is converted separately.
    return int(value) * 1000 + round(value % 1 * 1000)


def kind_number(name: Any) -> int | None:
    """Return OTLP's number for a kind that is spelled as `SERVER`, `server` or an enum's name."""
    word = str(name).lower().removeprefix("span_kind_").removeprefix("spankind.")
    return SPAN_KINDS.index(word) if word in SPAN_KINDS else None


def status_number(name: Any) -> int | None:
    """Return OTLP's number for a status that is spelled as `ERROR`, `Error` or an enum's name."""
    word = str(name).strip().lower().removeprefix("status_code_").removeprefix("statuscode.")
    return STATUSES.index(word) if word in STATUSES else None


def resource_spans(
    resource: AttributePairs, spans: Iterable[JsonObject], scope: JsonObject | None = None
) -> JsonObject:
    """Return one entry of OTLP's `resourceSpans`, for spans that share a resource and a scope."""
    return {
        "resource": {"attributes": as_attributes(resource)},
        "scopeSpans": [{"scope": scope, "spans": list(spans)}],
    }
