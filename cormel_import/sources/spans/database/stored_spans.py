"""Read spans, span events, log lines and resources out of a loaded graph."""

from collections import defaultdict
from typing import Any, NamedTuple

import polars as pl
from neo4j import ManagedTransaction

from cormel_import.formats.column_names import typed_column
from cormel_import.formats.text.delimited import simplify_name
from cormel_import.neo4j.bolt.write_statements import unwind
from cormel_import.sources.spans.assembly.resources import as_span_columns
from cormel_import.sources.spans.assembly.sparse_columns import SparseColumns
from cormel_import.sources.spans.assembly.structure import RESOURCE_DIGEST, SEND_TIMES, SPAN_HEADER
from cormel_import.sources.spans.logs.attributes import EXCEPTION_NAMES, exception_columns
from cormel_import.sources.spans.logs.lines import LOG_LINE
from cormel_import.sources.spans.logs.reading import in_order
from cormel_import.sources.spans.model import LINKS_TO, LOG, PROPERTIES, SPAN, TIME, TRACE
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
        f"{nanoseconds('s.start')}, {_duration('s')}, s.failed, id(s)"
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
        node_id: StoredSpan(without_nulls(span), list(map(without_nulls, events)))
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
    attributes = as_columns([span.properties for span in stored], exclude={*SPAN_HEADER, *_DERIVED})
    resources = None
    if detail.attributes:
        resources = _read_resources(transaction, headers[RESOURCE_DIGEST].unique().to_list())
    events = _event_frame(stored if detail.messages else [])
    logs = _log_frame(read_stored_logs(transaction, trace_ids)) if detail.logs else None
    spans = headers.drop(NODE_ID).hstack(attributes)
    return TraceFrames.from_spans(spans, events, resources, logs=logs)


def read_stored_logs(
    transaction: ManagedTransaction, trace_ids: list[str]
) -> list[tuple[str, Properties]]:
    """Return the trace id and the properties of these traces' lines. Times are in nanoseconds."""
    if not _has_any(transaction, "HAS_LOG"):
        return []
    lines = []
    for label in (TRACE, SPAN):
        cypher = (
            f"MATCH (:{label} {{traceId: row}})-[:HAS_LOG]->(l:Log) "
            f"RETURN row, l {{.*, time: {nanoseconds('l.time')}}}"
        )
        records = unwind(transaction, trace_ids, cypher)
        lines += [(trace_id, without_nulls(line)) for trace_id, line in records]
    return lines


def read_send_times(transaction: ManagedTransaction, trace_ids: list[str]) -> pl.DataFrame:
    """Return the SEND_TIMES of the consumers in these traces that link to a stored span."""
    if not _has_any(transaction, LINKS_TO):
        return SEND_TIMES.to_frame()
    cypher = (
        "MATCH (s:Span {traceId: row})-[:LINKS_TO]->(p) "
        "WHERE s.kind = 'consumer' "
        f"RETURN row, s.spanId, min({nanoseconds('p.start')} + {_duration('p')})"
    )
    return pl.DataFrame(unwind(transaction, trace_ids, cypher).values(), SEND_TIMES, orient="row")


def _has_any(transaction: ManagedTransaction, type_name: str) -> bool:
    """Return True if the graph has a relationship of this type, which Neo4j knows at once."""
    return bool(transaction.run(f"MATCH ()-[:{type_name}]->() RETURN count(*)").value()[0])


def _duration(span: str) -> str:
    """Return the Cypher for a span's duration in nanoseconds."""
    return f"toInteger(round({span}.durationMs * 1e6))"


def nanoseconds(time: str) -> str:
    """Return the Cypher that converts a datetime expression to nanoseconds since 1970."""
    return f"{time}.epochSeconds * 1000000000 + {time}.nanosecond"


def as_datetime(expression: str) -> str:
    """Return Cypher that converts an expression of nanoseconds since 1970 to a datetime."""
    parts = f"epochSeconds: {expression} / 1000000000, nanosecond: {expression} % 1000000000"
    return f"CASE WHEN {expression} IS NOT NULL THEN datetime({{{parts}}}) END"


def _log_frame(stored: list[tuple[str, Properties]]) -> pl.DataFrame:
    """Return the LOG_LINE columns of lines that are each given with their trace id."""
    built_in = {name: pl.Int64 if name == "time" else pl.String for name in PROPERTIES[LOG]}
    lines = [line for _, line in stored]
    names = {name for line in lines for name in line}
    irrelevant = {name for name in names if simplify_name(name) not in EXCEPTION_NAMES}
    frame = pl.DataFrame({name: [line.get(name) for line in lines] for name in built_in}, built_in)
    frame = frame.hstack(as_columns(lines, exclude=irrelevant)).with_columns(
        traceId=pl.Series([trace_id for trace_id, _ in stored], dtype=pl.String),
        time=pl.col("time").cast(TIME),
    )
    return in_order(frame.with_columns(exception_columns(frame)).select(*LOG_LINE))


def _event_frame(spans: list[StoredSpan]) -> pl.DataFrame:
    """Return the spans' events in the order of their times, each with its span's key."""
    pairs = [(span.properties, event) for span in spans for event in span.events]
    pairs.sort(key=lambda pair: pair[1].get("time", 0))
    rows = [
        (span["traceId"], span["spanId"], event.get("name"), event.get("time"))
        for span, event in pairs
    ]
    schema = {"traceId": pl.String, "spanId": pl.String, "name": pl.String, "time": pl.Int64}
    attributes = as_columns([event for _, event in pairs], exclude={"name", "time"})
    return pl.DataFrame(rows, schema, orient="row").cast({"time": TIME}).hstack(attributes)


def _read_resources(transaction: ManagedTransaction, digests: list[str]) -> SparseColumns:
    cypher = "MATCH (r:Resource {digest: row}) RETURN properties(r)"
    resources = unwind(transaction, digests, cypher).value()
    digest_column = pl.Series("digest", [resource["digest"] for resource in resources])
    frame = pl.DataFrame([digest_column, *as_columns(resources, exclude={"digest"})])
    return as_span_columns(frame)


def without_nulls(properties: Properties) -> Properties:
    """Return the properties that have a value."""
    return {name: value for name, value in properties.items() if value is not None}


def as_columns(rows: list[Properties], exclude: set[str]) -> list[pl.Series]:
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
