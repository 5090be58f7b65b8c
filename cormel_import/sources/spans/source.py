"""Present partitioned spans as a `KeyedSource`, from which the keyed engine builds the graph.

There are two kinds of split. A partition of spans gives traces, spans, events, log lines and
nearly all relationships. A range of spills gives the resources and services that they mention.

The engine first needs only the keys of nodes. So a partition is read twice, and its attributes are
decoded only the second time, when its nodes are written.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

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
from cormel_import.sources.spans.assembly.origins import resource_nodes
from cormel_import.sources.spans.assembly.partitions import SpanPartitions, SpanSpills
from cormel_import.sources.spans.assembly.portions import Portion
from cormel_import.sources.spans.assembly.service_calls import (
    count_service_calls,
    is_childless,
    with_peers,
)
from cormel_import.sources.spans.assembly.span_frames import (
    NUM_EVENTS,
    NUM_LINKS,
    RECORD_ROW,
    SPAN_ROW,
    AssembledSpans,
    assemble,
    read_links,
    read_properties,
)
from cormel_import.sources.spans.assembly.structure import (
    PARENT_ROW,
    RESOURCE_DIGEST,
    TRACE_ROW,
    aggregate_traces,
)
from cormel_import.sources.spans.logs.nodes import count_logs, log_properties
from cormel_import.sources.spans.logs.reading import read_lines
from cormel_import.sources.spans.model import (
    EVENT,
    EVENT_KEY,
    LINKS_TO,
    LOG,
    RESOURCE,
    SERVICE,
    SPAN,
    TRACE,
    build_schema,
)
from cormel_import.sources.spans.readers.tables.columns import ColumnMapping
from cormel_import.sources.spans.trace_frames import attach_logs

_SPILLS_PER_SPLIT = 16
# One end of some relationships: a frame of node keys, or a series of rows among the part's nodes.
_Ends = pl.DataFrame | pl.Series


class _PartitionSplit(NamedTuple):
    """Holds a partition, with the files that keep its linked spans and traces between reads."""

    buckets: range
    spans_path: Path
    traces_path: Path


class _ResourceSplit(NamedTuple):
    spill_numbers: range


class _SpanSource(KeyedSource):
    """Holds a keyed source that also counts repeated spans, and lists truncated files as inputs."""

    def build(self, *arguments: Any, **options: Any) -> BuildOutput[Any]:
        """Build the graph. A truncated file is both an input and a damaged file."""
        built = super().build(*arguments, **options)
        return replace(
            built,
            duplicates_merged={SPAN: built.details["counts"].get("repeats", 0)},
            inputs={path: {} for path in self.paths},
        )


def create_span_source(partitions: SpanPartitions, column_mapping: ColumnMapping) -> KeyedSource:
    """Return the source of these spans. Its manifest has the `counts` from `count_spans`."""

    def plan_splits(_: Any, scratch: Path) -> list[_PartitionSplit | _ResourceSplit]:
        partition_splits = [
            _PartitionSplit(
                buckets, scratch / f"headers-{buckets.start}", scratch / f"traces-{buckets.start}"
            )
            for buckets in partitions.ranges
        ]
        spill_count = len(partitions.spills.prefixes)
        spill_ranges = split_range(range(spill_count), spill_count // _SPILLS_PER_SPLIT + 1)
        return [*partition_splits, *map(_ResourceSplit, spill_ranges)]

    def finish(_: Any, graph: ResolvedGraph[Any]) -> SourceDetails:
        # The only rows that the engine can reject are links whose target is not in the input.
        rejects = [path for paths in graph.rejected.values() for path in paths]
        loose_links = sum(len(read_spill(path)) for path in rejects)
        graph.counts.update(other_signals=partitions.other_signals, loose_links=loose_links)
        return {}

    return _SpanSource(
        build_schema(partitions.attributes, has_logs=bool(partitions.spills.log_prefixes)),
        [file.path for file in partitions.files],
        {"columns": {field: list(column) for field, column in column_mapping.items()}},
        partial(_estimate_size, partitions.sizes),
        plan_splits,
        partial(_read_split, partitions.spills),
        finish,
        partitions.damaged,
    )


def count_spans(assembled: AssembledSpans, traces: pl.DataFrame) -> Counter[str]:
    """Count the traces and spans of one partition, for a command's result."""
    return Counter(
        traces=len(traces),
        failed=int(traces["failed"].sum()),
        incomplete=len(traces) - int(traces["complete"].sum()),
        spans=len(assembled.spans),
        repeats=assembled.repeats,
        id_clashes=int(assembled.spans["spanId"].str.contains("~", literal=True).sum()),
    )


def _estimate_size(sizes: Counter[str]) -> GraphSize:
    """Estimate the graph, with about four spans to a trace and a dozen built-in values to each."""
    spans = sizes["spans"]
    events = sizes["events"]
    logs = sizes["logs"]
    return GraphSize(
        nodes=spans + spans // 4 + events + logs,
        relationships=2 * spans + events + logs,
        values=sizes["values"] + sizes["log_values"] + 12 * spans + 2 * events + 6 * logs,
        text_bytes=sizes["bytes"] // 2 + sizes["log_bytes"],
        scratch_bytes=200 * spans,
    )


def _read_split(spills: SpanSpills, split: _PartitionSplit | _ResourceSplit) -> Iterator[KeyedPart]:
    if isinstance(split, _ResourceSplit):
        yield _resource_part(pl.concat(map(spills.origins, split.spill_numbers)))
        return
    records = spills.read(split.buckets)
    if len(records):
        yield _partition_part(assemble(records), spills, split)
    elif spills.log_prefixes:
        yield KeyedPart(counts=count_logs(len(read_lines(spills, Portion(split.buckets))), 0))


def _resource_part(origins: pl.DataFrame) -> KeyedPart:
    pairs = origins.select("digest", name="service").unique(maintain_order=True)
    services = pairs.select("name")
    return KeyedPart(
        {RESOURCE: resource_nodes(origins), SERVICE: services},
        [_relationships(RESOURCE, "OF", SERVICE, pairs.select("digest"), services)],
    )


def _partition_part(
    assembled: AssembledSpans, spills: SpanSpills, split: _PartitionSplit
) -> KeyedPart:
    """Return a partition's relationships and node keys, and save what the second read needs."""
    spans = assembled.spans
    traces = aggregate_traces(spans)
    span_rows = _row_numbers(len(spans))
    is_top = spans[PARENT_ROW] < 0
    top_rows = span_rows.filter(is_top)
    child_rows = span_rows.filter(~is_top)
    event_span_rows = pl.Series(np.repeat(span_rows, spans[NUM_EVENTS].to_numpy()))
    event_count = len(event_span_rows)
    calls = count_service_calls(with_peers(assembled, is_wanted=is_childless()))
    relationships = [
        _relationships(TRACE, "HAS_SPAN", SPAN, spans[TRACE_ROW].filter(is_top), top_rows),
        _relationships(SPAN, "HAS_SPAN", SPAN, spans[PARENT_ROW].filter(~is_top), child_rows),
        _relationships(SPAN, "HAS_EVENT", EVENT, event_span_rows, _row_numbers(event_count)),
        _relationships(SPAN, "RAN_ON", RESOURCE, span_rows, spans.select(RESOURCE_DIGEST)),
        _span_links(assembled),
        _service_calls(calls),
    ]
    property_columns = [name for name in spans.columns if not name.startswith(":")]
    write_spill(spans.select(RECORD_ROW, *property_columns), split.spans_path)
    write_spill(traces, split.traces_path)
    node_keys = {
        TRACE: traces.select("traceId"),
        SPAN: spans.select("traceId", "spanId"),
        EVENT: _event_keys(split.buckets, event_count).to_frame(),
    }
    counts = count_spans(assembled, traces)
    if spills.log_prefixes:
        all_lines = read_lines(spills, Portion(split.buckets))
        lines = attach_logs(all_lines, spans)
        node_keys[LOG] = _event_keys(split.buckets, len(lines)).to_frame()
        relationships += _log_relationships(lines)
        counts += count_logs(len(all_lines), len(lines))
    return KeyedPart(
        node_keys, relationships, counts, reread_nodes=partial(_reread_nodes, spills, split)
    )


def _span_links(assembled: AssembledSpans) -> KeyedRelationships:
    has_links = assembled.spans[NUM_LINKS] > 0
    links = read_links(assembled.with_spans(assembled.spans.filter(has_links)).messages())
    start_rows = _row_numbers(len(has_links)).filter(has_links)[links[SPAN_ROW]]
    targets = links.select("traceId", "spanId")
    attributes = links.drop(SPAN_ROW, "traceId", "spanId", "traceState").get_columns()
    # With these two columns, the engine reports each link whose target it cannot find.
    numbering = [_row_numbers(len(links)).alias(name) for name in (ROW, ENTRY)]
    return _relationships(SPAN, LINKS_TO, SPAN, start_rows, targets, *attributes, *numbering)


def _log_relationships(lines: pl.DataFrame) -> list[KeyedRelationships]:
    """Return a HAS_LOG to each attached line, from its span or else from its trace."""
    has_span = lines[SPAN_ROW].is_not_null()
    rows = _row_numbers(len(lines))
    span_rows = lines[SPAN_ROW].drop_nulls().cast(pl.Int64)
    trace_rows = lines[TRACE_ROW].filter(~has_span)
    return [
        _relationships(SPAN, "HAS_LOG", LOG, span_rows, rows.filter(has_span)),
        _relationships(TRACE, "HAS_LOG", LOG, trace_rows, rows.filter(~has_span)),
    ]


def _service_calls(calls: pl.DataFrame) -> KeyedRelationships:
    callers = calls.select("caller")
    callees = calls.select("service")
    relationships = _relationships(
        SERVICE, "CALLS", SERVICE, callers, callees, calls["calls"], calls["failed"]
    )
    # A peer has no resource that would give it a Service.
    return replace(relationships, creates_nodes=True)


def _reread_nodes(spills: SpanSpills, split: _PartitionSplit) -> dict[str, pl.DataFrame]:
    """Read a partition's nodes again, now with all their properties."""
    assembled = AssembledSpans(spills.read(split.buckets), read_spill(split.spans_path))
    properties = read_properties(assembled)
    events = properties.events.with_columns(_event_keys(split.buckets, len(properties.events)))
    traces = read_spill(split.traces_path)
    nodes = {TRACE: traces, SPAN: properties.spans, EVENT: events}
    if spills.log_prefixes:
        lines = read_lines(spills, Portion(split.buckets, traces["traceId"]), with_records=True)
        keys = _event_keys(split.buckets, len(lines))
        nodes[LOG] = log_properties(spills, lines).with_columns(keys)
    return nodes


def _event_keys(buckets: range, count: int) -> pl.Series:
    """Return keys for a partition's events or lines. Its first bucket makes them unique."""
    return (_row_numbers(count) + (buckets.start << 32)).alias(EVENT_KEY)


def _row_numbers(count: int) -> pl.Series:
    return pl.int_range(count, eager=True)


def _relationships(
    start_label: str,
    type_name: str,
    end_label: str,
    starts: _Ends,
    ends: _Ends,
    *other_columns: pl.Series,
) -> KeyedRelationships:
    columns = [
        *_end_columns(starts, START_KEY, START_ROW),
        *_end_columns(ends, END_KEY, END_ROW),
        *other_columns,
    ]
    pattern = RelationshipPattern(start_label, type_name, end_label)
    return KeyedRelationships(pattern, pl.DataFrame(columns), creates_nodes=False)


def _end_columns(ends: _Ends, key_name: str, row_name: str) -> list[pl.Series]:
    """Give one end's columns the names by which the engine tells keys from rows."""
    if isinstance(ends, pl.Series):
        return [ends.alias(row_name)]
    names = key_columns(key_name, ends.width)
    return [column.alias(name) for column, name in zip(ends, names, strict=True)]
