"""`append`, for traces."""

from collections import Counter
from dataclasses import dataclass

from cormel_import.api import signatures
from cormel_import.api.db import session_for
from cormel_import.api.traces.opening import Tally, captured, tallied
from cormel_import.neo4j.bolt.counts import graph_counts
from cormel_import.neo4j.bolt.indexes import create_indexes
from cormel_import.sources.spans.assembly.span_frames import distinct
from cormel_import.sources.spans.assembly.structure import linked, traces_of
from cormel_import.sources.spans.database.appender import add_links, add_resources, add_traces
from cormel_import.sources.spans.model import schema_with
from cormel_import.sources.spans.readers.detection import SpanInputs
from cormel_import.sources.spans.source import count_spans


@dataclass(frozen=True)
class AppendedTraces(Tally):
    """The tally is the input's. `nodes` and `relationships` count what the database gained.

    `already_there` counts spans, and `loose_links` those of the whole database.
    """

    already_there: int
    loose_links: int
    nodes: dict[str, int]
    relationships: dict[str, int]
    damaged: list[dict[str, str]]
    notices: list[str]
    seconds: dict[str, float]


def append(inputs: SpanInputs, options: signatures.Append) -> AppendedTraces:
    """All input is checked before the first write."""
    progress, schema = options.progress, schema_with()
    with session_for(options, writing=True) as session, captured(inputs, options) as (found, _, _):
        with progress.stage("indexes"):
            create_indexes(session, schema, progress)
        before = graph_counts(session, schema.labels, schema.types)
        counts, added = Counter(other_signals=found.other_signals), 0
        try:
            with progress.stage("append", len(found.ranges)):
                for number in range(len(found.spills.stems)):
                    add_resources(session, found.spills.origins(number))
                for buckets in found.ranges:
                    spans = distinct(found.spills.read(buckets))
                    counts += count_spans(spans, traces_of(linked(spans.spans)))
                    added += add_traces(session, spans, options.batch_size)
                    progress.advance()
                loose_links = add_links(session)
        except BaseException as error:
            error.add_note("Some traces may be in the database. Run again to add the rest.")
            raise
        after = graph_counts(session, schema.labels, schema.types)
    nodes, relationships = (
        {name: now[name] - then[name] for name in now}
        for then, now in zip(before, after, strict=True)
    )
    return AppendedTraces(
        **tallied(counts),
        already_there=counts["spans"] - added,
        loose_links=loose_links,
        nodes=nodes,
        relationships=relationships,
        damaged=found.damage_report(),
        notices=found.notices,
        seconds=progress.seconds,
    )
