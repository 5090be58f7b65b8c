"""Arrays, maps and whatever else is no scalar, as the lists and text that a property can hold.

The kernel only finds such a value's bytes. They are read here, once for each distinct value.
"""

import json
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from cormel_import.formats.avro.schema import COLUMN_KINDS, MAX_SCHEMA_DEPTH, SchemaError, Type
from cormel_import.formats.delimited import LIST_SEPARATOR

MAX_PROPERTIES = 1_000
_JSON, _TEXT = ".json", Type("string")
_DTYPES: dict[str, Any] = {
    "string": pl.String,
    "bytes": pl.String,
    "long": pl.Int64,
    "float": pl.Float64,
    "double": pl.Float64,
    "boolean": pl.Boolean,
}


def sole_record(member: Type, within: tuple[Type, ...]) -> Type | None:
    """The record that this type holds, if its fields can stand in for it."""
    branches = member.branches()
    if len(branches) == 1 and branches[0].kind == "record" and branches[0] not in within:
        return branches[0]
    return None


def column_kind(member: Type) -> str | None:
    """That of its values, if they are scalars of one kind."""
    kinds = {COLUMN_KINDS.get(branch.kind) for branch in member.branches()}
    return kinds.pop() if len(kinds) == 1 else None


@dataclass(frozen=True)
class _Leaf:
    """What `path` leads to in each item of an array or a map."""

    name: str
    path: tuple[str, ...]
    kind: str | None


@dataclass(frozen=True)
class Nested:
    """A field whose bytes are in this cell of a row."""

    name: str
    cell: int
    type: Type

    @cached_property
    def schema(self) -> dict[str, Any]:
        """Every property that a value can give."""
        schema: dict[str, Any] = {self.name + _JSON: pl.String}
        for leaf in self._leaves or ():
            if leaf.kind:
                schema[leaf.name] = pl.List(_DTYPES[leaf.kind])
            schema[leaf.name + _JSON] = pl.String
            if len(schema) > 2 * MAX_PROPERTIES:
                raise too_many(self.name)
        return schema

    def properties(self, encoded: bytes) -> dict[str, Any]:
        """Raises ValueError with the cause."""
        value, _ = _read(encoded, 0, self.type, 0)
        if value is None:
            return {}
        if self._leaves is None:
            return {self.name + _JSON: _as_json(value)}
        if isinstance(value, dict):
            value = [{"keys": key, "values": value[key]} for key in sorted(value)]
        properties: dict[str, Any] = {}
        for leaf in self._leaves:
            values = value
            for step in leaf.path:
                values = [None if item is None else item[step] for item in values]
            listed = [item for item in values if item is not None]
            if listed and not (leaf.kind and len(listed) == len(values) and _can_list(listed)):
                properties[leaf.name + _JSON] = _as_json(values)
            if listed and leaf.kind and _can_list(listed):
                properties[leaf.name] = listed
        return properties

    @cached_property
    def _leaves(self) -> list[_Leaf] | None:
        """None unless every value is an array, or every value a map."""
        branches = self.type.branches()
        if len(branches) != 1 or branches[0].kind not in ("array", "map"):
            return None
        (item,) = branches[0].members
        if branches[0].kind == "map":
            item = Type("record", fields={"keys": _TEXT, "values": item})
        return list(islice(_leaves(item, (self.name,), ()), 2 * MAX_PROPERTIES + 1))


def too_many(name: str) -> SchemaError:
    return SchemaError(f"the field {name} has more than the limit of {MAX_PROPERTIES:,} parts")


def _leaves(member: Type, path: tuple[str, ...], within: tuple[Type, ...]) -> Iterator[_Leaf]:
    if record := sole_record(member, within):
        for name, inner in record.fields.items():
            yield from _leaves(inner, (*path, name), (*within, record))
    else:
        yield _Leaf(".".join(path), path[1:], column_kind(member))


def _can_list(values: list[Any]) -> bool:
    """The importer cannot escape its separator, and takes one empty text for no list at all."""
    if not isinstance(values[0], str):
        return True
    return values != [""] and not any(LIST_SEPARATOR in text for text in values)


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def _read(data: bytes, at: int, member: Type, depth: int) -> tuple[Any, int]:
    """A value as its property has it, and where it ends. The kernel has checked the lengths."""
    kind = member.kind
    if depth > 2 * MAX_SCHEMA_DEPTH:
        raise ValueError(f"nests deeper than the limit of {MAX_SCHEMA_DEPTH}")
    if kind in ("string", "bytes", "fixed"):
        size, at = (member.size, at) if kind == "fixed" else _long(data, at)
        raw = data[at : at + size]
        return raw.decode() if kind == "string" else raw.hex(), at + size
    if kind in ("int", "long", "enum", "union"):
        number, at = _long(data, at)
        if kind == "union":
            return _read(data, at, member.members[number], depth + 1)
        return member.symbols[number] if kind == "enum" else number, at
    if kind == "float":
        return float(str(np.frombuffer(data, "<f4", 1, at)[0])), at + 4
    if kind == "double":
        return struct.unpack_from("<d", data, at)[0], at + 8
    if kind == "boolean":
        return bool(data[at]), at + 1
    if member.empty:
        return None, at
    if kind == "record":
        record = {}
        for name, inner in member.fields.items():
            record[name], at = _read(data, at, inner, depth + 1)
        return record, at
    return _read_items(data, at, member, depth)


def _read_items(data: bytes, at: int, member: Type, depth: int) -> tuple[Any, int]:
    keys, items, (inner,), is_map = [], [], member.members, member.kind == "map"
    count, at = _long(data, at)
    while count:
        if count < 0:
            _, at = _long(data, at)
        # Items that take no bytes hold nothing, and there can be any number of them.
        for _ in range(abs(count) if is_map or not inner.empty else 0):
            if is_map:
                key, at = _read(data, at, _TEXT, depth)
                keys.append(key)
            item, at = _read(data, at, inner, depth + 1)
            items.append(item)
        count, at = _long(data, at)
    return dict(zip(keys, items, strict=True)) if is_map else items, at


def _long(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while (byte := data[at]) > 0x7F:
        value, shift, at = value | (byte & 0x7F) << shift, shift + 7, at + 1
    value |= byte << shift
    return (value >> 1) ^ -(value & 1), at + 1
