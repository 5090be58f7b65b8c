"""Hold the graph of some CorMel trees in memory, for a picture, an export or the report."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import polars as pl

from cormel_import.graph.tables import GraphPart
from cormel_import.sources.cormel import styles
from cormel_import.sources.cormel.calls import call_table
from cormel_import.sources.cormel.database.cypher import finding_query
from cormel_import.sources.cormel.redaction import FOOTNOTE, BookingMasker
from cormel_import.tracing.calls import CallTable
from cormel_import.tracing.failure_rules import EVENTS, FailureRule
from cormel_import.tracing.store import ReportInput, Terms
from cormel_import.tracing.styles import Palette, StyledTraces

TERMS = Terms(
    noun="tree",
    selection_hint="--events, --dcx-id or --status",
    events_hint="put them in the folder or pass --events, or for a database run apply-status",
    unsupported_options=("trace_ids",),
    unsupported_option_error="{flag} is for traces, and the input has none.",
    max_export_nodes=5_000_000,
)


@dataclass(frozen=True)
class TreeBatch:
    """Implements `TraceBatch` for CorMel trees, whether they come from files or a database."""

    graph: GraphPart

    def styled(self, palette: Palette) -> StyledTraces:
        """Return the nodes and edges to draw."""
        return styles.styled_trees(self.graph, palette)

    def export_graph(self) -> GraphPart:
        """Return the graph with the property names that exports use."""
        return styles.export_graph(self.graph)

    def call_table(self, peers: Mapping[str, str] | None = None) -> CallTable:
        """Return the calls. A CorMel call always names its service, so there are no peers."""
        return call_table(self.graph)

    def attribute_tables(self) -> list[pl.DataFrame]:
        """Return no tables, since the call table has all of a segment's fields."""
        return []

    def report_input(
        self,
        key_hashes: pl.DataFrame,
        booking_references: pl.Series,
        rule: FailureRule,
        events: pl.DataFrame | None = None,
    ) -> ReportInput:
        """Return the calls for a report, with every one of these booking references masked."""
        masker = BookingMasker(booking_references, self.graph)
        return ReportInput(
            calls=call_table(masker.mask_graph(self.graph)),
            key_hashes=key_hashes,
            cypher=partial(finding_query, with_status=rule.kind == EVENTS),
            maskers=[masker],
            events=events,
            footnote=FOOTNOTE,
        )
