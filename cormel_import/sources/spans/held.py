"""Some traces, whole in memory, for a picture, an export or the report."""

from collections import defaultdict
from dataclasses import dataclass

import polars as pl

from cormel_import.formats.column_names import column_for, name_of
from cormel_import.graph.tables import END, ID, START, GraphPart, without_empty_columns
from cormel_import.graph.values import as_words
from cormel_import.sources.spans.assembly.span_frames import SPAN_ROW
from cormel_import.sources.spans.assembly.structure import PARENT_ROW, TRACE_ROW, linked, traces_of
from cormel_import.sources.spans.model import EVENT, SPAN, TRACE
from cormel_import.tracing.calls import TRACE_KEY

SPAN_KEY = ("traceId", "spanId")


@dataclass(frozen=True)
class SpanBatch:
    """`spans` are `linked`. Every row has an ID, from 0: traces first, then spans, then events.

    `resources` has attributes of the spans' resources, if any were read.
    """

    traces: pl.DataFrame
    spans: pl.DataFrame
    events: pl.DataFrame
    resources: pl.DataFrame | None = None

    @classmethod
    def of(
        cls, spans: pl.DataFrame, events: pl.DataFrame, resources: pl.DataFrame | None = None
    ) -> "SpanBatch":
        """Spans have an OUTLINE, and events the key of their span."""
        spans = linked(spans)
        traces = traces_of(spans)
        rows = spans.select(SPAN_KEY).with_row_index(SPAN_ROW)
        events = rows.join(events, on=SPAN_KEY, maintain_order="left_right").drop(SPAN_KEY)
        firsts = (0, len(traces), len(traces) + len(spans))
        traces, spans, events = (
            own.with_columns(pl.int_range(first, first + pl.len()).alias(ID))
            for own, first in zip((traces, spans, events), firsts, strict=True)
        )
        return cls(traces, spans, events, resources)

    def __len__(self) -> int:
        return len(self.traces) + len(self.spans) + len(self.events)

    def attribute_tables(self) -> list[pl.DataFrame]:
        """Return the tables that hold the attributes of the spans and of their resources."""
        return [self.spans] if self.resources is None else [self.spans, self.resources]

    def edges(self) -> dict[str, pl.DataFrame]:
        """By type, with their TREE, which counts traces from 1."""
        parent, tree = pl.col(PARENT_ROW), (pl.col(TRACE_ROW) + 1).alias(TRACE_KEY)
        above = pl.when(parent < 0).then(TRACE_ROW).otherwise(parent + len(self.traces))
        owners = self.spans.select(pl.col(ID).alias(START), tree)[self.events[SPAN_ROW]]
        return {
            "HAS_SPAN": self.spans.select(above.alias(START), pl.col(ID).alias(END), tree),
            "HAS_EVENT": owners.select(START, self.events[ID].alias(END), TRACE_KEY),
        }

    def exportable(self) -> GraphPart:
        frames = {TRACE: self.traces, SPAN: self.spans, EVENT: self.events}
        return GraphPart(
            {label: _plain(label, rows) for label, rows in frames.items() if len(rows)},
            {k: own.with_columns(relType=pl.lit(k)) for k, own in self.edges().items() if len(own)},
        )


def _plain(label: str, rows: pl.DataFrame) -> pl.DataFrame:
    """An export has one type for each name, so a name that has several gets text."""
    by_name: dict[str, list[pl.Series]] = defaultdict(list)
    for column in without_empty_columns(rows):
        if not column.name.startswith(":"):
            by_name[column_for(name_of(column.name))].append(column)
    columns = {"nodeType": pl.lit(label)}
    for name in sorted(by_name):
        own, dtype = by_name[name], by_name[name][0].dtype
        is_plain = len(own) == 1 and dtype != pl.Binary and not dtype.is_temporal()
        columns[name] = pl.coalesce(own if is_plain else map(as_words, own))
    return rows.select(ID, *(values.alias(name) for name, values in columns.items()))
