"""Describe OTLP's trace messages. The JSON and protobuf readers are both driven by these tables."""

from enum import IntEnum
from typing import NamedTuple

# Protobuf's wire types. A field's tag is its number, shifted left by 3, plus its wire type.
VARINT = 0
FIXED64 = 1
LENGTH = 2
FIXED32 = 5

# How deeply lists and maps may nest within an attribute's value.
MAX_NESTING = 32

# The names of the two enums' values, in the order of their numbers.
KINDS = ("unspecified", "internal", "server", "client", "producer", "consumer")
STATUSES = ("unset", "ok", "error")
OK = 1
ERROR = 2


class MalformedError(Exception):
    """A message is invalid. The error's text continues a sentence about it, as in "has ..."."""


class Form(IntEnum):
    """The type of a field. The members are ordered by wire type, and the kernels rely on that."""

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
        if self <= Form.SPAN_ID:
            return LENGTH
        if self <= Form.DOUBLE:
            return FIXED64
        return FIXED32 if self == Form.FLAGS else VARINT


class Field(NamedTuple):
    """A field of a message. `type_name` names its message or enum type, if it has one."""

    name: str
    form: Form
    of: str = ""
    is_repeated: bool = False


def _repeated(name: str, message: str) -> Field:
    return Field(name, Form.MESSAGE, message, is_repeated=True)


_ATTRIBUTES = _repeated("attributes", "KeyValue")
_DROPPED = Field("droppedAttributesCount", Form.COUNT)
_NAME = Field("name", Form.TEXT)
_SCHEMA = Field("schemaUrl", Form.TEXT)
_SCOPES = _repeated("scopeSpans", "ScopeSpans")
_FLAGS = Field("flags", Form.FLAGS)
_CONTEXT = {
    1: Field("traceId", Form.TRACE_ID),
    2: Field("spanId", Form.SPAN_ID),
    3: Field("traceState", Form.TEXT),
}

# Each message's fields, by field number, under the names that OTLP's JSON gives them.
MESSAGES: dict[str, dict[int, Field]] = {
    "Traces": {1: _repeated("resourceSpans", "ResourceSpans")},
    # Some releases of 2022 wrote the scopes as field 1000.
    "ResourceSpans": {
        1: Field("resource", Form.MESSAGE, "Resource"),
        2: _SCOPES,
        3: _SCHEMA,
        1000: _SCOPES,
    },
    "Resource": {1: _ATTRIBUTES, 2: _DROPPED},
    "ScopeSpans": {
        1: Field("scope", Form.MESSAGE, "Scope"),
        2: _repeated("spans", "Span"),
        3: _SCHEMA,
    },
    "Scope": {1: _NAME, 2: Field("version", Form.TEXT), 3: _ATTRIBUTES, 4: _DROPPED},
    "Span": {
        **_CONTEXT,
        4: Field("parentSpanId", Form.SPAN_ID),
        5: _NAME,
        6: Field("kind", Form.ENUM, "SpanKind"),
        7: Field("startTimeUnixNano", Form.TIME),
        8: Field("endTimeUnixNano", Form.TIME),
        9: _ATTRIBUTES,
        10: _DROPPED,
        11: _repeated("events", "Event"),
        12: Field("droppedEventsCount", Form.COUNT),
        13: _repeated("links", "Link"),
        14: Field("droppedLinksCount", Form.COUNT),
        15: Field("status", Form.MESSAGE, "Status"),
        16: _FLAGS,
    },
    "Event": {1: Field("timeUnixNano", Form.TIME), 2: _NAME, 3: _ATTRIBUTES, 4: _DROPPED},
    "Link": {**_CONTEXT, 4: _ATTRIBUTES, 5: _DROPPED, 6: _FLAGS},
    "Status": {2: Field("message", Form.TEXT), 3: Field("code", Form.ENUM, "StatusCode")},
    "KeyValue": {1: Field("key", Form.TEXT), 2: Field("value", Form.MESSAGE, "Value")},
    "Value": {
        1: Field("stringValue", Form.TEXT),
        2: Field("boolValue", Form.BOOLEAN),
        3: Field("intValue", Form.INTEGER),
        4: Field("doubleValue", Form.DOUBLE),
        5: Field("arrayValue", Form.MESSAGE, "List"),
        6: Field("kvlistValue", Form.MESSAGE, "Map"),
        7: Field("bytesValue", Form.BYTES),
    },
    "List": {1: _repeated("values", "Value")},
    "Map": {1: _repeated("values", "KeyValue")},
}
ENUMS = {"SpanKind": KINDS, "StatusCode": STATUSES}
