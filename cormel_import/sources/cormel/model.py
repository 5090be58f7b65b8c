"""The CorMel graph's labels and relationships, and the fields of a tree that they come from."""

from dataclasses import dataclass

from cormel_import.graph.schema import GraphSchema, Label, RelationshipType

U, T, H, A, E = "Usegment", "Tsegment", "Hsegment", "Asegment", "Esegment"


@dataclass(frozen=True)
class Segment:
    """`held_by` gives, for each label that holds this segment, the field that it is in."""

    label: str
    held_by: dict[str, str]
    relationship: str = ""
    # With the tree's DcxId in front for a U or a T, this field is the key. An H has a digest.
    key_field: str = ""
    # Properties that we add, and that a field therefore cannot be named.
    derived: tuple[str, ...] = ()


SEGMENTS = {
    segment.label: segment
    for segment in (
        Segment(U, {}, "", "TreeId", ("CormelFile", "TreeKey", "Silhouette", "TreeStatus")),
        Segment(
            T,
            {U: "TSegment", T: "TSegments"},
            "HAS_T",
            "TrxNb",
            ("DcxId", "CormelFile", "TransactionStatus", "AppEventFile"),
        ),
        Segment(H, {T: "HSegments"}, "HAS_H"),
        Segment(A, {T: "ASegment"}, "HAS_A", "ActionCode"),
        Segment(E, {T: "ESegment"}, "HAS_E", "Temporality"),
    )
}

# The labels of events' messages, and the relationship from a T to each.
MESSAGES = {"Error": "HAS_ERROR", "Warning": "HAS_WARNING"}

_INDEXES = {U: ("CormelFile", "DcxId", "TreeKey", "TreeStatus"), T: ("TransactionStatus",)}
SCHEMA = GraphSchema(
    labels={label: Label(indexes=_INDEXES.get(label, ())) for label in (*SEGMENTS, *MESSAGES)},
    types={
        segment.relationship: RelationshipType(
            tuple((parent, segment.label) for parent in segment.held_by)
        )
        for segment in SEGMENTS.values()
        if segment.relationship
    }
    | {kind: RelationshipType(((T, label),)) for label, kind in MESSAGES.items()},
)


def segment_labels(skip_ae: bool) -> tuple[str, ...]:
    return (U, T, H) if skip_ae else tuple(SEGMENTS)


def relationship_types(labels: tuple[str, ...]) -> list[str]:
    return [SEGMENTS[label].relationship for label in labels if label != U]


def child_fields(label: str) -> dict[str, str]:
    """For each field of a segment that holds other segments, their label."""
    return {s.held_by[label]: s.label for s in SEGMENTS.values() if label in s.held_by}


def cormel_file(name: str) -> str:
    """A file's name less `.gz.avro` or `.avro`."""
    for ending in (".gz.avro", ".avro"):
        if name.lower().endswith(ending):
            return name[: -len(ending)]
    return name
