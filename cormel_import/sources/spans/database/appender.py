"""Add traces to a running database, which may hold some of their spans already.

A transaction takes whole traces, and works out again all that follows from their spans.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

import polars as pl
from neo4j import ManagedTransaction, Session

from cormel_import.graph.tables import END
from cormel_import.graph.tables import START as FROM
from cormel_import.neo4j.bolt.write_statements import create_relationships, property_maps, unwind
from cormel_import.sources.spans.assembly.origins import described_resources
from cormel_import.sources.spans.assembly.span_frames import (
    Assembled,
    as_dicts,
    as_properties,
    content,
    describe,
    link_properties,
    with_suffix,
)
from cormel_import.sources.spans.assembly.structure import (
    DURATION,
    OUTLINE,
    PARENT_ROW,
    RAN_ON,
    START,
    calls_of,
    linked,
    traces_of,
    written_id,
)
from cormel_import.sources.spans.database.stored_spans import (
    ELEMENT,
    Properties,
    read_span_headers,
    read_stored_spans,
)
from cormel_import.sources.spans.model import LINK_COUNT, LINKS

# Each span's properties, with those of its events.
Contents = list[tuple[Properties, list[Properties]]]

SPANS_PER_TRANSACTION = 10_000
_NUMBER, _ABOVE, _OWN = ":number", ":above", ":written id"
_PLACED = ("spanId", "parentSpanId", "durationMs", "selfMs")
_BY_ELEMENT = "MATCH (s) WHERE elementId(s) = row[0]"


def add_resources(session: Session, origins: pl.DataFrame) -> None:
    services = dict(origins.select("digest", "service").rows())
    rows = [(own, services[own["digest"]]) for own in as_dicts(described_resources(origins))]
    cypher = (
        "MERGE (r:Resource {digest: row[0].digest}) ON CREATE SET r += row[0] "
        "MERGE (s:Service {name: row[1]}) MERGE (r)-[:OF]->(s)"
    )
    session.execute_write(lambda transaction: unwind(transaction, rows, cypher).consume())


def add_traces(session: Session, found: Assembled, batch_size: int) -> int:
    """`found` is `distinct`, and its resources are there. Return how many spans were new."""
    spans = found.spans.sort("traceId", pl.col("spanId").str.len_bytes(), "spanId")
    by_count = pl.col("traceId").rle_id() // batch_size
    by_size = pl.int_range(pl.len()).min().over("traceId") // SPANS_PER_TRANSACTION
    added = 0
    for _, some in spans.group_by(count=by_count, size=by_size, maintain_order=True):
        contents = list(as_properties(describe(found.only(some))))
        added += session.execute_write(_add, some.select(*OUTLINE), contents)
    return added


def add_links(session: Session) -> int:
    """Of all spans in the database. Return how many still lead to no span."""
    lacking = f"s.`{LINK_COUNT}` - COUNT {{ (s)-[:LINKS_TO]->() }}"
    unfinished = f"MATCH (s:Span) WHERE s.`{LINK_COUNT}` > 0 AND {lacking} > 0"
    rows = iter(session.run(f"{unfinished} RETURN s.traceId, s.spanId, s.`{LINKS}`").values())
    while some := list(islice(rows, SPANS_PER_TRANSACTION)):
        session.execute_write(_link, some)
    return int(session.run(f"{unfinished} RETURN sum({lacking})").value()[0])


def _link(transaction: ManagedTransaction, spans: list[list[Any]]) -> None:
    def ends(texts: list[str]) -> Iterator[list[Any]]:
        for text in texts:
            yield [json.loads(text)["traceId"], json.loads(text)["spanId"], link_properties(text)]

    unwind(
        transaction,
        [(trace, span, list(ends(texts))) for trace, span, texts in spans],
        f"MATCH (s:Span {{traceId: row[0], spanId: row[1]}}) SET s.`{LINK_COUNT}` = size(row[2]) "
        "FOREACH (old IN [(s)-[l:LINKS_TO]->() | l] | DELETE old) WITH s, row UNWIND row[2] AS own "
        "MATCH (o:Span {traceId: own[0], spanId: own[1]}) "
        "CREATE (s)-[l:LINKS_TO]->(o) SET l = own[2]",
    ).consume()


def _add(transaction: ManagedTransaction, spans: pl.DataFrame, contents: Contents) -> int:
    ids = spans["traceId"].unique(maintain_order=True).to_list()
    # Setting a property takes the trace's lock, before its spans are read.
    locking = "MERGE (t:Trace {traceId: row}) SET t.spans = coalesce(t.spans, 0)"
    traces = dict(unwind(transaction, ids, f"{locking} RETURN row, elementId(t)").values())
    stored = read_span_headers(transaction, ids)
    new = _unseen(transaction, spans.with_row_index(_NUMBER), contents, stored)
    if new.is_empty():
        return 0
    before, after = linked(stored), linked(pl.concat([stored, new], how="diagonal"))
    is_new = after[_NUMBER].is_not_null()
    made = _create(transaction, after.filter(is_new), contents)
    after = after.with_columns(after[ELEMENT].scatter(is_new.arg_true(), made))

    def placed(own: pl.DataFrame) -> pl.DataFrame:
        parent = pl.col(ELEMENT).gather(pl.when(pl.col(PARENT_ROW) >= 0).then(PARENT_ROW))
        above = pl.coalesce(parent, pl.col("traceId").replace(traces)).alias(_ABOVE)
        return own.select(ELEMENT, "parentSpanId", "selfMs", above)

    changed = placed(after).join(
        placed(before), on=placed(before).columns, how="anti", nulls_equal=True
    )
    if moved := changed.join(before, on=ELEMENT, how="semi").rows():
        cypher = "SET s.parentSpanId = row[1], s.selfMs = row[2] WITH s MATCH ()-[h:HAS_SPAN]->(s)"
        unwind(transaction, moved, f"{_BY_ELEMENT} {cypher} DELETE h").consume()
    create_relationships(transaction, "HAS_SPAN", changed.select(**{FROM: _ABOVE, END: ELEMENT}))
    rows = [(traces[own["traceId"]], own) for own in as_dicts(traces_of(after))]
    setting = f"SET s = row[1], s.start = {_moment('row[1].start')}"
    unwind(transaction, rows, f"{_BY_ELEMENT} {setting}").consume()
    _count_calls(transaction, calls_of(before), calls_of(after))
    return len(new)


def _unseen(
    transaction: ManagedTransaction, spans: pl.DataFrame, contents: Contents, stored: pl.DataFrame
) -> pl.DataFrame:
    """Those that the database lacks. Their suffixes follow those that it has."""
    if stored.is_empty():
        return spans
    spans, stored = (
        own.with_columns(written_id(pl.col("spanId")).alias(_OWN)) for own in (spans, stored)
    )
    twins = stored.join(spans, on=("traceId", _OWN), how="semi")
    alike = ("traceId", _OWN, START, DURATION, RAN_ON, written_id(pl.col("parentSpanId")))
    parents = defaultdict(set)
    known = read_stored_spans(transaction, twins[ELEMENT])
    for (*outline, parent), own in zip(twins.select(alike).rows(), known, strict=True):
        parents[*outline, content(*own)].add(parent)
    # A server that shares its client's id is stored with that id for its parent's.
    is_new = [
        not parents.get((*outline, content(*own)), set()) & {parent, outline[1]}
        for (*outline, parent), own in zip(spans.select(alike).rows(), contents, strict=True)
    ]
    taken = twins.group_by("traceId", _OWN).len()
    new = spans.filter(is_new).join(taken, on=("traceId", _OWN), how="left", maintain_order="left")
    turn = pl.col("len").fill_null(0) + pl.col(_NUMBER).cum_count().over("traceId", _OWN)
    return new.with_columns(spanId=_OWN).with_columns(spanId=with_suffix(turn)).drop(_OWN, "len")


def _create(transaction: ManagedTransaction, spans: pl.DataFrame, contents: Contents) -> list[str]:
    """Return their element ids."""
    rows = [
        (contents[number][0] | placed, contents[number][1], start, resource)
        for (number, start, resource), placed in zip(
            spans.select(_NUMBER, START, RAN_ON).rows(),
            property_maps(spans.select(_PLACED)),
            strict=True,
        )
    ]
    cypher = (
        "MATCH (r:Resource {digest: row[3]}) CREATE (s:Span)-[:RAN_ON]->(r) "
        f"SET s = row[0], s.start = {_moment('row[2]')} "
        "FOREACH (own IN row[1] | CREATE (s)-[:HAS_EVENT]->(e:SpanEvent) "
        f"SET e = own, e.time = {_moment('own.time')}) RETURN collect(elementId(s))"
    )
    made: list[str] = unwind(transaction, rows, cypher).value()[0]
    return made


def _count_calls(
    transaction: ManagedTransaction, before: pl.DataFrame, after: pl.DataFrame
) -> None:
    changes: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for sign, rows in ((-1, before), (1, after)):
        for caller, service, calls, failed in rows.iter_rows():
            changes[caller, service].update(calls=sign * calls, failed=sign * failed)
    unwind(
        transaction,
        [(*pair, own["calls"], own["failed"]) for pair, own in sorted(changes.items())],
        "MATCH (a:Service {name: row[0]}) MATCH (b:Service {name: row[1]}) "
        "MERGE (a)-[c:CALLS]->(b) "
        "SET c.calls = coalesce(c.calls, 0) + row[2], c.failed = coalesce(c.failed, 0) + row[3] "
        "WITH c WHERE c.calls = 0 DELETE c",
    ).consume()


def _moment(nanoseconds: str) -> str:
    parts = f"epochSeconds: {nanoseconds} / 1000000000, nanosecond: {nanoseconds} % 1000000000"
    return f"CASE WHEN {nanoseconds} IS NOT NULL THEN datetime({{{parts}}}) END"
