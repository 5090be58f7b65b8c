"""Encode JSON values as Avro records. Unions may be plain, or wrapped as avro-tools writes them."""

import json
import struct
from typing import Any

from cormel_import.formats.avro.schema import AvroType
from cormel_import.formats.avro.writer import encode_long

_NOT_FINITE = ("NaN", "Infinity", "-Infinity")
_EXPECTED = {"int": "a 32-bit integer", "long": "a 64-bit integer", "string": "text"}


class MismatchError(Exception):
    """A JSON value does not fit its type. `path` has the steps from that value up to the record."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.path: list[str] = []

    def __str__(self) -> str:
        return f"{''.join(reversed(self.path)).lstrip('.') or 'the value'} {self.args[0]}"


def encode_json(value: Any, schema: AvroType, out: bytearray) -> None:
    """Append a value to `out` in Avro's binary encoding, or raise MismatchError.

    A missing field is null, or an empty list. A field that the schema lacks is an error.
    """
    if schema.kind == "union":
        _encode_union(value, schema, out)
    elif schema.kind == "record" and isinstance(value, dict):
        if unknown := value.keys() - schema.fields.keys():
            raise MismatchError(f"has the field {min(unknown)!r}, which {schema.name} lacks")
        for name, member in schema.fields.items():
            _encode_child(value.get(name), member, out, f".{name}")
    elif schema.kind == "array" and isinstance(value, list | None):
        out += encode_long(len(value)) if value else b""
        for number, item in enumerate(value or ()):
            _encode_child(item, schema.members[0], out, f"[{number}]")
        out.append(0)
    elif schema.kind == "map" and isinstance(value, dict | None):
        out += encode_long(len(value)) if value else b""
        for name, item in (value or {}).items():
            encode_json(name, AvroType("string"), out)
            _encode_child(item, schema.members[0], out, f".{name}")
        out.append(0)
    else:
        try:
            out += _encode_scalar(value, schema)
        except (ValueError, OverflowError):
            shown = "missing" if value is None else json.dumps(value)[:60]
            expected = _EXPECTED.get(schema.kind, f"of type {schema.name or schema.kind}")
            raise MismatchError(f"is {shown}, and must be {expected}") from None


def _encode_child(value: Any, schema: AvroType, out: bytearray, step: str) -> None:
    """Encode a field or an item, and add `step` to the path of any mismatch."""
    try:
        encode_json(value, schema, out)
    except MismatchError as error:
        error.path.append(step)
        raise


def _encode_union(value: Any, union: AvroType, out: bytearray) -> None:
    """Encode the value as the first branch that fits, or as the one that its wrapper names."""
    candidates = [
        member for member in union.members if (member.kind == "null") == (value is None)
    ] or union.members
    if isinstance(value, dict) and len(value) == 1:
        ((wrapper, inner),) = value.items()
        type_name = wrapper.rpartition(".")[2]
        named = [member for member in union.members if (member.name or member.kind) == type_name]
        if named:
            value = inner
            candidates = named
    start = len(out)
    mismatch = MismatchError("is in a union without branches")
    for member in candidates:
        try:
            out += encode_long(union.members.index(member))
            encode_json(value, member, out)
            return
        except MismatchError as error:
            mismatch = error
            del out[start:]
    raise mismatch


def _encode_scalar(value: Any, schema: AvroType) -> bytes:
    """Return a scalar's bytes. Raise ValueError or OverflowError if it does not fit its type."""
    kind = schema.kind
    if kind == "null" and value is None:
        return b""
    if kind == "boolean" and type(value) is bool:
        return bytes([value])
    if kind in ("int", "long") and type(value) is int:
        limit = 1 << (31 if kind == "int" else 63)
        if -limit <= value < limit:
            return encode_long(value)
    if kind in ("float", "double") and (type(value) in (int, float) or value in _NOT_FINITE):
        return struct.pack("<f" if kind == "float" else "<d", float(value))
    if kind == "enum":
        return encode_long(schema.symbols.index(value))
    if kind in ("string", "bytes", "fixed") and isinstance(value, str):
        data = value.encode("utf-8" if kind == "string" else "latin-1")
        if kind != "fixed":
            return encode_long(len(data)) + data
        if len(data) == schema.size:
            return data
    raise ValueError
