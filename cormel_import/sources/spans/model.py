"""Define the graph of traces: its labels, its relationship types, and the names of attributes.

An attribute's *owner* is what it describes: a label, or LINKS_TO for the attributes of a span link.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import polars as pl

from cormel_import.formats.column_names import typed_column
from cormel_import.formats.otlp.attributes import AttributeName
from cormel_import.graph.schema import GraphSchema, Label, MergeRule, Property, RelationshipType
from cormel_import.graph.values import neo4j_type

TRACE = "Trace"
SPAN = "Span"
EVENT = "SpanEvent"
LOG = "Log"
RESOURCE = "Resource"
SERVICE = "Service"
LINKS_TO = "LINKS_TO"
# A span keeps all its links as JSON, and their number, since a link's target may not be loaded.
LINKS = "otel.links"
LINK_COUNT = "otel.link_count"
# An event or a log line has no key in the graph. This one serves only while the graph is built.
EVENT_KEY = ":event"
UNKNOWN_SERVICE = "unknown_service"
TIME = pl.Datetime("ns", "UTC")

# The types of each owner's key properties, and of its other built-in properties.
KEYS: dict[str, dict[str, Any]] = {
    TRACE: {"traceId": pl.String},
    SPAN: {"traceId": pl.String, "spanId": pl.String},
    EVENT: {EVENT_KEY: pl.Int64},
    LOG: {EVENT_KEY: pl.Int64},
    RESOURCE: {"digest": pl.String},
    SERVICE: {"name": pl.String},
    LINKS_TO: {},
}
PROPERTIES: dict[str, dict[str, Any]] = {
    TRACE: {
        "service": pl.String,
        "name": pl.String,
        "start": TIME,
        "durationMs": pl.Float64,
        "spans": pl.Int64,
        "failed": pl.Boolean,
        "complete": pl.Boolean,
    },
    SPAN: {
        "parentSpanId": pl.String,
        "service": pl.String,
        "name": pl.String,
        "kind": pl.String,
        "start": TIME,
        "durationMs": pl.Float64,
        "selfMs": pl.Float64,
        "failed": pl.Boolean,
        "statusMessage": pl.String,
        LINKS: pl.List(pl.String),
        LINK_COUNT: pl.Int64,
    },
    EVENT: {"name": pl.String, "time": TIME},
    LOG: {
        "spanId": pl.String,
        "service": pl.String,
        "time": TIME,
        "severity": pl.String,
        "body": pl.String,
        "rawBody": pl.String,
        "template": pl.String,
    },
    RESOURCE: {},
    SERVICE: {},
    LINKS_TO: {},
}
# A database that has the index of this label and property also has the CALLS to peers.
PEER_CALLS_INDEX = (SPAN, "kind")
_INDEXED_PROPERTIES = {
    TRACE: ("service", "failed", "start"),
    SPAN: ("traceId", "spanId", "service", "kind", "failed", "start", LINK_COUNT),
    LOG: ("severity",),
}


# Takes the name of a property, and returns True if the caller needs it.
NameFilter = Callable[[str], bool]


class AttributeColumn(NamedTuple):
    """Represents one column of attributes.

    An attribute whose values have several types has one for each.
    """

    owner: str
    column: str
    dtype: Any


def attribute_column_name(owner: str, name: AttributeName, dtype: Any) -> str:
    """Return the column for an attribute's values of one type."""
    return typed_column(property_name(owner, name), neo4j_type(dtype))


def property_name(owner: str, name: AttributeName) -> str:
    """Return the property for an attribute, such that no two attributes ever get the same name.

    A name that is empty or that a built-in property has gets `attr.` in front. The second value of
    one name gets `~2` behind. A name that already looks like either is escaped in the same way.
    """
    text = name.text
    unprefixed = re.sub(r"^(attr\.)+", "", text)
    if not unprefixed or unprefixed in KEYS[owner] or unprefixed in PROPERTIES[owner]:
        text = f"attr.{text}"
    if name.occurrence > 1 or re.search(r"~[0-9]+\Z", text):
        text = f"{text}~{name.occurrence}"
    return text


def build_schema(attributes: Iterable[AttributeColumn] = (), has_logs: bool = False) -> GraphSchema:
    """Return the graph's schema, with a property for each of these attribute columns."""
    dtypes = {owner: dict(properties) for owner, properties in PROPERTIES.items()}
    for owner, column, dtype in sorted(attributes, key=lambda attribute: attribute.column):
        dtypes[owner][column] = dtype
    labels = {
        label: Label(_as_properties(dtypes[label]), _INDEXED_PROPERTIES.get(label, ()), key=key)
        for label, key in KEYS.items()
        if label != LINKS_TO and (has_logs or label != LOG)
    }
    count = Property(pl.Int64, MergeRule.SUM)
    types = {
        "HAS_SPAN": RelationshipType(((TRACE, SPAN), (SPAN, SPAN)), merged=False),
        "HAS_EVENT": RelationshipType(((SPAN, EVENT),), merged=False),
        LINKS_TO: RelationshipType(((SPAN, SPAN),), _as_properties(dtypes[LINKS_TO]), merged=False),
        "RAN_ON": RelationshipType(((SPAN, RESOURCE),), merged=False),
        "OF": RelationshipType(((RESOURCE, SERVICE),)),
        "CALLS": RelationshipType(((SERVICE, SERVICE),), {"calls": count, "failed": count}),
    }
    if has_logs:
        types["HAS_LOG"] = RelationshipType(((SPAN, LOG), (TRACE, LOG)), merged=False)
    return GraphSchema(labels, types)


def _as_properties(dtypes: Mapping[str, Any]) -> dict[str, Property]:
    return {name: Property(dtype) for name, dtype in dtypes.items()}
