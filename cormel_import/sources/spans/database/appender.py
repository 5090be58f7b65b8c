"""Add traces to a running database, which may already hold some of their spans.

A transaction takes whole traces. It links each trace's stored spans with and without the new ones,
and writes the difference: a new span can be a stored span's parent, or change its self time.
"""

import json
from collections import defaultdict
from itertools import islice
from typing import Any

import polars as pl
from neo4j import ManagedTransaction, Session

from cormel_import.graph.tables import END, START
from cormel_import.neo4j.bolt.write_statements import create_relationships, property_maps, unwind
from cormel_import.sources.spans.assembly.origins import resource_nodes
from cormel_import.sources.spans.assembly.service_calls import PEER, count_service_calls, with_peers
from cormel_import.sources.spans.assembly.span_frames import (
    AssembledSpans,
    PropertyMap,
    as_property_maps,
    fingerprint,
    iter_property_maps,
    parse_link_attributes,
    read_properties,
    suffixed_span_id,
)
from cormel_import.sources.spans.assembly.structure import (
    DURATION_NS,
    PARENT_ROW,
    RESOURCE_DIGEST,
    SPAN_HEADER,
    START_NS,
    aggregate_traces,
    link_spans,
    strip_suffix,
)
from cormel_import.sources.spans.database.call_counts import add_call_changes, with_stored_peers
from cormel_import.sources.spans.database.log_appender import move_logs_to_spans
from cormel_import.sources.spans.database.stored_spans import (
    NODE_ID,
    as_datetime,
    read_span_headers,
    read_stored_spans,
)
from cormel_import.sources.spans.model import LINK_COUNT, LINKS

# Each span's properties, with those of its events.
_Contents = list[tuple[PropertyMap, list[PropertyMap]]]

SPANS_PER_TRANSACTION = 10_000

# Working columns: a new span's index in its _Contents; the node id of a span's parent, or of its
# trace; and a span's id without any suffix.
_CONTENT_INDEX = ":content index"
_PARENT_NODE_ID = ":parent node id"
_BASE_ID = ":base id"
# These properties are known only once a span is linked with the rest of its trace.
_LINKED_PROPERTIES = ("spanId", "parentSpanId", "durationMs", "selfMs")
_MATCH_BY_ID = "MATCH (s) WHERE id(s) = row[0]"


def add_resources(session: Session, origins: pl.DataFrame) -> None:
    """Merge the Resource nodes of these origins, and their Service nodes."""
    service_by_digest = dict(origins.select("digest", "service").rows())
    rows = [
        (resource, service_by_digest[resource["digest"]])
        for resource in as_property_maps(resource_nodes(origins))
    ]
    cypher = (
        "MERGE (r:Resource {digest: row[0].digest}) ON CREATE SET r += row[0] "
        "MERGE (s:Service {name: row[1]}) MERGE (r)-[:OF]->(s)"
    )
    session.execute_write(lambda transaction: unwind(transaction, rows, cypher).consume())


def add_traces(session: Session, assembled: AssembledSpans, batch_size: int) -> int:
    """Add deduplicated spans whose resources are already stored, and return how many were new.

    A transaction has at most `batch_size` traces, and about SPANS_PER_TRANSACTION spans.
    """
    spans = with_peers(assembled, is_wanted=pl.lit(True))
    spans = spans.sort("traceId", pl.col("spanId").str.len_bytes(), "spanId")
    batch_by_traces = pl.col("traceId").rle_id() // batch_size
    batch_by_spans = pl.int_range(pl.len()).min().over("traceId") // SPANS_PER_TRANSACTION
    added = 0
    for _, batch in spans.group_by(count=batch_by_traces, size=batch_by_spans, maintain_order=True):
        contents = list(iter_property_maps(read_properties(assembled.with_spans(batch))))
        added += session.execute_write(_add_batch, batch.select(*SPAN_HEADER, PEER), contents)
    return added


def add_links(session: Session) -> int:
    """Create every missing LINKS_TO whose target is now stored. Return how many still lack one."""
    missing = f"s.`{LINK_COUNT}` - COUNT {{ (s)-[:LINKS_TO]->() }}"
    match_spans = f"MATCH (s:Span) WHERE s.`{LINK_COUNT}` > 0 AND {missing} > 0"
    spans = iter(session.run(f"{match_spans} RETURN s.traceId, s.spanId, s.`{LINKS}`").values())
    while batch := list(islice(spans, SPANS_PER_TRANSACTION)):
        session.execute_write(_recreate_links, batch)
    return int(session.run(f"{match_spans} RETURN sum({missing})").value()[0])


def _recreate_links(transaction: ManagedTransaction, spans: list[list[Any]]) -> None:
    """Replace the LINKS_TO of spans, each of which is given as its two ids and its LINKS."""
    rows = [
        (trace_id, span_id, [_parse_link(link_json) for link_json in links])
        for trace_id, span_id, links in spans
    ]
    cypher = (
        f"MATCH (s:Span {{traceId: row[0], spanId: row[1]}}) SET s.`{LINK_COUNT}` = size(row[2]) "
        "FOREACH (old IN [(s)-[l:LINKS_TO]->() | l] | DELETE old) "
        "WITH s, row UNWIND row[2] AS link "
        "MATCH (target:Span {traceId: link[0], spanId: link[1]}) "
        "CREATE (s)-[l:LINKS_TO]->(target) SET l = link[2]"
    )
    unwind(transaction, rows, cypher).consume()


def _parse_link(link_json: str) -> list[Any]:
    link = json.loads(link_json)
    return [link["traceId"], link["spanId"], parse_link_attributes(link_json)]


def _add_batch(transaction: ManagedTransaction, headers: pl.DataFrame, contents: _Contents) -> int:
    """Add the spans of some traces, and return how many were new."""
    trace_ids = headers["traceId"].unique(maintain_order=True).to_list()
    # Setting a property takes the trace's lock, before its spans are read.
    lock = "MERGE (t:Trace {traceId: row}) SET t.spans = coalesce(t.spans, 0) RETURN row, id(t)"
    trace_nodes = dict(unwind(transaction, trace_ids, lock).values())
    stored = read_span_headers(transaction, trace_ids)
    new = _find_new_spans(transaction, headers.with_row_index(_CONTENT_INDEX), contents, stored)
    if new.is_empty():
        return 0
    stored = with_stored_peers(transaction, stored)
    before = link_spans(stored)
    after = link_spans(pl.concat([stored, new], how="diagonal"))
    is_new = after[_CONTENT_INDEX].is_not_null()
    new_nodes = _create_spans(transaction, after.filter(is_new), contents)
    after = after.with_columns(after[NODE_ID].scatter(is_new.arg_true(), new_nodes))
    _update_parents(transaction, before, after, trace_nodes)
    _update_traces(transaction, after, trace_nodes)
    _update_call_counts(transaction, before, after)
    if len(stored):
        move_logs_to_spans(transaction, stored["traceId"].unique().to_list())
    return len(new)


def _find_new_spans(
    transaction: ManagedTransaction, spans: pl.DataFrame, contents: _Contents, stored: pl.DataFrame
) -> pl.DataFrame:
    """Return the spans that the database lacks, with suffixes that follow the stored ones."""
    if stored.is_empty():
        return spans
    base_id = strip_suffix(pl.col("spanId")).alias(_BASE_ID)
    span_key = ("traceId", _BASE_ID)
    spans = spans.with_columns(base_id)
    stored_with_same_id = stored.with_columns(base_id).join(spans, on=span_key, how="semi")
    compared = (
        *span_key,
        START_NS,
        DURATION_NS,
        RESOURCE_DIGEST,
        strip_suffix(pl.col("parentSpanId")),
    )

    stored_parents = defaultdict(set)
    stored_headers = stored_with_same_id.select(compared).rows()
    stored_contents = read_stored_spans(transaction, stored_with_same_id[NODE_ID])
    for (*header, parent_id), stored_span in zip(stored_headers, stored_contents, strict=True):
        stored_parents[*header, fingerprint(*stored_span)].add(parent_id)
    is_new = []
    for (*header, parent_id), content in zip(spans.select(compared).rows(), contents, strict=True):
        _, span_id, *_ = header
        parent_ids = stored_parents.get((*header, fingerprint(*content)), set())
        # A server that shares its client's id is stored with that id as its parent's.
        is_new.append(parent_ids.isdisjoint({parent_id, span_id}))

    stored_counts = stored_with_same_id.group_by(span_key).len()
    new = spans.filter(is_new).join(stored_counts, on=span_key, how="left", maintain_order="left")
    occurrence = pl.col("len").fill_null(0) + pl.col(_CONTENT_INDEX).cum_count().over(span_key)
    new = new.with_columns(spanId=_BASE_ID).with_columns(spanId=suffixed_span_id(occurrence))
    return new.drop(_BASE_ID, "len")


def _create_spans(
    transaction: ManagedTransaction, spans: pl.DataFrame, contents: _Contents
) -> list[int]:
    """Create linked spans with their events and their RAN_ON, and return their node ids."""
    headers = spans.select(_CONTENT_INDEX, START_NS, RESOURCE_DIGEST).rows()
    linked_maps = property_maps(spans.select(_LINKED_PROPERTIES))
    rows = []
    for (index, start, resource), linked_properties in zip(headers, linked_maps, strict=True):
        properties, events = contents[index]
        rows.append((properties | linked_properties, events, start, resource))
    cypher = (
        "MATCH (r:Resource {digest: row[3]}) CREATE (s:Span)-[:RAN_ON]->(r) "
        f"SET s = row[0], s.start = {as_datetime('row[2]')} "
        "FOREACH (event IN row[1] | CREATE (s)-[:HAS_EVENT]->(e:SpanEvent) "
        f"SET e = event, e.time = {as_datetime('event.time')}) RETURN collect(id(s))"
    )
    node_ids: list[int] = unwind(transaction, rows, cypher).value()[0]
    return node_ids


def _update_parents(
    transaction: ManagedTransaction,
    before: pl.DataFrame,
    after: pl.DataFrame,
    trace_nodes: dict[str, int],
) -> None:
    """Attach the new spans, and re-attach each stored one whose parent or self time has changed."""
    parent_row = pl.when(pl.col(PARENT_ROW) >= 0).then(PARENT_ROW)
    parent_node = pl.coalesce(
        pl.col(NODE_ID).gather(parent_row),
        pl.col("traceId").replace_strict(trace_nodes, return_dtype=pl.Int64),
    )
    columns = (NODE_ID, "parentSpanId", "selfMs", parent_node.alias(_PARENT_NODE_ID))
    old_state = before.select(columns)
    new_state = after.select(columns)
    changed = new_state.join(old_state, on=old_state.columns, how="anti", nulls_equal=True)
    changed_stored_spans = changed.join(before, on=NODE_ID, how="semi").rows()
    if changed_stored_spans:
        update_and_detach = (
            f"{_MATCH_BY_ID} SET s.parentSpanId = row[1], s.selfMs = row[2] "
            "WITH s MATCH ()-[h:HAS_SPAN]->(s) DELETE h"
        )
        unwind(transaction, changed_stored_spans, update_and_detach).consume()
    ends = changed.select(pl.col(_PARENT_NODE_ID).alias(START), pl.col(NODE_ID).alias(END))
    create_relationships(transaction, "HAS_SPAN", ends)


def _update_call_counts(
    transaction: ManagedTransaction, before: pl.DataFrame, after: pl.DataFrame
) -> None:
    add_call_changes(transaction, count_service_calls(before), count_service_calls(after))


def _update_traces(
    transaction: ManagedTransaction, spans: pl.DataFrame, trace_nodes: dict[str, int]
) -> None:
    traces = as_property_maps(aggregate_traces(spans))
    rows = [(trace_nodes[trace["traceId"]], trace) for trace in traces]
    cypher = f"{_MATCH_BY_ID} SET s = row[1], s.start = {as_datetime('row[1].start')}"
    unwind(transaction, rows, cypher).consume()
