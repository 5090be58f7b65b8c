"""Validate a batch of OTLP's log messages, and spill their lines in the buckets of their traces.

A *spill* of logs is three files. One has the decoded lines, one has their protobuf in the same
order, and one has their origins (see `assembly/origins.py`). A line without a trace is spilled too,
but only with enough to count it once and to say when its service logged.
"""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from cormel_import.engine.spill import write_spill
from cormel_import.formats.otlp.attributes import Attributes, read_attributes
from cormel_import.formats.otlp.schema import LOG_NESTING, MalformedError
from cormel_import.formats.otlp.wire import (
    SIZE_MASK,
    Int64Array,
    Messages,
    read_messages,
    view_slices,
)
from cormel_import.formats.otlp.wire_writer import Buffer
from cormel_import.sources.spans.assembly.batches import (
    MAX_BATCH_BYTES,
    find_origins,
    origins_path,
    read_nesting,
)
from cormel_import.sources.spans.assembly.origins import encode_scope_attributes
from cormel_import.sources.spans.assembly.records import trace_buckets
from cormel_import.sources.spans.assembly.span_frames import as_hex
from cormel_import.sources.spans.logs.lines import decode_contents
from cormel_import.sources.spans.model import (
    LOG,
    TIME,
    UNKNOWN_SERVICE,
    AttributeColumn,
    attribute_column_name,
)
from cormel_import.sources.spans.readers.otlp_columns import Ids
from cormel_import.sources.spans.readers.splits import LogMessage
from cormel_import.sources.spans.values.columns import Mask

# Equal lines have equal hashes, in whatever format they came.
CONTENT_HASH = ":content hash"
# The columns of a spill's second file: a line's protobuf, and its row among the origins.
RECORD = "record"
ORIGIN = "origin"


@dataclass(frozen=True)
class LogBatch:
    """Holds some log lines, and what the graph's schema and size depend on."""

    lines: pl.DataFrame
    records: pl.DataFrame
    buckets: Int64Array
    # As for spans, but also with the scope's `attributes`, as the protobuf of a log record.
    origins: pl.DataFrame
    attributes: set[AttributeColumn]
    # The numbers of `logs`, of their attributes' `log_values` and of `log_bytes`.
    sizes: Counter[str]
    # By file number, how many OTLP messages have a line with a trace id.
    traced_messages: Counter[int]

    def save(self, prefix: Path) -> None:
        """Write the batch as a spill, in files whose paths start with `prefix`."""
        write_spill(self.lines, lines_path(prefix), self.buckets)
        write_spill(self.records, records_path(prefix), self.buckets)
        write_spill(self.origins, origins_path(prefix))


def lines_path(prefix: Path) -> Path:
    """Return the file that has the decoded lines of a spill."""
    return Path(f"{prefix}-lines")


def records_path(prefix: Path) -> Path:
    """Return the file that has the protobuf of a spill's lines."""
    return Path(f"{prefix}-records")


def validate_logs(messages: list[LogMessage]) -> LogBatch | None:
    """Check every field, and return the messages' lines, or None if there are none.

    This raises MalformedError for anything that a later step could not read.
    """
    buffer = Buffer()
    nested = read_nesting(buffer, [message.protobuf for message in messages], LOG_NESTING)
    record_items = nested.record_items
    if not len(record_items.slices):
        return None
    file_numbers = np.array([message.file_number for message in messages])
    origins, line_origins = find_origins(nested, file_numbers)
    origins = origins.with_columns(attributes=encode_scope_attributes(origins["scope"]))
    line_messages = nested.record_messages()
    is_otlp = np.array([message.is_otlp for message in messages])[line_messages]

    records = read_messages(buffer.data, record_items.slices, "LogRecord")
    trace_ids = records.ids("traceId", 2)
    has_trace = _is_set(trace_ids)
    headers = _read_headers(records, origins[line_origins], is_otlp)
    protobuf = view_slices(buffer.data, record_items.slices, pa.binary_view())
    scope_slices = buffer.add_series(origins["attributes"])[line_origins]
    contents, attributes = _read_contents(
        buffer, record_items.slices[has_trace], scope_slices[has_trace]
    )
    traced = headers.filter(has_trace).hstack(contents)
    traced = traced.with_columns(_hash_lines(traced, attributes))
    untraced = headers.with_columns(protobuf.alias(RECORD)).filter(~has_trace)
    untraced = untraced.with_columns(
        untraced.select("service", RECORD).hash_rows().alias(CONTENT_HASH)
    )

    # Without a trace id, the hash brings a line together with its repeats.
    hashes = np.repeat(untraced[CONTENT_HASH].to_numpy(), 2).reshape(-1, 2)
    raw = pl.DataFrame({RECORD: protobuf, ORIGIN: line_origins.astype(np.uint32)})
    lines = pl.concat([traced, untraced.drop(RECORD)], how="diagonal")
    return LogBatch(
        lines,
        pl.concat([raw.filter(has_trace), raw.clear(len(untraced))]),
        trace_buckets(np.concatenate([trace_ids[has_trace], hashes])),
        origins,
        {
            AttributeColumn(LOG, attribute_column_name(LOG, name, dtype), dtype)
            for name, dtype in attributes.types()
        },
        Counter(
            logs=len(lines),
            log_values=len(attributes.codes),
            log_bytes=int((record_items.slices[has_trace] & SIZE_MASK).sum()),
        ),
        Counter(file_numbers[np.unique(line_messages[has_trace & is_otlp])].tolist()),
    )


def _read_headers(records: Messages, origins: pl.DataFrame, is_otlp: Mask) -> pl.DataFrame:
    """Return each line's ids, `time`, `file`, `service` and `resource`, given a row of origins."""
    stated_times = records.fields["timeUnixNano"]
    times = np.where(stated_times != 0, stated_times, records.fields["observedTimeUnixNano"])
    # Times are unsigned in OTLP, so one that reads as negative has overflowed.
    if (times < 0).any():
        raise MalformedError("has a time past the year 2262")
    is_service_known = pl.lit(pl.Series(is_otlp)) | (pl.col("service") != UNKNOWN_SERVICE)
    return origins.select(
        pl.col("file").cast(pl.UInt32),
        traceId=_hex_unless_zero(records.ids("traceId", 2)),
        spanId=_hex_unless_zero(records.ids("spanId", 1)),
        time=pl.when(pl.Series(times > 0)).then(pl.Series(times)).cast(TIME),
        service=pl.when(is_service_known).then("service"),
        resource=pl.when(pl.Series(is_otlp)).then("digest"),
    )


def _is_set(ids: Ids) -> Mask:
    """Return whether each id is present, and not all zeros."""
    return np.asarray(ids.any(axis=1))


def _hex_unless_zero(ids: Ids) -> pl.Expr:
    return pl.when(pl.Series(_is_set(ids))).then(as_hex(ids))


def _read_contents(
    buffer: Buffer, record_slices: Int64Array, scope_slices: Int64Array
) -> tuple[pl.DataFrame, Attributes]:
    """Decode lines, and return them with their own attributes and those of their scopes."""
    scope_bytes = (scope_slices & SIZE_MASK).sum()
    if buffer.size + (record_slices & SIZE_MASK).sum() + scope_bytes > MAX_BATCH_BYTES:
        raise MalformedError("has scopes so large that its lines are over the limit for one step")
    slices = buffer.concatenate(record_slices, scope_slices) if scope_bytes else record_slices
    records = read_messages(buffer.data, slices, "LogRecord")
    attributes = read_attributes(records.data, records.items["attributes"])
    return decode_contents(records, attributes), attributes


def _hash_lines(lines: pl.DataFrame, attributes: Attributes) -> pl.Series:
    """Hash all that the graph holds of each line."""
    held = lines.select("spanId", "time", "service", "severity", "body", "rawBody", "template")
    return pl.Series(CONTENT_HASH, held.hash_rows().to_numpy() + attributes.hashes(len(lines)))
