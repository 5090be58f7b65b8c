"""Hold the spans of some traces in memory, for a picture, an export or the report."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import polars as pl

from cormel_import.formats.otlp.attributes import OWNER
from cormel_import.graph.tables import ID, GraphPart
from cormel_import.sources.spans.calls.table import call_table, peer_fields
from cormel_import.sources.spans.database.cypher import finding_query
from cormel_import.sources.spans.styles import styled_traces
from cormel_import.sources.spans.summaries import key_hashes
from cormel_import.sources.spans.trace_frames import TraceFrames
from cormel_import.tracing.activity import Recording
from cormel_import.tracing.calls import TRACE_KEY, CallTable
from cormel_import.tracing.failure_rules import AFTER, ERRORS, SLOW, WHERE, FailureRule
from cormel_import.tracing.store import ReportInput, Terms
from cormel_import.tracing.styles import Palette, StyledTraces

TERMS = Terms(
    noun="trace",
    selection_hint="--trace-id or --status",
    events_hint="they are for CorMel's trees, and these are traces",
    unsupported_options=(
        "events",
        "dcx_ids",
        "event_message",
        "filter_first",
        "skip_ae",
        "with_ae",
        "unmatched",
        "keys",
        "schema",
        "rejects",
    ),
    unsupported_option_error="{flag} is for CorMel's trees, and these are traces.",
    # Spans have far more properties than CorMel's segments.
    max_export_nodes=1_000_000,
)

# For each kind of failure rule, the property of a Trace that sorts the failed ones first.
_SORT_PROPERTY = {ERRORS: "failed", SLOW: "durationMs", AFTER: "start", WHERE: "failed"}


@dataclass(frozen=True)
class SpanBatch:
    """Implements `TraceBatch` for distributed traces, whether from files or from a database."""

    frames: TraceFrames

    def styled(self, palette: Palette) -> StyledTraces:
        """Return the nodes and edges to draw."""
        return styled_traces(self.frames, palette)

    def export_graph(self) -> GraphPart:
        """Return the traces, spans and events with their properties."""
        return self.frames.export_graph()

    def call_table(self, peers: Mapping[str, str] | None = None) -> CallTable:
        """Return the calls, one for each span."""
        return call_table(self.frames, peers)

    def attribute_tables(self) -> list[pl.DataFrame]:
        """Return the tables that hold the attributes of the spans and of their resources."""
        frames = self.frames
        attributes = (*frames.attributes.values(), *frames.resources.values())
        return [frames.spans, *(frame.drop(OWNER) for frame in attributes)]

    def report_input(self, rule: FailureRule, recording: Recording) -> ReportInput:
        """Return the calls and attributes for a report."""
        traces = self.frames.traces
        query = partial(
            finding_query, peer_fields=peer_fields(self.frames), order=_SORT_PROPERTY[rule.kind]
        )
        return ReportInput(
            calls=self.call_table(),
            key_hashes=traces.select((pl.col(ID) + 1).alias(TRACE_KEY), key_hashes(traces)),
            cypher=query,
            attribute_tables=self.attribute_tables(),
            recording=recording,
        )
