"""Arrays, maps and whatever else is no scalar, as the lists and text that a property can hold.

The kernel only finds such a value's bytes. They are read here, once for each distinct value.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import polars as pl

from cormel_import.formats.avro.schema import COLUMN_KINDS, MAX_SCHEMA_DEPTH, SchemaError, Type
from cormel_import.formats.avro.values import ValueReader
from cormel_import.formats.text.delimited import LIST_SEPARATOR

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
        value = _PropertyReader(encoded).read(self.type)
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


class _PropertyReader(ValueReader):
    """Gives a value as its property has it. What takes no bytes holds nothing, in any number."""

    def read(self, member: Type, depth: int = 0) -> Any:
        if depth > 2 * MAX_SCHEMA_DEPTH:
            raise ValueError(f"nests deeper than the limit of {MAX_SCHEMA_DEPTH}")
        return None if member.kind == "record" and member.empty else super().read(member, depth)

    def number(self, value: float) -> float:
        return value

    def binary(self, value: bytes) -> str:
        return value.hex()

    def skips(self, item: Type) -> bool:
        return item.empty
