"""Build the parts of OTLP's JSON that every translator of another form of spans needs.

A function here raises ValueError with a phrase that starts `its ...`, and the reader adds the
span's location.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from cormel_import.formats.otlp.objects import JsonObject, as_attributes
from cormel_import.formats.otlp.schema import ERROR, SPAN_KINDS, STATUSES

# Attributes as names and values. A name may occur more than once.
AttributePairs = list[tuple[str, Any]]

TRACE_ID_DIGITS = 32
SPAN_ID_DIGITS = 16
# A span with a duration and no start has the duration for its end. No true end is as early as this,
# which is a thousand days in nanoseconds.
MAX_DURATION_WITHOUT_START = 1000 * 86_400 * 10**9

# A trace id with more zero digits than this was counted up, and not drawn at random.
_MAX_ZEROS_IN_RANDOM_ID = 27
# The tags that hold a status and its message. Older collectors wrote the second pair.
_STATUS_TAGS = {"otel.status_code": "otel.status_description", "status.code": "status.message"}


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


def time_fields(start: int | None, duration: int | None) -> JsonObject:
    """Return a span's start and end from nanoseconds. In OTLP, 0 stands for an unknown time."""
    end = 0 if duration is None else (start or 0) + duration
    return {"startTimeUnixNano": start or 0, "endTimeUnixNano": max(end, 0)}


def kind_number(name: Any) -> int | None:
    """Return OTLP's number for a kind that is spelled as `SERVER`, `server` or an enum's name."""
    word = str(name).lower().removeprefix("span_kind_").removeprefix("spankind.")
    return SPAN_KINDS.index(word) if word in SPAN_KINDS else None


def status_number(name: Any) -> int | None:
    """Return OTLP's number for a status that is spelled as `ERROR`, `Error` or an enum's name."""
    word = str(name).strip().lower().removeprefix("status_code_").removeprefix("statuscode.")
    return STATUSES.index(word) if word in STATUSES else None


def apply_tags(span: JsonObject, tags: AttributePairs) -> JsonObject:
    """Return the span with its attributes, and with the status that an exporter wrote as tags."""
    values = dict(tags)
    for code_tag, message_tag in _STATUS_TAGS.items():
        if code_tag not in values:
            continue
        code = status_number(values[code_tag])
        # Only this tag may have OTLP's number. In `status.code`, a number may be one of gRPC's.
        if code_tag == "otel.status_code" and str(values[code_tag]) in ("0", "1", "2"):
            code = int(values[code_tag])
        # A span that Zipkin's `error` tag has failed stays failed.
        if code is None or (code != ERROR and "status" in span):
            continue
        consumed_tags = [code_tag, message_tag]
        default_message = ""
        if code == ERROR:
            consumed_tags.append("error")
            # The `error` tag is either a flag or a message.
            if str(values.get("error")).lower() not in ("true", "none"):
                default_message = values["error"]
        span["status"] = {"code": code, "message": str(values.get(message_tag, default_message))}
        tags = [(name, value) for name, value in tags if name not in consumed_tags]
        break
    return span | {"attributes": as_attributes(tags)}


def low_64_bits(trace_id: str) -> str:
    """Return the trace id as it is reported by a service that keeps only its low 64 bits."""
    return trace_id[TRACE_ID_DIGITS // 2 :].zfill(TRACE_ID_DIGITS)


def long_trace_ids(trace_ids: Iterable[str]) -> dict[str, str]:
    """Map the low 64 bits of each longer id to that id, unless several ids share them.

    An id that is mostly zeros is not random, so a match of its low bits means nothing.
    """
    candidates: dict[str, set[str]] = defaultdict(set)
    for trace_id in trace_ids:
        short_id = low_64_bits(trace_id)
        if trace_id != short_id and trace_id.count("0") <= _MAX_ZEROS_IN_RANDOM_ID:
            candidates[short_id].add(trace_id)
    return {short_id: ids.pop() for short_id, ids in candidates.items() if len(ids) == 1}


def resource_spans(
    resource: AttributePairs, spans: Iterable[JsonObject], scope: JsonObject | None = None
) -> JsonObject:
    """Return one entry of OTLP's `resourceSpans`, for spans that share a resource and a scope."""
    return {
        "resource": {"attributes": as_attributes(resource)},
        "scopeSpans": [{"scope": scope, "spans": list(spans)}],
    }
