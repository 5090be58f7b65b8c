"""JSON as records: plain JSON, or avro-tools' with its wrapped unions."""

import json
import struct
from typing import Any

from cormel_import.formats.avro.schema import Type
from cormel_import.formats.avro.writer import encode_long

_NOT_FINITE = ("NaN", "Infinity", "-Infinity")
_EXPECTED = {"int": "a 32-bit integer", "long": "a 64-bit integer", "string": "text"}


class MismatchError(Exception):
    """A JSON value does not fit its type. `path` leads to it from the record."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.path: list[str] = []

    def __str__(self) -> str:
        return f"{''.join(reversed(self.path)).lstrip('.') or 'the value'} {self.args[0]}"


def encode_json(value: Any, schema: Type, out: bytearray) -> None:
    """Append the value in Avro's binary form. A MismatchError says where a mistake is.

    A field that is left out is null, or an empty list. A field that the schema lacks is an error.
    """
    if schema.kind == "union":
        _encode_union(value, schema, out)
    elif schema.kind == "record" and isinstance(value, dict):
        if unknown := value.keys() - schema.fields.keys():
            raise MismatchError(f"has the field {min(unknown)!r}, which {schema.name} lacks")
        for name, member in schema.fields.items():
            _encode_part(value.get(name), member, out, f".{name}")
    elif schema.kind == "array" and isinstance(value, list | None):
        out += encode_long(len(value)) if value else b""
        for number, item in enumerate(value or ()):
            _encode_part(item, schema.members[0], out, f"[{number}]")
        out.append(0)
    elif schema.kind == "map" and isinstance(value, dict | None):
        out += encode_long(len(value)) if value else b""
        for name, item in (value or {}).items():
            encode_json(name, Type("string"), out)
            _encode_part(item, schema.members[0], out, f".{name}")
        out.append(0)
    else:
        try:
            out += _scalar(value, schema)
        except (ValueError, OverflowError):
            shown = "missing" if value is None else json.dumps(value)[:60]
            wanted = _EXPECTED.get(schema.kind, f"of type {schema.name or schema.kind}")
            raise MismatchError(f"is {shown}, and must be {wanted}") from None


def _encode_part(value: Any, schema: Type, out: bytearray, step: str) -> None:
    try:
        encode_json(value, schema, out)
    except MismatchError as error:
        error.path.append(step)
        raise


def _encode_union(value: Any, union: Type, out: bytearray) -> None:
    options = [m for m in union.members if (m.kind == "null") == (value is None)] or union.members
    if isinstance(value, dict) and len(value) == 1:
        ((wrapper, inner),) = value.items()
        if named := [m for m in union.members if (m.name or m.kind) == wrapper.rpartition(".")[2]]:
            value, options = inner, named
    start, mistake = len(out), MismatchError("is in a union without branches")
    for member in options:
        try:
            out += encode_long(union.members.index(member))
            encode_json(value, member, out)
            return
        except MismatchError as error:
            mistake = error
            del out[start:]
    raise mistake


def _scalar(value: Any, schema: Type) -> bytes:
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
