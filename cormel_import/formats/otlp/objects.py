"""Convert one protobuf message to Python objects, in the form of OTLP's JSON.

This is slow, and is for rare cases. `wire` reads messages in bulk.
"""

import base64
import math
import re
import struct
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any

from cormel_import.formats.otlp.schema import (
    FIXED32,
    FIXED64,
    LENGTH,
    MAX_NESTING,
    MESSAGES,
    VARINT,
    Field,
    FieldType,
    MalformedError,
)

JsonObject = dict[str, Any]

_NOT_PROTOBUF = "is not valid protobuf"
# Tags, as (field number, wire type), of a log record's times, severity, attributes, flags and span
# id. A span has none of them.
_LOG_TAGS = {(1, FIXED64), (11, FIXED64), (2, VARINT), (6, LENGTH), (8, FIXED32), (10, LENGTH)}
# The tags of a metric's data.
_METRIC_TAGS = {(number, LENGTH) for number in (5, 7, 9, 10, 11)}
_METRIC_NAME = re.compile(rb"[ -~]*")


class Signal(Enum):
    """Names what a message of OTLP holds."""

    SPANS = auto()
    LOGS = auto()
    METRICS = auto()


def decode(data: bytes, message: str, depth: int = 0) -> JsonObject:
    """Decode a message of type `message`. `depth` counts the lists and maps around it."""
    if message in ("List", "Map"):
        depth += 1
    if depth > MAX_NESTING:
        raise MalformedError(f"has a value that nests deeper than the limit of {MAX_NESTING}")
    repeated: JsonObject = {}
    # If a singular field occurs twice, or a Value has two types, only the last counts.
    singular: dict[Field, Any] = {}
    for number, wire_type, raw in _read_fields(data):
        field = MESSAGES[message].get(number)
        if field is None:
            continue
        if wire_type != field.type.wire_type:
            raise MalformedError(f"{_NOT_PROTOBUF}, in a {message}")
        if field.is_repeated:
            repeated.setdefault(field.name, []).append(decode(raw, field.type_name, depth))
        elif message == "Value":
            singular = {field: raw}
        else:
            singular[field] = raw
    if message == "Value":
        return _decode_any_value(*singular.popitem(), depth) if singular else {}
    # OTLP's JSON omits scalars that have their default value.
    decoded = {
        field.name: _decode_field(field, raw, depth)
        for field, raw in singular.items()
        if raw or field.type == FieldType.MESSAGE
    }
    return decoded | repeated


def signal_of(data: bytes) -> Signal:
    """Return what a message holds, or SPANS if that is unclear.

    All signals have the same outer messages, so only the fields of the first record can tell.
    """
    try:
        records = (
            record
            for resource in _submessages(memoryview(data), 1)
            for scope in _submessages(resource, 2)
            for record in _submessages(scope, 2)
        )
        tags = set()
        for number, wire_type, raw in _read_fields(next(records, b"")):
            # These are a span's start and end times.
            if wire_type == FIXED64 and number in (7, 8):
                return Signal.SPANS
            # A span starts with its trace id, where a metric has its name, and a log a time.
            if (number, wire_type) == (1, LENGTH) and not _METRIC_NAME.fullmatch(raw):
                return Signal.SPANS
            tags.add((number, wire_type))
    except MalformedError:
        return Signal.SPANS
    if (1, LENGTH) in tags:
        return Signal.METRICS if _METRIC_TAGS & tags else Signal.SPANS
    return Signal.LOGS if _LOG_TAGS & tags else Signal.SPANS


def to_python(value: JsonObject) -> Any:
    """Convert an attribute's value from OTLP's JSON to Python. An empty value becomes None."""
    match value:
        case {"stringValue": content} | {"boolValue": content}:
            return content
        case {"intValue": content}:
            return int(content)
        case {"doubleValue": content}:
            return float(content)
        case {"bytesValue": content}:
            return base64.b64decode(content)
        case {"arrayValue": content}:
            return [to_python(item) for item in content.get("values", ())]
        case {"kvlistValue": content}:
            return {
                entry.get("key", ""): to_python(entry.get("value", {}))
                for entry in content.get("values", ())
            }
    return None


def as_value(value: Any) -> JsonObject:
    """Convert a Python value to OTLP's JSON. A type that OTLP lacks becomes text."""
    match value:
        case str():
            return {"stringValue": value}
        case bool():
            return {"boolValue": value}
        case int() if -(1 << 63) <= value < 1 << 63:
            return {"intValue": value}
        case float():
            return {"doubleValue": _double_as_json(value)}
        case bytes():
            return {"bytesValue": base64.b64encode(value).decode()}
        case list():
            return {"arrayValue": {"values": list(map(as_value, value))}}
        case dict():
            return {"kvlistValue": {"values": as_attributes(value.items())}}
    return {} if value is None else {"stringValue": str(value)}


def as_attributes(pairs: Any) -> list[JsonObject]:
    """Convert (key, value) pairs to a list of attributes in OTLP's JSON."""
    return [{"key": key, "value": as_value(value)} for key, value in pairs]


def _double_as_json(value: float) -> float | str:
    if math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


def _decode_any_value(field: Field, raw: Any, depth: int) -> JsonObject:
    """Decode an attribute's value. Text that is not valid UTF-8 is kept as bytes."""
    try:
        return {field.name: _decode_field(field, raw, depth)}
    except MalformedError:
        # Some libraries cut a long text in the middle of a character.
        if field.type == FieldType.TEXT:
            return as_value(raw)
        raise


def _decode_field(field: Field, raw: Any, depth: int) -> Any:
    match field.type:
        case FieldType.MESSAGE:
            return decode(raw, field.type_name, depth)
        case FieldType.TEXT:
            try:
                return raw.decode()
            except UnicodeDecodeError:
                raise MalformedError(f"has a {field.name} that is not UTF-8") from None
        case FieldType.BYTES:
            return base64.b64encode(raw).decode()
        case FieldType.TRACE_ID | FieldType.SPAN_ID:
            return raw.hex().zfill(32 if field.type == FieldType.TRACE_ID else 16)
        case FieldType.DOUBLE:
            return _double_as_json(struct.unpack("<d", raw.to_bytes(8, "little"))[0])
        case FieldType.TIME:
            return str(raw)
        case FieldType.INTEGER:
            return str(raw - (raw >> 63 << 64))
        case FieldType.BOOLEAN:
            return bool(raw)
    return raw


def _submessages(data: memoryview, field_number: int) -> Iterator[memoryview]:
    """Yield the content of each length-delimited field with this number."""
    return (
        raw
        for number, wire_type, raw in _read_fields(data)
        if (number, wire_type) == (field_number, LENGTH)
    )


def _read_fields(data: bytes | memoryview) -> Iterator[tuple[int, int, Any]]:
    """Yield each field's number, its wire type, and its bytes or integer."""
    position = 0
    while position < len(data):
        tag, position = _read_varint(data, position)
        wire_type = tag & 7
        if wire_type not in (VARINT, FIXED64, LENGTH, FIXED32) or not 8 <= tag < 1 << 32:
            raise MalformedError(_NOT_PROTOBUF)
        if wire_type == VARINT:
            value, position = _read_varint(data, position)
            yield tag >> 3, wire_type, value
            continue
        if wire_type == LENGTH:
            size, position = _read_varint(data, position)
        else:
            size = 8 if wire_type == FIXED64 else 4
        position += size
        if position > len(data):
            raise MalformedError(_NOT_PROTOBUF)
        raw = data[position - size : position]
        yield tag >> 3, wire_type, raw if wire_type == LENGTH else int.from_bytes(raw, "little")


def _read_varint(data: bytes | memoryview, position: int) -> tuple[int, int]:
    """Return a varint and the position after it."""
    if position < len(data) and data[position] < 128:
        return data[position], position + 1
    value = 0
    for size, byte in enumerate(data[position : position + 10]):
        value |= (byte & 127) << 7 * size
        if byte < 128:
            return value & (1 << 64) - 1, position + size + 1
    raise MalformedError(_NOT_PROTOBUF)
