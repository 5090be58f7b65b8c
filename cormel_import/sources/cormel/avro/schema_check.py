"""Check that an Avro schema describes CorMel trees from which the graph can be built."""

from cormel_import.formats.avro.schema import COLUMN_KINDS, AvroType, SchemaError
from cormel_import.graph.schema import KEY
from cormel_import.sources.cormel.model import SEGMENTS, T, U, child_fields

# The fields that keys are made of, by label, each with the kind of column that it must decode to.
REQUIRED_FIELDS = {U: {"DcxId": "string", "TreeId": "long"}, T: {"TrxNb": "string"}}


def holds_trees(schema: AvroType) -> bool:
    """Return True if the schema is meant for trees. It may still fail `check_tree_schema`."""
    return schema.name == "USegment" or "TSegment" in schema.fields


def check_tree_schema(schema: AvroType) -> None:
    """Raise SchemaError if the graph cannot be built from trees with this schema."""
    pending = [(U, schema)]
    # A T holds Ts, so the schema is recursive.
    visited = set(pending)
    while pending:
        label, record = pending.pop()
        _check_fields(label, record)
        child_labels = child_fields(label)
        for name, field_type in record.fields.items():
            if name not in child_labels:
                continue
            if field_type.branches() and not field_type.records():
                raise SchemaError(f"{record.name}.{name} holds no records")
            children = {(child_labels[name], child) for child in field_type.records()} - visited
            visited |= children
            pending += children


def _check_fields(label: str, record: AvroType) -> None:
    """Raise SchemaError if a required field is unusable, or a field has a reserved name."""
    for name, kind in REQUIRED_FIELDS.get(label, {}).items():
        if name not in record.fields:
            raise SchemaError(f"{record.name} has no field {name}")
        if {COLUMN_KINDS.get(branch.kind) for branch in record.fields[name].branches()} != {kind}:
            expected = "text" if kind == "string" else "an integer"
            raise SchemaError(f"{record.name}.{name} is not {expected}")
    for name in (KEY, "nodeType", *SEGMENTS[label].derived_properties):
        if name in record.fields:
            raise SchemaError(
                f"{record.name}.{name} has the name of a property that the graph adds"
            )
