"""What the forms other than OTLP share: spans in its JSON, with the tags that stand for fields."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from cormel_import.formats.otlp.objects import JsonObject, as_attributes
from cormel_import.formats.otlp.schema import ERROR, SPAN_KINDS, STATUSES

Pairs = list[tuple[str, Any]]

# A span with a duration and no start has the duration for its end. No true end is this early.
LONGEST_WITHOUT_START = 1000 * 86_400 * 10**9

_MOST_ZEROS = 27
# The tags that hold a status and its message. Older collectors wrote the second pair.
_STATUS_TAGS = {"otel.status_code": "otel.status_description", "status.code": "status.message"}


def hex_id(given: Any, digits: int, field: str) -> str:
    if not isinstance(given, str) or not re.fullmatch(f"[0-9a-fA-F]{{1,{digits}}}", given):
        raise ValueError(f"its {field} is {given!r:.50}, and not 1 to {digits} hex digits")
    return given.lower().zfill(digits)


def from_microseconds(given: Any, field: str) -> int | None:
    if given is None:
        return None
    if isinstance(given, str) and re.fullmatch("[0-9]{1,19}", given):
        given = int(given)
    if isinstance(given, bool) or not isinstance(given, int | float):
        raise ValueError(f"its {field} is {given!r:.50}, and not a number")
    return int(given) * 1000 + round(given % 1 * 1000)


def timed(start: int | None, duration: int | None) -> JsonObject:
    end = 0 if duration is None else (start or 0) + duration
    return {"startTimeUnixNano": start or 0, "endTimeUnixNano": max(end, 0)}


def kind_number(given: Any) -> int | None:
    word = str(given).lower().removeprefix("span_kind_").removeprefix("spankind.")
    return SPAN_KINDS.index(word) if word in SPAN_KINDS else None


def status_number(name: Any) -> int | None:
    """Return OTLP's number for a status that is spelled as `ERROR`, `Error` or an enum's name."""
    word = str(name).strip().lower().removeprefix("status_code_").removeprefix("statuscode.")
    return STATUSES.index(word) if word in STATUSES else None


def with_tags(span: JsonObject, tags: Pairs) -> JsonObject:
    """Return the span with its attributes, and with the status that an exporter wrote as tags."""
    values = dict(tags)
    for code_tag, message_tag in _STATUS_TAGS.items():
        if code_tag not in values:
            continue
        code = status_number(values[code_tag])
        # In `status.code`, a number may be one of gRPC's.
        if code_tag == "otel.status_code" and str(values[code_tag]) in ("0", "1", "2"):
            code = int(values[code_tag])
        # A span that Zipkin's `error` tag has failed stays failed.
        if code is None or (code != ERROR and "status" in span):
            continue
        consumed = [code_tag, message_tag, *(["error"] if code == ERROR else [])]
        error = values.get("error") if code == ERROR else None
        message = values.get(message_tag, "" if str(error).lower() in ("true", "none") else error)
        span["status"] = {"code": code, "message": str(message)}
        tags = [(name, value) for name, value in tags if name not in consumed]
        break
    return span | {"attributes": as_attributes(tags)}


def low_bits(trace_id: str) -> str:
    """Return the trace id as a service reports it that keeps only its low 64 bits."""
    return trace_id[16:].zfill(32)


def long_trace_ids(trace_ids: Iterable[str]) -> dict[str, str]:
    """Map the low 64 bits of each longer id to that id, unless several ids share them.

    An id that is mostly zeros was counted and not drawn, so a match of its low bits means nothing.
    """
    candidates: dict[str, set[str]] = defaultdict(set)
    for trace_id in trace_ids:
        if trace_id != low_bits(trace_id) and trace_id.count("0") <= _MOST_ZEROS:
            candidates[low_bits(trace_id)].add(trace_id)
    return {short: ids.pop() for short, ids in candidates.items() if len(ids) == 1}


def on_resource(
    resource: Pairs, spans: Iterable[JsonObject], scope: JsonObject | None = None
) -> JsonObject:
    return {
        "resource": {"attributes": as_attributes(resource)},
        "scopeSpans": [{"scope": scope, "spans": list(spans)}],
    }
