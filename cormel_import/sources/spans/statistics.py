"""Count what a capture holds, in each file and in all."""

from collections import Counter
from dataclasses import dataclass
from functools import partial

import polars as pl

from cormel_import.engine.workers import Workers
from cormel_import.graph.values import as_text
from cormel_import.sources.spans.assembly.partitions import SpanPartitions, Spills
from cormel_import.sources.spans.assembly.span_frames import assemble, outlines
from cormel_import.sources.spans.assembly.structure import START, traces_of
from cormel_import.sources.spans.model import TIME
from cormel_import.sources.spans.source import count_spans


@dataclass(frozen=True)
class FileCensus:
    """`spans` has the repeats too, and a trace counts in each file that has some of it."""

    name: str
    size: int
    form: str
    spans: int
    traces: int
    other_signals: int
    first_time: str | None
    last_time: str | None


def census(
    capture: SpanPartitions, workers: Workers
) -> tuple[list[FileCensus], Counter[str], list[str]]:
    """Those of the files; the `tally` of the whole; and its services."""
    found = workers.map("count", partial(_count, capture.spills), capture.ranges)
    files = (
        pl.concat(own for own, _, _ in found)
        .group_by("file")
        .agg(pl.col("spans", "traces").sum(), pl.col("first").min(), pl.col("last").max())
        .with_columns(as_text(pl.col("first", "last").cast(TIME), TIME))
        .rows_by_key("file", unique=True)
    )
    described = []
    for file in capture.files:
        spans, traces, first, last = files.get(file.number, (0, 0, None, None))
        size, form = file.path.stat().st_size, ", ".join(file.forms)
        described.append(
            FileCensus(file.path.name, size, form, spans, traces, file.other_signals, first, last)
        )
    counts = sum((own for _, own, _ in found), Counter(other_signals=capture.other_signals))
    return described, counts, sorted({service for _, _, own in found for service in own})


def _count(spills: Spills, buckets: range) -> tuple[pl.DataFrame, Counter[str], list[str]]:
    records = spills.read(buckets)
    found = assemble(records)
    files = (
        outlines(records)
        .group_by(file=pl.Series(records.heads["file"].copy()))
        .agg(
            spans=pl.len().cast(pl.Int64),
            traces=pl.col("traceId").n_unique().cast(pl.Int64),
            first=pl.col(START).min(),
            last=pl.col(START).max(),
        )
    )
    return (
        files,
        count_spans(found, traces_of(found.spans)),
        found.spans["service"].unique().to_list(),
    )
