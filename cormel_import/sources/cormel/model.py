"""Define the CorMel graph's labels and relationships, and the tree fields that they come from."""

from dataclasses import dataclass

from cormel_import.graph.schema import GraphSchema, Label, RelationshipType

# The node label of each kind of segment: root, transaction, hop, action code and temporality.
U = "Usegment"
T = "Tsegment"
H = "Hsegment"
A = "Asegment"
E = "Esegment"


@dataclass(frozen=True)
class Segment:
    """Describes how one kind of segment is nested in a tree, and how it becomes a node."""

    label: str
    # For each label that can be this segment's parent, the parent's field that holds it.
    parent_fields: dict[str, str]
    # The type of the relationship from the parent. A U has none.
    relationship: str = ""
    # With the tree's DcxId in front for a U or a T, this field is the key. An H has a digest.
    key_field: str = ""
    # The properties that the import adds. No field of the segment may have one of these names.
    derived_properties: tuple[str, ...] = ()


SEGMENTS = {
    U: Segment(
        U,
        parent_fields={},
        key_field="TreeId",
        derived_properties=("CormelFile", "TreeKey", "Silhouette", "TreeStatus"),
    ),
    T: Segment(
        T,
        parent_fields={U: "TSegment", T: "TSegments"},
        relationship="HAS_T",
        key_field="TrxNb",
        derived_properties=("DcxId", "CormelFile", "TransactionStatus", "AppEventFile"),
    ),
    H: Segment(H, parent_fields={T: "HSegments"}, relationship="HAS_H"),
    A: Segment(A, parent_fields={T: "ASegment"}, relationship="HAS_A", key_field="ActionCode"),
    E: Segment(E, parent_fields={T: "ESegment"}, relationship="HAS_E", key_field="Temporality"),
}

# The labels of events' messages, and the type of the relationship from a T to each.
MESSAGE_RELATIONSHIPS = {"Error": "HAS_ERROR", "Warning": "HAS_WARNING"}

_INDEXED_PROPERTIES = {
    U: ("CormelFile", "DcxId", "TreeKey", "TreeStatus"),
    T: ("TransactionStatus",),
}


def _build_schema() -> GraphSchema:
    labels = {
        label: Label(indexes=_INDEXED_PROPERTIES.get(label, ()))
        for label in (*SEGMENTS, *MESSAGE_RELATIONSHIPS)
    }
    types = {}
    for segment in SEGMENTS.values():
        if segment.relationship:
            ends = tuple((parent, segment.label) for parent in segment.parent_fields)
            types[segment.relationship] = RelationshipType(ends)
    for label, type_name in MESSAGE_RELATIONSHIPS.items():
        types[type_name] = RelationshipType(((T, label),))
    return GraphSchema(labels=labels, types=types)


SCHEMA = _build_schema()


def segment_labels(skip_ae: bool) -> tuple[str, ...]:
    """Return the labels of the segments to read: all, or all but A and E."""
    return (U, T, H) if skip_ae else tuple(SEGMENTS)


def relationship_types(labels: tuple[str, ...]) -> list[str]:
    """Return the types of the relationships that lead to segments with these labels."""
    return [SEGMENTS[label].relationship for label in labels if label != U]


def child_fields(label: str) -> dict[str, str]:
    """Map each field of a segment that holds other segments to the label of those."""
    return {
        child.parent_fields[label]: child.label
        for child in SEGMENTS.values()
        if label in child.parent_fields
    }


def cormel_file_name(name: str) -> str:
    """Return the `CormelFile` property for a file: its name without `.gz.avro` or `.avro`."""
    for extension in (".gz.avro", ".avro"):
        if name.lower().endswith(extension):
            return name[: -len(extension)]
    return name
