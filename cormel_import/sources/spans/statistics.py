"""Count the spans, traces and log lines of each input file, and of the whole input."""

from collections import Counter
from functools import partial
from typing import NamedTuple

import polars as pl

from cormel_import.engine.workers import Workers
from cormel_import.graph.values import as_text
from cormel_import.results.traces import InspectResult, SpanFileStatistics, span_count_fields
from cormel_import.sources.spans.assembly.partitions import SpanPartitions, SpanSpills
from cormel_import.sources.spans.assembly.portions import Portion
from cormel_import.sources.spans.assembly.span_frames import assemble, read_headers
from cormel_import.sources.spans.assembly.structure import START_NS, aggregate_traces
from cormel_import.sources.spans.logs.nodes import count_logs
from cormel_import.sources.spans.logs.reading import count_lines_by_file, read_lines
from cormel_import.sources.spans.model import TIME
from cormel_import.sources.spans.source import count_spans


class _RangeCounts(NamedTuple):
    per_file: pl.DataFrame
    totals: Counter[str]
    services: list[str]


def span_statistics(partitions: SpanPartitions, workers: Workers) -> InspectResult:
    """Return per-file statistics, totals and service names."""
    ranges = workers.map("count", partial(_count_range, partitions.spills), partitions.ranges)
    counts_by_file = (
        pl.concat(counts.per_file for counts in ranges)
        .group_by("file")
        .agg(pl.col("spans", "traces").sum(), pl.col("first").min(), pl.col("last").max())
        .with_columns(as_text(pl.col("first", "last").cast(TIME), TIME))
        .rows_by_key("file", unique=True)
    )
    logs_by_file = count_lines_by_file(partitions.spills)
    files = []
    for file in partitions.files:
        spans, traces, first_time, last_time = counts_by_file.get(file.number, (0, 0, None, None))
        files.append(
            SpanFileStatistics(
                name=file.path.name,
                size=file.path.stat().st_size,
                form=", ".join(file.forms),
                spans=spans,
                traces=traces,
                logs=logs_by_file[file.number],
                other_signals=file.other_signals,
                first_time=first_time,
                last_time=last_time,
            )
        )
    totals = Counter(other_signals=partitions.other_signals)
    for counts in ranges:
        totals += counts.totals
    services = sorted({service for counts in ranges for service in counts.services})
    return InspectResult(kind="trace", files=files, services=services, **span_count_fields(totals))


def _count_range(spills: SpanSpills, buckets: range) -> _RangeCounts:
    records = spills.read(buckets)
    assembled = assemble(records)
    per_file = (
        read_headers(records)
        .group_by(file=pl.Series(records.metadata["file"].copy()))
        .agg(
            spans=pl.len().cast(pl.Int64),
            traces=pl.col("traceId").n_unique().cast(pl.Int64),
            first=pl.col(START_NS).min(),
            last=pl.col(START_NS).max(),
        )
    )
    totals = count_spans(assembled, aggregate_traces(assembled.spans))
    if spills.log_prefixes:
        lines = read_lines(spills, Portion(buckets))
        totals += count_logs(len(lines), len(lines.join(assembled.spans, "traceId", how="semi")))
    return _RangeCounts(per_file, totals, assembled.spans["service"].unique().to_list())
