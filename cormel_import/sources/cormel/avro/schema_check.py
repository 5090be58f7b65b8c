"""Decide whether a file's schema is one of CorMel trees that we can turn into the graph."""

from cormel_import.formats.avro.schema import COLUMN_KINDS, AvroType, SchemaError
from cormel_import.graph.schema import KEY
from cormel_import.sources.cormel.model import SEGMENTS, T, U, child_fields

REQUIRED = {U: {"DcxId": "string", "TreeId": "long"}, T: {"TrxNb": "string"}}


def holds_trees(schema: AvroType) -> bool:
    return schema.name == "USegment" or "TSegment" in schema.fields


def check_tree_schema(schema: AvroType) -> None:
    """Raise SchemaError if the graph cannot be built."""
    todo, seen = [(U, schema)], {(U, schema)}
    while todo:
        label, record = todo.pop()
        _check_fields(label, record)
        children = child_fields(label)
        for name, member in record.fields.items():
            if name in children:
                if member.branches() and not member.records():
                    raise SchemaError(f"{record.name}.{name} holds no records")
                found = {(children[name], child) for child in member.records()} - seen
                seen |= found
                todo += found


def _check_fields(label: str, record: AvroType) -> None:
    for name, kind in REQUIRED.get(label, {}).items():
        if name not in record.fields:
            raise SchemaError(f"{record.name} has no field {name}")
        if {COLUMN_KINDS.get(b.kind) for b in record.fields[name].branches()} != {kind}:
            wanted = "text" if kind == "string" else "an integer"
            raise SchemaError(f"{record.name}.{name} is not {wanted}")
    for name in (KEY, "nodeType", *SEGMENTS[label].derived):
        if name in record.fields:
            raise SchemaError(
                f"{record.name}.{name} has the name of a property that the graph adds"
            )
