"""One schema for files whose schemas differ: every field of any, optional where one lacks it."""

import json
from typing import Any

from cormel_import.formats.avro.schema import SchemaError, Type, parse_schema

_WIDER = {frozenset(("int", "long")): "long", frozenset(("float", "double")): "double"}


def merged_schema(schemas: list[str]) -> str:
    types = [parse_schema(text) for text in dict.fromkeys(schemas)]
    spec = _merge(types, set(), "the record")
    namespace = json.loads(schemas[0]).get("namespace")
    return json.dumps(spec | {"namespace": namespace} if namespace else spec)


def _merge(types: list[Type], defined: set[str], where: str) -> Any:
    branches = [branch for member in types for branch in member.branches()]
    if not branches:
        return "null"
    kinds = frozenset(branch.kind for branch in branches)
    if len(kinds) > 1 and kinds not in _WIDER:
        raise SchemaError(f"{where} is {' in one and '.join(sorted(kinds))} in another")
    spec = _WIDER.get(kinds) or _merge_alike(branches, defined, where)
    optional = any(
        m.kind == "null" for t in types for m in (t.members if t.kind == "union" else [t])
    )
    return ["null", spec] if optional else spec


def _merge_alike(types: list[Type], defined: set[str], where: str) -> Any:
    kind, name = types[0].kind, types[0].name
    if kind in ("array", "map"):
        inner = _merge([member.members[0] for member in types], defined, where)
        return {"type": kind, "items" if kind == "array" else "values": inner}
    if not name or name in defined:
        return name or kind
    defined.add(name)
    if kind == "enum":
        symbols = dict.fromkeys(symbol for member in types for symbol in member.symbols)
        return {"type": kind, "name": name, "symbols": list(symbols)}
    if kind == "fixed":
        return {"type": kind, "name": name, "size": types[0].size}
    return {
        "type": kind,
        "name": name,
        "fields": [
            {
                "name": field,
                "type": _merge([t.fields.get(field, Type("null")) for t in types], defined, field),
            }
            for field in dict.fromkeys(field for member in types for field in member.fields)
        ],
    }
