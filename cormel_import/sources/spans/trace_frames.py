"""Define `TraceFrames`: some whole traces as data frames, with graph ids for all their nodes."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

import polars as pl

from cormel_import.formats.column_names import column_for, name_of
from cormel_import.formats.otlp.attributes import spread
from cormel_import.graph.tables import END, ID, START, GraphPart, without_empty_columns
from cormel_import.graph.values import as_display_text
from cormel_import.sources.spans.assembly.span_frames import SPAN_ROW
from cormel_import.sources.spans.assembly.sparse_columns import SparseColumns
from cormel_import.sources.spans.assembly.structure import (
    PARENT_ROW,
    TRACE_ROW,
    aggregate_traces,
    link_spans,
)
from cormel_import.sources.spans.logs.lines import LOG_LINE
from cormel_import.sources.spans.model import EVENT, SPAN, TRACE
from cormel_import.tracing.calls import TRACE_KEY

SPAN_KEY = ("traceId", "spanId")
_GIVEN_ROW = ":given row"


@dataclass(frozen=True)
class TraceFrames:
    """Holds traces, spans and span events. Their IDs count from 0, in that order."""

    traces: pl.DataFrame
    # Each span has the row numbers of its trace and of its parent, which is -1 for a root.
    spans: pl.DataFrame
    # Each event has the row number of its span.
    events: pl.DataFrame
    # For each attribute of spans, a frame with the values that it has, and as OWNER their rows.
    attributes: dict[str, pl.DataFrame]
    # The same for the attributes of resources, whose OWNER is their digest.
    resources: dict[str, pl.DataFrame]
    # Each log line has the row numbers of its trace and of its span, which is null if not loaded.
    logs: pl.DataFrame

    @classmethod
    def from_spans(
        cls,
        spans: pl.DataFrame,
        events: pl.DataFrame | None = None,
        resources: SparseColumns | None = None,
        attributes: SparseColumns | None = None,
        logs: pl.DataFrame | None = None,
    ) -> "TraceFrames":
        """Link spans into traces, and number the nodes. Each event needs its span's SPAN_KEY.

        The attributes are either columns of `spans`, or in `attributes` with its rows as owners.
        Log lines have the columns of LOG_LINE. Those of other traces are dropped.
        """
        dense = [column for column in spans if column.name.startswith("%")]
        spans = spans.drop(column.name for column in dense).with_row_index(_GIVEN_ROW)
        attributes = attributes or SparseColumns.from_dense(dense, spans[_GIVEN_ROW])
        spans = link_spans(spans)
        new_rows = spans[_GIVEN_ROW].arg_sort().cast(pl.Int64)
        spans = spans.drop(_GIVEN_ROW)
        traces = aggregate_traces(spans)
        if events is None:
            events = spans.select(SPAN_KEY).clear()
        span_rows = spans.select(SPAN_KEY).with_row_index(SPAN_ROW)
        events = span_rows.join(events, on=SPAN_KEY, maintain_order="left_right").drop(SPAN_KEY)
        return cls(
            _with_ids(traces, first_id=0),
            _with_ids(spans, first_id=len(traces)),
            _with_ids(events, first_id=len(traces) + len(spans)),
            attributes.owned_by(new_rows).by_column(),
            resources.by_column() if resources else {},
            attach_logs(LOG_LINE.to_frame() if logs is None else logs, spans).drop(SPAN_KEY),
        )

    def with_send_times(self, send_times: pl.DataFrame) -> "TraceFrames":
        """Return the frames with SENT_NS among the spans' columns, if any span has one."""
        if send_times.is_empty():
            return self
        spans = self.spans.join(send_times, on=SPAN_KEY, how="left", maintain_order="left")
        return replace(self, spans=spans)

    def spans_with(self, columns: Iterable[str]) -> pl.DataFrame:
        """Return the spans with a column for each of these attributes."""
        frames = (self.attributes[column] for column in columns)
        return self.spans.hstack(
            [spread(values, owners.to_numpy(), len(self.spans)) for owners, values in frames]
        )

    def edges(self) -> dict[str, pl.DataFrame]:
        """Return the relationships by type, each with a TRACE_KEY that counts traces from 1."""
        parent_row = pl.col(PARENT_ROW)
        parent_id = pl.when(parent_row < 0).then(TRACE_ROW).otherwise(parent_row + len(self.traces))
        trace_key = (pl.col(TRACE_ROW) + 1).alias(TRACE_KEY)
        event_spans = self.spans.select(pl.col(ID).alias(START), trace_key)[self.events[SPAN_ROW]]
        return {
            "HAS_SPAN": self.spans.select(parent_id.alias(START), pl.col(ID).alias(END), trace_key),
            "HAS_EVENT": event_spans.select(START, self.events[ID].alias(END), TRACE_KEY),
        }

    def export_graph(self) -> GraphPart:
        """Return the graph with properties of the types that GraphML and GEXF have."""
        frames = {TRACE: self.traces, SPAN: self.spans_with(self.attributes), EVENT: self.events}
        nodes = {
            label: _export_properties(label, rows) for label, rows in frames.items() if len(rows)
        }
        relationships = {
            type_name: rows.with_columns(relType=pl.lit(type_name))
            for type_name, rows in self.edges().items()
            if len(rows)
        }
        return GraphPart(nodes, relationships)


def attach_logs(lines: pl.DataFrame, spans: pl.DataFrame) -> pl.DataFrame:
    """Return the lines of these linked spans' traces, each with its TRACE_ROW and SPAN_ROW.

    Of several spans with one id, a line takes the one without a suffix.
    """
    span_rows = spans.select(*SPAN_KEY, TRACE_ROW).with_row_index(SPAN_ROW)
    if lines.is_empty():
        span_rows = span_rows.clear()
    trace_rows = span_rows.filter(pl.col(TRACE_ROW).is_first_distinct()).select(
        "traceId", TRACE_ROW
    )
    lines = lines.join(trace_rows, on="traceId", maintain_order="left")
    return lines.join(span_rows.drop(TRACE_ROW), on=SPAN_KEY, how="left", maintain_order="left")


def _with_ids(rows: pl.DataFrame, first_id: int) -> pl.DataFrame:
    return rows.with_columns(pl.int_range(first_id, first_id + pl.len()).alias(ID))


def _export_properties(label: str, rows: pl.DataFrame) -> pl.DataFrame:
    """Give each property one column. One that has several types, bytes or times becomes text."""
    columns_by_name: dict[str, list[pl.Series]] = defaultdict(list)
    for column in without_empty_columns(rows):
        # Our internal columns start with a colon. The others' names may end in a type, which is
        # dropped here, so that the columns of one property come together.
        if not column.name.startswith(":"):
            columns_by_name[column_for(name_of(column.name))].append(column)
    properties = {"nodeType": pl.lit(label)}
    for name, columns in sorted(columns_by_name.items()):
        dtype = columns[0].dtype
        keeps_type = len(columns) == 1 and dtype != pl.Binary and not dtype.is_temporal()
        properties[name] = pl.coalesce(columns if keeps_type else map(as_display_text, columns))
    return rows.select(ID, *(values.alias(name) for name, values in properties.items()))
