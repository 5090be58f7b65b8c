"""A capture as a source for the keyed engine."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from cormel_import.engine.keyed.parts import (
    END_ROW,
    ENTRY,
    ROW,
    START_ROW,
    KeyedPart,
    KeyedRelationships,
)
from cormel_import.engine.keyed.pipeline import ResolvedGraph
from cormel_import.engine.source import BuildOutput, KeyedSource
from cormel_import.engine.spill import read_spill, split_range, write_spill
from cormel_import.graph.schema import GraphSize, RelationshipPattern
from cormel_import.graph.tables import END_KEY, START_KEY, key_columns
from cormel_import.results.manifest import SourceDetails
from cormel_import.sources.spans.assembly.origins import described_resources
from cormel_import.sources.spans.assembly.partitions import SpanPartitions, Spills
from cormel_import.sources.spans.assembly.span_frames import (
    EVENTS_HELD,
    LINKS_HELD,
    RECORD,
    SPAN_ROW,
    Assembled,
    assemble,
    describe,
    links_of,
)
from cormel_import.sources.spans.assembly.structure import (
    PARENT_ROW,
    RAN_ON,
    TRACE_ROW,
    calls_of,
    traces_of,
)
from cormel_import.sources.spans.model import (
    EVENT,
    EVENT_KEY,
    LINKS_TO,
    RESOURCE,
    SERVICE,
    SPAN,
    TRACE,
    schema_with,
)
from cormel_import.sources.spans.readers.table_columns import Naming

_SPILLS_PER_PART = 16
# Their keys, or their rows among the part's own nodes.
_Ends = pl.DataFrame | pl.Series


class _TraceSource(KeyedSource):
    """Lists an unfinished file among the inputs, although it is also reported as damaged."""

    def build(self, *arguments: Any, **options: Any) -> BuildOutput[Any]:
        built = super().build(*arguments, **options)
        return replace(
            built,
            duplicates_merged={SPAN: built.details["counts"].get("repeats", 0)},
            inputs={path: {} for path in self.paths},
        )


def trace_source(capture: SpanPartitions, naming: Naming) -> KeyedSource:
    """Its manifest has `counts`, as `tally` names them."""
    spans, events = capture.sizes["spans"], capture.sizes["events"]
    size = GraphSize(
        nodes=spans + spans // 4 + events,
        relationships=2 * spans + events,
        values=capture.sizes["values"] + 12 * spans + 2 * events,
        text_bytes=capture.sizes["bytes"] // 2,
        scratch_bytes=200 * spans,
    )

    def plan(_: Any, scratch: Path) -> list[tuple[range, Path | None]]:
        spills = range(len(capture.spills.stems))
        origins = split_range(spills, len(spills) // _SPILLS_PER_PART + 1)
        traces = [(own, scratch / f"outlines-{own.start}") for own in capture.ranges]
        return [*traces, *((own, None) for own in origins)]

    def finish(_: Any, done: ResolvedGraph[Any]) -> SourceDetails:
        loose = sum(len(read_spill(path)) for paths in done.rejected.values() for path in paths)
        done.counts.update(other_signals=capture.other_signals, loose_links=loose)
        return {}

    return _TraceSource(
        schema_with(capture.attributes),
        [file.path for file in capture.files],
        {"columns": {field: list(column) for field, column in naming.items()}},
        lambda: size,
        plan,
        partial(_read, capture.spills),
        finish,
        capture.damaged,
    )


def count_spans(found: Assembled, traces: pl.DataFrame) -> Counter[str]:
    return Counter(
        traces=len(traces),
        failed=int(traces["failed"].sum()),
        incomplete=len(traces) - int(traces["complete"].sum()),
        spans=len(found.spans),
        repeats=found.repeats,
        id_clashes=int(found.spans["spanId"].str.contains("~", literal=True).sum()),
    )


def _read(spills: Spills, split: tuple[range, Path | None]) -> Iterator[KeyedPart]:
    numbers, outlines = split
    if outlines is None:
        yield _resources(pl.concat(map(spills.origins, numbers)))
    elif len(records := spills.read(numbers)):
        yield _traces(assemble(records), spills, numbers, outlines)


def _resources(origins: pl.DataFrame) -> KeyedPart:
    named = origins.select("digest", name="service").unique(maintain_order=True)
    nodes = {RESOURCE: described_resources(origins), SERVICE: named.select("name")}
    return KeyedPart(nodes, [_links(RESOURCE, "OF", SERVICE, named[:, :1], named[:, 1:])])


def _traces(found: Assembled, spills: Spills, buckets: range, outlines: Path) -> KeyedPart:
    """Only the keys. The attributes are read when the nodes are written."""
    spans, linking = found.spans, found.only(found.spans.filter(pl.col(LINKS_HELD) > 0))
    traces, calls, links = traces_of(spans), calls_of(spans), links_of(linking.messages())
    rows, is_top = pl.int_range(len(spans), eager=True), spans[PARENT_ROW] < 0
    owners = pl.Series(np.repeat(rows, spans[EVENTS_HELD].to_numpy()))
    linkers = rows.filter(spans[LINKS_HELD] > 0)[links[SPAN_ROW]]
    events = _event_keys(buckets, len(owners)).to_frame()
    said = links.drop(SPAN_ROW, "traceId", "spanId", "traceState").get_columns()
    numbered = [pl.int_range(len(links), eager=True).alias(name) for name in (ROW, ENTRY)]
    relationships = [
        _links(TRACE, "HAS_SPAN", SPAN, spans[TRACE_ROW].filter(is_top), rows.filter(is_top)),
        _links(SPAN, "HAS_SPAN", SPAN, spans[PARENT_ROW].filter(~is_top), rows.filter(~is_top)),
        _links(SPAN, "HAS_EVENT", EVENT, owners, pl.int_range(len(owners), eager=True)),
        _links(SPAN, "RAN_ON", RESOURCE, rows, spans.select(RAN_ON)),
        _links(SPAN, LINKS_TO, SPAN, linkers, links[:, 1:3], *said, *numbered),
        _links(SERVICE, "CALLS", SERVICE, calls[:, :1], calls[:, 1:2], *calls[:, 2:]),
    ]
    write_spill(
        spans.select(RECORD, *(n for n in spans.columns if not n.startswith(":"))), outlines
    )
    write_spill(traces, Path(f"{outlines}-traces"))
    nodes = {
        TRACE: traces.select("traceId"),
        SPAN: spans.select("traceId", "spanId"),
        EVENT: events,
    }
    again = partial(_nodes, spills, buckets, outlines)
    return KeyedPart(nodes, relationships, count_spans(found, traces), reread_nodes=again)


def _nodes(spills: Spills, buckets: range, outlines: Path) -> dict[str, pl.DataFrame]:
    found = describe(Assembled(spills.read(buckets), read_spill(outlines)))
    events = found.events.with_columns(_event_keys(buckets, len(found.events)))
    return {TRACE: read_spill(Path(f"{outlines}-traces")), SPAN: found.spans, EVENT: events}


def _event_keys(buckets: range, count: int) -> pl.Series:
    return (pl.int_range(count, eager=True) + (buckets.start << 32)).alias(EVENT_KEY)


def _links(
    start: str, kind: str, end: str, starts: _Ends, ends: _Ends, *more: pl.Series
) -> KeyedRelationships:
    columns = [*_named(starts, START_KEY, START_ROW), *_named(ends, END_KEY, END_ROW), *more]
    return KeyedRelationships(
        RelationshipPattern(start, kind, end), pl.DataFrame(columns), creates_nodes=False
    )


def _named(ends: _Ends, as_keys: str, as_rows: str) -> list[pl.Series]:
    if isinstance(ends, pl.Series):
        return [ends.alias(as_rows)]
    return list(map(pl.Series.alias, ends, key_columns(as_keys, ends.width)))
