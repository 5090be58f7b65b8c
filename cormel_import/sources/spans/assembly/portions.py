"""Read some of the traces in one range of the partitioned spans."""

from typing import NamedTuple

import polars as pl

from cormel_import.sources.spans.assembly.partitions import SpanSpills
from cormel_import.sources.spans.assembly.records import SpanRecords
from cormel_import.sources.spans.assembly.span_frames import as_hex


class Portion(NamedTuple):
    """Holds one worker's share of a selection: a range of hash buckets, and the traces wanted."""

    buckets: range
    # None stands for all the traces in the range.
    trace_ids: pl.Series | None = None


def read_portion(spills: SpanSpills, portion: Portion) -> SpanRecords:
    """Return the span records of a portion's traces."""
    records = spills.read(portion.buckets)
    if portion.trace_ids is None:
        return records
    is_wanted = trace_ids_of(records).is_in(portion.trace_ids.implode())
    return records.take(is_wanted.arg_true().to_numpy())


def trace_ids_of(records: SpanRecords) -> pl.Series:
    """Return the trace id of each span record, in hex."""
    return as_hex(records.spans().ids("traceId", 2)).alias("traceId")
