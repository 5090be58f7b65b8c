"""Read the spilled log lines of some traces back, each distinct line once."""

from collections import Counter

import polars as pl

from cormel_import.engine.spill import read_spill
from cormel_import.sources.spans.assembly.batches import origins_path
from cormel_import.sources.spans.assembly.partitions import SpanSpills
from cormel_import.sources.spans.assembly.portions import Portion, trace_ids_of
from cormel_import.sources.spans.logs.batches import CONTENT_HASH, ORIGIN, lines_path, records_path
from cormel_import.sources.spans.logs.lines import LOG_LINE
from cormel_import.tracing.activity import UNTRACED_LOGS

# The number of the spill that a line is in.
SPILL = "spill"


def read_logs(spills: SpanSpills, portion: Portion) -> pl.DataFrame:
    """Return the LOG_LINE columns of a portion's lines, in order of trace and time.

    If the portion names no traces, some of the lines may be of traces that have no spans.
    """
    if not spills.log_prefixes:
        return LOG_LINE.to_frame()
    lines = read_lines(spills, portion).drop_nulls("traceId")
    return in_order(lines.select(*LOG_LINE))


def read_lines(spills: SpanSpills, portion: Portion, with_records: bool = False) -> pl.DataFrame:
    """Return a portion's distinct lines as they were spilled. The input must have logs.

    `with_records` adds the columns of the spills' protobuf, and SPILL.
    """
    is_wanted = ~pl.col("file").is_in(spills.skipped_files)
    if portion.trace_ids is not None:
        is_wanted &= pl.col("traceId").is_in(portion.trace_ids.implode())
    parts = []
    for number, prefix in enumerate(spills.log_prefixes):
        lines = read_spill(lines_path(prefix), portion.buckets)
        if with_records:
            records = read_spill(records_path(prefix), portion.buckets)
            lines = lines.hstack(records).with_columns(pl.lit(number).alias(SPILL))
        parts.append(lines.filter(is_wanted))
    return pl.concat(parts).filter(pl.struct("traceId", CONTENT_HASH).is_first_distinct())


def read_origins(spills: SpanSpills, lines: pl.DataFrame) -> pl.DataFrame:
    """Return the origin of each of some lines that were read with their records."""
    origins = pl.concat(
        read_spill(origins_path(spills.log_prefixes[number]))
        .with_row_index(ORIGIN)
        .with_columns(pl.lit(number).alias(SPILL))
        for number in lines[SPILL].unique()
    )
    return lines.select(SPILL, ORIGIN).join(origins, on=(SPILL, ORIGIN), maintain_order="left")


def count_lines_by_file(spills: SpanSpills) -> Counter[int]:
    """Count all the lines of each file, by its number."""
    counts = Counter[int]()
    for prefix in spills.log_prefixes:
        counts.update(dict(read_spill(lines_path(prefix))["file"].value_counts().rows()))
    return counts


def in_order(lines: pl.DataFrame) -> pl.DataFrame:
    """Sort lines by trace and time, in a way that does not depend on the order of the input."""
    return lines.sort("traceId", "time", "spanId", "body", "template", nulls_last=True)


def read_untraced_seconds(spills: SpanSpills, buckets: range) -> pl.DataFrame:
    """Return the UNTRACED_LOGS of the lines in a range that belong to no trace of the input."""
    lines = read_lines(spills, Portion(buckets))
    loaded = trace_ids_of(spills.read(buckets)).to_frame()
    untraced = lines.join(loaded, on="traceId", how="anti").drop_nulls("time")
    seconds = untraced.with_columns(second=pl.col("time").dt.epoch("s"))
    return seconds.select(*UNTRACED_LOGS).unique()
