"""The graph of traces: its labels, its types, and the names that attributes get in it."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from cormel_import.formats.column_names import typed_column
from cormel_import.formats.otlp.attributes import AttributeName
from cormel_import.graph.schema import GraphSchema, Label, MergeRule, Property, RelationshipType
from cormel_import.graph.values import neo4j_type

TRACE, SPAN, EVENT, RESOURCE, SERVICE = "Trace", "Span", "SpanEvent", "Resource", "Service"
LINKS_TO = "LINKS_TO"
# Every link of a span as JSON, since the span that it leads to may not be loaded; and their number.
LINKS, LINK_COUNT = "otel.links", "otel.link_count"
# An event has no key in the graph.
EVENT_KEY = ":event"
UNKNOWN_SERVICE = "unknown_service"
TIME = pl.Datetime("ns", "UTC")

_TIMED: dict[str, Any] = {"start": TIME, "durationMs": pl.Float64}
_NAMED: dict[str, Any] = {"service": pl.String, "name": pl.String}
KEYS: dict[str, dict[str, Any]] = {
    TRACE: {"traceId": pl.String},
    SPAN: {"traceId": pl.String, "spanId": pl.String},
    EVENT: {EVENT_KEY: pl.Int64},
    RESOURCE: {"digest": pl.String},
    SERVICE: {"name": pl.String},
    LINKS_TO: {},
}
PROPERTIES: dict[str, dict[str, Any]] = {
    TRACE: _NAMED | _TIMED | {"spans": pl.Int64, "failed": pl.Boolean, "complete": pl.Boolean},
    SPAN: {"parentSpanId": pl.String, **_NAMED, "kind": pl.String, **_TIMED, "selfMs": pl.Float64}
    | {"failed": pl.Boolean, "statusMessage": pl.String}
    | {LINKS: pl.List(pl.String), LINK_COUNT: pl.Int64},
    EVENT: {"name": pl.String, "time": TIME},
    RESOURCE: {},
    SERVICE: {},
    LINKS_TO: {},
}
_LOOKED_UP = ("service", "failed", "start")
_INDEXES = {TRACE: _LOOKED_UP, SPAN: ("traceId", "spanId", *_LOOKED_UP, LINK_COUNT)}

# A label, or LINKS_TO; the column of one of its attributes; and that column's type.
Attribute = tuple[str, str, Any]


def column_of(owner: str, name: AttributeName, dtype: Any) -> str:
    """No two attributes get the same name, whatever they are called."""
    text, bare = name.text, re.sub(r"^(attr\.)+", "", name.text)
    if not bare or bare in KEYS[owner] or bare in PROPERTIES[owner]:
        text = f"attr.{text}"
    if name.occurrence > 1 or re.search(r"~[0-9]+\Z", text):
        text = f"{text}~{name.occurrence}"
    return typed_column(text, neo4j_type(dtype))


def schema_with(attributes: Iterable[Attribute] = ()) -> GraphSchema:
    dtypes = {owner: dict(own) for owner, own in PROPERTIES.items()}
    for owner, column, dtype in sorted(attributes, key=lambda own: own[1]):
        dtypes[owner][column] = dtype
    labels = {
        label: Label(_properties(dtypes[label]), _INDEXES.get(label, ()), key=key)
        for label, key in KEYS.items()
        if label != LINKS_TO
    }
    counted = Property(pl.Int64, MergeRule.SUM)
    types = {
        "HAS_SPAN": RelationshipType(((TRACE, SPAN), (SPAN, SPAN)), merged=False),
        "HAS_EVENT": RelationshipType(((SPAN, EVENT),), merged=False),
        LINKS_TO: RelationshipType(((SPAN, SPAN),), _properties(dtypes[LINKS_TO]), merged=False),
        "RAN_ON": RelationshipType(((SPAN, RESOURCE),), merged=False),
        "OF": RelationshipType(((RESOURCE, SERVICE),)),
        "CALLS": RelationshipType(((SERVICE, SERVICE),), {"calls": counted, "failed": counted}),
    }
    return GraphSchema(labels, types)


def _properties(dtypes: Mapping[str, Any]) -> dict[str, Property]:
    return {name: Property(dtype) for name, dtype in dtypes.items()}
