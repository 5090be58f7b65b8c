"""Parse an Avro schema into a graph of types, in which named references are resolved."""

import json
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

MAX_SCHEMA_DEPTH = 100

# The kind of column that each scalar type is decoded to.
COLUMN_KINDS = {
    "string": "string",
    "enum": "string",
    "int": "long",
    "long": "long",
    "float": "float",
    "double": "double",
    "boolean": "boolean",
    "bytes": "bytes",
    "fixed": "bytes",
}

_PRIMITIVES = {"null", "boolean", "int", "long", "float", "double", "bytes", "string"}
_FIELD_NAME = re.compile(r"[^\W\d]\w*")


class SchemaError(Exception):
    """A schema is not valid Avro, or is not one that the caller can use."""


@dataclass(eq=False)
class AvroType:
    """Represents an Avro type. `kind` is Avro's name for it, or `union`.

    A logical type has the `kind` of its underlying type, and its own name in `logical`.
    """

    kind: str
    name: str = ""
    fields: dict[str, "AvroType"] = field(default_factory=dict)
    # A union's branches, or the one type of an array's items or of a map's values.
    members: list["AvroType"] = field(default_factory=list)
    symbols: list[str] = field(default_factory=list)
    size: int = 0
    # Whether every value takes no bytes at all, as null and a record of nulls do.
    takes_no_bytes: bool = False
    logical: str = ""
    precision: int = 0
    scale: int = 0

    def branches(self) -> list["AvroType"]:
        """Return the types that a value can have when it is not null."""
        options = self.members if self.kind == "union" else [self]
        return [option for option in options if option.kind != "null"]

    def records(self) -> list["AvroType"]:
        """Return the record types that this type holds, directly or through unions and arrays."""
        if self.kind in ("union", "array"):
            return [record for member in self.members for record in member.records()]
        return [self] if self.kind == "record" else []

    def is_scalar(self) -> bool:
        """Return True if no value of this type is a record, an array or a map."""
        return all(branch.kind not in ("record", "array", "map") for branch in self.branches())


@lru_cache(maxsize=64)
def parse_schema(text: str) -> AvroType:
    """Parse a schema's JSON, or raise SchemaError."""
    try:
        return _parse(json.loads(text), "", {}, 0)
    except RecursionError:
        raise _too_deep_error() from None
    except KeyError as error:
        raise SchemaError(f"a type lacks its {error}") from None
    except (ValueError, TypeError, AttributeError) as error:
        raise SchemaError(f"it is malformed ({error})") from None


def _too_deep_error() -> SchemaError:
    return SchemaError(f"its types nest deeper than the limit of {MAX_SCHEMA_DEPTH}")


def _parse(spec: Any, namespace: str, named_types: dict[str, AvroType], depth: int) -> AvroType:
    """Parse one type. `named_types` has those defined so far, by their full names."""
    if depth > MAX_SCHEMA_DEPTH:
        raise _too_deep_error()
    if isinstance(spec, list):
        members = [_parse(member, namespace, named_types, depth + 1) for member in spec]
        if any(member.kind == "union" for member in members):
            raise SchemaError("a union holds another union")
        return AvroType("union", members=members)
    if isinstance(spec, str):
        if spec in _PRIMITIVES:
            return AvroType(spec, takes_no_bytes=spec == "null")
        if defined := named_types.get(f"{namespace}.{spec}") or named_types.get(spec):
            return defined
        raise SchemaError(f"the type {spec!r} is not defined")
    kind = spec["type"]
    if kind in ("array", "map"):
        inner = spec["items" if kind == "array" else "values"]
        return AvroType(kind, members=[_parse(inner, namespace, named_types, depth + 1)])
    if kind in ("record", "error", "enum", "fixed"):
        parsed = _parse_named(spec, namespace, named_types, depth)
    else:
        parsed = _parse(kind, namespace, named_types, depth + 1)
    if parsed.kind in COLUMN_KINDS and isinstance(spec.get("logicalType"), str):
        parsed.logical = spec["logicalType"]
        sizes = (spec.get(name, 0) for name in ("precision", "scale"))
        parsed.precision, parsed.scale = (size if isinstance(size, int) else 0 for size in sizes)
    return parsed


def _parse_named(
    spec: Any, namespace: str, named_types: dict[str, AvroType], depth: int
) -> AvroType:
    """Parse a record, enum or fixed type. It is registered first, since it may refer to itself."""
    prefix, _, name = spec["name"].rpartition(".")
    namespace = prefix or spec.get("namespace", namespace) or ""
    parsed = AvroType("record" if spec["type"] == "error" else spec["type"], name)
    named_types[f"{namespace}.{name}" if namespace else name] = parsed
    if parsed.kind == "enum":
        # Encoding raises for a lone surrogate, which JSON allows and UTF-8 does not.
        parsed.symbols = [symbol.encode().decode() for symbol in spec["symbols"]]
    elif parsed.kind == "fixed":
        parsed.size = int(spec["size"])
        parsed.takes_no_bytes = parsed.size == 0
        if not 0 <= parsed.size < 1 << 31:
            raise SchemaError(f"{name} has the size {parsed.size}")
    else:
        for entry in spec["fields"]:
            if not _FIELD_NAME.fullmatch(entry["name"]) or entry["name"] in parsed.fields:
                raise SchemaError(f"{name} has an invalid or repeated field, {entry['name']!r}")
            parsed.fields[entry["name"]] = _parse(entry["type"], namespace, named_types, depth + 1)
        parsed.takes_no_bytes = all(member.takes_no_bytes for member in parsed.fields.values())
    return parsed
