"""Describe OTLP's messages of spans and logs. These tables drive the JSON and protobuf readers."""

from enum import IntEnum
from typing import NamedTuple

# Protobuf's wire types. A field's tag is its number, shifted left by 3, plus its wire type.
VARINT = 0
FIXED64 = 1
LENGTH = 2
FIXED32 = 5

# How deeply lists and maps may nest within an attribute's value.
MAX_NESTING = 32

# The names of the enums' values, in the order of their numbers.
SPAN_KINDS = ("unspecified", "internal", "server", "client", "producer", "consumer")
STATUSES = ("unset", "ok", "error")
OK = 1
ERROR = 2
# Each severity has four numbers, from 1 on. Those of WARN are named WARN, WARN2, WARN3 and WARN4.
SEVERITIES = ("TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL")
NUMBERS_PER_SEVERITY = 4
_SEVERITY_NUMBERS = (
    "unspecified",
    *(severity.lower() + suffix for severity in SEVERITIES for suffix in ("", "2", "3", "4")),
)


class MalformedError(Exception):
    """A message is invalid. The error's text continues a sentence about it, as in "has ..."."""


class FieldType(IntEnum):
    """Names the type of a field.

    The members are ordered by wire type, and the kernels rely on that.
    """

    MESSAGE = 0
    TEXT = 1
    BYTES = 2
    TRACE_ID = 3
    SPAN_ID = 4
    TIME = 5
    DOUBLE = 6
    FLAGS = 7
    INTEGER = 8
    COUNT = 9
    BOOLEAN = 10
    ENUM = 11

    @property
    def wire_type(self) -> int:
        """Return the protobuf wire type that encodes this type."""
        if self <= FieldType.SPAN_ID:
            return LENGTH
        if self <= FieldType.DOUBLE:
            return FIXED64
        return FIXED32 if self == FieldType.FLAGS else VARINT


class Field(NamedTuple):
    """Holds a field of a message. `type_name` names its message or enum type, if it has one."""

    name: str
    type: FieldType
    type_name: str = ""
    is_repeated: bool = False


class Nesting(NamedTuple):
    """Names the messages and the repeated fields that lead to a signal's records, from the top."""

    top_message: str
    resources_field: str
    resource_message: str
    scopes_field: str
    scope_message: str
    records_field: str


SPAN_NESTING = Nesting(
    "Traces", "resourceSpans", "ResourceSpans", "scopeSpans", "ScopeSpans", "spans"
)
LOG_NESTING = Nesting(
    "Logs", "resourceLogs", "ResourceLogs", "scopeLogs", "ScopeLogs", "logRecords"
)


def _repeated(name: str, message: str) -> Field:
    return Field(name, FieldType.MESSAGE, message, is_repeated=True)


_ATTRIBUTES = _repeated("attributes", "KeyValue")
_DROPPED = Field("droppedAttributesCount", FieldType.COUNT)
_NAME = Field("name", FieldType.TEXT)
_SCHEMA = Field("schemaUrl", FieldType.TEXT)
_SCOPES = _repeated("scopeSpans", "ScopeSpans")
_RESOURCE = Field("resource", FieldType.MESSAGE, "Resource")
_SCOPE = Field("scope", FieldType.MESSAGE, "Scope")
_RESOURCE_SPANS = _repeated("resourceSpans", "ResourceSpans")
_RESOURCE_LOGS = _repeated("resourceLogs", "ResourceLogs")
_FLAGS = Field("flags", FieldType.FLAGS)
_CONTEXT = {
    1: Field("traceId", FieldType.TRACE_ID),
    2: Field("spanId", FieldType.SPAN_ID),
    3: Field("traceState", FieldType.TEXT),
}

# Each message's fields, by field number, under the names that OTLP's JSON gives them.
MESSAGES: dict[str, dict[int, Field]] = {
    "Traces": {1: _RESOURCE_SPANS},
    # This is no message of OTLP. It lets one pass transcode JSON that may hold spans or logs. The
    # result parses as Traces and, if it has no spans, as Logs.
    "Signals": {1: _RESOURCE_SPANS, 1000: _RESOURCE_LOGS},
    "Logs": {1: _RESOURCE_LOGS, 1000: _RESOURCE_LOGS},
    "ResourceLogs": {1: _RESOURCE, 2: _repeated("scopeLogs", "ScopeLogs"), 3: _SCHEMA},
    "ScopeLogs": {1: _SCOPE, 2: _repeated("logRecords", "LogRecord"), 3: _SCHEMA},
    "LogRecord": {
        1: Field("timeUnixNano", FieldType.TIME),
        2: Field("severityNumber", FieldType.ENUM, "SeverityNumber"),
        3: Field("severityText", FieldType.TEXT),
        5: Field("body", FieldType.MESSAGE, "Value"),
        6: _ATTRIBUTES,
        7: _DROPPED,
        8: _FLAGS,
        9: Field("traceId", FieldType.TRACE_ID),
        10: Field("spanId", FieldType.SPAN_ID),
        11: Field("observedTimeUnixNano", FieldType.TIME),
        12: Field("eventName", FieldType.TEXT),
    },
    # Some releases of 2022 wrote the scopes as field 1000.
    "ResourceSpans": {
        1: _RESOURCE,
        2: _SCOPES,
        3: _SCHEMA,
        1000: _SCOPES,
    },
    "Resource": {1: _ATTRIBUTES, 2: _DROPPED},
    "ScopeSpans": {
        1: _SCOPE,
        2: _repeated("spans", "Span"),
        3: _SCHEMA,
    },
    "Scope": {1: _NAME, 2: Field("version", FieldType.TEXT), 3: _ATTRIBUTES, 4: _DROPPED},
    "Span": {
        **_CONTEXT,
        4: Field("parentSpanId", FieldType.SPAN_ID),
        5: _NAME,
        6: Field("kind", FieldType.ENUM, "SpanKind"),
        7: Field("startTimeUnixNano", FieldType.TIME),
        8: Field("endTimeUnixNano", FieldType.TIME),
        9: _ATTRIBUTES,
        10: _DROPPED,
        11: _repeated("events", "Event"),
        12: Field("droppedEventsCount", FieldType.COUNT),
        13: _repeated("links", "Link"),
        14: Field("droppedLinksCount", FieldType.COUNT),
        15: Field("status", FieldType.MESSAGE, "Status"),
        16: _FLAGS,
    },
    "Event": {1: Field("timeUnixNano", FieldType.TIME), 2: _NAME, 3: _ATTRIBUTES, 4: _DROPPED},
    "Link": {**_CONTEXT, 4: _ATTRIBUTES, 5: _DROPPED, 6: _FLAGS},
    "Status": {2: Field("message", FieldType.TEXT), 3: Field("code", FieldType.ENUM, "StatusCode")},
    "KeyValue": {1: Field("key", FieldType.TEXT), 2: Field("value", FieldType.MESSAGE, "Value")},
    "Value": {
        1: Field("stringValue", FieldType.TEXT),
        2: Field("boolValue", FieldType.BOOLEAN),
        3: Field("intValue", FieldType.INTEGER),
        4: Field("doubleValue", FieldType.DOUBLE),
        5: Field("arrayValue", FieldType.MESSAGE, "List"),
        6: Field("kvlistValue", FieldType.MESSAGE, "Map"),
        7: Field("bytesValue", FieldType.BYTES),
    },
    "List": {1: _repeated("values", "Value")},
    "Map": {1: _repeated("values", "KeyValue")},
}
ENUMS = {"SpanKind": SPAN_KINDS, "StatusCode": STATUSES, "SeverityNumber": _SEVERITY_NUMBERS}
