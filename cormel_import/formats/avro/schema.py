"""An Avro schema as a graph of types, with names resolved."""

import json
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

MAX_SCHEMA_DEPTH = 100

# What each scalar type is read as.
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
class Type:
    """`kind` is Avro's word for the type, or `union`. A logical type has its underlying one."""

    kind: str
    name: str = ""
    fields: dict[str, "Type"] = field(default_factory=dict)
    # A union's branches; or, alone, an array's items or a map's values.
    members: list["Type"] = field(default_factory=list)
    symbols: list[str] = field(default_factory=list)
    size: int = 0
    # Whether every value takes no bytes at all, as null and a record of nulls do.
    empty: bool = False
    logical: str = ""
    precision: int = 0
    scale: int = 0

    def branches(self) -> list["Type"]:
        """The types that a value can have when it is not null."""
        options = self.members if self.kind == "union" else [self]
        return [option for option in options if option.kind != "null"]

    def records(self) -> list["Type"]:
        """The record types held here, directly or through unions and arrays."""
        if self.kind in ("union", "array"):
            return [record for member in self.members for record in member.records()]
        return [self] if self.kind == "record" else []

    def is_scalar(self) -> bool:
        return all(branch.kind not in ("record", "array", "map") for branch in self.branches())


@lru_cache(maxsize=64)
def parse_schema(text: str) -> Type:
    try:
        return _parse(json.loads(text), "", {}, 0)
    except RecursionError:
        raise _too_deep() from None
    except KeyError as error:
        raise SchemaError(f"a type lacks its {error}") from None
    except (ValueError, TypeError, AttributeError) as error:
        raise SchemaError(f"it is malformed ({error})") from None


def _too_deep() -> SchemaError:
    return SchemaError(f"its types nest deeper than the limit of {MAX_SCHEMA_DEPTH}")


def _parse(spec: Any, namespace: str, named: dict[str, Type], depth: int) -> Type:
    if depth > MAX_SCHEMA_DEPTH:
        raise _too_deep()
    if isinstance(spec, list):
        members = [_parse(member, namespace, named, depth + 1) for member in spec]
        if any(member.kind == "union" for member in members):
            raise SchemaError("a union holds another union")
        return Type("union", members=members)
    if isinstance(spec, str):
        if spec in _PRIMITIVES:
            return Type(spec, empty=spec == "null")
        if known := named.get(f"{namespace}.{spec}") or named.get(spec):
            return known
        raise SchemaError(f"the type {spec!r} is not defined")
    kind = spec["type"]
    if kind in ("array", "map"):
        inner = spec["items" if kind == "array" else "values"]
        return Type(kind, members=[_parse(inner, namespace, named, depth + 1)])
    if kind in ("record", "error", "enum", "fixed"):
        parsed = _parse_named(spec, namespace, named, depth)
    else:
        parsed = _parse(kind, namespace, named, depth + 1)
    if parsed.kind in COLUMN_KINDS and isinstance(spec.get("logicalType"), str):
        parsed.logical = spec["logicalType"]
        sizes = (spec.get(name, 0) for name in ("precision", "scale"))
        parsed.precision, parsed.scale = (n if isinstance(n, int) else 0 for n in sizes)
    return parsed


def _parse_named(spec: Any, namespace: str, named: dict[str, Type], depth: int) -> Type:
    prefix, _, name = spec["name"].rpartition(".")
    namespace = prefix or spec.get("namespace", namespace) or ""
    parsed = Type("record" if spec["type"] == "error" else spec["type"], name)
    named[f"{namespace}.{name}" if namespace else name] = parsed
    if parsed.kind == "enum":
        parsed.symbols = [symbol.encode().decode() for symbol in spec["symbols"]]
    elif parsed.kind == "fixed":
        parsed.size = int(spec["size"])
        parsed.empty = parsed.size == 0
        if not 0 <= parsed.size < 1 << 31:
            raise SchemaError(f"{name} has the size {parsed.size}")
    else:
        for entry in spec["fields"]:
            if not _FIELD_NAME.fullmatch(entry["name"]) or entry["name"] in parsed.fields:
                raise SchemaError(f"{name} has an invalid or repeated field, {entry['name']!r}")
            parsed.fields[entry["name"]] = _parse(entry["type"], namespace, named, depth + 1)
        parsed.empty = all(member.empty for member in parsed.fields.values())
    return parsed
