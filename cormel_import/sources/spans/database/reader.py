"""Read traces out of a loaded graph."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import polars as pl
from neo4j import ManagedTransaction, Session

from cormel_import.formats.column_names import typed_column
from cormel_import.neo4j.bolt.stored_schema import stored_names
from cormel_import.neo4j.bolt.write_statements import unwind
from cormel_import.sources.spans.assembly.resources import beside_spans
from cormel_import.sources.spans.assembly.structure import OUTLINE, RAN_ON
from cormel_import.sources.spans.calls import PEERS, RPC_METHOD
from cormel_import.sources.spans.database.cypher import where, where_held
from cormel_import.sources.spans.held import SpanBatch
from cormel_import.sources.spans.model import PROPERTIES, TIME, TRACE
from cormel_import.sources.spans.summaries import SERVICE_FIELDS, outlined
from cormel_import.tracing.predicates import Condition, Predicate
from cormel_import.tracing.summaries import predicate_column

# Neo4j's id of a span, which holds for the transaction that it was read in.
ELEMENT = ":element"

Properties = dict[str, Any]

_KINDS: dict[type, str] = {str: "string", int: "long", bool: "boolean"}
_FOLLOWING = {"start", "durationMs", "selfMs"}


def holds_only_traces(session: Session) -> bool:
    cypher = "RETURN EXISTS { (:Trace) } AND NOT EXISTS { (:Usegment) }"
    return bool(session.run(cypher).value()[0])


def stored_outline(session: Session, tests: Sequence[Predicate]) -> pl.DataFrame:
    """Of all traces."""
    answers, peer_fields = [], stored_names(session, PEERS)
    for test in tests:
        if isinstance(test, Condition):
            answers.append(f"coalesce({where(test, peer_fields)}, false)")
        else:
            fields = stored_names(session, test.fields(SERVICE_FIELDS))
            by_method = not test.field and RPC_METHOD in peer_fields
            answers.append(where_held(test, fields, by_method) if fields else "null")
    types = {"traceId": pl.String, **PROPERTIES[TRACE], "start": pl.Int64}
    values = (_nanoseconds("t.start") if name == "start" else f"t.{name}" for name in types)
    cypher = f"MATCH (t:Trace) RETURN [{', '.join(values)}], [{', '.join(answers)}]"
    rows = (own + said for own, said in session.run(cypher))
    schema = types | {predicate_column(number): pl.Boolean for number in range(len(tests))}
    found = pl.DataFrame(rows, schema, orient="row").cast({"start": TIME})
    return outlined(found, found.get_columns()[len(types) :])


def stored_outlines(transaction: ManagedTransaction, trace_ids: list[str]) -> pl.DataFrame:
    """Each span's OUTLINE and ELEMENT."""
    cypher = (
        "MATCH (s:Span {traceId: row})-[:RAN_ON]->(r) "
        "RETURN s.traceId, s.spanId, s.parentSpanId, s.service, s.name, s.kind, r.digest, "
        f"{_nanoseconds('s.start')}, toInteger(round(s.durationMs * 1e6)), s.failed, elementId(s)"
    )
    rows = unwind(transaction, trace_ids, cypher).values()
    return pl.DataFrame(rows, {**OUTLINE, ELEMENT: pl.String}, orient="row")


def stored_properties(
    transaction: ManagedTransaction, elements: pl.Series
) -> list[tuple[Properties, list[Properties]]]:
    """Of these spans and their events, as `as_properties` gives them."""
    cypher = (
        "MATCH (s) WHERE elementId(s) = row RETURN row, s {.*, start: null}, "
        f"[(s)-[:HAS_EVENT]->(e) | e {{.*, time: {_nanoseconds('e.time')}}}]"
    )
    found = {
        element: (_given(span), list(map(_given, events)))
        for element, span, events in unwind(transaction, elements.to_list(), cypher)
    }
    return [found[element] for element in elements]


def read_held(
    transaction: ManagedTransaction, trace_ids: list[str], with_attributes: bool, with_events: bool
) -> SpanBatch:
    spans = stored_outlines(transaction, trace_ids)
    found = stored_properties(transaction, spans[ELEMENT]) if with_attributes or with_events else []
    events = [(span, own) for span, some in found for own in some] if with_events else []
    events.sort(key=lambda pair: pair[1].get("time", 0))
    event_rows = pl.DataFrame(
        [(s["traceId"], s["spanId"], own.get("name"), own.get("time")) for s, own in events],
        {"traceId": pl.String, "spanId": pl.String, "name": pl.String, "time": pl.Int64},
        orient="row",
    ).cast({"time": TIME})
    attributes = _columns([span for span, _ in found], {*OUTLINE, *_FOLLOWING})
    said = _columns([own for _, own in events], {"name", "time"})
    digests = spans[RAN_ON].unique().to_list()
    resources = _stored_resources(transaction, digests) if with_attributes else None
    return SpanBatch.of(spans.drop(ELEMENT).hstack(attributes), event_rows.hstack(said), resources)


def _stored_resources(transaction: ManagedTransaction, digests: list[str]) -> pl.DataFrame:
    cypher = "MATCH (r:Resource {digest: row}) RETURN properties(r)"
    found = unwind(transaction, digests, cypher).value()
    columns = [pl.Series("digest", [own["digest"] for own in found]), *_columns(found, {"digest"})]
    return beside_spans(pl.DataFrame(columns), lambda _: True)


def _nanoseconds(time: str) -> str:
    return f"{time}.epochSeconds * 1000000000 + {time}.nanosecond"


def _given(values: Properties) -> Properties:
    return {name: value for name, value in values.items() if value is not None}


def _columns(rows: list[Properties], but: set[str]) -> list[pl.Series]:
    """One for each name and type."""
    columns: dict[str, list[Any]] = defaultdict(lambda: [None] * len(rows))
    for number, row in enumerate(rows):
        for name in row.keys() - but:
            value = bytes(row[name]) if isinstance(row[name], bytearray) else row[name]
            items = value[:1] if isinstance(value, list) else []
            kind = " ".join(_KINDS.get(type(own), type(own).__name__) for own in (value, *items))
            columns[typed_column(name, kind)][number] = value
    return [pl.Series(name, values) for name, values in sorted(columns.items())]
