"""Read spans, span events and resources out of a loaded graph."""

from collections import defaultdict
from typing import Any, NamedTuple

import polars as pl
from neo4j import ManagedTransaction

from cormel_import.formats.column_names import typed_column
from cormel_import.neo4j.bolt.write_statements import unwind
from cormel_import.sources.spans.assembly.resources import as_span_columns
from cormel_import.sources.spans.assembly.sparse_columns import SparseColumns
from cormel_import.sources.spans.assembly.structure import RESOURCE_DIGEST, SPAN_HEADER
from cormel_import.sources.spans.model import TIME
from cormel_import.sources.spans.trace_frames import TraceFrames
from cormel_import.tracing.store import Detail

# The column for Neo4j's id of a span, which is valid within the transaction that read it.
NODE_ID = ":node id"

# The properties of a node, as the driver returns them.
Properties = dict[str, Any]

_TYPE_NAMES: dict[type, str] = {str: "string", int: "long", bool: "boolean"}
# These properties are derived again from the spans' times.
_DERIVED = {"start", "durationMs", "selfMs"}


class StoredSpan(NamedTuple):
    """Holds the properties of a stored span and of its events. Event times are in nanoseconds."""

    properties: Properties
    events: list[Properties]


def read_span_headers(transaction: ManagedTransaction, trace_ids: list[str]) -> pl.DataFrame:
    """Return the columns of SPAN_HEADER, and NODE_ID, for each span of these traces."""
    cypher = (
        "MATCH (s:Span {traceId: row})-[:RAN_ON]->(r) "
        "RETURN s.traceId, s.spanId, s.parentSpanId, s.service, s.name, s.kind, r.digest, "
        f"{nanoseconds('s.start')}, toInteger(round(s.durationMs * 1e6)), s.failed, id(s)"
    )
    rows = unwind(transaction, trace_ids, cypher).values()
    return pl.DataFrame(rows, {**SPAN_HEADER, NODE_ID: pl.Int64}, orient="row")


def read_stored_spans(transaction: ManagedTransaction, node_ids: pl.Series) -> list[StoredSpan]:
    """Return these spans in the given order, each without its start time."""
    cypher = (
        "MATCH (s) WHERE id(s) = row RETURN row, s {.*, start: null}, "
        f"[(s)-[:HAS_EVENT]->(e) | e {{.*, time: {nanoseconds('e.time')}}}]"
    )
    spans = {
        node_id: StoredSpan(_without_nulls(span), list(map(_without_nulls, events)))
        for node_id, span, events in unwind(transaction, node_ids.to_list(), cypher)
    }
    return [spans[node_id] for node_id in node_ids]


def read_traces(
    transaction: ManagedTransaction, trace_ids: list[str], detail: Detail
) -> TraceFrames:
    """Return these traces, with as much detail as is wanted."""
    headers = read_span_headers(transaction, trace_ids)
    stored = []
    if detail.attributes or detail.messages:
        stored = read_stored_spans(transaction, headers[NODE_ID])
    attributes = _as_columns(
        [span.properties for span in stored], exclude={*SPAN_HEADER, *_DERIVED}
    )
    resources = None
    if detail.attributes:
        resources = _read_resources(transaction, headers[RESOURCE_DIGEST].unique().to_list())
    events = _event_frame(stored if detail.messages else [])
    return TraceFrames.from_spans(headers.drop(NODE_ID).hstack(attributes), events, resources)


def nanoseconds(time: str) -> str:
    """Return the Cypher that converts a datetime expression to nanoseconds since 1970."""
    return f"{time}.epochSeconds * 1000000000 + {time}.nanosecond"


def _event_frame(spans: list[StoredSpan]) -> pl.DataFrame:
    """Return the spans' events in the order of their times, each with its span's key."""
    pairs = [(span.properties, event) for span in spans for event in span.events]
    pairs.sort(key=lambda pair: pair[1].get("time", 0))
    rows = [
        (span["traceId"], span["spanId"], event.get("name"), event.get("time"))
        for span, event in pairs
    ]
    schema = {"traceId": pl.String, "spanId": pl.String, "name": pl.String, "time": pl.Int64}
    attributes = _as_columns([event for _, event in pairs], exclude={"name", "time"})
    return pl.DataFrame(rows, schema, orient="row").cast({"time": TIME}).hstack(attributes)


def _read_resources(transaction: ManagedTransaction, digests: list[str]) -> SparseColumns:
    cypher = "MATCH (r:Resource {digest: row}) RETURN properties(r)"
    resources = unwind(transaction, digests, cypher).value()
    digest_column = pl.Series("digest", [resource["digest"] for resource in resources])
    frame = pl.DataFrame([digest_column, *_as_columns(resources, exclude={"digest"})])
    return as_span_columns(frame)


def _without_nulls(properties: Properties) -> Properties:
    return {name: value for name, value in properties.items() if value is not None}


def _as_columns(rows: list[Properties], exclude: set[str]) -> list[pl.Series]:
    """Return a column for each pair of a property name and a type that occurs in the rows."""
    columns: dict[str, list[Any]] = defaultdict(lambda: [None] * len(rows))
    for position, row in enumerate(rows):
        for name in row.keys() - exclude:
            value = bytes(row[name]) if isinstance(row[name], bytearray) else row[name]
            # A list's type includes that of its items.
            samples = [value, *value[:1]] if isinstance(value, list) else [value]
            type_names = [_TYPE_NAMES.get(type(item), type(item).__name__) for item in samples]
            columns[typed_column(name, " ".join(type_names))][position] = value
    return [pl.Series(name, values) for name, values in sorted(columns.items())]
