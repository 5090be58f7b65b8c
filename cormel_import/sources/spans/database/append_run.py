"""Run `append` for partitioned spans: add resources, then traces and logs, and then span links."""

from collections import Counter

from cormel_import.neo4j.bolt.counts import count_graph
from cormel_import.neo4j.bolt.indexes import create_indexes
from cormel_import.progress import Progress
from cormel_import.results.diagnostics import diagnostics
from cormel_import.results.traces import AppendResult, span_count_fields
from cormel_import.sources.spans.assembly.partitions import SpanPartitions
from cormel_import.sources.spans.assembly.span_frames import deduplicate
from cormel_import.sources.spans.assembly.structure import aggregate_traces, link_spans
from cormel_import.sources.spans.database.appender import add_links, add_resources, add_traces
from cormel_import.sources.spans.database.call_counts import ensure_peer_calls, repair_call_counts
from cormel_import.sources.spans.database.log_appender import add_logs
from cormel_import.sources.spans.model import build_schema
from cormel_import.sources.spans.source import count_spans
from cormel_import.sources.trace_files import AppendTarget


def append_partitions(
    partitions: SpanPartitions, target: AppendTarget, progress: Progress
) -> AppendResult:
    """Add the spans and logs that the database lacks. A run that is cut short can be repeated."""
    session = target.session
    spills = partitions.spills
    schema = build_schema(has_logs=bool(spills.log_prefixes))
    nodes_before, relationships_before = count_graph(session, schema.labels, schema.types)
    with progress.stage("indexes"):
        ensure_peer_calls(session)
        create_indexes(session, schema, progress)
    counts = Counter(other_signals=partitions.other_signals)
    new_spans = 0
    try:
        with progress.stage("append", len(partitions.ranges)):
            for spill_number in range(len(spills.prefixes)):
                add_resources(session, spills.origins(spill_number))
            for buckets in partitions.ranges:
                assembled = deduplicate(spills.read(buckets))
                counts += count_spans(assembled, aggregate_traces(link_spans(assembled.spans)))
                new_spans += add_traces(session, assembled, target.batch_size)
                if spills.log_prefixes:
                    counts += add_logs(session, spills, buckets)
                progress.advance()
            loose_links = add_links(session)
            repair_call_counts(session)
    except BaseException as error:
        error.add_note("Some traces may be in the database. Run again to add the rest.")
        raise
    nodes, relationships = count_graph(session, schema.labels, schema.types)
    return AppendResult(
        kind="trace",
        nodes=_gains(nodes_before, nodes),
        relationships=_gains(relationships_before, relationships),
        already_there=counts["spans"] - new_spans,
        loose_links=loose_links,
        **span_count_fields(counts),
        **diagnostics(progress, partitions.damage_report()),
    )


def _gains(before: dict[str, int], after: dict[str, int]) -> dict[str, int]:
    return {name: count - before[name] for name, count in after.items()}
