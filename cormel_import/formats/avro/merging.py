"""Merge Avro schemas into one that has every field, optional where some schema lacks it."""

import json
from typing import Any

from cormel_import.formats.avro.schema import AvroType, SchemaError, parse_schema

_WIDER_TYPES = {frozenset(("int", "long")): "long", frozenset(("float", "double")): "double"}


def merge_schemas(schemas: list[str]) -> str:
    """Return the JSON of the merged schema, or raise SchemaError if a field's types conflict."""
    types = [parse_schema(text) for text in dict.fromkeys(schemas)]
    spec = _merge_types(types, set(), "the record")
    namespace = json.loads(schemas[0]).get("namespace")
    return json.dumps(spec | {"namespace": namespace} if namespace else spec)


def _merge_types(types: list[AvroType], defined_names: set[str], location: str) -> Any:
    """Return the JSON form of a type that can hold the values of all `types`."""
    branches = [branch for member in types for branch in member.branches()]
    if not branches:
        return "null"
    kinds = frozenset(branch.kind for branch in branches)
    if len(kinds) > 1 and kinds not in _WIDER_TYPES:
        raise SchemaError(f"{location} is {' in one and '.join(sorted(kinds))} in another")
    spec = _WIDER_TYPES.get(kinds) or _merge_same_kind(branches, defined_names, location)
    is_optional = any(
        option.kind == "null"
        for member in types
        for option in (member.members if member.kind == "union" else [member])
    )
    return ["null", spec] if is_optional else spec


def _merge_same_kind(types: list[AvroType], defined_names: set[str], location: str) -> Any:
    """Merge types of one kind. A named type is defined once, and then referred to by its name."""
    kind = types[0].kind
    name = types[0].name
    if kind in ("array", "map"):
        inner = _merge_types([member.members[0] for member in types], defined_names, location)
        return {"type": kind, "items" if kind == "array" else "values": inner}
    if not name or name in defined_names:
        return name or kind
    defined_names.add(name)
    if kind == "enum":
        symbols = dict.fromkeys(symbol for member in types for symbol in member.symbols)
        return {"type": kind, "name": name, "symbols": list(symbols)}
    if kind == "fixed":
        return {"type": kind, "name": name, "size": types[0].size}
    fields = []
    for field in dict.fromkeys(field for record in types for field in record.fields):
        field_types = [record.fields.get(field, AvroType("null")) for record in types]
        fields.append({"name": field, "type": _merge_types(field_types, defined_names, field)})
    return {"type": kind, "name": name, "fields": fields}
