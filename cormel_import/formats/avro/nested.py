"""Flatten arrays, maps and other non-scalar fields into lists and text for graph properties.

An array of records becomes one list per *leaf*, that is, per scalar path within its items:
`calls.name` and `calls.time`, say. A map is treated as an array of `keys` and `values`. What no
list can hold becomes JSON, in a property whose name ends in `.json`.

The compiled decoder (`kernel`) only locates such a field's bytes. They are decoded here, once per
distinct value.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import polars as pl

from cormel_import.formats.avro.schema import COLUMN_KINDS, MAX_SCHEMA_DEPTH, AvroType, SchemaError
from cormel_import.formats.avro.values import ValueReader
from cormel_import.formats.text.delimited import LIST_SEPARATOR

MAX_PROPERTIES = 1_000
_JSON_SUFFIX = ".json"
_STRING_TYPE = AvroType("string")
_DTYPES: dict[str, Any] = {
    "string": pl.String,
    "bytes": pl.String,
    "long": pl.Int64,
    "float": pl.Float64,
    "double": pl.Float64,
    "boolean": pl.Boolean,
}


def sole_record(avro_type: AvroType, ancestors: tuple[AvroType, ...]) -> AvroType | None:
    """Return the type's only non-null branch, if that is a record and does not contain itself."""
    branches = avro_type.branches()
    if len(branches) == 1 and branches[0].kind == "record" and branches[0] not in ancestors:
        return branches[0]
    return None


def column_kind(avro_type: AvroType) -> str | None:
    """Return a type's kind of column, or None unless its values are all scalars of one kind."""
    kinds = {COLUMN_KINDS.get(branch.kind) for branch in avro_type.branches()}
    return kinds.pop() if len(kinds) == 1 else None


@dataclass(frozen=True)
class _Leaf:
    """Holds the value at `path` in each item of an array or map.

    `kind` is None if it is no scalar.
    """

    name: str
    path: tuple[str, ...]
    kind: str | None


@dataclass(frozen=True)
class NestedField:
    """Represents a non-scalar field, whose encoded bytes are at the index `cell` of each row."""

    name: str
    cell: int
    type: AvroType

    @cached_property
    def schema(self) -> dict[str, Any]:
        """Return the name and type of every property that a value of this field can produce."""
        schema: dict[str, Any] = {self.name + _JSON_SUFFIX: pl.String}
        for leaf in self._leaves or ():
            if leaf.kind:
                schema[leaf.name] = pl.List(_DTYPES[leaf.kind])
            schema[leaf.name + _JSON_SUFFIX] = pl.String
            # Each leaf has two properties: its list, and the JSON that may take the list's place.
            if len(schema) > 2 * MAX_PROPERTIES:
                raise too_many_properties(self.name)
        return schema

    def properties(self, encoded: bytes) -> dict[str, Any]:
        """Decode one value into its properties, or raise ValueError with the cause."""
        value = _PropertyReader(encoded).read(self.type)
        if value is None:
            return {}
        if self._leaves is None:
            return {self.name + _JSON_SUFFIX: _as_json(value)}
        if isinstance(value, dict):
            value = [{"keys": key, "values": value[key]} for key in sorted(value)]
        properties: dict[str, Any] = {}
        for leaf in self._leaves:
            values = value
            for step in leaf.path:
                values = [None if item is None else item[step] for item in values]
            non_null = [item for item in values if item is not None]
            if not non_null:
                continue
            fits_list = leaf.kind and _can_import_as_list(non_null)
            # A list cannot hold the nulls, so JSON is added to keep the items' positions.
            if not fits_list or len(non_null) < len(values):
                properties[leaf.name + _JSON_SUFFIX] = _as_json(values)
            if fits_list:
                properties[leaf.name] = non_null
        return properties

    @cached_property
    def _leaves(self) -> list[_Leaf] | None:
        """Return the items' leaves, or None unless the field is always an array or always a map."""
        branches = self.type.branches()
        if len(branches) != 1 or branches[0].kind not in ("array", "map"):
            return None
        (item,) = branches[0].members
        if branches[0].kind == "map":
            item = AvroType("record", fields={"keys": _STRING_TYPE, "values": item})
        return list(islice(_find_leaves(item, (self.name,), ()), 2 * MAX_PROPERTIES + 1))


def too_many_properties(name: str) -> SchemaError:
    """Return the error for a field that flattens to too many properties."""
    return SchemaError(f"the field {name} has more than the limit of {MAX_PROPERTIES:,} parts")


def _find_leaves(
    avro_type: AvroType, path: tuple[str, ...], ancestors: tuple[AvroType, ...]
) -> Iterator[_Leaf]:
    if record := sole_record(avro_type, ancestors):
        for name, inner in record.fields.items():
            yield from _find_leaves(inner, (*path, name), (*ancestors, record))
    else:
        yield _Leaf(".".join(path), path[1:], column_kind(avro_type))


def _can_import_as_list(values: list[Any]) -> bool:
    """Return False for what neo4j-admin misreads: its separator, or a list of one empty string."""
    if not isinstance(values[0], str):
        return True
    return values != [""] and not any(LIST_SEPARATOR in text for text in values)


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


class _PropertyReader(ValueReader):
    """Reads values as properties hold them: bytes as hex, and NaN as a float.

    Values that take no bytes are dropped, since a few bytes could claim any number of them.
    """

    def read(self, avro_type: AvroType, depth: int = 0) -> Any:
        # A level of nesting is usually two types deep: a union, and the type within it.
        if depth > 2 * MAX_SCHEMA_DEPTH:
            raise ValueError(f"nests deeper than the limit of {MAX_SCHEMA_DEPTH}")
        return (
            None
            if avro_type.kind == "record" and avro_type.takes_no_bytes
            else super().read(avro_type, depth)
        )

    def number(self, value: float) -> float:
        return value

    def binary(self, value: bytes) -> str:
        return value.hex()

    def skips(self, item: AvroType) -> bool:
        return item.takes_no_bytes
