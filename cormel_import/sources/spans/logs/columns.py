"""Recognise a table of logs by its columns, and find which column holds which field of a line.

Names are compared *simplified*: in lower case, and without punctuation. The members of a JSON
object count as columns, and nested ones have dotted names, such as `trace.id`.
"""

from collections.abc import Iterable

from cormel_import.formats.text.delimited import simplify_name
from cormel_import.sources.events.detection import has_event_columns
from cormel_import.sources.spans.readers.tables.columns import ColumnMapping, span_fields_in

# The objects in which logging libraries put the context of a line.
_CONTEXTS = ("", "otel", "mdc", "contextmap", "context", "extra", "fields", "properties", "trace")

# Each field's usual names, with the likeliest first.
USUAL_NAMES = {
    "traceId": [f"{context}traceid" for context in _CONTEXTS],
    "spanId": [f"{context}spanid" for context in _CONTEXTS],
    "time": [
        *("timeunixnano", "timestamp", "time", "ts", "datetime", "asctime", "eventtime"),
        *("logtime", "timemillis", "timestampms", "created", "createdat", "instantepochsecond"),
    ],
    "date": ["date"],
    "observedTime": ["observedtimeunixnano", "observedtimestamp", "observedtime"],
    "severityNumber": ["severitynumber"],
    "severity": ["severitytext", "severity", "levelname", "loglevel", "level", "lvl"],
    "body": [
        *("message", "msg", "body", "logmessage", "renderedmessage", "formattedmessage"),
        *("log", "event", "text"),
    ],
    "eventName": ["eventname"],
    "service": ["servicename", "otelservicename", "service"],
    "podname": ["podname", "k8spodname", "kubernetespodname"],
    "scopename": ["scopename"],
    "scopeversion": ["scopeversion"],
}
# A span has a `timestamp` too, but these name the start of something that lasts.
_START_NAMES = {"start", "starttime", "starttimeunixnano", "spanstarttimestampnanos"}


def is_log_table(header: Iterable[str], user_mapping: ColumnMapping) -> bool:
    """Return True if the columns are those of log lines with trace ids."""
    names = set(map(simplify_name, header))
    return _has(names, "traceId") and is_log_row(names, user_mapping)


def is_log_row(header: Iterable[str], user_mapping: ColumnMapping) -> bool:
    """Return True if the columns are those of a log line, which need not have a trace id.

    A span may have a message or a level, and a line may have a duration or a parent's id. So the
    more a row resembles a span, the more marks of a line it needs.
    """
    names = set(map(simplify_name, header))
    if has_event_columns(names):
        return False
    has_body = _has(names, "body")
    has_severity = _has(names, "severity") or _has(names, "severityNumber")
    named_by_user = {
        field for field, column in user_mapping.items() if simplify_name(column.name) in names
    }
    span_fields = span_fields_in(names) | named_by_user
    if not _has(names, "traceId"):
        return has_body and (has_severity or _has(names, "time")) and "traceId" not in span_fields
    if "spanId" not in span_fields:
        return has_body or has_severity
    has_parent = "parentSpanId" in span_fields
    has_length = not span_fields.isdisjoint({"end", "duration"})
    has_start = "start" in named_by_user or not names.isdisjoint(_START_NAMES)
    if has_length and (has_parent or has_start):
        return False
    if has_parent or (has_length and "name" in span_fields):
        return has_body and has_severity
    return has_body or has_severity


def is_column_of(field: str, column: str) -> bool:
    """Return True if a column has one of the usual names of a field."""
    return simplify_name(column) in USUAL_NAMES[field]


def _has(names: set[str], field: str) -> bool:
    return not names.isdisjoint(USUAL_NAMES[field])
