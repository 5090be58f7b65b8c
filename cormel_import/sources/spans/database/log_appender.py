"""Add log lines to the traces in a running database, which may already hold some of them."""

from collections import Counter

import polars as pl
from neo4j import ManagedTransaction, Session

from cormel_import.neo4j.bolt.write_statements import unwind
from cormel_import.sources.spans.assembly.partitions import SpanSpills
from cormel_import.sources.spans.assembly.portions import Portion
from cormel_import.sources.spans.assembly.span_frames import (
    PropertyMap,
    as_canonical_json,
    as_property_maps,
)
from cormel_import.sources.spans.database.stored_spans import as_datetime, read_stored_logs
from cormel_import.sources.spans.logs.nodes import count_logs, log_properties
from cormel_import.sources.spans.logs.reading import read_lines

LINES_PER_TRANSACTION = 10_000


def add_logs(session: Session, spills: SpanSpills, buckets: range) -> Counter[str]:
    """Add the lines in a range of buckets whose traces are stored, and return `count_logs`."""
    lines = read_lines(spills, Portion(buckets), with_records=True)
    traced = lines.drop_nulls("traceId").sort("traceId")
    # A trace's lines stay together, so that its stored ones are read only once.
    batch_number = pl.int_range(pl.len()).min().over("traceId") // LINES_PER_TRANSACTION
    with_stored_trace = 0
    for _, batch in traced.group_by(batch=batch_number, maintain_order=True):
        properties = as_property_maps(log_properties(spills, batch))
        rows = list(zip(batch["traceId"], properties, strict=True))
        with_stored_trace += session.execute_write(_add_batch, rows)
    return count_logs(len(lines), with_stored_trace)


def move_logs_to_spans(transaction: ManagedTransaction, trace_ids: list[str]) -> None:
    """Move each line that hangs from one of these traces to its span, if that is stored by now."""
    cypher = (
        "MATCH (:Trace {traceId: row})-[old:HAS_LOG]->(l:Log) "
        "MATCH (s:Span {traceId: row, spanId: l.spanId}) CREATE (s)-[:HAS_LOG]->(l) DELETE old"
    )
    unwind(transaction, trace_ids, cypher).consume()


def _add_batch(transaction: ManagedTransaction, lines: list[tuple[str, PropertyMap]]) -> int:
    """Add lines, each with its trace id. Return how many have a stored trace, new or not."""
    trace_ids = list(dict.fromkeys(trace_id for trace_id, _ in lines))
    # Setting a property takes the trace's lock, before its lines are read.
    lock = "MATCH (t:Trace {traceId: row}) SET t.spans = t.spans RETURN row"
    stored_traces = set(unwind(transaction, trace_ids, lock).value())
    lines = [(trace_id, line) for trace_id, line in lines if trace_id in stored_traces]
    stored = {
        (trace_id, as_canonical_json(line))
        for trace_id, line in read_stored_logs(transaction, list(stored_traces))
    }
    new = [row for row in lines if not stored or (row[0], as_canonical_json(row[1])) not in stored]
    cypher = (
        "MATCH (t:Trace {traceId: row[0]}) "
        "OPTIONAL MATCH (s:Span {traceId: row[0], spanId: row[1].spanId}) "
        "WITH row, coalesce(s, t) AS owner CREATE (owner)-[:HAS_LOG]->(l:Log) "
        f"SET l = row[1], l.time = {as_datetime('row[1].time')}"
    )
    unwind(transaction, new, cypher).consume()
    return len(lines)
