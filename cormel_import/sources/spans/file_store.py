"""Implement `FileStore` for files of spans.

The spans have already been partitioned by trace into spill files. Narrowing the store copies
nothing: it only notes which traces are wanted in each range of those partitions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple, Self

import polars as pl

from cormel_import.engine.workers import Workers
from cormel_import.formats.avro.table import detach_text
from cormel_import.sources.spans.assembly.partitions import SpanPartitions, SpanSpills
from cormel_import.sources.spans.assembly.portions import Portion, read_portion
from cormel_import.sources.spans.assembly.resources import read_resource_columns
from cormel_import.sources.spans.assembly.send_times import read_send_times
from cormel_import.sources.spans.assembly.span_frames import (
    SPAN_ROW,
    assemble,
    read_built_in_properties,
    read_events,
    read_headers,
    read_links,
    read_sparse_attributes,
)
from cormel_import.sources.spans.assembly.sparse_columns import SparseColumns
from cormel_import.sources.spans.assembly.structure import SPAN_HEADER, START_NS
from cormel_import.sources.spans.batch import TERMS, SpanBatch
from cormel_import.sources.spans.logs.lines import LOG_LINE
from cormel_import.sources.spans.logs.reading import read_logs, read_untraced_seconds
from cormel_import.sources.spans.otlp_writer import write_traces
from cormel_import.sources.spans.summaries import summarise_portions
from cormel_import.sources.spans.trace_frames import SPAN_KEY, TraceFrames
from cormel_import.sources.spans.trace_ids import normalise_ids, summaries_with_ids
from cormel_import.tracing.activity import (
    FIRST_START,
    LAST_START,
    UNTRACED_LOGS,
    Recording,
    service_activity,
)
from cormel_import.tracing.calls import SERVICE, START_TIME, TRACE_NAME
from cormel_import.tracing.failure_rules import ERRORS, FailureRule
from cormel_import.tracing.store import Detail, ReportInput, StoreDiagnostics
from cormel_import.tracing.summaries import CALL_COUNT, KEYS_ONLY, SummaryRequest

# The name of the file that `select` writes into a folder.
FILE_IN_A_FOLDER = "traces.jsonl"
# The column of the summaries that says which of the store's portions a trace is in.
_PORTION = ":portion"


class _Size(NamedTuple):
    traces: int
    spans: int


class _PortionFrames(NamedTuple):
    spans: pl.DataFrame
    events: pl.DataFrame
    # The owners of these are rows of `spans`.
    attributes: SparseColumns
    logs: pl.DataFrame


@dataclass
class SpanFileStore:
    """Holds a view of some of the traces in the input files. `TraceStore` documents its methods."""

    paths: list[Path]
    partitions: SpanPartitions
    workers: Workers
    scratch: Path
    portions: list[Portion]
    # This is known once the traces have been summarised.
    size: _Size | None = None

    terms = TERMS

    def count(self) -> int:
        """Return the number of traces."""
        return self._size().traces

    def is_empty(self) -> bool:
        """Return True if no trace is selected. An input without spans is refused earlier."""
        return not self.portions

    def diagnostics(self) -> StoreDiagnostics:
        """Return the damaged files, and what backends' responses admit to lack."""
        return StoreDiagnostics(self.partitions.damage_report(), self.partitions.warnings)

    def default_failure_rule(self) -> FailureRule:
        """Return the rule of errors, since spans have no application events."""
        return FailureRule(ERRORS)

    def named_by_events(self) -> Self:
        """Return all the traces, since spans have no application events."""
        return self

    def with_ids(self, ids: Sequence[str]) -> Self:
        """Return the traces with these trace ids."""
        trace_ids = normalise_ids(ids)
        summaries = self.summaries(KEYS_ONLY)
        return self.subset(summaries_with_ids(summaries, trace_ids, self.workers.progress))

    def summaries(self, request: SummaryRequest) -> pl.DataFrame:
        """Summarise each portion in a worker."""
        parts = summarise_portions(self.partitions.spills, self.portions, request, self.workers)
        summaries = pl.concat(
            part.with_columns(pl.lit(number).alias(_PORTION)) for number, part in enumerate(parts)
        )
        self.size = _size_of(summaries)
        return summaries

    def subset(self, summaries: pl.DataFrame) -> Self:
        """Return the store that reads only these traces."""
        portions = [
            Portion(self.portions[traces[_PORTION][0]].buckets, traces[TRACE_NAME])
            for traces in summaries.partition_by(_PORTION)
        ]
        return replace(self, portions=portions, size=_size_of(summaries))

    def estimate_nodes(self, detail: Detail) -> float:
        """Return the number of traces and spans."""
        return sum(self._size())

    def read(self, detail: Detail) -> SpanBatch:
        """Assemble each portion in a worker, and join the results."""
        spills = self.partitions.spills
        parts = self.workers.map("assemble", partial(_read_frames, spills, detail), self.portions)
        spans = pl.concat([part.spans for part in parts], how="diagonal")
        events = pl.concat([part.events for part in parts], how="diagonal")
        first_rows = accumulate((len(part.spans) for part in parts), initial=0)
        attributes = SparseColumns.concat(
            part.attributes.owned_by(pl.int_range(first, first + len(part.spans), eager=True))
            for part, first in zip(parts, first_rows, strict=False)
        )
        resources = read_resource_columns(spills, lambda _: True) if detail.attributes else None
        logs = pl.concat(part.logs for part in parts)
        return SpanBatch(TraceFrames.from_spans(spans, events, resources, attributes, logs))

    def read_for_report(self, summaries: pl.DataFrame, rule: FailureRule) -> ReportInput:
        """Read these traces with all attributes, events and log lines.

        Credentials are read too, so that they can be masked where other fields quote them.
        """
        batch = self.subset(summaries).read(Detail(attributes=True, messages=True, logs=True))
        send_times = read_send_times(self.partitions.spills, self.workers)
        batch = SpanBatch(batch.frames.with_send_times(send_times))
        recording = Recording(self._service_activity, self._service_files(), self._untraced_logs())
        return batch.report_input(rule, recording)

    def copy_to_file(self, path: Path) -> None:
        """Write the traces as OTLP."""
        write_traces(self.partitions.spills, self.portions, self.workers, self.scratch, path)

    def copy_to_folder(self, folder: Path) -> None:
        """Write the traces as one file of OTLP JSON Lines."""
        self.copy_to_file(folder / FILE_IN_A_FOLDER)

    def _size(self) -> _Size:
        return self.size or _size_of(self.summaries(KEYS_ONLY))

    def _service_activity(self) -> pl.DataFrame:
        step = partial(_activity_in_range, self.partitions.spills)
        parts = pl.concat(self.workers.map("summarise", step, self.partitions.ranges))
        # Each range has its own first and last span of a second, so the extremes are taken again.
        starts = parts.unpivot([FIRST_START, LAST_START], index=SERVICE, value_name=START_TIME)
        return service_activity(starts)

    def _untraced_logs(self) -> pl.DataFrame:
        spills = self.partitions.spills
        if not spills.log_prefixes:
            return UNTRACED_LOGS.to_frame()
        step = partial(read_untraced_seconds, spills)
        return pl.concat(self.workers.map("summarise", step, self.partitions.ranges)).unique()

    def _service_files(self) -> dict[str, frozenset[int]]:
        """Return the numbers of the files that hold each service's spans."""
        spills = self.partitions.spills
        origins = map(spills.origins, range(len(spills.prefixes)))
        pairs = pl.concat(rows.select("service", "file").unique() for rows in origins)
        by_service = pairs.group_by("service").agg("file")
        return {service: frozenset(files) for service, files in by_service.rows()}


def _size_of(summaries: pl.DataFrame) -> _Size:
    return _Size(len(summaries), int(summaries[CALL_COUNT].cast(pl.Int64).sum()))


def _read_frames(spills: SpanSpills, detail: Detail, portion: Portion) -> _PortionFrames:
    """Return a portion's spans, span events and log lines, with as much detail as is wanted."""
    assembled = assemble(read_portion(spills, portion))
    messages = assembled.messages()
    spans = assembled.spans.select(*SPAN_HEADER)
    attributes = SparseColumns()
    if detail.attributes:
        built_in = read_built_in_properties(assembled, messages, read_links(messages))
        spans = spans.hstack([column for column in built_in if column.name not in assembled.spans])
        attributes = SparseColumns(list(map(detach_text, read_sparse_attributes(messages).tables)))
    events = (
        read_events(messages) if detail.messages else read_events(messages, lambda _: False).clear()
    )
    events = assembled.spans.select(SPAN_KEY)[events[SPAN_ROW]].hstack(events.drop(SPAN_ROW))
    logs = read_logs(spills, portion) if detail.logs else LOG_LINE.to_frame()
    return _PortionFrames(detach_text(spans), detach_text(events), attributes, detach_text(logs))


def _activity_in_range(spills: SpanSpills, buckets: range) -> pl.DataFrame:
    spans = detach_text(read_headers(spills.read(buckets)).select("service", START_NS))
    return service_activity(spans.rename({"service": SERVICE, START_NS: START_TIME}))
